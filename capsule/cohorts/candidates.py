"""The columns and values that could be a cohort's donors and labels, for `init` to offer."""

from collections.abc import Iterator

import pandas as pd

from capsule.cohorts.sources import LIBRARY, PREFIX, SUFFIX, Source
from capsule.errors import listed
from capsule.plans.schema import FEWEST_IN_A_CLASS, MOST_DONORS

_MOST_LABELS, _MOST_LISTED = 12, 15
_LIKE_A_DONOR = ("donor", "patient", "individual", "subject", "participant", "sample")


def candidates(source: Source, donor: str | None, label: str | None) -> Iterator[str]:
    """Lines for a message. A `donor` or `label` that is a column is taken as settled."""
    own = list(map(str, source.obs))
    names = [*own, LIBRARY, *[PREFIX, SUFFIX] * (not own)]
    columns = {name: source.column(name, "") for name in dict.fromkeys(names)}
    sizes = {name: len(set(values.cat.categories) - {""}) for name, values in columns.items()}
    possible = [name for name in columns if 2 * FEWEST_IN_A_CLASS <= sizes[name] <= MOST_DONORS]
    possible = [name for name in possible if sizes[name] <= len(source.obs) / 2]
    possible.sort(key=lambda name: [word not in name.lower() for word in _LIKE_A_DONOR])
    donors = source.column(donor, "") if donor and source.has(donor) else None
    if donors is None:
        yield (
            "--donor could be:"
            if possible
            else "No column has from 6 to 2,000 values, as donors do."
        )
        for name in possible[:_MOST_LISTED]:
            yield f"  {name}: {listed(filter(None, columns[name].cat.categories), 3)}"

    if label and source.has(label):
        yield f"--case and --control could be: {_tally(source.column(label, ''), donors)}"
        return
    labels = [name for name in own if 2 <= sizes[name] <= _MOST_LABELS and name != donor]
    likely = donors if donors is not None else columns[possible[0]] if possible else None
    if likely is not None:  # a label has one value a donor
        varying = {
            n: (columns[n].groupby(likely, observed=True).nunique() > 1).mean() for n in labels
        }
        labels = [name for name in labels if varying[name] < 0.5] or labels
    if labels:
        yield "--label could be, with the values for --case and --control:"
        yield from (f"  {n}: {_tally(columns[n], donors)}" for n in labels[: 2 * _MOST_LISTED])
    else:
        yield "No column looks like a diagnosis. Name a sample sheet that has one, with --sheet."


def _tally(values: pd.Series, donors: pd.Series | None) -> str:
    if donors is None or len(values.cat.categories) > _MOST_LABELS + 1:
        return listed(filter(None, values.cat.categories), _MOST_LABELS)
    counts = donors.groupby(values, observed=True).nunique()
    return ", ".join(
        f"'{value}' ({n} donor{'s' * (n > 1)})" for value, n in counts.items() if value
    )
