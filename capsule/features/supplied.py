"""The user's own embeddings as an arm: a key of `obsm`, or a table that is matched by cell id."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from capsule.arrays import Floats, Ints
from capsule.cohorts.cohort import Cohort
from capsule.cohorts.sources import by_library
from capsule.errors import InputError, listed
from capsule.evidence.facts import ModelFacts
from capsule.features.cell_means import CellMeans, Sums, summed
from capsule.locations import expanded
from capsule.plans.analysis import ModelPlan
from capsule.readers.cell_tables import read_vectors, rows_of
from capsule.readers.library import readable

MOST_DIMENSIONS = 20_000


class SuppliedArm(CellMeans):
    def __init__(self, plan: ModelPlan, search: Sequence[Path]) -> None:
        super().__init__(plan)
        self._kind, _, self._where = plan.ref.partition(":")
        self._search, self._width = search, 0
        self._takers: dict[Path, dict[str, pd.Index]] = {}  # each cohort's ids in each table

    def sums(self, cohort: Cohort, positions: Ints, group_of: Ints) -> Iterator[Sums]:
        rows = cohort.cells["row"].to_numpy()[positions]
        read = self._from_obsm if self._kind == "obsm" else self._from_table
        times, whole = np.zeros((2, len(rows)), int)
        for places, vectors in read(cohort, rows):
            self._check_width(vectors.shape[1])
            np.add.at(times, places, 1)
            whole[places] = np.isfinite(vectors).all(axis=1)
            finite = np.nan_to_num(vectors, posinf=0, neginf=0)
            yield summed(finite, places, group_of[places], unit_length=self.plan.unit_length)
        for fault, wrong in (
            ("no embedding", times == 0),
            ("more than one row", times > 1),
            ("a value that is missing or infinite", whole == 0),
        ):
            if wrong.any():
                ids = (
                    self._spellings(cohort)[0] if self._kind == "table" else cohort.source.barcodes
                )
                raise InputError(
                    f"{self.plan.ref} has {fault} for {wrong.sum():,} of the {len(rows):,} sampled "
                    f"cells of '{cohort.name}', such as {listed(ids[rows[wrong]][:3])}. Give each "
                    "cell one vector (in a table, with that id in the first column), or leave "
                    "those cells out with the cohort's 'keep' or 'drop'."
                )

    def _check_width(self, width: int) -> None:
        self._width = self._width or width
        if width != self._width or not 0 < width <= MOST_DIMENSIONS:
            raise InputError(
                f"{self.plan.ref} has vectors of {listed({width, self._width})} dimensions. Give "
                f"every cell the same number, from 1 to {MOST_DIMENSIONS:,}."
            )

    def _from_obsm(self, cohort: Cohort, rows: Ints) -> Iterator[tuple[Ints, Floats]]:
        for number, places, theirs in by_library(cohort.source.starts, rows):
            library = cohort.source.libraries[number]
            if self._where not in library.obsm:
                raise InputError(
                    f"{library.origin} has no '{self._where}' in obsm, so {len(theirs):,} sampled "
                    f"cells have no embedding. Its keys are: {listed(library.obsm)}."
                )
            with readable(f"obsm['{self._where}'] of {library.origin}"):
                yield from rows_of(library.obsm[self._where](), theirs, places)

    def _from_table(self, cohort: Cohort, rows: Ints) -> Iterator[tuple[Ints, Floats]]:
        written = self._where.replace("{cohort}", cohort.name)
        paths = (expanded(base, written) for base in self._search)
        if (path := next((path for path in paths if path.exists()), None)) is None:
            raise InputError(
                f"The table of embeddings {written} was not found. Correct the model's 'ref', "
                "whose path is relative to the plan's folder."
            )
        if path.is_dir() and path.suffix != ".zarr":
            raise InputError(f"{path} is a folder. Name the table of embeddings in it.")
        wanted: dict[str, int] = {}
        for ids in (spellings := self._spellings(cohort))[::-1]:
            wanted.update(zip(ids[rows], range(len(rows)), strict=True))
        taken: list[str] = []
        for ids_found, vectors in read_vectors(path, wanted):
            taken += ids_found
            yield np.array([wanted[name] for name in ids_found]), vectors
        takers = self._takers.setdefault(path, {})
        for other, theirs in takers.items():
            if other != cohort.name and len(both := theirs.intersection(taken)):
                raise InputError(
                    f"{path}: the id '{both[0]}' names a cell of '{other}' and one of "
                    f"'{cohort.name}'. Give each its own table, as in table:pca-{{cohort}}.csv."
                )
        takers.setdefault(cohort.name, pd.Index(spellings[0]).union(taken))

    def _spellings(self, cohort: Cohort) -> list[np.ndarray]:
        """Only those that tell every cell apart, or a row could go to the wrong one."""
        every = cohort.source.cell_ids(cohort.plan.sample)
        if found := [ids for ids in every if pd.Index(ids).is_unique]:
            return found
        raise InputError(
            f"{cohort.source.name} has cells with the same id, so {self.plan.ref} cannot be "
            "matched to them. Set the cohort's 'sample', and write the ids as SAMPLE_BARCODE."
        )

    def facts(self) -> ModelFacts:
        return ModelFacts(
            arm=self.name,
            untrained=False,
            supplied=f"{self._kind} {Path(self._where).name}",
            family="supplied",
            width=self._width,
            known_genes={},
            merged_genes={},
        )

    def sha256(self) -> str:
        """Of the donors' means."""
        return hashlib.sha256(b"".join(m.tobytes() for m in self._means.values())).hexdigest()
