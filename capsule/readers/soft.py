"""The samples of a GEO SOFT file or series matrix."""

import csv
from collections.abc import Iterable, Iterator

import pandas as pd

_FIELDS = {"!sample_title": "title", "!sample_source_name_ch1": "source"}


def read_soft(lines: Iterable[str]) -> pd.DataFrame:
    """`accession`, `title`, `source`, and each characteristic under its name in lower case."""
    samples: list[dict[str, str]] = []
    sample: dict[str, str] = {}
    for line in lines:
        key, _, value = (part.strip() for part in line.partition("="))
        if key.startswith("^"):
            sample = {"accession": value}
            samples += [sample] * (key.upper() == "^SAMPLE")
        elif key.lower() in _FIELDS:
            sample.setdefault(_FIELDS[key.lower()], value)
        elif key.lower() == "!sample_characteristics_ch1" and ":" in value:
            name, _, text = (part.strip() for part in value.partition(":"))
            name = " ".join(name.lower().split())
            # A name that comes twice keeps both values, so that neither decides a label unseen.
            earlier = sample.get(name, text) if name != "source" else text
            sample[name] = text if earlier == text else f"{earlier}; {text}"
    return pd.DataFrame(samples, dtype=object).fillna("")


def read_series_matrix(lines: Iterable[str]) -> pd.DataFrame:
    """It has SOFT's lines, with a column for each sample."""
    rows = list(csv.reader((line for line in lines if line.startswith("!Sample_")), delimiter="\t"))
    accessions = next(row for row in rows if row[0] == "!Sample_geo_accession")

    def as_soft() -> Iterator[str]:
        for column in range(1, len(accessions)):
            yield f"^SAMPLE = {accessions[column]}"
            yield from (f"{row[0]} = {row[column]}" for row in rows if row[column:])

    return read_soft(as_soft())
