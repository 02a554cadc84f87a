"""`capsule init`: a first plan for a user's own cohort, checked against the file."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from capsule.choices import UNTRAINED
from capsule.cohorts.counts import Counts
from capsule.cohorts.covariates import read_covariate
from capsule.cohorts.labels import label_cells
from capsule.cohorts.sources import open_source
from capsule.cohorts.usual_columns import recognise_columns
from capsule.errors import InputError, listed
from capsule.files import written_whole
from capsule.models.refs import is_preset, locate
from capsule.plans.loading import parse
from capsule.plans.schema import Cap, Plan, cap_order
from capsule.progress import note

_TEMPLATE = """\
# Settle this plan, then run `capsule lock` on it before you look at any result.
# `capsule power` on it gives the chance of passing H1 with these donors.
# Paths are relative to this file. docs/plans.md lists every key.
name: {name}
seed: 42
cells: {cells}  # sampled from each donor; a number, or all

cohorts:
  {cohort}:
{columns}
  # H5 tests the classifier, unchanged, on each cohort that has `role: external`.

models:{models}

# Refitted in every fold: variable genes of log counts a million, then principal components.
baseline: {{genes: 2000, components: 50}}

# Plainer explanations of the label, through the same folds. Each runs where its columns are named.
controls: [covariates, depth, composition, pseudobulk, untrained, adjusted]
# permutation: {{within: brain_bank}}  # shuffle labels only within the groups of a column
# sampling_seeds: [1, 2, 3]  # repeat on other cells, which must be embedded too

hypotheses:
  # The model tells cases from controls, and does so better than the baseline.
  H1: {{min_auc: 0.75, min_gain: 0.05, alpha: 0.05}}
{h4}\
  # The classifier carries over to the external cohorts. Remove `expect` when you add one.
  H5: {{min_auc: 0.65, min_lower_bound: 0.5, expect: not testable}}
"""
_H4 = """\
  # Its gain does not depend on the number of cells a donor.
  H4: {{levels: [{}, {}, {}], max_span: 0.05}}
"""


def init(
    data: str | Path,
    *,
    donor: str,
    label: str,
    case: str,
    control: str,
    out: str | Path,
    cell_type: str | None = None,
    region: str | None = None,
    covariates: Sequence[str] = (),
    models: Sequence[str] = (),
    cells: int | str = 100,
    sample: str | None = None,
    genes: str | None = None,
    counts: str | None = None,
) -> Path:
    """Write a commented plan to `out`, and return that path."""
    out, data = Path(out), Path(data)
    if isinstance(models, str) or isinstance(covariates, str):
        raise InputError("'models' and 'covariates' are lists. Put a single name in brackets.")
    columns: dict[str, str | Sequence[str] | None] = {
        "path": _seen_from(out, data),
        "donor": donor,
        "label": label,
        "case": case,
        "control": control,
        "sample": sample,
        "cell_type": cell_type,
        "region": region,
        "covariates": covariates,
        "genes": genes,
        "counts": counts,
    }
    refs = "".join(f"\n  - ref: {_quoted(_model_seen_from(out, ref))}" for ref in models)

    def render(h4: str) -> bytes:
        lines = [
            f"{key}: {_quoted(value) if isinstance(value, str) else _listed(value)}"
            for key, value in columns.items()
            if value is not None and (value or isinstance(value, str))
        ]
        return _TEMPLATE.format(
            name=_quoted(out.stem),
            cells=_quoted(cells),
            cohort=_quoted(data.stem),
            columns="\n".join(f"    {line}" for line in lines),
            models=refs or " []  # such as [{ref: geneformer-v2-104m}]",
            h4=h4,
        ).encode()

    plan = parse(render(""), Plan, out)
    cohort = plan.cohorts[plan.primary]
    with open_source(data) as source:
        labelled = label_cells(source, cohort).cells
        Counts(source, cohort.counts, cohort.genes)
        for name in covariates:
            read_covariate(source, name, labelled)
        recognised = recognise_columns(source, cohort, labelled)
    columns |= recognised
    donors = labelled.groupby("donor")["label"].agg(["first", "size"])
    text = render(_levels(plan.cells, int(donors["size"].median())))

    if out.exists() and not (out.is_file() and out.read_bytes() == text):
        raise InputError(f"{out} already exists, so it was left alone. Give --out a new name.")
    with written_whole(out) as scratch:
        scratch.write_bytes(text)
    cases = int(donors["first"].sum())
    controls = len(donors) - cases
    note(f"{data}: {cases} {case} and {controls} {control} donors, {len(labelled):,} cells")
    for key, found in recognised.items():
        note(f"Took {listed([found] if isinstance(found, str) else found)} for '{key}', by name.")
    return out


def _levels(cells: Cap, typical: int) -> str:
    """A quarter, a half and all of what a typical donor gives."""
    reached = int(min(cap_order(cells), typical))
    return _H4.format(reached // 4, reached // 2, cells) if reached >= 4 else ""


def _model_seen_from(plan: Path, ref: str) -> str:
    name = ref.removeprefix(UNTRAINED)
    if is_preset(name):
        return ref
    folder = _seen_from(plan, locate(name, [Path()]))
    return ref.removesuffix(name) + (folder if "/" in folder else f"./{folder}")


def _seen_from(plan: Path, path: Path) -> str:
    if path.is_absolute():
        return str(path)
    direct = os.path.relpath(path, plan.parent)
    if (plan.parent.resolve() / direct).resolve() == path.resolve():
        return direct
    return os.path.relpath(path.resolve(), plan.parent.resolve())  # '..' crosses a symbolic link


def _listed(values: Sequence[str]) -> str:
    return f"[{', '.join(map(_quoted, values))}]"


def _quoted(value: object) -> str:
    text = str(value)
    plain = re.fullmatch(r"[\w./]([\w./-]|:[\w./])*", text) and text != "null"
    return text if plain else json.dumps(text, ensure_ascii=False)
