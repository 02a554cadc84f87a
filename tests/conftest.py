import os
import pickle
import shlex
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import settings

from capsule.files import sha256_of
from capsule.genes import simulated_gene_ids
from capsule.models import hub
from capsule.models.geneformer.dictionaries import published_paths
from capsule.models.scgpt.settings import GENE_NAMES
from tests.builders import SCGPT_SIZES, SIZES, small_atlas, write_checkpoint, write_scgpt
from tests.servers import serving

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """Every test gets an empty cache, and none can reach the real Hub or a real atlas."""
    monkeypatch.setenv("CAPSULE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_ENDPOINT", "http://127.0.0.1:9")
    monkeypatch.setenv("CAPSULE_MIRROR", "http://127.0.0.1:9")
    monkeypatch.setenv("CAPSULE_CENSUS", str(tmp_path / "census"))
    monkeypatch.setattr("capsule.downloads.transfer.PAUSES", (0, 0, 0))
    return tmp_path / "cache"


@pytest.fixture
def no_report(monkeypatch):
    """For tests of anything else, since the report takes longer than a small study."""
    monkeypatch.setattr("capsule.study.write_report", lambda folder: None)


@pytest.fixture(scope="session")
def reference():
    folder = os.environ.get("CAPSULE_REFERENCE_DATA")
    if not folder:
        pytest.skip("CAPSULE_REFERENCE_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def _atlas():
    return small_atlas()


@pytest.fixture
def atlas(_atlas):
    """Simulated: 7 cases and 6 controls, 30 cells each, 300 genes."""
    return _atlas.copy()


@pytest.fixture
def checkpoint(tmp_path):
    return write_checkpoint(tmp_path / "Geneformer")


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command line in `tmp_path`, and returns its exit status and all that it printed."""
    from capsule.cli import main

    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["capsule", *shlex.split(line)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def hub_replica(checkpoint, tmp_path, monkeypatch):
    """Serves `checkpoint` on loopback as the Hub's V2-104M, and an scGPT. Yields the requests."""
    geneformer, scgpt = checkpoint.parent, write_scgpt(tmp_path / "scGPT")
    names = {f"GENE{n}": gene for n, gene in enumerate(simulated_gene_ids(250))}
    (geneformer / GENE_NAMES).write_bytes(pickle.dumps(names))
    for path in (*published_paths("V2"), GENE_NAMES):
        monkeypatch.setitem(hub.SHA256, Path(path).name, sha256_of(geneformer / path))
    for name, sizes, weights in (
        ("geneformer-v2-104m", SIZES, checkpoint / "model.safetensors"),
        ("scgpt-human", SCGPT_SIZES, scgpt / "best_model.pt"),
    ):
        monkeypatch.setitem(hub.PRESETS, name, replace(hub.PRESETS[name], architecture=sizes))
        monkeypatch.setitem(hub.SHA256, hub.PRESETS[name].folder, sha256_of(weights))
    for repository, folder in ((hub.GENEFORMER, geneformer), (hub.SCGPT, scgpt)):
        (served := tmp_path / "hub" / repository.name / "resolve").mkdir(parents=True)
        (served / repository.revision).symlink_to(folder)
    with serving(tmp_path / "hub") as server:
        server.extra_headers["X-Repo-Commit"] = hub.GENEFORMER.revision
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        yield server.requests
