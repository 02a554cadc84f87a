import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.builders import small_atlas, write_checkpoint

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """Every test gets an empty cache, and none can reach the real Hub."""
    monkeypatch.setenv("CAPSULE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_ENDPOINT", "http://127.0.0.1:9")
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
