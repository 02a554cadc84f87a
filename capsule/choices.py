"""The fixed vocabularies that plans, commands and records share."""

from typing import Literal

Layer = Literal["last", "penultimate"]
Pooling = Literal["cls", "mean"]
Precision = Literal["auto", "float32", "bfloat16"]
Outcome = Literal["supported", "not supported", "inconclusive", "not testable", "not run"]

UNTRAINED = "untrained:"
BASELINE = "baseline"
DEFAULT_SEED = 42
BOOTSTRAP_DRAWS = 5_000
