"""Runs on every device that is present, and needs only torch, Transformers and SciPy."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

from capsule.errors import InputError
from capsule.models.architecture import Architecture
from capsule.models.geneformer.checkpoint import simulated_vocabulary, untrained
from capsule.models.interface import in_order
from capsule.models.kernels.cuda import CudaKernels
from capsule.models.kernels.onednn import OneDnnKernels, onednn_is_usable
from capsule.models.kernels.plain import PlainKernels
from capsule.models.model import Model
from capsule.models.opening import open_checkpoint
from tests.builders import lively_checkpoint
from tests.oracles.geneformer import embed_padded, transformers_model, worst_centred_cosine

SIZES = Architecture(layers=3, heads=2, width=128, inner_width=192, positions=1400, vocabulary=2000)
DEVICES = ["cpu"] + ["cuda"] * torch.cuda.is_available() + ["mps"] * torch.mps.is_available()


def random_cells(lengths):
    random = np.random.default_rng(0)
    return [np.r_[2, random.permutation(1996)[:n] + 4, 3].astype(np.int32) for n in lengths]


CELLS = random_cells([1, 5, 130, 253, 254, 300, 517, 700, 1398])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("pooling", ["cls", "mean"])
@pytest.mark.parametrize(("layer", "index"), [("last", -1), ("penultimate", -2)])
@pytest.mark.parametrize("activation", ["relu", "gelu"])
def test_matches_transformers(device, pooling, layer, index, activation):
    checkpoint = lively_checkpoint(replace(SIZES, activation=activation), 0.1)
    expected = embed_padded(transformers_model(checkpoint), CELLS, 4, index, pooling)
    settings = {"layer": layer, "pooling": pooling, "device": device}
    exact = in_order(Model(checkpoint, precision="float32", **settings).encode(CELLS))
    np.testing.assert_allclose(exact, expected, atol=1e-4)
    reduced = in_order(Model(checkpoint, precision="bfloat16", **settings).encode(CELLS))
    assert worst_centred_cosine(reduced, expected) > 0.99


def test_the_plain_kernels_match_transformers(monkeypatch):
    monkeypatch.setattr("capsule.models.devices.onednn_is_usable", lambda: False)
    checkpoint = lively_checkpoint(SIZES)
    model = Model(checkpoint, precision="float32", device="cpu")
    assert type(model.kernels) is PlainKernels
    expected = embed_padded(transformers_model(checkpoint), CELLS, 4)
    np.testing.assert_allclose(in_order(model.encode(CELLS)), expected, atol=1e-4)


@pytest.fixture
def cuda_logic_on_cpu(monkeypatch):
    """The CUDA kernels on a CPU, with slow twins for the two operators that only a GPU has."""

    def varlen_attn(query, key, value, bounds, key_bounds, longest, longest_key):
        lengths = bounds.diff().tolist()
        assert (bounds.dtype, longest, longest_key) == (torch.int32, max(lengths), max(lengths))
        assert bounds.equal(key_bounds)
        cells = zip(
            *(x.transpose(0, 1).split(lengths, 1) for x in (query, key, value)), strict=True
        )
        return torch.cat([scaled_dot_product_attention(*cell) for cell in cells], 1).transpose(0, 1)

    monkeypatch.setattr("torch.nn.attention.varlen.varlen_attn", varlen_attn)
    monkeypatch.setattr("torch.bmm", lambda a, b, out_dtype: a.to(out_dtype) @ b.to(out_dtype))


def test_the_cuda_kernels_logic(cuda_logic_on_cpu):
    def embed(checkpoint, cells, dtype):
        model = Model(checkpoint, device="cpu")
        model.kernels = CudaKernels(torch.device("cpu"), dtype)
        return in_order(model.encode(cells)), embed_padded(transformers_model(checkpoint), cells, 4)

    np.testing.assert_allclose(*embed(lively_checkpoint(SIZES), CELLS, torch.float32), atol=1e-4)
    checkpoint = untrained(replace(SIZES, layers=6), simulated_vocabulary(2000), seed=0)
    cells = random_cells(range(400, 1300, 100))
    assert worst_centred_cosine(*embed(checkpoint, cells, torch.bfloat16)) > 0.999


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU to be quick")
@pytest.mark.parametrize("pooling", ["cls", "mean"])
def test_bfloat16_holds_at_full_size_on_a_gpu(pooling):
    sizes = Architecture(12, 12, 768, 3072, 4096, 2000)
    checkpoint, cells = untrained(sizes, simulated_vocabulary(2000), 0), random_cells([800] * 64)
    exact, reduced = (
        in_order(Model(checkpoint, pooling=pooling, precision=precision).encode(cells))
        for precision in ("float32", "bfloat16")
    )
    assert worst_centred_cosine(reduced, exact) >= 0.999


@pytest.mark.parametrize("device", DEVICES)
def test_bfloat16_keeps_the_small_differences_between_untrained_cells(device):
    checkpoint = untrained(replace(SIZES, layers=6), simulated_vocabulary(2000), seed=0)
    cells = random_cells(range(400, 1300, 100))
    expected = embed_padded(transformers_model(checkpoint), cells, 4)
    found = in_order(Model(checkpoint, precision="bfloat16", device=device).encode(cells))
    assert worst_centred_cosine(found, expected) > 0.999
    naive = embed_padded(transformers_model(checkpoint).bert.bfloat16(), cells, 4)
    assert worst_centred_cosine(naive, expected) < 0.9


@pytest.mark.parametrize("device", DEVICES)
def test_a_cells_vector_ignores_its_neighbours(device):
    model = Model(lively_checkpoint(SIZES), precision="float32", device=device)
    alone = np.vstack([in_order(model.encode([cell])) for cell in CELLS])
    np.testing.assert_allclose(in_order(model.encode(CELLS)), alone, atol=2e-5)


def test_the_number_of_workers_changes_nothing():
    checkpoint, threads = lively_checkpoint(SIZES), torch.get_num_threads()
    one, three = (
        in_order(Model(checkpoint, device="cpu", workers=n).encode(CELLS)) for n in (1, 3)
    )
    np.testing.assert_array_equal(one, three)
    assert torch.get_num_threads() == threads


@pytest.mark.skipif(not onednn_is_usable(), reason="needs oneDNN on x86")
@pytest.mark.parametrize(("spread", "shift"), [(1, 0), (1, 30), (4, 0), (40, 0)])
def test_blocked_attention_survives_extreme_scores(spread, shift):
    random = torch.Generator().manual_seed(0)
    query, key, value = torch.randn(3, 2, 300, 64, generator=random)
    query, key = query * spread, key * spread + shift
    found = OneDnnKernels(torch.device("cpu"), torch.float32).attend_within(query, key, value)
    expected = (query.double() @ key.double().mT / 8).softmax(-1) @ value.double()
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_an_absent_device_is_named():
    with pytest.raises(InputError, match=r"'cuda:99' is not available.*cpu"):
        Model(lively_checkpoint(SIZES), device="cuda:99")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("layer", ["last", "penultimate"])
@pytest.mark.parametrize(
    ("folder", "pooling"), [("V2-104M", "cls"), ("V2-104M", "mean"), ("V1-10M", "mean")]
)
def test_matches_the_authors(reference, folder, pooling, layer, device):
    checkpoint = open_checkpoint(f"{reference}/golden/geneformer/Geneformer-{folder}", seed=0)
    golden = np.load(reference / f"golden/expected/geneformer_{folder[:2].lower()}.npz")
    rows = zip(golden["input_ids"], golden["length"], strict=True)
    cells = [row[:length].astype(np.int32) for row, length in rows]
    expected = golden[f"{pooling}_{layer}"]
    settings = {"layer": layer, "pooling": pooling, "device": device}
    exact = in_order(Model(checkpoint, precision="float32", **settings).encode(cells))
    np.testing.assert_allclose(exact, expected, atol=1e-4, rtol=0)
    reduced = in_order(Model(checkpoint, precision="bfloat16", **settings).encode(cells))
    assert worst_centred_cosine(reduced, expected) >= 0.999
