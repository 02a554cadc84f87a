"""Small inputs for tests."""

import json
import pickle
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import yaml

from capsule.models.architecture import Architecture
from capsule.models.geneformer.config import as_bert_config
from capsule.models.geneformer.dictionaries import published_paths
from capsule.models.scgpt.settings import scgpt_architecture

SIZES = Architecture(layers=3, heads=2, width=32, inner_width=48, positions=96, vocabulary=254)
SCGPT_SIZES = scgpt_architecture(
    layers=2, heads=2, width=32, inner_width=48, positions=96, vocabulary=253
)
COLUMNS = {"donor": "donor", "label": "disease", "case": "case", "control": "control"}


def small_atlas(**changes):
    from capsule.cohorts.simulation import simulate
    from capsule.plans.schema import Simulation

    settings = {"cases": 7, "controls": 6, "cells": 30, "genes": 300, "depth": 300, "effect": 3}
    atlas = simulate(Simulation(**settings | changes))
    for column in ("donor", "disease"):
        atlas.obs[column] = atlas.obs[column].astype(object)
    return atlas


def donors(cases, controls, features, seed=0, effect=1.0):
    """Features on unequal scales, and labels."""
    random = np.random.default_rng(seed)
    labels = random.permutation(np.arange(cases + controls) < cases)
    values = random.normal(size=(len(labels), features)) + effect * labels[:, None]
    return values * random.uniform(0.1, 10, features) + 5, labels


@contextmanager
def opened(data, caps=("all",), seed=42, name="atlas", vocabularies=None, **columns):
    from capsule.cohorts.cohort import Cohort
    from capsule.cohorts.counts import Counts
    from capsule.cohorts.labels import label_cells
    from capsule.cohorts.sources import open_source
    from capsule.plans.schema import CohortPlan

    source, plan = open_source(data), CohortPlan(path="x", **COLUMNS | columns)
    labelled, counts = label_cells(source, plan), Counts(source, plan.counts, plan.genes)
    cohort = Cohort(name, plan, labelled, counts, caps, seed)
    cohort.sha256 = cohort.screen(vocabularies or {})
    yield cohort


def lively_tensors(sizes, spread=0.15):
    """Weights with no zero bias and no unit gain, so that a misplaced one shows."""
    import torch

    from capsule.models.geneformer.tensors import bert_shapes

    random = torch.Generator().manual_seed(0)
    return {
        name: spread * torch.randn(shape, generator=random) + name.endswith("LayerNorm.weight")
        for name, shape in bert_shapes(sizes).items()
    }


def lively_checkpoint(sizes, spread=0.15):
    from capsule.models.geneformer.checkpoint import Geneformer, simulated_vocabulary

    tensors = lively_tensors(sizes, spread)
    return Geneformer(sizes, simulated_vocabulary(sizes.vocabulary), lambda: tensors, "lively")


def write_checkpoint(root, sizes=SIZES):
    """A V2 checkpoint in the published layout. Gene N also has the symbol `GENE<N>`."""
    from safetensors.torch import save_file

    from capsule.models.geneformer.checkpoint import simulated_vocabulary

    vocabulary = simulated_vocabulary(sizes.vocabulary)
    random = np.random.default_rng(0)
    medians = {gene: np.float64(random.uniform(0.5, 3)) for gene in vocabulary.medians}
    aliases = vocabulary.aliases | {f"GENE{n}": gene for n, gene in enumerate(medians)}
    contents = (vocabulary.tokens, medians, aliases)
    for path, content in zip(published_paths("V2"), contents, strict=True):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(pickle.dumps(content))
    folder = root / "Geneformer-V2-104M"
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(as_bert_config(sizes)))
    save_file(lively_tensors(sizes), folder / "model.safetensors")
    return folder


def write_scgpt(folder):
    """An scGPT checkpoint in the published layout, over the symbols `GENE<N>`."""
    import torch

    from capsule.models.scgpt.tensors import untrained_tensors

    args = {"nlayers": 2, "nheads": 2, "embsize": 32, "d_hid": 48, "max_seq_len": 96, "n_bins": 51}
    folder.mkdir(parents=True)
    (folder / "args.json").write_text(json.dumps(args))
    names = [*(f"GENE{n}" for n in range(250)), "<pad>", "<cls>", "<eoc>"]
    (folder / "vocab.json").write_text(
        json.dumps({name: names.index(name) for name in sorted(names)})
    )
    tensors = untrained_tensors(SCGPT_SIZES, 7) | {"decoder.fc.0.bias": torch.zeros(32)}
    torch.save(tensors, folder / "best_model.pt")
    return folder


def write_plan(folder, atlas, external=None, columns=None, **changes):
    """A quick plan over `atlas`. An external cohort given as None gets no file."""
    cohorts = {}
    for name, data in {"main": atlas, **(external or {})}.items():
        file = f"{len(cohorts)}.h5ad"
        if data is not None:
            data.write_h5ad(folder / file)
        role = "external" if cohorts else "primary"
        cohorts[name] = {"role": role, "path": file, **COLUMNS, **(columns or {})}
    plan = {
        "name": "study",
        "cells": 20,
        "cohorts": cohorts,
        "baseline": {"genes": 100, "components": 8},
        "bootstrap_draws": 200,
        "permutation": {"draws": 20},
        "hypotheses": {"H1": {}, "H4": {"levels": [10, 20]}, "H5": {}},
    }
    path = folder / "study.yaml"
    path.write_text(yaml.safe_dump(plan | changes, sort_keys=False), encoding="utf-8")
    return path


def pages_of(folder):
    from pypdf import PdfReader

    pages = PdfReader(folder / "report.pdf").pages
    return [" ".join(page.extract_text().split()) for page in pages]


def predictions_of(folder):
    import pandas as pd

    return pd.read_csv(folder / "predictions.csv", dtype={"donor": str})


def transfer_plan(folder, source, targets=None, transfer=None, **changes):
    """A quick transfer study on simulated cohorts, each given by its settings."""
    usual = {"cases": 12, "controls": 12, "cells": 30, "genes": 150, "depth": 120, "cell_types": 2}
    cohorts = {}
    for name, own in {"source": source, **(targets or {})}.items():
        role = "external" if cohorts else "primary"
        data = {"simulate": usual | {"seed": len(cohorts)} | own} if "path" not in own else own
        cohorts[name] = {"role": role, **COLUMNS, "cell_type": "cell_type", **data}
    if not (folder / "model").exists():
        write_checkpoint(folder / "model", replace(SIZES, layers=2))
    training = {"source": {"epochs": 3, "rate": 3e-3}, "few_shot": {"epochs": 2, "rate": 1e-3}}
    plan = {
        "name": "transfer",
        "cohorts": cohorts,
        "models": [{"ref": "untrained:model/Geneformer-V2-104M", "precision": "float32"}],
        "baseline": {"genes": 100, "components": 8},
        "bootstrap_draws": 500,
        "transfer": training | {"attention": {"top": 5}} | (transfer or {}),
        "hypotheses": {"T1": {}, "T2": {"gene": "ENSG90000000001"}, "T3": {}, "T4": {}},
    }
    path = folder / "transfer.yaml"
    path.write_text(yaml.safe_dump(plan | changes, sort_keys=False), encoding="utf-8")
    return path
