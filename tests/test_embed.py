import anndata
import numpy as np
import pytest
from scipy.sparse import csr_array

import capsule
from capsule.cohorts.counts import Counts
from capsule.cohorts.sources import open_source
from capsule.models.model import Model
from capsule.models.opening import open_checkpoint
from tests.oracles.geneformer import embed_padded, tokenise_each, transformers_model


@pytest.fixture
def encoded(monkeypatch):
    """How many cells reached the encoder, a call at a time."""
    counts, encode = [], Model.encode
    monkeypatch.setattr(
        Model, "encode", lambda m, cells: counts.append(len(cells)) or encode(m, cells)
    )
    return counts


def test_counts_to_vectors_match_the_authors_path(atlas, checkpoint, tmp_path, monkeypatch):
    monkeypatch.setattr("capsule.embedding.BLOCK_CELLS", 100)
    atlas.write_h5ad(tmp_path / "in.h5ad")
    capsule.embed(tmp_path / "in.h5ad", checkpoint, out=tmp_path / "out.h5ad", precision="float32")
    found = anndata.read_h5ad(tmp_path / "out.h5ad")
    opened = open_checkpoint(str(checkpoint), seed=0)
    cells = tokenise_each(csr_array(atlas.X), list(atlas.var_names), opened.vocabulary, 96)
    np.testing.assert_allclose(
        found.X, embed_padded(transformers_model(opened), cells, 64), atol=1e-4
    )
    assert found.obs.astype(str).equals(atlas.obs.astype(str))
    assert not found.uns["capsule"]["untrained"]


def test_the_cache_is_keyed_by_content(atlas, checkpoint, encoded):
    first = capsule.embed(atlas[:100].copy(), checkpoint)
    renamed = atlas[::-1].copy()
    renamed.obs_names = [f"other{n}" for n in range(390)]
    renamed.var_names = [f"GENE{n}" for n in range(300)]
    second = capsule.embed(renamed, checkpoint)
    np.testing.assert_array_equal(second.X[::-1][:100], first.X)
    capsule.embed(atlas, checkpoint)
    assert encoded == [100, 290]


def test_other_settings_or_weights_are_embedded_afresh(atlas, checkpoint, encoded):
    few = atlas[:5].copy()
    for change in ({}, {"layer": "penultimate"}, {"pooling": "mean"}, {"precision": "bfloat16"}):
        capsule.embed(few, checkpoint, **{"precision": "float32"} | change)
    assert capsule.embed(few, f"untrained:{checkpoint}", precision="float32").uns["capsule"][
        "untrained"
    ]
    assert encoded == [5] * 5


@pytest.mark.parametrize("damage", ["cut", "flipped bit"])
def test_a_damaged_shard_is_redone(atlas, checkpoint, cache, encoded, damage):
    expected = capsule.embed(atlas, checkpoint).X
    (shard,) = cache.rglob("*.npz")
    content = bytearray(shard.read_bytes())
    content[-5_000] ^= 1
    shard.write_bytes(content[:3_000] if damage == "cut" else content)
    for _ in range(2):
        np.testing.assert_array_equal(capsule.embed(atlas, checkpoint).X, expected)
    assert encoded == [390, 390]


def test_an_interrupted_run_keeps_what_it_finished(atlas, checkpoint, encoded, monkeypatch):
    encode = Model.encode

    def interrupted(model, cells):
        yield next(encode(model, cells))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Model, "encode", interrupted)
        with pytest.raises(KeyboardInterrupt):
            capsule.embed(atlas, checkpoint, device="cpu")
    capsule.embed(atlas, checkpoint, device="cpu")
    assert encoded == [390, 390 - 2048 // 96]


def test_cells_without_a_known_gene_are_dropped_and_listed(atlas, checkpoint):
    counts = atlas.X.toarray()
    counts[2], counts[7, :250] = 0, 0
    expected = capsule.embed(atlas, checkpoint).X
    atlas.X = counts
    found = capsule.embed(atlas, checkpoint)
    assert list(found.uns["capsule"]["dropped_cells"]) == list(atlas.obs_names[[2, 7]])
    np.testing.assert_array_equal(found.X, np.delete(expected, [2, 7], axis=0))


@pytest.mark.parametrize(
    ("spelling", "message"),
    [
        ("probe_{}", r"only 0 of 300 genes \(0.0%\).*'probe_0'"),
        ("Gene{}", "look like mouse symbols"),
    ],
)
def test_foreign_genes_are_refused(atlas, checkpoint, spelling, message):
    atlas.var_names = [spelling.format(n) for n in range(300)]
    with pytest.raises(capsule.InputError, match=message):
        capsule.embed(atlas, checkpoint)


def test_a_cache_that_cannot_be_written_does_not_stop_the_work(atlas, checkpoint, cache, capsys):
    cache.write_text("a file where the folder should be")
    assert capsule.embed(atlas, checkpoint).shape == (390, 32)
    assert "not being cached" in capsys.readouterr().err


def test_obs_that_cannot_be_saved_is_named(atlas, checkpoint, tmp_path):
    atlas.obs["note"] = ["x", np.nan] * 195
    capsule.embed(atlas, checkpoint, out=tmp_path / "vectors.h5ad")
    atlas.obs["odd"] = [{"a": 1}] * 390
    with pytest.raises(capsule.InputError, match=r"obs cannot be saved.*'odd'"):
        capsule.embed(atlas, checkpoint, out=tmp_path / "vectors.h5ad")


def test_an_atlas_is_never_overwritten(atlas, checkpoint, tmp_path):
    atlas.write_h5ad(path := tmp_path / "atlas.h5ad")
    with pytest.raises(capsule.InputError, match="left alone"):
        capsule.embed(path, checkpoint, out=path)
    atlas.X = atlas.X.toarray()
    atlas.uns.update(capsule.embed(atlas, checkpoint).uns)
    atlas.write_h5ad(path)
    with pytest.raises(capsule.InputError, match="left alone"):
        capsule.embed(path, checkpoint, out=path)
    for _ in range(2):
        capsule.embed(path, checkpoint, out=tmp_path / "vectors.h5ad")
    assert anndata.read_h5ad(path).shape == (390, 300)


@pytest.mark.parametrize(
    ("file", "folder", "expected"),
    [("cells", "V2-104M", "v2"), ("cells_v1", "V1-10M", "v1")],
)
def test_end_to_end_against_the_authors(reference, file, folder, expected):
    cells = anndata.read_h5ad(reference / f"golden/{file}.h5ad")
    golden = np.load(reference / f"golden/expected/geneformer_{expected}.npz")
    model = reference / f"golden/geneformer/Geneformer-{folder}"
    vectors = golden["cls_last" if expected == "v2" else "mean_last"]
    # The authors lose a gene whose id has a version, and we keep it.
    versioned = np.asarray(cells.var["case"] == "version_suffix")
    comparable = ~golden["has_ties"]
    found = capsule.embed(cells[:, ~versioned].copy(), model, precision="float32").X
    np.testing.assert_allclose(found[comparable], vectors[comparable], atol=1e-4, rtol=0)
    kept = capsule.embed(cells, model, precision="float32").X
    differs = np.abs(kept - found).max(axis=1) > 1e-4
    assert differs.any()
    assert cells.X[:, versioned].toarray()[differs].all()


def test_filter_pass_is_honoured_as_the_authors_do(reference):
    model = reference / "golden/geneformer/Geneformer-V2-104M"
    found = capsule.embed(reference / "golden/edge/empty_and_filtered.h5ad", model)
    assert list(found.obs_names) == ["cell1", "cell6", "cell32"]


def test_scgpt_sees_the_authors_genes_with_repeats_summed(reference):
    expected = np.load(reference / "golden/expected/scgpt.npz")
    counts = Counts(open_source(reference / "golden/cells.h5ad"))
    tokeniser = open_checkpoint(str(reference / "golden/scgpt"), seed=0).tokeniser(counts.genes)
    ours = (counts.read(np.arange(40)) @ tokeniser.to_tokens).toarray()
    for row, genes, values in zip(
        ours, expected["all_gene_ids"], expected["all_counts"], strict=True
    ):
        np.testing.assert_array_equal(
            row, np.bincount(genes[values > 0], values[values > 0], len(row))
        )
