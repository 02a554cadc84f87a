"""`predictions.csv` and `splits.csv`: the scores and folds, for people and other programs."""

import csv
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from scipy.special import expit

from capsule.arrays import Floats
from capsule.evidence.cell_scores import CellScores
from capsule.evidence.scores import Donor, Scores

Row = Sequence[str]

# A spreadsheet runs text that starts with one of these. The apostrophe makes escaping reversible.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\n", "'")


def tables_of(
    analyses: Mapping[str, Scores], of_cells: Mapping[str, CellScores]
) -> dict[str, Iterator[Row]]:
    """Each file's rows, header first."""
    return {
        "predictions.csv": _predictions(analyses, of_cells),
        "splits.csv": _splits(analyses, of_cells),
    }


def write_table(path: Path, rows: Iterable[Row]) -> None:
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream, lineterminator="\n").writerows(rows)


def inert(text: str) -> str:
    text = text.replace("\r", "\n")  # the csv module would leave a carriage return unquoted
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


def _predictions(
    analyses: Mapping[str, Scores], of_cells: Mapping[str, CellScores]
) -> Iterator[Row]:
    yield "analysis", "cohort", "arm", "donor", "label", "score", "probability"
    for name, analysis in analyses.items():
        held_out = analysis.held_out
        for arm, found in analysis.arms.items():
            yield from _scored(name, arm, held_out, found.scores, found.probabilities)
    for name, cells in of_cells.items():
        for arm in cells.arms:
            scores = cells.donor_scores(arm)
            # Rounded, since exponentials differ between machines in their last bit.
            yield from _scored(name, arm, cells.tested, scores, expit(scores).round(9))


def _scored(
    analysis: str, arm: str, donors: Sequence[Donor], scores: Floats, probabilities: Floats
) -> Iterator[Row]:
    for donor, *values in zip(donors, scores.tolist(), probabilities.tolist(), strict=True):
        names = map(inert, (analysis, donor.cohort, arm, donor.id))
        yield *names, str(int(donor.label)), *map(repr, values)


def _splits(analyses: Mapping[str, Scores], of_cells: Mapping[str, CellScores]) -> Iterator[Row]:
    yield "analysis", "fold", "role", "cohort", "donor"
    for name, analysis in analyses.items():
        donors = [(inert(donor.cohort), inert(donor.id)) for donor in analysis.donors]
        for fold, training in enumerate(analysis.training.tolist()):
            start = inert(name), str(fold)
            for donor, trains in zip(donors, training, strict=True):
                yield *start, "train" if trains else "test", *donor
    for name, cells in of_cells.items():
        for role, member in cells.members:
            yield inert(name), "0", role, inert(member.cohort), inert(member.id)
