"""Where a plan's files are on this machine."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from capsule.errors import InputError, UnavailableError, listed
from capsule.locations import data_folder, expanded, matching
from capsule.plans.loading import BUILTIN, PlanFile
from capsule.plans.sections import Download
from capsule.wording import some

OwnFiles = Mapping[str, str | Path | Sequence[str | Path]]  # by cohort, in place of its `path`


class Places:
    def __init__(
        self, source: PlanFile, data: str | Path | None = None, own: OwnFiles | None = None
    ) -> None:
        self.plan, self._named = source.plan, source.name
        beside = [source.path.parent] * (source.path.parent != BUILTIN)
        self.folders = [*beside, data_folder()] if data is None else [Path(data)]
        self.for_models = [*self.folders, *beside]
        downloads = any(cohort.download or cohort.census for cohort in self.plan.cohorts.values())
        if data is not None and not Path(data).is_dir() and (Path(data).exists() or not downloads):
            raise InputError(
                f"{data} is not a folder. Give --data the folder that holds the cohorts."
            )
        self.own = {name: self._own(name, written) for name, written in (own or {}).items()}

    def _own(self, name: str, written: str | Path | Sequence[str | Path]) -> list[Path]:
        known = [name for name, cohort in self.plan.cohorts.items() if not cohort.simulate]
        if name not in known:
            raise InputError(f"--cohort names '{name}'. The plan reads files for {listed(known)}.")
        paths = []
        for one in [written] if isinstance(written, str | Path) else written:
            if not (found := matching(Path(), str(one))):
                raise InputError(f"{one}, given for the cohort '{name}', does not exist.")
            paths += found
        return paths

    def _base(self, name: str) -> Path:
        """The first folder that holds any of the cohort's files, or else where they would go."""
        cohort = self.plan.cohorts[name]
        written = [*(cohort.path or ()), *self._downloads(name)]
        holding = (f for f in self.folders if any(matching(f, str(one)) for one in written))
        return next(holding, self.folders[0])

    def _downloads(self, name: str) -> dict[Path, Download]:
        planned = self.plan.cohorts[name].download
        return {Path(planned.into, one.file): one for one in planned.files} if planned else {}

    def downloads(self, name: str) -> dict[Path, Download]:
        """Where the cohort's own files are given, only its sample sheet may be needed."""
        base = self._base(name)
        found = {base / path: one for path, one in self._downloads(name).items()}
        if name in self.own:
            return {path: one for path, one in found.items() if path == self._sheet(name)}
        return found

    def missing(self, name: str) -> dict[Path, Download]:
        return {path: one for path, one in self.downloads(name).items() if not path.exists()}

    def extract(self, name: str) -> Path | None:
        """The file of a cohort from the Census, named by all that decides its content."""
        if name in self.own or not self.plan.cohorts[name].census:
            return None
        keys = {"census", "case", "control"}
        siblings = {
            n: self.plan.cohorts[n].model_dump(include=keys)
            for n in self.plan.census_siblings(name)
        }
        content = json.dumps(
            [name, self.plan.columns_of(name), siblings, self.plan.seed], sort_keys=True
        )
        stem = re.sub(r"\W+", "-", name, flags=re.ASCII)[:40]
        file = f"census/{stem}-{hashlib.sha256(content.encode()).hexdigest()[:12]}.h5ad"
        return next((f / file for f in self.folders if (f / file).exists()), self.folders[0] / file)

    def _sheet(self, name: str) -> Path | None:
        if (sheet := self.plan.cohorts[name].sheet) is None:
            return None
        own = [folder for path in self.own.get(name, ()) for folder in (path, path.parent)]
        paths = [expanded(base, sheet.path) for base in (self._base(name), *self.for_models)]
        paths += [folder / Path(sheet.path).name for folder in own]
        return next((path for path in paths if path.exists()), paths[0])

    def files(self, name: str) -> tuple[list[Path], Path | None]:
        """The cohort's counts and its sample sheet. Some of them are never taken for all."""
        cohort = self.plan.cohorts[name]
        if missing := self.missing(name):
            raise UnavailableError(
                f"The cohort '{name}' lacks {some(len(missing), 'file')}, such as "
                f"{next(iter(missing)).name}. Run: capsule fetch {self._named}"
            )
        paths, sheet = list(self.own.get(name, ())), self._sheet(name)
        if extract := self.extract(name):
            if not extract.exists():
                raise UnavailableError(
                    f"The cohort '{name}' has not been read from the Census. Run: capsule fetch "
                    f"{self._named}"
                )
            paths = [extract]
        for written in () if paths else cohort.path or ():
            if not (found := matching(self._base(name), written)):
                raise _not_found(written, name, "path")
            paths += found
        if cohort.sheet and sheet and not sheet.exists():
            raise _not_found(cohort.sheet.path, name, "sheet")
        return paths, sheet


def _not_found(written: str, name: str, key: str) -> UnavailableError:
    return UnavailableError(
        f"The file {written} of the cohort '{name}' was not found. Correct its '{key}', which is "
        "relative to the plan's folder, or to --data where that is given."
    )
