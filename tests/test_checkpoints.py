import json
import pickle
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

import capsule
from capsule.errors import InputError, UnavailableError
from capsule.files import sha256_of
from capsule.models import hub
from capsule.models.geneformer.config import as_bert_config, read_architecture
from capsule.models.geneformer.dictionaries import published_paths
from capsule.models.opening import open_checkpoint
from capsule.models.scgpt.settings import GENE_NAMES, read_settings
from tests.builders import SIZES

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
BIAS = "bert.encoder.layer.1.output.dense.bias"


def refusal(ref):
    with pytest.raises(InputError) as caught:
        open_checkpoint(str(ref), seed=0)
    assert not isinstance(caught.value, UnavailableError)
    return str(caught.value)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({BIAS: None}, f"lacks the tensor '{BIAS}'"),
        ({BIAS: torch.zeros(7)}, f"gives '{BIAS}' the shape (7,)"),
        ({BIAS: torch.full((32,), torch.nan)}, "not finite"),
        ({"bert.encoder.layer.3.output.dense.bias": torch.zeros(32)}, "has no place"),
    ],
)
def test_wrong_tensors_are_refused_by_name(checkpoint, change, message):
    path = checkpoint / "model.safetensors"
    tensors = load_file(path) | change
    save_file({name: t.clone() for name, t in tensors.items() if t is not None}, path)
    assert message in refusal(checkpoint)


@pytest.mark.parametrize("file", ["Geneformer-V2-104M/model.safetensors", *published_paths("V2")])
@pytest.mark.parametrize("damage", ["pointer", "cut"])
def test_damaged_files_are_refused_by_name(checkpoint, file, damage):
    path = checkpoint.parent / file
    path.write_bytes(POINTER if damage == "pointer" else path.read_bytes()[:-50])
    message = refusal(checkpoint)
    assert path.name in message
    assert ("Git LFS pointer" in message) == (damage == "pointer")


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("hidden_act", "silu", "'hidden_act'"),
        ("num_attention_heads", 5, "not a multiple"),
        ("hidden_size", None, "'hidden_size'"),
        ("vocab_size", 300, "vocabulary of 300 tokens"),
    ],
)
def test_a_wrong_config_is_refused(checkpoint, key, value, message):
    (checkpoint / "config.json").write_text(json.dumps(as_bert_config(SIZES) | {key: value}))
    assert message in refusal(checkpoint)


def test_a_pickle_cannot_run_code(checkpoint, tmp_path):
    class Intruder:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    (checkpoint.parent / published_paths("V2")[1]).write_bytes(pickle.dumps({"a": Intruder()}))
    assert "touch, which is never run" in refusal(checkpoint)
    assert not (tmp_path / "touched").exists()


def test_missing_weights_are_never_replaced_by_untrained_ones(checkpoint):
    (checkpoint / "model.safetensors").unlink()
    with pytest.raises(UnavailableError, match=r"model\.safetensors is missing\. To stage it"):
        open_checkpoint(str(checkpoint), seed=0)
    name = "bert.embeddings.word_embeddings.weight"
    first, again, other = (
        open_checkpoint(f"untrained:{checkpoint}", seed=seed).tensors()[name] for seed in (1, 1, 2)
    )
    assert first.equal(again)
    assert not first.equal(other)
    assert first.std() == pytest.approx(0.02, rel=0.05)


def test_a_mistyped_preset_lists_the_real_ones():
    assert "geneformer-v2-104m" in refusal("geneformer-v2")
    assert "untrained:geneformer-toy" in refusal("geneformer-toy")


def test_a_preset_downloads_once_at_its_pinned_revision(checkpoint, hub_replica):
    open_checkpoint("untrained:geneformer-v2-104m", seed=0)
    assert not any("safetensors" in name for name, _ in hub_replica)
    fetched = open_checkpoint("geneformer-v2-104m", seed=0)
    assert fetched.weights_id == open_checkpoint(str(checkpoint), seed=0).weights_id
    hub_replica.clear()
    open_checkpoint("geneformer-v2-104m", seed=0)
    assert hub_replica == []


def test_a_download_with_the_wrong_hash_is_refused(checkpoint, hub_replica):
    path = checkpoint / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-1] + b"\x01")
    assert "model.safetensors is not the file published" in refusal("geneformer-v2-104m")


def test_weights_that_cannot_be_downloaded_can_be_staged(checkpoint, hub_replica, cache):
    hidden = (checkpoint / "model.safetensors").rename(checkpoint / "hidden")
    with pytest.raises(UnavailableError, match="To stage it, run `capsule fetch`"):
        open_checkpoint("geneformer-v2-104m", seed=0)
    hidden.rename(cache / "models/Geneformer/Geneformer-V2-104M/model.safetensors")
    assert open_checkpoint("geneformer-v2-104m", seed=0).weights_id.startswith("sha256:")


def test_scgpts_preset_brings_the_names_for_ensembl_ids(hub_replica, atlas, tmp_path):
    by_id = capsule.embed(atlas, "scgpt-human").X
    atlas.var_names = [f"GENE{n}" for n in range(300)]
    assert (by_id == capsule.embed(atlas, tmp_path / "scGPT").X).all()
    (tmp_path / "scGPT/best_model.pt").replace(hub.SCGPT.root / "vocab.json")
    assert "vocab.json: not JSON" in refusal("scgpt-human")


def test_the_pins_match_the_published_files(reference):
    root = reference / "models/geneformer"
    for path in (*published_paths("V1"), *published_paths("V2"), GENE_NAMES):
        assert hub.SHA256[Path(path).name] == sha256_of(root / path)
    preset = hub.PRESETS["geneformer-v2-104m"]
    assert preset.architecture == read_architecture(root / preset.folder / "config.json")
    scgpt = read_settings(reference / "models/scgpt")
    assert (scgpt.architecture, scgpt.bins) == (hub.PRESETS["scgpt-human"].architecture, 51)
