"""`predictions.csv` and `splits.csv`: the scores and folds, for people and other programs."""

import csv
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from capsule.evidence.scores import Scores

Row = Sequence[str]

# A spreadsheet runs text that starts with one of these. The apostrophe makes escaping reversible.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\n", "'")


def tables_of(analyses: Mapping[str, Scores]) -> dict[str, Iterator[Row]]:
    """Each file's rows, header first."""
    return {"predictions.csv": _predictions(analyses), "splits.csv": _splits(analyses)}


def write_table(path: Path, rows: Iterable[Row]) -> None:
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream, lineterminator="\n").writerows(rows)


def inert(text: str) -> str:
    text = text.replace("\r", "\n")  # the csv module would leave a carriage return unquoted
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


def _predictions(analyses: Mapping[str, Scores]) -> Iterator[Row]:
    yield "analysis", "cohort", "arm", "donor", "label", "score", "probability"
    for name, analysis in analyses.items():
        held_out = analysis.held_out
        for arm, found in analysis.arms.items():
            values = found.scores.tolist(), found.probabilities.tolist()
            for donor, score, probability in zip(held_out, *values, strict=True):
                names = map(inert, (name, donor.cohort, arm, donor.id))
                yield *names, str(int(donor.label)), repr(score), repr(probability)


def _splits(analyses: Mapping[str, Scores]) -> Iterator[Row]:
    yield "analysis", "fold", "role", "cohort", "donor"
    for name, analysis in analyses.items():
        donors = [(inert(donor.cohort), inert(donor.id)) for donor in analysis.donors]
        for fold, training in enumerate(analysis.training.tolist()):
            start = inert(name), str(fold)
            for donor, trains in zip(donors, training, strict=True):
                yield *start, "train" if trains else "test", *donor
