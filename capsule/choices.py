"""The fixed vocabularies that plans, commands and records share."""

from typing import Literal

Layer = Literal["last", "penultimate"]
Pooling = Literal["cls", "mean"]
Precision = Literal["auto", "float32", "bfloat16"]
Outcome = Literal["supported", "not supported", "inconclusive", "not testable", "not run"]
Control = Literal["covariates", "depth", "composition", "pseudobulk", "untrained", "adjusted"]
StratumKind = Literal["cell_type", "region"]
Analysis = Literal["primary", "registered"]
Role = Literal["train", "validation", "test"]

UNTRAINED = "untrained:"
TUNED = "tuned:"  # how a reference to a fine-tuned model in the cache starts
SUPPLIED = ("obsm:", "table:")  # how a reference to the user's own embeddings starts
BASELINE = "baseline"
POOLED = "all cells"  # the stratum that holds every cell type
DEFAULT_SEED = 42
BOOTSTRAP_DRAWS = 5_000
ASSUMED_BASELINE_AUC, ASSUMED_CORRELATION = 0.75, 0.5  # for power, before any result
