"""How do the donors lie, before any label is used? For a figure only."""

import numpy as np

from capsule.evidence.facts import Landscape
from capsule.evidence.scores import Scores

_COMPONENTS = 20


def landscape(primary: Scores, arm: str) -> Landscape:
    features = primary.arms[arm].features
    assert features is not None
    values = features[:1][0].astype(float)
    donors, spreads, _ = np.linalg.svd(values - values.mean(axis=0), full_matrices=False)
    leading = donors[:, :_COMPONENTS] * (spreads > 1e-9 * spreads[0])[:_COMPONENTS]
    scaled = np.round(leading * len(values) ** 0.5, 2) + 0.0
    labels = primary.labels
    return Landscape(arm=arm, cases=scaled[labels].tolist(), controls=scaled[~labels].tolist())
