"""Runs on every device that is present, and needs only torch and SciPy."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array
from scipy.stats import chi2_contingency, chisquare

from capsule.errors import InputError, UnavailableError
from capsule.genes import Genes, simulated_gene_ids
from capsule.models.interface import in_order
from capsule.models.model import Model
from capsule.models.opening import open_checkpoint
from capsule.models.scgpt.checkpoint import simulated_settings, untrained
from capsule.models.scgpt.settings import GENE_NAMES, scgpt_architecture
from capsule.models.scgpt.tokeniser import bin_edges, bin_range, binned
from tests.builders import write_scgpt
from tests.oracles.geneformer import worst_centred_cosine
from tests.oracles.scgpt import Network, bin_cell, embed_padded, tokenise_each

pytestmark = pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")

DEVICES = ["cpu"] + ["cuda"] * torch.cuda.is_available()
SIZES = scgpt_architecture(
    layers=3, heads=2, width=128, inner_width=96, positions=400, vocabulary=903
)
NAMES = simulated_gene_ids(900)


def checkpoint_of(seed=0):
    return untrained(simulated_settings(SIZES), seed)


def counts_of(lengths, seed=0):
    random, dense = np.random.default_rng(seed), np.zeros((len(lengths), 900), np.float32)
    for row, length in zip(dense, lengths, strict=True):
        row[random.permutation(900)[:length]] = random.geometric(0.4, length)
    return csr_array(dense)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("pooling", ["cls", "mean"])
def test_matches_torchs_padded_encoder(device, pooling):
    checkpoint = checkpoint_of()
    tensors = checkpoint.tensors()
    random = torch.Generator().manual_seed(0)
    tensors = {
        name: t + 0.05 * torch.randn(t.shape, generator=random) for name, t in tensors.items()
    }
    checkpoint = replace(checkpoint, tensors=lambda: tensors)
    cells = tokenise_each(
        counts_of([1, 7, 120, 300, 399, 800]), np.arange(900), 901, 400, np.random.default_rng(0)
    )
    expected = embed_padded(Network(checkpoint), cells, 4, pooling)
    exact = in_order(
        Model(checkpoint, pooling=pooling, precision="float32", device=device).encode(cells)
    )
    np.testing.assert_allclose(exact, expected, atol=1e-4)
    reduced = Model(checkpoint, pooling=pooling, precision="bfloat16", device=device).encode(cells)
    assert worst_centred_cosine(in_order(reduced), expected) > 0.99


def test_a_cell_does_not_depend_on_rows_columns_or_neighbours():
    counts, checkpoint = counts_of([0, 1, 50, 398, 399, 400, 700] * 6), checkpoint_of()
    cells = checkpoint.tokeniser(Genes(NAMES, NAMES))(counts)
    assert [len(cell) for cell in cells[:7]] == [0, 2, 51, 399, 400, 400, 400]
    rows, columns = (np.random.default_rng(1).permutation(size) for size in counts.shape)
    names = [NAMES[column] for column in columns]
    shuffled = checkpoint.tokeniser(Genes(names, names))
    for row, cell in zip(rows, shuffled(counts[rows][:, columns]), strict=True):
        np.testing.assert_array_equal(cell, cells[row])
        np.testing.assert_array_equal(shuffled(counts[[row]][:, columns])[0], cell)
    other = checkpoint_of(seed=1).tokeniser(Genes(NAMES, NAMES))(counts)
    assert (other[2][:, 0] == cells[2][:, 0]).all()
    assert (other[2][1:, 1] != cells[2][1:, 1]).mean() > 0.5


def test_bins_and_kept_genes_are_distributed_as_the_authors():
    counts, draws = counts_of([700]), 300
    values, random = counts.toarray()[0], np.random.default_rng(0)
    ours = [
        checkpoint_of(seed).tokeniser(Genes(NAMES, NAMES))(counts)[0][1:] for seed in range(draws)
    ]
    genes, bins = np.concatenate(ours).T
    theirs = np.concatenate([bin_cell(counts.data, random) for _ in range(draws)]).astype(int)
    table = np.array(
        [
            np.bincount(51 * count.astype(int) + found, minlength=51 * 30)
            for count, found in ((values[genes], bins), (np.tile(counts.data, draws), theirs))
        ]
    )
    assert ((table[0] > 0) == (table[1] > 0)).all()
    assert chi2_contingency(table[:, table[0] > 0]).pvalue > 0.001
    kept = np.bincount(genes, minlength=900)[counts.indices]
    assert chisquare(kept).statistic / (1 - 399 / 700) == pytest.approx(699, rel=0.2)
    ones = values[genes] == 1  # neighbouring genes draw independently
    assert abs(np.corrcoef(bins[ones][1:], bins[ones][:-1])[0, 1]) < 0.02


def test_genes_match_by_symbol_or_by_id_alone(tmp_path):
    folder = write_scgpt(tmp_path / "models/scGPT_human")
    a, b, c = simulated_gene_ids(3)
    genes = Genes(
        [a, b, c, "GENE3", "gene4", "<cls>"], ["GENE7", b, f"GENE2_{c}", "GENE3", "gene4", "<cls>"]
    )

    def tokens():
        return open_checkpoint(str(folder), seed=0).tokeniser(genes).column_tokens.tolist()

    assert tokens() == [7, -1, 2, 3, -1, -1]
    (names := tmp_path / "models/Geneformer" / GENE_NAMES).parent.mkdir(parents=True)
    names.write_bytes(pickle.dumps({"GENE0": a, "GENE1": b}))
    assert tokens() == [7, 1, 2, 3, -1, -1]


QKV = "transformer_encoder.layers.1.self_attn.Wqkv.weight"


def resaved(change):
    return lambda folder: torch.save(
        change(torch.load(folder / "best_model.pt")), folder / "best_model.pt"
    )


def rewritten(name, **changes):
    return lambda f: (f / name).write_text(json.dumps(json.loads((f / name).read_text()) | changes))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (resaved(lambda t: {k: v for k, v in t.items() if k != QKV}), f"lacks the tensor '{QKV}'"),
        (resaved(lambda t: t | {"batch_encoder.weight": t[QKV]}), "holds 'batch_encoder.weight'"),
        (resaved(lambda t: t | {QKV: t[QKV] * np.nan}), "not finite"),
        (resaved(lambda t: {"model": t}), "not a state dict"),
        (lambda f: (f / "best_model.pt").write_bytes(b"PK"), "not a whole file"),
        (lambda f: (f / "best_model.pt").write_text("version https://git-lfs"), "Git LFS pointer"),
        (rewritten("vocab.json", EXTRA=253), r"'encoder.embedding.weight' the shape"),
        (rewritten("vocab.json", GENE0=1), "vocab.json: its tokens are not"),
        (rewritten("args.json", input_emb_style="category"), "'input_emb_style' must be"),
        (rewritten("args.json", nheads=5), "describe no scGPT network"),
    ],
)
def test_a_damaged_checkpoint_is_refused_by_name(tmp_path, damage, message):
    damage(folder := write_scgpt(tmp_path / "scgpt"))
    with pytest.raises(InputError, match=message) as caught:
        open_checkpoint(str(folder), seed=0)
    assert not isinstance(caught.value, UnavailableError)


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    resaved(lambda tensors: tensors | {"decoder.x": Trap()})(folder := write_scgpt(tmp_path / "a"))
    with pytest.raises(InputError, match="none of it was loaded or run"):
        open_checkpoint(str(folder), seed=0)
    assert not (tmp_path / "ran").exists()


def test_torchs_own_names_load_and_missing_weights_are_not_made_up(tmp_path):
    expected = open_checkpoint(str(folder := write_scgpt(tmp_path / "a")), seed=0).tensors()
    resaved(lambda t: {k.replace("Wqkv.", "in_proj_"): v for k, v in t.items()})(folder)
    assert open_checkpoint(str(folder), seed=0).tensors()[QKV].equal(expected[QKV])
    (folder / "best_model.pt").unlink()
    with pytest.raises(UnavailableError, match=r"best_model\.pt is missing"):
        open_checkpoint(str(folder), seed=0)
    assert open_checkpoint(f"untrained:{folder}", seed=3).weights_id == "untrained, seed 3"


@pytest.fixture
def golden(reference):
    return dict(np.load(reference / "golden/expected/scgpt.npz"))


def test_edges_bounds_and_bins_are_the_authors(golden):
    inside = np.arange(golden["all_counts"].shape[1]) < golden["n_genes"][:, None]
    values, rows = golden["all_counts"][inside].astype(np.int64), np.nonzero(inside)[0]
    edges = bin_edges(values, np.r_[0, golden["n_genes"].cumsum()], 51)
    np.testing.assert_array_equal(edges, golden["bin_edges"])
    below, reached = bin_range(values, rows, edges)
    np.testing.assert_array_equal(np.minimum(below + 1, reached), golden["bin_low"][inside])
    np.testing.assert_array_equal(reached, golden["bin_high"][inside])
    bins = binned(values, rows, edges, golden["uniform"][inside])
    np.testing.assert_array_equal(bins, golden["bin_given_uniform"][inside])


@pytest.mark.parametrize("device", DEVICES)
def test_embeddings_are_the_authors(golden, reference, device):
    checkpoint = open_checkpoint(str(reference / "golden/scgpt"), seed=0)
    stored = zip(golden["gene_ids"], golden["values"], golden["length"], strict=True)
    cells = [np.c_[genes, values][:length].astype(np.int32) for genes, values, length in stored]
    found = in_order(Model(checkpoint, precision="float32", device=device).encode(cells))
    np.testing.assert_allclose(found, golden["cls_raw"], atol=1e-4, rtol=0)
    found /= np.linalg.norm(found, axis=1, keepdims=True)
    np.testing.assert_allclose(found, golden["embedding"], atol=1e-5, rtol=0)
    reduced = in_order(Model(checkpoint, precision="bfloat16", device=device).encode(cells))
    assert worst_centred_cosine(reduced, golden["cls_raw"]) > 0.999
