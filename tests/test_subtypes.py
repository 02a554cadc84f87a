"""H2, and the models head to head."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_matrix
from sklearn.decomposition import PCA
from sklearn.manifold import trustworthiness
from sklearn.metrics import adjusted_rand_score, silhouette_score

import capsule
from capsule.analyses.leiden import cluster
from capsule.evidence.clusters import Clusters
from capsule.stats.agreement import agreement
from capsule.stats.umap import layout
from tests.builders import pages_of, small_atlas, write_plan, write_scgpt

MARKER, MODEL = "ENSG90000000000", "fitted"
H2 = {
    "resolution": 0.2,
    "keep": {"cell_type": "type 1"},
    "marker": MARKER,
    "column": "subtype",
    "subtype": "planted",
}
MODELS = [{"ref": "./fitted", "pooling": "mean"}, {"ref": "untrained:geneformer-toy"}]


@pytest.fixture(scope="module")
def _planted():
    atlas = small_atlas(cells=90, genes=250, depth=200, cell_types=2, effect=0, subtype=0.35)
    atlas.var["gene_symbol"] = [f"GENE{n}" for n in range(250)]
    # Genes that only the subtype has, since this small network sees little but which are present.
    counts, own = atlas.X.toarray(), (atlas.obs["subtype"] == "planted").to_numpy()
    counts[:, 1:21] = np.random.default_rng(0).poisson(own[:, None], (len(own), 20))
    atlas.X = csr_matrix(counts)
    return atlas


@pytest.fixture
def planted(_planted, tmp_path):
    """With an scGPT that has learnt, without labels, which genes go together."""
    path = write_scgpt(tmp_path / "fitted") / "best_model.pt"
    tensors = torch.load(path)
    loadings = PCA(32, svd_solver="full").fit(_planted.X.toarray() > 0)
    table = loadings.components_.T * loadings.explained_variance_
    tensors["encoder.embedding.weight"][:250] = torch.from_numpy(table / table.std())
    tensors["value_encoder.norm.weight"] *= 0.1
    torch.save(tensors, path)
    return _planted.copy()


def run_h2(folder, atlas, rule=None, **changes):
    settings = {"models": MODELS[:1], "controls": [], "permutation": {"draws": 0}} | changes
    plan = write_plan(folder, atlas, hypotheses={"H2": H2 | (rule or {})}, **settings)
    return capsule.run(plan, out=folder / "out")


def test_a_planted_subtype_is_recovered_and_reported(planted, tmp_path):
    run = run_h2(tmp_path, planted, models=MODELS, pseudonyms=True)
    assert (run.verdicts[0].arm, run.verdicts[0].outcome) == (MODEL, "supported")
    found, stored = run.results.subtypes, Clusters.read(run.folder)
    cells = planted[(planted.obs["cell_type"] == "type 1") & (planted.obs["disease"] == "case")]
    marker = np.log1p(1e6 * cells.to_df()[MARKER] / cells.to_df().sum(axis=1))
    np.testing.assert_allclose(np.sort(stored.marker), np.sort(marker), rtol=1e-5)
    assert found.subtype_cells == (cells.obs["subtype"] == "planted").sum()
    assert list(found.arms) == ["baseline", MODEL, "untrained-geneformer-toy"]
    for arm, clusters in stored.arms.items():
        chosen = max(set(clusters), key=lambda number: stored.marker[clusters == number].mean())
        expected = adjusted_rand_score(stored.is_subtype, clusters == chosen)
        assert found.arms[arm].ari == pytest.approx(expected)
        assert sum(sum(one.donors.values()) for one in found.arms[arm].clusters) == len(cells)
    assert all(donor.startswith("donor-") for donor in stored.donors)

    (pair,) = run.results.head_to_head
    features = [np.load(run.folder / f"evidence/features-0-{n}.npz")["features"][0] for n in (1, 2)]
    labels = np.load(run.folder / "evidence/scores-0.npz")["labels"]
    expected = capsule.compare_representations(dict(zip("ab", features, strict=True)), labels)
    assert (pair.delta, *pair.ci95) == pytest.approx(
        (expected.delta["a", "b"].estimate, *expected.delta["a", "b"].ci95)
    )
    text = " ".join(pages_of(run.folder))
    for words in ("UMAP 1", "Donors' shares", f"Head to head, {MODEL} minus", "Cui and colleagues"):
        assert words in text

    capsule.verify(run.folder)
    results = json.loads((run.folder / "results.json").read_text())
    results["subtypes"]["arms"][MODEL]["ari"] -= 0.1
    del results["head_to_head"]
    (run.folder / "results.json").write_text(json.dumps(results))
    with pytest.raises(
        capsule.MismatchError, match=rf"(?s)head_to_head is absent.*{MODEL}\.ari is"
    ):
        capsule.verify(run.folder)


def test_shuffled_labels_are_not_recovered(planted, tmp_path, no_report):
    planted.obs["subtype"] = np.random.default_rng(0).permutation(planted.obs["subtype"])
    first = planted.obs.query("disease == 'case'")["donor"].iloc[0]
    few = (planted.obs["donor"] != first) | (planted.obs.groupby("donor").cumcount() < 9)
    run = run_h2(tmp_path, planted[few].copy(), columns={"quality": {"min_cells": 10}})
    assert first not in run.results.subtypes.donors
    assert run.verdicts[0].outcome == "not supported"
    assert all(abs(arm.ari) < 0.1 for arm in run.results.subtypes.arms.values())


def test_a_cluster_that_is_one_donor_is_flagged(planted, tmp_path, no_report):
    one = (
        planted.obs["donor"] == planted.obs.query("disease == 'case'")["donor"].iloc[0]
    ).to_numpy()
    planted.obs["subtype"] = np.where(one, "planted", "other")
    counts = planted.X.toarray()
    counts[:, 0], planted.obsm["X_mine"] = (
        50 * one,
        np.c_[one, np.random.default_rng(0).normal(0, 0.1, (len(one), 20))],
    )
    planted.X = counts
    run = run_h2(tmp_path, planted, models=[{"ref": "obsm:X_mine", "unit_length": False}])
    assert any("cluster in X_mine is from one donor" in line for line in run.results.warnings)


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ({"keep": {"cell_type": "neuron"}}, "no such cells: 'cell_type' is never 'neuron'"),
        ({"keep": {"lineage": "neuron"}}, "no column 'lineage' to choose its cells by"),
        ({"column": "author_cell_type"}, "no column 'author_cell_type' of subtype labels"),
        ({"keep": {"cell_type": "type 2"}}, "no such label: 'subtype' is never 'planted'"),
        ({"subtype": ["planted", "other"]}, "Every sampled cell is labelled"),
        ({"marker": "AGTR1"}, "no gene 'AGTR1'"),
        ({"cells": 2}, "only 14 such cells"),
    ],
)
def test_what_is_lacking_is_named(planted, tmp_path, rule, reason, no_report):
    plan = write_plan(tmp_path, planted, hypotheses={"H2": H2 | rule})
    assert reason in capsule.check(plan).problems[0]
    if "marker" in rule:
        (verdict,) = run_h2(tmp_path, planted, rule, models=[]).verdicts
        assert (verdict.outcome, reason in verdict.reason) == ("not testable", True)


@given(st.integers(0, 10**6), st.integers(1, 6), st.integers(2, 5))
def test_agreement_matches_resampling_the_donors_cells(seed, clusters, donors):
    random = np.random.default_rng(seed)
    found, donor_of = random.integers(clusters, size=60), np.arange(60) % donors
    truth = (random.random(60) < np.where(found == 0, 0.8, 0.2)) | (np.arange(60) < donors)
    truth[-donors:] = False
    marker = random.random(60) + truth

    def index(cells):
        chosen = max(set(found[cells]), key=lambda n: marker[cells][found[cells] == n].mean())
        return adjusted_rand_score(truth[cells], found[cells] == chosen)

    ours = agreement(found, truth, marker, donor_of, 20, seed)
    times = np.random.default_rng(seed).multinomial(donors, np.full(donors, 1 / donors), 20)
    low, high = np.percentile(
        [index(np.arange(60).repeat(t[donor_of])) for t in times], [2.5, 97.5]
    )
    assert ours.ari == pytest.approx(index(np.arange(60)))
    assert ours.ci95 == (pytest.approx((low, high), abs=1e-9) if high - low > 1e-9 else None)


def test_clusters_are_scanpys_and_the_layout_keeps_them_apart(tmp_path):
    random = np.random.default_rng(0)
    groups = random.integers(4, size=500)
    vectors = (random.normal(size=(500, 30)) + 0.8 * random.normal(size=(4, 30))[groups]).astype(
        "f4"
    )
    ((found, graph),) = cluster([vectors + 1_000], 15, 0.6, 0)
    np.save(tmp_path / "x.npy", vectors)
    script = (
        "import numpy, scanpy; a = scanpy.AnnData(numpy.load('x.npy')); scanpy.pp.neighbors(a, 15);"
        "scanpy.tl.leiden(a, 0.6, flavor='igraph', n_iterations=2);"
        "numpy.savez('y', a.obs['leiden'].cat.codes, a.obsp['connectivities'].toarray())"
    )
    environment = {**os.environ, "NUMBA_DISABLE_JIT": "1"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    theirs, weights = np.load(tmp_path / "y.npz").values()
    np.testing.assert_allclose(graph.toarray(), weights, atol=2e-3)
    assert adjusted_rand_score(found, theirs) > 0.99
    assert list(np.bincount(found)) == sorted(np.bincount(found), reverse=True)
    places = layout(graph, random.normal(size=(500, 2)), 0)  # from a start that knows nothing
    assert silhouette_score(places, groups) > 0.5
    assert trustworthiness(vectors, places) > 0.85
