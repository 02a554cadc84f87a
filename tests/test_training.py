"""Fine-tuning, against Transformers and the transfer study's own outputs."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from capsule.errors import InputError
from capsule.models.batch import Batch
from capsule.models.interface import in_order
from capsule.models.kernels import recomputed
from capsule.models.kernels.training import TrainingKernels
from capsule.models.model import Model
from capsule.models.opening import open_model
from capsule.models.training import loop
from capsule.models.training.head import logits_of, new_head
from capsule.models.training.learner import Learner
from capsule.models.training.loop import Examples
from capsule.models.training.recipe import Recipe
from capsule.models.training.store import fine_tune
from capsule.stats.gene_ranks import mean_attention
from tests.builders import SIZES, lively_checkpoint, write_scgpt
from tests.oracles.geneformer import Classifier

PLAIN = Recipe(epochs=3, rate=1e-3, batch=8, warm_up=0.25, weight_decay=0.01, clip=1, dropout=0)
NOISY = replace(PLAIN, dropout=0.1)
NONE = Examples([], np.zeros(0, bool))
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


def examples(count, longest=90, seed=0, shortest=5):
    """A case's genes come from the upper half of the vocabulary more often."""
    random, labels = np.random.default_rng(seed), np.arange(count) % 2 == 1
    genes = (
        random.integers(4 + 110 * label, 144 + 110 * label, random.integers(shortest, longest))
        for label in labels
    )
    return Examples([np.r_[2, some, 3].astype(np.int32) for some in genes], labels)


@pytest.fixture
def model():
    return Model(lively_checkpoint(SIZES), precision="float32", device="cpu")


def gradients(learner):
    return {name: tensor.grad.cpu() for name, tensor in learner.trained.items()}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("budget", [10_000, 100])
def test_gradients_equal_those_of_transformers(device, budget, monkeypatch):
    monkeypatch.setattr(recomputed, "_SCORES_A_BLOCK", 30 * budget)
    checkpoint, head, (cells, labels) = lively_checkpoint(SIZES), new_head(32, 0), examples(7)
    learner = Learner(Model(checkpoint, precision="float32", device=device), head, PLAIN)
    learner.kernels.token_budget = budget
    peer = Classifier(checkpoint, head)
    (loss := peer.loss(cells, labels)).backward()
    assert learner.find_gradients(cells, labels, 0) == pytest.approx(loss.item(), abs=1e-5)
    theirs = {name: tensor.grad for name, tensor in peer.named_parameters()}
    torch.testing.assert_close(gradients(learner), theirs, atol=2e-6, rtol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
def test_mixed_precision_keeps_the_gradients_direction(device):
    checkpoint = lively_checkpoint(replace(SIZES, width=64, positions=400), 0.08)
    found = []
    for precision in ("float32", "bfloat16"):
        model = Model(checkpoint, precision=precision, device=device)
        learner = Learner(model, new_head(64, 0), PLAIN)
        learner.find_gradients(*examples(4, 390, shortest=260), 0)
        found.append(torch.cat([one.ravel() for one in gradients(learner).values()]))
    assert 1e-4 < (found[0] - found[1]).norm() / found[0].norm() < 0.03


def test_attention_dropout_has_its_own_gradient_and_leaves_the_mean_alone(monkeypatch):
    monkeypatch.setattr(recomputed, "_SCORES_A_BLOCK", 200)
    spans, random = [slice(0, 5), slice(5, 25)], torch.Generator().manual_seed(0)
    projected, direction = torch.randn(2, 25, 3, 2, 4, generator=random)

    def attend(values, seed=1, dropout=0.3):
        torch.manual_seed(seed)
        return recomputed.recomputed_attention(values, spans, dropout)

    attend(moving := projected.clone().requires_grad_()).square().sum().backward()
    ahead, behind = (attend(projected + s * direction).square().sum() for s in (0.01, -0.01))
    torch.testing.assert_close(
        (moving.grad * direction).sum(), (ahead - behind) / 0.02, rtol=0.01, atol=0
    )
    draws = torch.stack([attend(projected, seed) for seed in range(600)])
    assert draws.std(0).min() > 0.03
    torch.testing.assert_close(draws.mean(0), attend(projected, dropout=0), atol=0.2, rtol=0)


def test_the_attention_for_accelerators_agrees_with_the_cpus():
    batch = Batch(examples(3).cells, cpu := torch.device("cpu"))
    projected, kernels = (
        torch.randn(len(batch.tokens), 3, 2, 8),
        TrainingKernels(cpu, torch.float, 0),
    )
    expected = kernels.attention(projected, batch)
    torch.testing.assert_close(kernels.fused_attention(projected, batch), expected)


@pytest.fixture
def study(reference):
    golden = reference / "golden"
    model = open_model(
        str(golden / "geneformer/Geneformer-V2-104M"), seed=0, precision="float32", device="cpu"
    )
    with np.load(golden / "expected/study.npz") as stored:
        expected = dict(stored)
    with np.load(golden / "expected/geneformer_v2.npz") as stored:
        expected["official_input_ids"] = stored["input_ids"]
    return model, load_file(golden / "study/head.safetensors"), expected


def unpadded(ids):
    return [row[row != 0].astype(np.int32) for row in ids]


@pytest.mark.parametrize("tokens", ["", "official_"])
def test_logits_attention_and_ranked_genes_are_the_studys(study, tokens):
    model, head, expected = study
    cells = unpadded(expected[f"{tokens}input_ids"])
    logits = logits_of(head, torch.from_numpy(in_order(model.encode(cells))))
    np.testing.assert_allclose(logits, expected[f"{tokens}logits"], atol=1e-4)
    shares = list(map(model.attention, cells))
    for ours, theirs in zip(shares, expected[f"{tokens}cls_attention"], strict=True):
        np.testing.assert_allclose(ours, theirs[: len(ours)], atol=1e-5)
    every, numbers = np.concatenate(cells), model.checkpoint.vocabulary.tokens
    scores = mean_attention(np.bincount(every, np.concatenate(shares)), np.bincount(every), 10)
    ranked = [numbers[gene] for gene in expected[f"{tokens}ranked_gene"]]
    assert set(np.flatnonzero(np.isfinite(scores))) - {2, 3} == set(ranked)
    np.testing.assert_allclose(scores[ranked], expected[f"{tokens}ranked_score"], rtol=1e-4)


def test_the_training_trace_is_the_studys(study, tmp_path):
    model, head, expected = study
    cells, labels = unpadded(expected["input_ids"]), expected["label"] == 1
    learner, validated = Learner(model, head, replace(PLAIN, shuffle=False)), []
    score = learner.log_odds
    learner.log_odds = lambda some: validated.append(score(some)) or validated[-1]
    parts = (Examples(cells[rows], labels[rows]) for rows in (slice(32), slice(32, None)))
    tensors, trace = loop.train(learner, *parts, 0, tmp_path / "state", lambda cells: None)
    np.testing.assert_allclose(trace.losses, expected["train_step_loss"], atol=1e-4)
    np.testing.assert_allclose(validated, np.diff(expected["train_val_logits"])[..., 0], atol=1e-3)
    np.testing.assert_allclose(trace.validation_f1, expected["train_val_f1"])
    vectors = model.encoder_of(tensors, model.kernels)(Batch(cells, model.kernels.device))
    assert trace.epoch == 1
    np.testing.assert_allclose(
        logits_of(tensors, vectors), expected["train_final_logits"], atol=1e-3
    )


@pytest.mark.parametrize("layers", [0, 1])
def test_only_the_last_layers_move(model, tmp_path, layers):
    tuned = fine_tune(model, examples(16), NONE, replace(NOISY, layers=layers), 0, store=tmp_path)
    before, after = model.checkpoint.tensors(), tuned.model.checkpoint.tensors()
    moved = {name for name in before if not torch.equal(before[name], after[name])}
    assert moved == {name for name in before if layers and ".layer.2." in name}
    assert not torch.equal(tuned.head["classifier.3.bias"], new_head(32, 0)["classifier.3.bias"])


def test_an_interrupted_training_resumes_to_the_same_bytes(model, tmp_path, monkeypatch):
    job = model, examples(20), examples(8, seed=1), NOISY
    whole = fine_tune(*job, 5, store=tmp_path / "whole")
    assert fine_tune(*job, 6, store=tmp_path / "whole").record.losses != whole.record.losses
    monkeypatch.setattr(loop, "SAVE_EVERY_SECONDS", 0)
    monkeypatch.setattr(loop, "WORK_TO_A_SAVE", 0)
    step, steps = Learner.step, []

    def unreliable(*arguments):
        steps.append(len(steps))
        if len(steps) in (5, 8):
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(Learner, "step", unreliable)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            fine_tune(*job, 5, store=tmp_path / "parts")
    done = []
    assert fine_tune(*job, 5, store=tmp_path / "parts", advance=done.append).record == whole.record
    assert (len(steps), sum(done)) == (9 + 2, 60)
    assert not list((tmp_path / "parts").glob("*.unfinished"))


def test_a_model_is_trained_once_unless_it_is_damaged_or_its_labels_change(model, tmp_path):
    def tune(cells):
        done = []
        tuned = fine_tune(model, cells, NONE, NOISY, 0, store=tmp_path, advance=done.append)
        return tuned.ref, len(done)

    ref, steps = tune(cells := examples(16))
    assert (steps, tune(cells)) == (7, (ref, 1))
    weights = tmp_path / ref.removeprefix("tuned:") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
    (work := weights.parent.with_suffix(".unfinished")).mkdir()
    (work / "state").write_text("not a state")
    assert tune(cells) == (ref, 7)
    assert tune(cells._replace(labels=~cells.labels))[0] != ref


@pytest.mark.parametrize("family", ["geneformer", "scgpt"])
def test_a_tuned_model_learns_and_is_a_ref(family, checkpoint, cache, tmp_path):
    folder = checkpoint if family == "geneformer" else write_scgpt(tmp_path / "scgpt")
    model, sets = open_model(str(folder), seed=0, pooling="mean"), []
    for cells, labels in (examples(n, 60, n, 30) for n in (96, 40)):
        valued = [np.c_[cell % 250, cell % 50].astype(np.int32) for cell in cells]
        sets.append(Examples(cells if family == "geneformer" else valued, labels))
    recipe = replace(NOISY, rate=5e-3)
    tuned = fine_tune(model, sets[0], NONE, recipe, 0, store=cache / "tuned", origin="a test")
    vectors = in_order(tuned.model.encode(sets[1].cells))
    assert ((tuned.log_odds(vectors) > 0) == sets[1].labels).mean() > 0.9
    again = open_model(tuned.ref, seed=0, pooling="mean")
    assert (again.fingerprint, again.about.tuned.origin) == (tuned.model.fingerprint, "a test")
    assert again.about.vocabulary_sha256 == model.about.vocabulary_sha256


def test_running_out_of_memory_shrinks_the_batch_and_changes_no_gradient(model, monkeypatch):
    learner, cells = Learner(model, new_head(32, 0), PLAIN), examples(8)
    learner.find_gradients(*cells, 0)
    expected, attend, room = gradients(learner), TrainingKernels.attention, [150]

    def cramped(self, projected, batch):
        if len(projected) > room[0]:
            raise torch.OutOfMemoryError
        return attend(self, projected, batch)

    monkeypatch.setattr(TrainingKernels, "attention", cramped)
    learner.find_gradients(*cells, 0)
    torch.testing.assert_close(gradients(learner), expected, atol=1e-6, rtol=1e-4)
    room[0] = 10
    with pytest.raises(InputError, match="too little free memory for even one cell"):
        learner.find_gradients(*cells, 0)


def test_divergence_is_an_error_and_leaves_no_model(model, tmp_path):
    with pytest.raises(InputError, match="Lower 'rate'"):
        fine_tune(model, examples(16), NONE, replace(PLAIN, rate=1e30), 0, store=tmp_path / "s")
    assert not [path for path in (tmp_path / "s").iterdir() if path.is_dir()]
