"""Writing cells in the formats that Cell Ranger and GEO use."""

import gzip
import io
import tarfile
import warnings

import anndata
import h5py
import numpy as np
from scipy.io import mmwrite
from scipy.sparse import csc_matrix, csr_matrix, hstack


def _features(cells, peaks):
    symbols = cells.var.get("gene_symbol", cells.var_names)
    rows = [(i, s, "Gene Expression") for i, s in zip(cells.var_names, symbols, strict=True)]
    rows += [(f"chr1:{n}-{n + cells.n_obs}",) * 2 + ("Peaks",) for n in range(peaks)]
    heavy = np.random.default_rng(cells.n_obs).poisson(5, (cells.n_obs, peaks))
    return rows, hstack([csr_matrix(cells.X), csr_matrix(heavy)], "csr").astype(np.int32)


def write_tenx(path, cells, *, peaks=0, version=3):
    rows, counts = _features(cells, peaks)
    names = ["features/id", "features/name", "features/feature_type"]
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        group = file.create_group("matrix" if version == 3 else "GRCh38")
        columns = zip(
            names if version == 3 else ["genes", "gene_names"],
            zip(*rows, strict=True),
            strict=False,
        )
        for name, values in columns:
            group[name] = np.array(values, "S")
        if version == 3:
            group["features/genome"] = np.array(["GRCh38"] * len(rows), "S")
        group["barcodes"], group["shape"] = np.array(list(cells.obs_names), "S"), counts.shape[::-1]
        for name, dtype in (("data", "i4"), ("indices", "i8"), ("indptr", "i8")):
            values = getattr(counts, name).astype(dtype)
            options = {"compression": "gzip", "shuffle": True, "chunks": (min(len(values), 999),)}
            group.create_dataset(name, data=values, **options)
    return path


def market_files(cells, prefix="", *, peaks=0, version=3):
    """By name: gzipped with three columns of features, or plain with two."""
    rows, counts = _features(cells, peaks)
    mmwrite(matrix := io.BytesIO(), counts.T, comment="written for a test")
    features = "".join("\t".join(row[:version]) + "\n" for row in rows)
    files = {
        "matrix.mtx": matrix.getvalue(),
        "features.tsv" if version == 3 else "genes.tsv": features.encode(),
        "barcodes.tsv": "".join(f"{name}\n" for name in cells.obs_names).encode(),
    }
    if version == 2:
        return {prefix + name: content for name, content in files.items()}
    return {f"{prefix}{name}.gz": gzip.compress(content, 1) for name, content in files.items()}


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def tar_of(files, compression=""):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode=f"w:{compression}") as tar:
        for name, content in files.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return stream.getvalue()


def soft_of(series, samples):
    """`samples` maps each accession to its title and its characteristics."""
    lines = ["^DATABASE = GeoMiame", f"^SERIES = {series}", "!Series_title = A simulated replica"]
    for accession, (title, facts) in samples.items():
        lines += [f"^SAMPLE = {accession}", f"!Sample_title = {title}"]
        lines += [f"!Sample_characteristics_ch1 = {key}: {value}" for key, value in facts.items()]
    return gzip.compress("\n".join([*lines, "^PLATFORM = GPL24676", ""]).encode())


def by_donor(atlas, column="donor"):
    return {
        str(donor): atlas[rows].copy()
        for donor, rows in atlas.obs.groupby(column, observed=True).indices.items()
    }


def _annotated(store, *, zarr=None, **options):
    def write(folder, atlas):
        folder.mkdir()
        (copy := atlas.copy()).X = store(atlas.X.toarray())
        if zarr is None:
            copy.write_h5ad(folder / "atlas.h5ad", **options)
            return folder / "atlas.h5ad"
        with (
            anndata.settings.override(zarr_write_format=zarr),
            warnings.catch_warnings(action="ignore"),
        ):
            copy.write_zarr(folder / "atlas.zarr")
        return folder / "atlas.zarr"

    return write


def _many_annotated(folder, atlas):
    """Split across donors, each file with its own order of genes and place for the counts."""
    folder.mkdir()
    for index in range(3):
        part = atlas[index::3, np.random.default_rng(index).permutation(atlas.n_vars)].copy()
        if index:
            part.layers["counts"], part.X = part.X.copy(), part.X.log1p()
        part.write_h5ad(folder / f"part{index}.h5ad")
    return folder / "*.h5ad"


def _each_donor(files_of):
    def write(folder, atlas):
        for number, (donor, cells) in enumerate(by_donor(atlas).items()):
            write_files(folder, files_of(f"GSM{number + 100}_{donor}", cells))
        return folder

    return write


def _tenx_each(**options):
    def write(folder, atlas):
        for donor, cells in by_donor(atlas).items():
            write_tenx(folder / f"{donor}_filtered_feature_bc_matrix.h5", cells, **options)
        return folder

    return write


def _one_list_of_features(folder, atlas):
    members = {}
    for number, (donor, cells) in enumerate(by_donor(atlas).items()):
        members |= market_files(cells, prefix := f"GSM{number + 100}_{donor}_")
        features = members.pop(f"{prefix}features.tsv.gz")
    write_files(folder, {"GSE1_features.tsv.gz": features, "GSE1_RAW.tar": tar_of(members)})
    return folder / "GSE1_RAW.tar"


def _nested(folder, atlas):
    members = {
        f"GSM{number + 100}_{donor}.tar.gz": tar_of(
            market_files(cells, "filtered_feature_bc_matrix/"), "gz"
        )
        for number, (donor, cells) in enumerate(by_donor(atlas).items())
    }
    return write_files(folder, {"GSE1_RAW.tar": tar_of(members)}) / "GSE1_RAW.tar"


def _one_matrix(folder, atlas):
    files = market_files(atlas, "GSE1_Homo_")
    files["GSE1_Homo_bcd.tsv.gz"] = files.pop("GSE1_Homo_barcodes.tsv.gz")
    return write_files(folder, files) / "GSE1_Homo_matrix.mtx.gz"


def _gzipped(folder, atlas):
    path = _annotated(csr_matrix)(folder, atlas)
    (zipped := path.with_suffix(".h5ad.gz")).write_bytes(gzip.compress(path.read_bytes(), 1))
    return zipped


# Each writes an atlas into a new folder, and returns the path that a user would name.
LAYOUTS = {
    "csr h5ad": _annotated(csr_matrix, compression="gzip"),
    "csc h5ad": _annotated(csc_matrix, compression="lzf"),
    "dense h5ad": _annotated(np.asarray),
    "gzipped h5ad": _gzipped,
    "csr zarr": _annotated(csr_matrix, zarr=3),
    "csc zarr": _annotated(csc_matrix, zarr=2),
    "dense zarr": _annotated(np.asarray, zarr=2),
    "many h5ad": _many_annotated,
    "10x h5 with peaks": _tenx_each(peaks=30),
    "10x h5 version 2": _tenx_each(version=2),
    "10x folders": _each_donor(lambda name, cells: market_files(cells, f"{name}/", peaks=9)),
    "prefixed files": _each_donor(lambda name, cells: market_files(cells, f"{name}_", version=2)),
    "one list of features": _one_list_of_features,
    "nested tars": _nested,
    "one mtx.gz": _one_matrix,
}
