"""`capsule init`: a first plan for a user's own cohort, checked against the file."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from capsule.choices import SUPPLIED, UNTRAINED
from capsule.cohorts.candidates import candidates
from capsule.cohorts.counts import Counts
from capsule.cohorts.covariates import read_covariate
from capsule.cohorts.labels import class_sizes, label_cells
from capsule.cohorts.sample_sheet import with_sheet
from capsule.cohorts.sources import Source, open_source
from capsule.cohorts.usual_columns import recognise_columns
from capsule.errors import InputError, Problems, listed
from capsule.files import written_whole
from capsule.models.refs import is_named, locate
from capsule.plans.fields import Cap, cap_order
from capsule.plans.loading import parse
from capsule.plans.schema import CohortPlan, Plan
from capsule.plans.sections import SheetPlan
from capsule.progress import note
from capsule.readers.names import own_part
from capsule.results.cautions import sheet_cautions
from capsule.wording import joined

_TEMPLATE = """\
# Settle this plan, then run `capsule lock` on it before you look at any result.
# `capsule check` tries the inputs, and `capsule power` gives the chance of passing H1.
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
  # Its clusters of the cases' cells recover a subtype that a column labels and a gene marks.
  # H2: {{keep: {{cell_type: neuron}}, column: subtype, subtype: SOX6_AGTR1, marker: AGTR1}}
{h4}\
  # The classifier carries over to the external cohorts. Remove `expect` when you add one.
  H5: {{min_auc: 0.65, min_lower_bound: 0.5, expect: not testable}}
"""
_H4 = """\
  # Its gain does not depend on the number of cells a donor.
  H4: {{levels: [{}, {}, {}], max_span: 0.05}}
"""


def init(
    data: str | Path | Sequence[str | Path],
    *,
    donor: str | None = None,
    label: str | None = None,
    case: str | Sequence[str] = (),
    control: str | Sequence[str] = (),
    out: str | Path | None = None,
    sheet: str | Path | None = None,
    tab: str | None = None,
    sheet_column: str | None = None,
    sheet_matches: str | None = None,
    cell_type: str | None = None,
    region: str | None = None,
    covariates: Sequence[str] = (),
    models: Sequence[str] = (),
    cells: int | str = 100,
    sample: str | None = None,
    genes: str | None = None,
    counts: str | None = None,
    keep: Mapping[str, str | Sequence[str]] | None = None,
    quality: Mapping[str, float] | None = None,
) -> Path:
    """Write a commented plan to `out`, and return that path.

    If a column or a label is missing or wrong, the error lists those that the data offer.
    """
    if isinstance(models, str) or isinstance(covariates, str):
        raise InputError("'models' and 'covariates' are lists. Put a single name in brackets.")
    paths = [Path(one) for one in ([data] if isinstance(data, str | Path) else data)]
    source = open_source(paths)
    if sheet is not None:
        used = list(filter(None, (donor, label, sample, cell_type, region, *covariates)))
        named = SheetPlan(path=str(sheet), tab=tab, column=sheet_column, matches=sheet_matches)
        source = with_sheet(source, Path(sheet), named, used, donor=donor, sample=sample)
    needed = {"donor": donor, "label": label, "case": case, "control": control, "out": out}
    missing = [f"--{key}" for key, value in needed.items() if not value]
    if missing or out is None:
        offers = candidates(source, donor, label) if missing != ["--out"] else ()
        raise InputError("\n".join([f"'init' needs {joined(missing)} too.", *offers]))

    out = Path(out)
    joining = source.sheet and {"column": source.sheet.column, "matches": source.sheet.matches}
    columns: dict[str, object] = {
        "path": [_seen_from(out, path) for path in paths],
        "sheet": sheet and {"path": _seen_from(out, Path(sheet)), "tab": tab, **(joining or {})},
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
        "keep": keep,
        "quality": quality,
    }
    refs = "".join(f"\n  - ref: {_quoted(_model_seen_from(out, ref))}" for ref in models)

    def render(h4: str) -> bytes:
        lines = [f"{key}: {_flow(value, key)}" for key, value in columns.items() if value]
        return _TEMPLATE.format(
            name=_quoted(out.stem),
            cells=_quoted(cells),
            cohort=_quoted(_cohort_name(paths)),
            columns="\n".join(f"    {line}" for line in lines),
            models=refs or " []  # such as [{ref: geneformer-v2-104m}, {ref: scgpt-human}]",
            h4=h4,
        ).encode()

    plan = parse(render(""), Plan, out)
    cohort = plan.cohorts[plan.primary]
    labelled = _checked(source, cohort)
    columns |= (recognised := recognise_columns(source, cohort, labelled))
    typical = labelled.groupby("donor", observed=True).size().median()
    text = render(_levels(plan.cells, int(typical)))

    if out.exists() and not (out.is_file() and out.read_bytes() == text):
        raise InputError(f"{out} already exists, so it was left alone. Give --out a new name.")
    with written_whole(out) as scratch:
        scratch.write_bytes(text)
    sizes = zip(class_sizes(labelled), (cohort.case, cohort.control), strict=True)
    classes = " and ".join(f"{size} {' or '.join(values)}" for size, values in sizes)
    note(f"{source.name}: {classes} donors, {len(labelled):,} cells")
    for line in sheet_cautions(source.sheet) if source.sheet else ():
        note(f"Warning: {line}")
    for key, found in recognised.items():
        note(f"Took {listed([found] if isinstance(found, str) else found)} for '{key}', by name.")
    return out


def _checked(source: Source, cohort: CohortPlan) -> pd.DataFrame:
    """The labelled cells."""
    problems = Problems()
    with problems.noted():
        Counts(source, cohort.counts, cohort.genes)
    try:
        labelled = label_cells(source, cohort).cells
    except InputError as error:
        offers = candidates(source, cohort.donor, cohort.label)
        raise InputError("\n".join([str(error), *problems, *offers])) from error
    for name in cohort.covariates:
        with problems.noted():
            read_covariate(source, name, labelled)
    problems.raise_any()
    return labelled


def _cohort_name(paths: Sequence[Path]) -> str:
    first = paths[0].absolute()
    alone = len(paths) == 1 and first.exists()
    return (own_part(first.name) if alone else "") or first.parent.name or "cohort"


def _levels(cells: Cap, typical: int) -> str:
    """A quarter, a half and all of what a typical donor gives."""
    reached = int(min(cap_order(cells), typical))
    return _H4.format(reached // 4, reached // 2, cells) if reached >= 4 else ""


def _model_seen_from(plan: Path, ref: str) -> str:
    name = ref.removeprefix(UNTRAINED)
    if ref.startswith("table:"):
        return f"table:{_seen_from(plan, Path(ref.partition(':')[2]))}"
    if is_named(name) or name.startswith(SUPPLIED):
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


def _flow(value: object, key: str = "") -> str:
    """YAML on one line."""
    if isinstance(value, Mapping):
        pairs = (f"{_quoted(k)}: {_flow(v)}" for k, v in value.items() if v is not None)
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, str) or not isinstance(value, Sequence):
        return _quoted(value)
    alone = len(value) == 1 and key != "covariates"
    return _quoted(value[0]) if alone else f"[{', '.join(map(_quoted, value))}]"


def _quoted(value: object) -> str:
    text = str(value)
    plain = re.fullmatch(r"[\w./]([\w./-]|:[\w./])*", text) and text != "null"
    return text if plain else json.dumps(text, ensure_ascii=False)
