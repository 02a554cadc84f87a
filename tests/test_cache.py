"""The cache under faults, and `capsule cache`."""

import errno
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import capsule
from capsule.features.cache import EmbeddingCache, keys_of
from capsule.files import remove_leftovers, scratch_beside
from capsule.models.encoder import Encoder

KEY = "0123456789abcdef"


def entries(start, stop):
    numbers = np.arange(start, stop, dtype=np.int32)[:, None]
    return keys_of(list(numbers)), numbers.astype(np.float32)


def test_writers_that_share_a_folder_find_each_others_cells():
    caches = [EmbeddingCache(KEY * 2, "a model") for _ in range(3)]

    def work(writer):
        for start in range(10 * writer, 600, 20):  # the third repeats the first's
            caches[writer].add(*entries(start, start + 10))
            assert caches[writer].has(entries(start, start + 10)[0]).all()

    list(ThreadPoolExecutor(3).map(work, range(3)))
    (keys, expected), vectors = entries(0, 605), np.zeros((605, 1), np.float32)
    assert caches[0].fill(keys, vectors).tolist() == [True] * 600 + [False] * 5
    np.testing.assert_array_equal(vectors[:600], expected[:600])
    assert len(caches[0]._indexes) < 7
    assert caches[0].fill(keys[::-7], vectors[:87]).sum() == 86  # now a row at a time
    np.testing.assert_array_equal(vectors[1:87], expected[::-7][1:])


def test_any_damaged_byte_of_a_shard_gives_the_right_vector_or_none():
    keys, expected = entries(0, 2)
    (first := EmbeddingCache(KEY, "")).add(keys, expected)
    (shard,) = first.folder.glob("*.npz")
    content, missed = shard.read_bytes(), 0
    for place in range(len(content)):
        shard.write_bytes(content[:place] + bytes([content[place] ^ 0x11]) + content[place + 1 :])
        found = EmbeddingCache(KEY, "").fill(keys, vectors := np.full((2, 1), -1, np.float32))
        np.testing.assert_array_equal(vectors[found], expected[found])
        missed += not found.any()
    assert missed > len(content) / 2


def test_a_full_disk_is_a_clear_error_that_leaves_nothing(atlas, checkpoint, cache, monkeypatch):
    def full(*given, **named):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(np, "savez", full)
    with pytest.raises(capsule.InputError, match=r"is full.*CAPSULE_CACHE"):
        capsule.embed(atlas, checkpoint)
    assert not [path for path in cache.rglob("*") if path.is_file()]


def test_running_out_of_memory_shrinks_the_batch(atlas, checkpoint, monkeypatch, tmp_path, capsys):
    expected, call, room = (
        capsule.embed(atlas, checkpoint, precision="float32"),
        Encoder.__call__,
        [300],
    )

    def cramped(self, batch):
        if len(batch.tokens) > room[0]:
            raise torch.OutOfMemoryError
        return call(self, batch)

    monkeypatch.setattr(Encoder, "__call__", cramped)
    monkeypatch.setenv("CAPSULE_CACHE", str(tmp_path / "empty"))
    found = capsule.embed(atlas, checkpoint, precision="float32")
    np.testing.assert_allclose(found.X, expected.X, atol=1e-5)
    assert "a batch is now 256 tokens" in capsys.readouterr().err
    room[0] = 10
    with pytest.raises(capsule.InputError, match="even one cell"):
        capsule.embed(atlas, checkpoint, layer="penultimate")


def test_only_the_scratch_of_a_dead_process_is_cleared(tmp_path):
    script = "from capsule.files import *; scratch_beside(Path('dead')).mkdir()"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    foreign, old = (tmp_path / f".{name}.00000000-1-00000000.partial" for name in ("new", "old"))
    kept = [scratch_beside(tmp_path / "ours"), foreign, tmp_path / ".download.partial"]
    for path in (*kept, old):
        path.touch()
    os.utime(old, (0, 0))
    remove_leftovers(tmp_path)
    assert set(tmp_path.iterdir()) == set(kept)


def test_the_command_lists_prunes_and_spares(command, atlas, checkpoint, cache):
    assert command("cache") == (0, f"{cache} holds 0.0 kB.\n")
    capsule.embed(atlas, checkpoint, precision="float32")
    for name in (
        f"prepared/{KEY * 2}",
        "models/Geneformer",
        "models/mine",
        f"tuned/{KEY}.unfinished",
    ):
        (cache / name).mkdir(parents=True)
        (cache / name / "file").write_bytes(bytes(1_000))
        os.utime(cache / name, (0, time.time() - 40 * 86_400))

    def listed(options=""):
        found = json.loads(command(f"cache --json {options}")[1])
        return {one["name"].split(":")[0]: one["removed"] for one in found}

    assert f"{checkpoint} in float32" in command("cache")[1]
    assert not any(listed("--prune --days 41").values())
    assert listed("--prune") == {
        "embeddings": False,
        "tuned": True,
        "prepared": True,
        "models": False,
    }
    for wrong in ("--remove embeddings --remove ../x", "--days 3", "--prune --days -1"):
        assert command(f"cache {wrong}")[0] == 2
    assert listed("--remove models") == {"embeddings": False, "models": True}
    assert listed("--prune --days 0") == {"embeddings": True}
    assert (listed(), (cache / "models/mine/file").exists()) == ({}, True)
