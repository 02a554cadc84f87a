import hashlib
import random
from pathlib import Path

import pytest

import capsule
from capsule.downloads.cohort_files import download_missing
from capsule.errors import InputError
from capsule.files import sha256_of
from capsule.places import Places
from capsule.plans.loading import load_plan
from tests.builders import write_plan
from tests.servers import serving


@pytest.fixture
def server(atlas, tmp_path, monkeypatch):
    monkeypatch.delenv("CAPSULE_MIRROR")
    (tmp_path / "remote").mkdir()
    atlas.write_h5ad(tmp_path / "remote/my atlas.h5ad")
    with serving(tmp_path / "remote") as server:
        server.file, server.copy = server.root / "my atlas.h5ad", tmp_path / "in/my atlas.h5ad"
        yield server


@pytest.fixture
def plan(server, tmp_path):
    def write(into="in", **pins):
        download = {"into": into, "files": [{"url": f"{server.url}/my%20atlas.h5ad", **pins}]}
        return write_plan(tmp_path, None, columns={"path": "in", "download": download})

    return write


def test_a_file_is_fetched_once_and_its_hash_recorded(server, plan, capsys):
    hashes = capsule.fetch(plan())
    assert list(hashes.values()) == [sha256_of(server.file)] == [sha256_of(server.copy)]
    assert f"1 file, {server.file.stat().st_size / 1e3:.0f} kB" in capsys.readouterr().err
    server.requests.clear()
    assert (capsule.fetch(plan()), server.requests) == (hashes, [])


def test_a_cut_download_is_never_used_and_resumes(server, plan):
    server.cut_at[server.file.name] = 100_000
    with pytest.raises(InputError, match="cut short at 100,000"):
        capsule.fetch(plan())
    assert not server.copy.exists()
    assert "lacks 1 file" in capsule.check(plan()).problems[0]
    server.cut_at.clear()
    capsule.fetch(plan())
    assert server.requests[-1][1] == "bytes=99999-"
    assert server.copy.read_bytes() == server.file.read_bytes()
    assert len(list(server.copy.parent.iterdir())) == 2  # with its receipt


def test_a_connection_that_keeps_dropping_still_finishes(server, plan):
    server.most_a_request = 30_000
    capsule.fetch(plan())
    assert len(server.requests) > 8
    assert server.copy.read_bytes() == server.file.read_bytes()


@pytest.mark.parametrize("change", ["no ranges", "new version", "shorter version"])
def test_a_part_is_never_joined_to_something_else(server, plan, change):
    server.cut_at[server.file.name] = 100_000
    places = Places(load_plan(plan()))
    assert download_missing(places, ["main"])
    server.cut_at.clear()
    server.ranges = change != "no ranges"
    if server.ranges:
        server.file.write_bytes(random.Random(0).randbytes(200_000 if "new" in change else 900))
    assert not download_missing(places, ["main"])
    assert server.copy.read_bytes() == server.file.read_bytes()


@pytest.mark.parametrize("key", ["sha256", "md5", "bytes"])
def test_a_file_with_the_wrong_hash_is_discarded(server, plan, key):
    content = server.file.read_bytes()
    right = len(content) if key == "bytes" else hashlib.new(key, content).hexdigest().upper()
    wrong = 7 if key == "bytes" else "0" * len(right)
    with pytest.raises(InputError, match=f"discarded, since its .* the plan says {wrong}"):
        capsule.fetch(plan(**{key: wrong}))
    assert not [path for path in server.copy.parent.iterdir() if path.stat().st_size]
    assert capsule.fetch(plan(**{key: right}))


def test_a_file_that_changes_after_its_first_use_is_refused(server, plan, atlas, tmp_path):
    capsule.fetch(plan())
    atlas[30:].write_h5ad(server.copy)
    with pytest.raises(InputError, match="at its first use it was"):
        capsule.run(plan(), out=tmp_path / "out")
    assert not capsule.check(plan(), cohorts={"main": server.copy}).problems
    server.copy.replace(server.file)
    with pytest.raises(InputError, match=r"discarded.*at its first use"):
        capsule.fetch(plan())


@pytest.mark.parametrize(("status", "requests"), [(404, 2), (503, 4)])
def test_only_a_passing_failure_is_tried_again(server, plan, status, requests):
    server.statuses[server.file.name] = status
    with pytest.raises(InputError, match=f"could not be downloaded .*HTTP {status}"):
        capsule.fetch(plan())
    assert len(server.requests) == requests


def test_a_login_page_is_not_taken_for_the_file(server, plan):
    server.extra_headers["Content-Type"] = "text/html; charset=utf-8"
    with pytest.raises(InputError, match="a web page"):
        capsule.fetch(plan())


def test_room_is_checked_before_anything_is_written(server, plan, monkeypatch):
    monkeypatch.setattr("capsule.files.free_bytes", lambda _: 1_000)
    with pytest.raises(InputError, match=r"needs \d+ kB in .*has 1.0 kB free"):
        capsule.fetch(plan())
    assert not server.copy.parent.exists()


@pytest.mark.parametrize(
    "options",
    [
        {"into": "../up"},
        {"into": "/etc"},
        {"into": "~/.ssh"},
        {"name": "../a"},
        {"url": "file:///a"},
    ],
)
def test_a_plan_cannot_save_outside_the_data_folder(plan, options):
    with pytest.raises(InputError, match="needs correcting"):
        load_plan(plan(**options))


def test_run_fetches_into_a_new_data_folder(server, plan, tmp_path, no_report):
    run = capsule.run(plan(), data=tmp_path / "new", out=tmp_path / "out")
    assert (
        sha256_of(tmp_path / "new/in/my atlas.h5ad")
        in Path(run.folder, "manifest.json").read_text()
    )
