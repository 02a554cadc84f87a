"""Reading a table of scores, `donor,label,<one column an arm>`, as people save it."""

import csv
import io
import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from capsule.arrays import Bools, Floats
from capsule.delimited import HEAD_LINES, find_header
from capsule.errors import InputError, listed

_NEEDED = {"donor", "label"}
_LABELS = {"1": True, "case": True, "true": True, "0": False, "control": False, "false": False}
_MOST_BYTES, _MOST_DONORS, _MOST_ARMS = 200_000_000, 100_000, 100

Row = tuple[int, list[str]]  # with its line number


@dataclass(frozen=True)
class ScoreTable:
    labels: Bools  # sorted by donor, so that the order of rows changes nothing
    scores: dict[str, Floats]


def read_score_table(path: Path) -> ScoreTable:
    header, rows, delimiter = _read_rows(path)
    folded = [name.casefold() for name in header]
    donor_at, label_at = folded.index("donor"), folded.index("label")
    # A column without a name holds the row numbers that R and pandas write.
    header = ["" if name == "Unnamed: 0" else name for name in header]
    arms = {name: at for at, name in enumerate(header) if name and at not in (donor_at, label_at)}
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise InputError(f"{path} has two columns named {listed(repeated)}. Rename one.")
    if not 1 <= len(arms) <= _MOST_ARMS or len(rows) > _MOST_DONORS:
        raise InputError(
            f"{path} has {len(arms)} columns of scores and {len(rows):,} rows. Give it from 1 to "
            f"{_MOST_ARMS} arms beside donor and label, and at most {_MOST_DONORS:,} donors."
        )

    def number(text: str) -> float:
        # Only where commas do not separate the columns can one be a decimal mark.
        text = text.replace(",", ".") if delimiter != "," else text
        try:
            return float(text.replace("−", "-"))
        except ValueError:
            return math.nan

    donors: dict[str, tuple[bool, list[float]]] = {}
    for line, cells in rows:
        where = f"{path}, line {line}"
        if any(cells[len(header) :]):
            raise InputError(
                f"{where} has more values than the header has columns. Quote any value that "
                f"holds {delimiter!r}, and write decimals with a point."
            )
        cells += [""] * (len(header) - len(cells))
        donor, spelled = cells[donor_at], cells[label_at]
        if not donor or donor in donors:
            fault = f"repeats the donor '{donor}'" if donor else "has no donor"
            raise InputError(f"{where} {fault}. Give each donor one row.")
        label = _LABELS.get(spelled.casefold(), _LABELS.get(f"{number(spelled):g}"))
        if label is None:
            raise InputError(
                f"{where}: the donor '{donor}' has the label '{spelled}'. Write 1 for a case and "
                "0 for a control."
            )
        donors[donor] = (label, [number(cells[at]) for at in arms.values()])
        for (arm, at), score in zip(arms.items(), donors[donor][1], strict=True):
            if not math.isfinite(score):
                raise InputError(
                    f"{where}: the donor '{donor}' has '{cells[at]}' in the column '{arm}'. Give "
                    "every donor a plain number there, or remove the row or the column."
                )
    ordered = [donors[donor] for donor in sorted(donors)]
    labels = np.array([label for label, _ in ordered], bool)
    if labels.all() or not labels.any():
        raise InputError(f"{path}: the column 'label' needs both classes, 1 and 0. Add the other.")
    scores = np.array([values for _, values in ordered])
    return ScoreTable(labels, dict(zip(arms, scores.T, strict=True)))


def _read_rows(path: Path) -> tuple[list[str], list[Row], str]:
    if not path.is_file() or path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path} is not a file of under 200 MB. Name a CSV table of scores.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        head = text.split("\n", HEAD_LINES)[:HEAD_LINES]
        index, header, delimiter = find_header(head, lambda name: name.casefold() in _NEEDED)
        if _NEEDED.issubset(name.casefold() for name in header):
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
            return header, [row for row in rows[index + 1 :] if any(row[1])], delimiter
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} is not a UTF-8 text table. Save it as 'CSV UTF-8'.") from error
    raise InputError(
        f"{path} has no header with the columns 'donor' and 'label'. Start it with a line such as "
        "donor,label,baseline,model."
    )
