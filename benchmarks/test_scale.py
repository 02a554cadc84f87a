"""The Parkinson's plans' analyses from start to PDF, on generated cohorts of Fullard's shape."""

import json
import os
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from matplotlib.figure import Figure

import capsule
from benchmarks import atlases
from capsule.plans.loading import BUILTIN
from tests.builders import COLUMNS, SIZES, write_checkpoint

SMALL = replace(SIZES, layers=2, positions=64, vocabulary=atlases.GENES + 4)
EXTERNAL = {"wang": (23, 9), "adams": (14, 8), "adams-young": (14, 9), "kamath": (6, 8)}


def write_study(folder, name, repeats, depth, models):
    """The built-in plan's hypotheses and defaults, over 8 cell types and 5 regions."""
    plan = yaml.safe_load((BUILTIN / f"{name}.yaml").read_text())
    if not (atlas := folder / f"fullard-{repeats}-{depth}.h5ad").exists():
        pool = atlases.pools(depth, cell_types=8)
        atlases.write_h5ad(atlas, pool, repeats, compressed=False, distinct=True)
    columns = {
        "cell_type": "cell_type",
        "region": "tissue",
        "covariates": ["age", "sex", "pmi", "batch"],
    }
    plan["cohorts"] = {"fullard": {"path": atlas.name, **COLUMNS, **columns}}
    for seed, (cohort, (cases, controls)) in enumerate(EXTERNAL.items(), 1):
        if not (path := folder / f"{cohort}-{depth}.h5ad").exists():
            sizes = {"cases": cases, "controls": controls, "subtype": 0.3, "seed": seed}
            pool = atlases.pools(depth, cell_types=8, **sizes)
            pool[:, 100 * seed :].copy().write_h5ad(path)  # each has other genes, as real ones do
        plan["cohorts"][cohort] = {"role": "external", "path": path.name, **COLUMNS}
    subtype = {"keep": {"cell_type": "type 1"}, "column": "subtype", "subtype": "planted"}
    plan["hypotheses"]["H2"] |= subtype | {"marker": "ENSG90000000000"}
    plan["hypotheses"]["H3"]["cells"] = 5
    plan["models"] = []
    for model, sizes in models.items():
        if not (folder / model).exists():
            write_checkpoint(folder / model, sizes)
        ref = "untrained:" * model.startswith("untrained") + f"{model}/Geneformer-V2-104M"
        plan["models"].append({"ref": ref, "name": model})
    del plan["overlaps"], plan["deviations"]
    (path := folder / f"{name}-{repeats}.yaml").write_text(yaml.safe_dump(plan, sort_keys=False))
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return Path(os.environ.get("CAPSULE_BENCHMARK_FILES") or tmp_path_factory.mktemp("scale"))


def run(plan, out):
    capsule.run(plan, out=out)
    return json.loads((out / "manifest.json").read_text())


def stages(manifest):
    return {name.capitalize(): f"{seconds:.0f}" for name, seconds in manifest["seconds"].items()}


def test_a_whole_study_with_cached_embeddings(table, folder, tmp_path, monkeypatch):
    """Models of the real widths and contexts. With one layer each, the cache fills in minutes."""
    monkeypatch.setenv("CAPSULE_CACHE", str(folder / "cache"))
    wide = replace(SMALL, layers=1, heads=8, width=768, positions=4096)
    models = {"wide": wide, "narrow": replace(wide, width=512, positions=1200)}
    plan = write_study(folder, "pd-fm-bench", 1, 5_000, models)
    for _ in range(2):
        manifest, seconds, peak = atlases.alone(run, plan, tmp_path / "out")
        if not any(model["cells_embedded"] for model in manifest["models"].values()):
            break
    table(
        "A whole study", {"Seconds": f"{seconds:.0f}", "Peak GB": f"{peak:.1f}", **stages(manifest)}
    )
    assert not any(model["cells_embedded"] for model in manifest["models"].values())


def test_time_and_memory_against_cells(table, folder, tmp_path, monkeypatch):
    measured = []
    for repeats in (52, 13, 1):
        monkeypatch.setenv("CAPSULE_CACHE", str(tmp_path / f"cache-{repeats}"))
        plan = write_study(folder, "pd-fm-bench-full", repeats, 1_500, {"untrained": SMALL})
        manifest, seconds, peak = atlases.alone(run, plan, tmp_path / "out")
        measured.append((cells := 97 * atlases.POOL * repeats, seconds / 60, peak))
        row = {"Nuclei": f"{cells:,}", "Seconds": f"{seconds:.0f}", "Peak GB": f"{peak:.1f}"}
        table("Scale", row | stages(manifest))
        print(row | stages(manifest), flush=True)
        assert manifest["models"]["untrained"]["cells_embedded"] > 0.99 * cells
        assert peak < 6
    plot(measured, folder / "scale.png")


def plot(measured, path):
    (cells, *values), figure = zip(*measured, strict=True), Figure((6.4, 2.4), layout="constrained")
    for axes, found, name in zip(
        figure.subplots(1, 2), values, ("Minutes", "Peak GB"), strict=True
    ):
        axes.plot([count / 1e6 for count in cells], found, "o-", color="#0072B2")
        axes.set(
            xlabel="Million nuclei (generated)", ylabel=name, xlim=0, ylim=(0, 1.15 * max(found))
        )
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=120)
