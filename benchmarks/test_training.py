"""One training step of V2-104M. Needs only torch, Transformers and SciPy."""

import resource

import numpy as np
import pytest
import torch

from capsule.models.geneformer.checkpoint import simulated_vocabulary, untrained
from capsule.models.hub import PRESETS
from capsule.models.model import Model
from capsule.models.training.head import new_head
from capsule.models.training.learner import Learner
from capsule.models.training.recipe import Recipe
from tests.oracles.geneformer import Classifier

SIZES = PRESETS["geneformer-v2-104m"].architecture
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
RECIPE = Recipe(epochs=1, rate=2e-5, batch=16, warm_up=0, weight_decay=0.01, clip=1, dropout=0.1)
# Padded, every cell costs the peer the same, and on a CPU each takes 7 GB. So it does a few.
PEER_CELLS, PEER_BATCH = (16, 16) if DEVICE == "cuda" else (2, 1)


@pytest.mark.parametrize(("median", "spread"), [(1500, 0.6), (2048, 0), (700, 0.5)])
def test_training_step(race, benchmark, median, spread):
    """Lengths are log-normal, and cut at the study's 2,048 tokens on both sides."""
    random = np.random.default_rng(0)
    lengths = (median * random.lognormal(0, spread, RECIPE.batch)).clip(100, 2048).astype(int)
    cells = [np.r_[2, 4 + random.permutation(20_000)[: n - 1]].astype(np.int32) for n in lengths]
    labels, head = np.arange(len(cells)) % 2 == 0, new_head(SIZES.width, 0)
    checkpoint = untrained(SIZES, simulated_vocabulary(SIZES.vocabulary), seed=0)
    learner = Learner(Model(checkpoint, device=DEVICE), head, RECIPE)
    learner.step(cells[:1], labels[:1], RECIPE.rate, 0)  # start-up is not timed

    def study():
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        peak = torch.cuda.max_memory_allocated() if DEVICE == "cuda" else peak
        benchmark.extra_info.setdefault("peak GB before the peer ran", round(peak / 1e9, 1))
        for start in range(0, PEER_CELLS, PEER_BATCH):
            some = slice(start, start + PEER_BATCH)
            (loss := network.loss(cells[some], labels[some], padded_to=2048)).backward()
        return loss.item()

    network = Classifier(checkpoint, head, RECIPE.dropout).to(DEVICE).train()
    benchmark.extra_info["mean tokens"] = int(lengths.mean())
    ours, theirs = race(
        lambda: learner.step(cells, labels, RECIPE.rate, 1),
        {"the study's": study},
        rounds=1 if DEVICE == "cpu" else 3,
        peer_rounds=1 if DEVICE == "cpu" else 2,
        peer_share=PEER_CELLS / len(cells),
        items=len(cells),
    )
    assert ours == pytest.approx(theirs["the study's"], abs=0.5)  # both near log 2, under dropout
