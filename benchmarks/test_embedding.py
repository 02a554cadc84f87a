"""Tokenisers and encoder, at the published sizes. Needs only torch, Transformers and SciPy."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pydoc_data.topics import topics

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array
from transformers import AutoTokenizer, BertForMaskedLM

from capsule.genes import Genes
from capsule.models.architecture import Architecture
from capsule.models.devices import bfloat16_is_native
from capsule.models.geneformer.checkpoint import Geneformer, simulated_vocabulary, untrained
from capsule.models.geneformer.tokeniser import RankTokeniser
from capsule.models.hub import PRESETS
from capsule.models.interface import in_order
from capsule.models.kernels.plain import PlainKernels
from capsule.models.model import Model
from capsule.models.scgpt import checkpoint as scgpt
from capsule.models.scheduling import on_cores
from capsule.models.weights import Affine
from tests.oracles import scgpt as authors
from tests.oracles.geneformer import (
    embed_padded,
    tokenise_each,
    transformers_model,
    worst_centred_cosine,
)

SIZES = PRESETS["geneformer-v2-104m"].architecture
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# The peer's batches are small enough that sorting leaves it little padding.
CELLS, PEER_BATCH = (512, 8) if DEVICE == "cuda" else (16, 2)


def cells_with(lengths, genes):
    """Counts whose rows have exactly these numbers of genes."""
    random = np.random.default_rng(1)
    columns = np.concatenate([np.sort(random.choice(genes, n, replace=False)) for n in lengths])
    counts = random.geometric(0.5, len(columns)).astype(np.float32)
    bounds = np.r_[0, np.cumsum(lengths)]
    return csr_array(
        (counts, columns.astype(np.int32), bounds.astype(np.int32)), (len(lengths), genes)
    )


@pytest.fixture(scope="module")
def vocabulary():
    plain = simulated_vocabulary(SIZES.vocabulary)
    medians = np.random.default_rng(0).lognormal(0, 0.6, len(plain.medians))
    return replace(plain, medians=dict(zip(plain.medians, medians, strict=True)))


@pytest.fixture(scope="module")
def checkpoint(vocabulary):
    drawn = untrained(SIZES, vocabulary, seed=0)
    tensors = drawn.tensors()
    return replace(drawn, tensors=lambda: tensors)


@pytest.mark.parametrize("genes_a_cell", [300, 2500, 8000])
def test_tokeniser(race, vocabulary, genes_a_cell):
    genes = list(vocabulary.medians)
    counts, tokeniser = (
        cells_with([genes_a_cell] * 4000, len(genes)),
        RankTokeniser(vocabulary, 4096, genes),
    )
    peers = {"a cell at a time": lambda: tokenise_each(counts, genes, vocabulary, 4096)}
    ours, theirs = race(lambda: tokeniser(counts), peers, rounds=7, items=4000)
    same = np.concatenate(ours) == np.concatenate(theirs["a cell at a time"])
    assert same.mean() > 0.999  # float32 and float64 order a few near-ties differently


@pytest.mark.parametrize(
    ("precision", "fewest", "most"),
    [
        ("bfloat16", 400, 4000),
        ("float32", 400, 4000),
        ("bfloat16", 1998, 1998),
        ("bfloat16", 100, 900),
    ],
)
def test_encoder(race, benchmark, checkpoint, precision, fewest, most):
    if precision == "bfloat16" and not bfloat16_is_native(torch.device(DEVICE)):
        pytest.skip("bfloat16 is not native here")
    genes = list(checkpoint.vocabulary.medians)
    cells = CELLS // 4 if (DEVICE, precision) == ("cuda", "float32") else CELLS
    counts = cells_with(np.random.default_rng(2).integers(fewest, most + 1, cells), len(genes))
    model = Model(checkpoint, precision=precision, device=DEVICE)
    tokeniser = model.tokeniser(Genes(genes, genes))
    networks = {"the authors' float32": transformers_model(checkpoint).to(DEVICE)}
    if precision == "bfloat16":
        networks["Transformers in bfloat16"] = transformers_model(checkpoint).bert.to(
            DEVICE, torch.bfloat16
        )

    def ours(rows=counts):
        return in_order(model.encode(tokeniser(rows)))

    def peer(network, rows=counts):
        return embed_padded(
            network, tokenise_each(rows, genes, checkpoint.vocabulary, 4096), PEER_BATCH
        )

    ours(counts[: CELLS // 8])  # start-up is not timed, on either side
    for network in networks.values():
        peer(network, counts[:1])
    peers = {name: lambda network=network: peer(network) for name, network in networks.items()}
    # On a GPU the peer's first pass over each new shape is slow, so its better of two counts.
    found, theirs = race(ours, peers, items=cells, peer_rounds=2 if DEVICE == "cuda" else 1)
    # A near-tie that the two tokenisers order differently makes another input, not an error.
    pairs = zip(
        tokeniser(counts), tokenise_each(counts, genes, checkpoint.vocabulary, 4096), strict=True
    )
    same = [np.array_equal(*pair) for pair in pairs]
    cosine = worst_centred_cosine(found[same], theirs["the authors' float32"][same])
    benchmark.extra_info["worst centred cosine"] = round(cosine, 5)
    assert cosine >= 0.999


@pytest.fixture(scope="module")
def bert():
    """Random weights have no outlier activations. BERT has V2-104M's shape, and is trained."""
    name = "google-bert/bert-base-uncased"
    try:
        network, words = BertForMaskedLM.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    except OSError:
        pytest.skip(f"{name} cannot be downloaded")
    texts = [topics[key] for key in sorted(topics) if len(topics[key]) > 3000][:24]
    encoded = words(texts, truncation=True, max_length=512)["input_ids"]
    cells = [np.array(ids, np.int32) for ids in encoded]
    tensors = {key: value.cpu() for key, value in network.state_dict().items()}
    sizes = Architecture(12, 12, 768, 3072, 512, 30_522, "gelu")
    return network, Geneformer(sizes, simulated_vocabulary(30_522), lambda: tensors, name), cells


@pytest.mark.parametrize("pooling", ["cls", "mean"])
def test_bfloat16_on_trained_weights(race, benchmark, bert, pooling):
    network, trained, cells = bert
    model = Model(trained, precision="bfloat16", pooling=pooling, device=DEVICE)
    network.to(DEVICE)
    peers = {"float32": lambda: embed_padded(network, cells, PEER_BATCH, pooling=pooling)}
    found, theirs = race(lambda: in_order(model.encode(cells)), peers, items=len(cells))
    cosine = worst_centred_cosine(found, theirs["float32"])
    benchmark.extra_info["worst centred cosine"] = round(cosine, 5)
    assert cosine >= 0.999


@pytest.fixture(scope="module")
def whole_human():
    drawn = scgpt.untrained(scgpt.simulated_settings(PRESETS["scgpt-human"].architecture), seed=0)
    tensors, genes = drawn.tensors(), list(drawn.settings.tokens)[:20_000]
    return replace(drawn, tensors=lambda: tensors), Genes(genes, genes)


def binned_each(counts, checkpoint):
    cls, random = checkpoint.settings.tokens["<cls>"], np.random.default_rng(0)
    return authors.tokenise_each(counts, np.arange(counts.shape[1]), cls, 1200, random)


@pytest.mark.parametrize("genes_a_cell", [300, 2500, 8000])
def test_scgpt_tokeniser(race, whole_human, genes_a_cell):
    checkpoint, genes = whole_human
    counts, tokeniser = cells_with([genes_a_cell] * 2000, 20_000), checkpoint.tokeniser(genes)
    peers = {"a cell at a time": lambda: binned_each(counts, checkpoint)}
    ours, theirs = race(lambda: tokeniser(counts), peers, items=2000)
    means = [np.concatenate(cells)[:, 1].mean() for cells in (ours, theirs["a cell at a time"])]
    assert means[0] == pytest.approx(means[1], abs=0.1)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize(
    ("precision", "pooling", "fewest", "most"),
    [
        ("bfloat16", "cls", 200, 2000),
        ("bfloat16", "mean", 200, 2000),
    ],
)
def test_scgpt(race, benchmark, whole_human, monkeypatch, precision, pooling, fewest, most):
    if precision == "bfloat16" and not bfloat16_is_native(torch.device(DEVICE)):
        pytest.skip("bfloat16 is not native here")
    (checkpoint, genes), cells = whole_human, max(CELLS, 64)
    counts = cells_with(np.random.default_rng(2).integers(fewest, most + 1, cells), 20_000)
    model = Model(checkpoint, precision=precision, pooling=pooling, device=DEVICE)
    tokeniser, network = model.tokeniser(genes), authors.Network(checkpoint).to(DEVICE)
    drawn = []

    def peer():
        drawn[:] = binned_each(counts, checkpoint)
        return authors.embed_padded(network, drawn, 64, pooling)

    # torch's "fast path" for inference is the slower one on a CPU, so would flatter the ratio.
    monkeypatch.setattr(torch.backends.mha, "_is_fastpath_enabled", DEVICE == "cuda")
    in_order(model.encode(tokeniser(counts[:4])))  # start-up is not timed, on either side
    authors.embed_padded(network, tokeniser(counts[:2]), 64)
    _, theirs = race(
        lambda: in_order(model.encode(tokeniser(counts))), {"the authors'": peer}, items=cells
    )
    # Each side draws its own bins, so ours embeds the peer's for the comparison.
    cosine = worst_centred_cosine(in_order(model.encode(drawn)), theirs["the authors'"])
    benchmark.extra_info["worst centred cosine"] = round(cosine, 5)
    assert cosine >= 0.999


def operations(tokens):
    """Of the matrix products that a cell's `<cls>` needs: every row in all but the last layer."""
    linear = 4 * SIZES.width**2 + 2 * SIZES.width * SIZES.inner_width
    return 2 * (SIZES.layers - 1) * tokens * (linear + 2 * SIZES.width * tokens)


@pytest.mark.parametrize(("fewest", "most"), [(400, 4000), (1998, 1998), (100, 900)])
def test_share_of_the_peak(race, benchmark, checkpoint, fewest, most):
    """The peak is the encoder's own widest product, repeated on every core as it runs them."""
    if DEVICE != "cpu" or not bfloat16_is_native(torch.device(DEVICE)):
        pytest.skip("for a CPU with native bfloat16")
    random, model = np.random.default_rng(2), Model(checkpoint, device=DEVICE)
    lengths = random.integers(fewest, most + 1, CELLS) + 2
    cells = [random.integers(4, 20_000, n).astype(np.int32) for n in lengths]
    weight = Affine(torch.randn(SIZES.inner_width, SIZES.width), torch.zeros(SIZES.inner_width))
    product, rows = (
        model.kernels.linear(weight, torch.bfloat16),
        torch.randn(2048, SIZES.width).bfloat16(),
    )
    in_order(model.encode(cells[:1]))
    cores, times = torch.get_num_threads(), 40

    def repeat(core):
        with on_cores(1):
            return [len(product(rows)) for _ in range(times)]

    def peak():
        with on_cores(cores), ThreadPoolExecutor(cores) as pool:
            return list(pool.map(repeat, range(cores)))

    work, theirs = (
        sum(map(operations, lengths.tolist())),
        2 * cores * times * weight.weight.numel() * len(rows),
    )
    peers = {"the peak": peak}
    found, _ = race(
        lambda: in_order(model.encode(cells)),
        peers,
        rounds=1,
        peer_rounds=5,
        peer_share=theirs / work,
    )
    benchmark.extra_info["GFLOP a second"] = round(work / benchmark.stats["median"] / 1e9)
    assert np.isfinite(found).all()


class Int8Kernels(PlainKernels):
    """What int8 linears would give at best: a scale for each row and each output, exact sums."""

    def linear(self, affine, dtype, activation=None):
        if dtype == torch.float32:  # the `<cls>` row keeps its precision
            return super().linear(affine, dtype, activation)

        def rounded(values):
            step = values.abs().amax(1, keepdim=True) / 127
            return (values / step).round() * step

        plain = super().linear(
            Affine(rounded(affine.weight), affine.bias), torch.float32, activation
        )
        return lambda rows: plain(rounded(rows.float()))


@pytest.mark.parametrize("pooling", ["cls", "mean"])
def test_int8_on_trained_weights(table, bert, pooling):
    """The reason that there is no such precision. If this fails, it has become worth having."""
    _, trained, cells = bert
    exact, coarse = (
        Model(trained, precision="float32", pooling=pooling, device="cpu") for _ in "ab"
    )
    coarse.kernels = Int8Kernels(torch.device("cpu"), torch.bfloat16)
    cosine = worst_centred_cosine(*(in_order(model.encode(cells)) for model in (exact, coarse)))
    table("int8 linears", {"Pooling": pooling, "Worst centred cosine": f"{cosine:.4f}"})
    assert cosine < 0.999
