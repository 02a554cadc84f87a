"""Every format gives the same cells and counts, and a damaged file names itself."""

import gzip
import io
import json
import os
import pickle
import tarfile
import zipfile

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import mmwrite
from scipy.sparse import csc_matrix

from capsule.cohorts.counts import Counts
from capsule.cohorts.sources import open_source
from capsule.errors import InputError
from capsule.readers.vectors import FileVector, SlicedVector, vector_of
from tests.builders import opened
from tests.formats import LAYOUTS, by_donor, market_files, tar_of, write_files, write_tenx


def everything(data):
    """The counts by barcode and gene, and the libraries' names."""
    counts = Counts(source := open_source(data))
    values = counts.read(np.arange(len(source.obs))).toarray()
    table = pd.DataFrame(values, source.barcodes, counts.genes.names)
    return table.sort_index(), [library.name for library in source.libraries]


def assert_holds(data, atlas):
    table, names = everything(data)
    expected = atlas.to_df().sort_index()
    pd.testing.assert_frame_equal(table, expected, check_dtype=False, check_names=False)
    return names


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_counts(atlas, tmp_path, layout, monkeypatch):
    monkeypatch.setattr("capsule.readers.row_store._ENTRIES_A_BUCKET", 2_000)
    monkeypatch.setattr("capsule.readers.market._BYTES_A_READ", 7_001)
    names = assert_holds(LAYOUTS[layout](tmp_path / "data", atlas), atlas)
    if len(names) > 1 and layout != "many h5ad":
        donors = sorted(set(atlas.obs["donor"]))
        assert sorted(name.rpartition("_")[2] for name in names) == donors


@pytest.mark.parametrize("version", [2, 3])
def test_tenx_files_are_read_as_scanpy_reads_them(atlas, tmp_path, version):
    import scanpy

    peaks = 20 * (version == 3)
    file = write_tenx(tmp_path / "a.h5", atlas, peaks=peaks, version=version)
    assert_holds(file, scanpy.read_10x_h5(file))
    folder = write_files(tmp_path / "b", market_files(atlas, peaks=peaks, version=version))
    assert_holds(folder, scanpy.read_10x_mtx(folder))


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    values = np.random.default_rng(0).integers(0, 10**6, 1_000)
    options = {
        "contiguous": {},
        "big-endian": {"dtype": ">i4"},
        "chunked": {"chunks": (64,)},
        "gzip": {"chunks": (64,), "compression": "gzip"},
        "shuffled": {"chunks": (64,), "compression": "gzip", "shuffle": True},
        "lzf": {"chunks": (64,), "compression": "lzf"},
        "summed": {"chunks": (64,), "fletcher32": True},
    }
    with h5py.File(path := tmp_path_factory.mktemp("hdf5") / "a.h5", "w") as file:
        for name, settings in options.items():
            file.create_dataset(name, data=values, **settings)
    with h5py.File(path, locking=False) as file:
        return values, {name: vector_of(file[name]) for name in options}


@given(st.lists(st.tuples(st.integers(0, 1_000), st.integers(0, 200)), max_size=8))
def test_ranges_match_plain_slices(datasets, ranges):
    values, vectors = datasets
    starts, lengths = np.array(ranges, int).reshape(-1, 2).T
    stops = np.minimum(starts + lengths, 1_000)
    expected = [value for a, b in zip(starts, stops, strict=True) for value in values[a:b]]
    for name, vector in vectors.items():
        assert isinstance(vector, SlicedVector if name in ("lzf", "summed") else FileVector)
        assert vector.take(starts, stops).tolist() == expected


def test_rows_beyond_two_to_the_31_entries(atlas, tmp_path):
    """The first cell's entries are a hole in a sparse file, and are never read."""
    atlas.write_h5ad(path := tmp_path / "long.h5ad")
    shift = 2**31 + 5
    with h5py.File(path, "r+") as file:
        group = file["X"]
        for name in ("data", "indices"):
            values = group.pop(name)[:]
            group.create_dataset(name, (shift + len(values),), "i4")[shift:] = values
        offsets = group.pop("indptr")[:].astype(np.int64) + shift
        group["indptr"] = np.r_[0, offsets[1:]]
    rows = np.array([389, 1, 200])
    assert (Counts(open_source(path), "X").read(rows) != atlas.X[rows]).nnz == 0

    with h5py.File(path, "r+") as file:
        file["X/indptr"] = file["X"].pop("indptr")[:].astype(np.int32)
    with pytest.raises(InputError, match=r"long\.h5ad cannot be read .*overflow 32 bits"):
        Counts(open_source(path), "X").read(rows)


@pytest.mark.parametrize("form", ["cells by genes", "dense", "real", "crlf", "headed lists"])
def test_matrix_market_as_other_programs_write_it(atlas, tmp_path, form):
    files = market_files(atlas, version=2)
    matrices = {"cells by genes": atlas.X, "dense": atlas.X.T.toarray(), "real": atlas.X.T * 1.0}
    if form in matrices:
        mmwrite(text := io.BytesIO(), matrices[form])
        files["matrix.mtx"] = text.getvalue()
    if form == "crlf":
        files = {name: text.replace(b"\n", b"\r\n") + b"\r\n" for name, text in files.items()}
    if form == "headed lists":
        files = {"matrix.mtx": files["matrix.mtx"]}
        for name, values in (("genes.csv", atlas.var_names), ("barcodes.csv", atlas.obs_names)):
            files[name] = pd.Series(values, name="x").to_csv().encode()
    assert_holds(write_files(tmp_path, files) / "matrix.mtx", atlas)


def test_a_two_column_list_and_one_barcode_in_two_samples(atlas, tmp_path):
    first, second = atlas[:30].copy(), atlas[30:60].copy()
    second.obs_names = first.obs_names
    files = market_files(first, "GSM1_", version=2) | market_files(second, "GSM2_", version=2)
    table, names = everything(write_files(tmp_path / "data", files))
    assert (names, table.shape) == (["GSM1", "GSM2"], (60, 300))
    assert sorted(table.sum(axis=1)) == sorted(atlas[:60].to_df().sum(axis=1))


def test_cell_rangers_other_outputs_are_passed_over(atlas, tmp_path):
    for donor, cells in by_donor(atlas).items():
        outs = tmp_path / "raw/runs" / donor / "outs"
        write_tenx(outs / "filtered_feature_bc_matrix.h5", cells)
        write_tenx(outs / "raw_feature_bc_matrix.h5", atlas[:3])
        write_files(outs, market_files(cells, "filtered_feature_bc_matrix/"))
        write_files(outs, market_files(atlas[:3], "raw_feature_bc_matrix/"))
        write_files(outs, {"molecule_info.h5": b"", "._a.h5": b"", "web_summary.html": b""})
        h5py.File(outs / "analysis.h5", "w").close()
    (tmp_path / "raw/runs/again").symlink_to(tmp_path / "raw/runs")
    for named in ("raw/runs", "raw/runs/sim*/outs/*_*.h5"):
        assert assert_holds(tmp_path / named, atlas) == sorted(set(atlas.obs["donor"]))


def test_only_the_genes_of_every_file_are_used(atlas, tmp_path):
    atlas.var["gene_symbol"] = [f"GENE{n}" for n in range(300)]
    atlas[:200, 10:].copy().write_h5ad(tmp_path / "a.h5ad")
    other = atlas[200:, :280].copy()
    other.var_names = list(other.var.pop("gene_symbol"))
    other.write_h5ad(tmp_path / "b.h5ad")
    assert_holds(tmp_path / "*.h5ad", atlas[:, 10:280])
    assert Counts(open_source(tmp_path / "*.h5ad")).unshared_genes == 20
    atlas[200:, :50].copy().write_h5ad(tmp_path / "b.h5ad")
    with pytest.raises(InputError, match=r"With .*b\.h5ad.* share only 40 of the 290 genes"):
        everything(tmp_path / "*.h5ad")


def test_no_file_stays_open(atlas, tmp_path):
    folder = LAYOUTS["10x h5 with peaks"](tmp_path / "data", atlas)
    before = len(os.listdir("/dev/fd"))  # noqa: PTH208
    counts = Counts(open_source(folder))
    assert counts.read(np.arange(390)).nnz == atlas.X.nnz
    assert len(os.listdir("/dev/fd")) <= before  # noqa: PTH208


def test_a_matrix_is_sorted_once_and_again_when_it_or_the_cache_changes(atlas, tmp_path, cache):
    folder = write_files(tmp_path / "data", market_files(atlas))
    assert_holds(folder, atlas)
    (values,) = cache.rglob("values")
    made = values.stat().st_mtime_ns
    assert_holds(folder, atlas)
    assert values.stat().st_mtime_ns == made
    values.write_bytes(b"")
    assert_holds(folder, atlas)
    atlas.X = atlas.X * 2
    assert_holds(write_files(folder, market_files(atlas)), atlas)


@pytest.mark.parametrize("layout", ["nested tars", "csc h5ad"])
def test_data_and_cache_may_both_be_read_only(atlas, tmp_path, cache, layout):
    cache.write_text("A file where the folder should be, which stops even root.")
    data = LAYOUTS[layout](tmp_path / "data", atlas)
    before = sorted(tmp_path.rglob("*"))
    assert_holds(data, atlas)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_file_that_another_program_has_locked_is_read(atlas, tmp_path):
    """As on NFS, where taking a lock fails."""
    import fcntl

    atlas.write_h5ad(path := tmp_path / "atlas.h5ad")
    with path.open("rb") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert_holds(path, atlas)
    backed = anndata.read_h5ad(path, backed="r")
    assert_holds(path, atlas)
    assert_holds(backed, atlas)


@pytest.mark.parametrize("form", ["tar", "zip", "inner"])
@pytest.mark.parametrize("member", ["../../../escaped.mtx", "{tmp}/escaped.mtx"])
def test_an_archive_writes_nothing_outside_the_cache(atlas, tmp_path, cache, form, member):
    files = market_files(atlas) | {member.format(tmp=tmp_path): b"text"}
    if form == "zip":
        with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
            for name, content in files.items():
                archive.writestr(zipfile.ZipInfo(name), content)
    else:
        content = tar_of(files) if form == "tar" else tar_of({"b.tar": tar_of(files)})
        (path := tmp_path / "a.tar").write_bytes(content)
    with pytest.raises(InputError, match=r"escaped.mtx', which points outside"):
        everything(path)
    assert not [*tmp_path.rglob("*.mtx"), *cache.rglob("*.gz")]


def test_a_link_in_an_archive_reaches_no_other_file(atlas, tmp_path):
    outside = write_files(tmp_path / "private", market_files(atlas))
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        for path in outside.iterdir():
            link = tarfile.TarInfo(path.name)
            link.type, link.linkname = tarfile.SYMTYPE, str(path)
            tar.addfile(link)
    with pytest.raises(InputError, match=r"a\.tar cannot be read"):
        everything(tmp_path / "a.tar")


def test_archives_may_nest_only_so_deep(atlas, tmp_path):
    content = tar_of(market_files(atlas))
    for _ in range(4):
        content = tar_of({"inner.tar": content})
    with pytest.raises(InputError, match="more than 4 deep"):
        everything(write_files(tmp_path, {"a.tar": content}) / "a.tar")


def test_a_tar_cut_between_members_is_never_taken_for_the_whole(atlas, tmp_path):
    path = LAYOUTS["nested tars"](tmp_path / "data", atlas)
    with tarfile.open(path) as tar:
        cut = tar.getmembers()[7].offset
    path.write_bytes(path.read_bytes()[:cut])
    with pytest.raises(InputError, match=r"RAW\.tar cannot be read .*ends early"):
        everything(path)


def lines_of(change):
    def damage(files):
        lines = gzip.decompress(files["matrix.mtx.gz"]).splitlines(keepends=True)
        files["matrix.mtx.gz"] = gzip.compress(b"".join(change(lines)))

    return damage


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: f.update({"matrix.mtx.gz": f["matrix.mtx.gz"][:-99]}), "mtx.gz cannot be read"),
        (lines_of(lambda lines: lines[:-5]), "entries, and its header says"),
        (lines_of(lambda lines: [*lines[:-1], b"999 1 1\n"]), "out of bounds"),
        (lines_of(lambda lines: [*lines[:-1], b"1 1 0.5\n"]), "no raw counts"),
        (lines_of(lambda lines: [b"<html>"]), "not a Matrix Market file"),
        (
            lambda f: f.update(
                {"features.tsv.gz": f["features.tsv.gz"] + gzip.compress(b"EGFP\n")}
            ),
            "lists 301 features",
        ),
        (lambda files: files.pop("barcodes.tsv.gz"), "no list of barcodes"),
        (lambda files: files.pop("matrix.mtx.gz"), "holds 0 matrices"),
        (lambda f: f.update({"barcodes.tsv.gz": gzip.compress(b"A\n")}), "300 by 390, but.* 1 bar"),
    ],
)
def test_a_bad_matrix_names_its_cause(atlas, tmp_path, damage, message):
    damage(files := market_files(atlas))
    with pytest.raises(InputError, match=message):
        everything(write_files(tmp_path / "data", files))


def test_every_unreadable_file_is_named_at_once(atlas, tmp_path):
    folder = LAYOUTS["10x h5 with peaks"](tmp_path / "data", atlas)
    damaged = sorted(folder.iterdir())[2:4]
    for path in damaged:
        path.write_bytes(path.read_bytes()[:5_000])
    with pytest.raises(InputError) as caught:
        everything(folder)
    assert all(path.name in str(caught.value) for path in damaged)


def test_a_damaged_chunk_is_noticed(atlas, tmp_path):
    path = write_tenx(tmp_path / "a.h5", atlas)
    with h5py.File(path) as file:
        chunk = file["matrix/indices"].id.get_chunk_info(9)
    content = bytearray(path.read_bytes())
    content[chunk.byte_offset + chunk.size // 4] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"a\.h5 cannot be read"):
        everything(path)


def test_a_zarr_store_cannot_run_code(atlas, tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    store = LAYOUTS["csc zarr"](tmp_path / "data", atlas)
    about = json.loads((store / "obs/_index/.zarray").read_text())
    about |= {"compressor": None, "filters": [*about["filters"], {"id": "pickle"}]}
    write_files(
        store,
        {"obs/_index/.zarray": json.dumps(about).encode(), "obs/_index/0": pickle.dumps(Trap())},
    )
    with pytest.raises(InputError, match="'obs/_index' is pickled"):
        everything(store)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("room", "large"), [(True, False), (True, True), (False, False)])
def test_a_sample_too_large_for_memory_gives_the_same_counts(
    atlas, tmp_path, monkeypatch, room, large
):
    def read():
        with opened(tmp_path / "atlas.h5ad") as cohort:
            if room and not large:
                monkeypatch.setattr(cohort.counts, "pieces", None)  # no second pass over the file
            blocks = [block.toarray() for _, block in cohort.read(np.arange(1, 390))]
            return np.vstack(blocks).tolist(), cohort.sha256

    atlas.X = csc_matrix(atlas.X)
    atlas.X.data[0] += 70_000 * large
    atlas.write_h5ad(tmp_path / "atlas.h5ad")
    monkeypatch.setattr("capsule.cohorts.sampled_counts.BLOCK_CELLS", 47)
    expected = read()
    monkeypatch.setattr("capsule.cohorts.cohort.KEPT_BYTES", 1_000)
    monkeypatch.setattr("capsule.cohorts.sampled_counts.free_bytes", lambda _: room * 10**9)
    assert read() == expected


@pytest.mark.parametrize(
    ("prefixes", "names"),
    [
        (["PD1_1_", "PD11_"], ["PD11", "PD1_1"]),
        (
            ["ABCD1_filtered_feature_bc_matrix_", "Eugene_raw_gene_bc_matrices_"],
            ["ABCD1", "Eugene"],
        ),
    ],
)
def test_each_matrix_takes_its_own_lists(atlas, tmp_path, prefixes, names):
    files = market_files(atlas[:195], prefixes[0]) | market_files(atlas[195:, ::-1], prefixes[1])
    assert assert_holds(write_files(tmp_path / "data", files), atlas) == names


@pytest.mark.parametrize(
    "line", ["{gene}\t{n}", "{gene}\tprotein_coding", "{gene}\tGene Expression", '"{row}" "{gene}"']
)
def test_a_second_column_is_not_always_the_symbol(atlas, tmp_path, line):
    atlas.var_names = [f"GENE{n:03d}" for n in range(300)]
    lines = [line.format(gene=gene, n=n % 200, row=n + 1) for n, gene in enumerate(atlas.var_names)]
    files = market_files(atlas, version=2) | {"genes.tsv": "\n".join(lines).encode()}
    assert_holds(write_files(tmp_path / "data", files), atlas)
