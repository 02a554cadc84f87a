"""`capsule embed`: a vector for each cell of a file."""

import os
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd

from capsule.choices import DEFAULT_SEED, UNTRAINED, Layer, Pooling, Precision
from capsule.cohorts.counts import BLOCK_CELLS, Counts, passes_filter
from capsule.cohorts.sources import LIBRARY, Data, Source, open_source
from capsule.errors import InputError
from capsule.features.embedder import Embedder
from capsule.files import written_whole
from capsule.models.opening import open_model
from capsule.progress import note, progress


def embed(
    data: Data,
    model: str | Path,
    *,
    out: str | Path | None = None,
    layer: Layer = "last",
    pooling: Pooling | None = None,
    precision: Precision = "auto",
    device: str = "auto",
    workers: int | None = None,
    genes: str | None = None,
    counts: str | None = None,
) -> anndata.AnnData:
    """Cell embeddings in `X`, in input order, with the input's `obs`; also written to `out`.

    `pooling` defaults to `cls`, or to `mean` for a model that has no such token. Cells with no
    gene in the vocabulary are left out, and listed in `uns["capsule"]["dropped_cells"]`.
    """
    if out is not None:
        _check_output(Path(out))
    ref = str(model)
    source = open_source(data)
    matrix = Counts(source, counts, genes)
    opened = open_model(
        ref,
        seed=DEFAULT_SEED,
        layer=layer,
        pooling=pooling,
        precision=precision,
        device=device,
        workers=workers,
    )
    embedder, about = Embedder(opened, matrix.genes), opened.about
    embedder.check_coverage(ref, matrix)
    kept = passes_filter(source)
    candidates = np.flatnonzero(kept)
    vectors, filled = np.empty((len(candidates), about.width), np.float32), 0
    with progress("Embedding", len(candidates)) as advance:
        for start in range(0, len(candidates), BLOCK_CELLS):
            rows = candidates[start : start + BLOCK_CELLS]
            block = matrix.read(rows)
            kept[rows] = usable = block @ embedder.known > 0
            found = embedder(block[usable], advance)
            vectors[filled : filled + len(found)] = found
            filled += len(found)
    if not filled:
        raise InputError(
            f"{source.name}: no cell passes 'filter_pass' and has a count for a gene in the "
            f"vocabulary of {ref}. Check the counts and the gene names."
        )

    obs = _obs_of(source)
    details = {
        "model": ref,
        "untrained": ref.startswith(UNTRAINED),
        "weights": about.weights_id,
        "dimensions": about.width,
        "layer": about.layer or "its own",
        "pooling": about.pooling or "its own",
        "precision": about.precision,
        "counts_from": matrix.where,
        "dropped_cells": obs.index[~kept].to_numpy(object),
    }
    uns = {"capsule": details} | ({"simulated": True} if source.simulated else {})
    result = anndata.AnnData(vectors[:filled], obs=obs[kept].copy(), uns=uns)
    note(
        f"{ref}: embedded {embedder.embedded:,} cells, took {embedder.reused:,} from the cache "
        f"(counts from {matrix.where}, {details['pooling']} pooling, {about.precision})"
    )
    if merged := matrix.merged_columns + embedder.merged:
        note(f"Summed {merged:,} gene columns into others that name the same gene")
    if matrix.unnamed_columns:
        note(f"Left out {matrix.unnamed_columns:,} gene columns that have no name")
    if matrix.unshared_genes:
        note(f"Left out {matrix.unshared_genes:,} genes that some of the files lack")
    if dropped := int((~kept).sum()):
        note(
            f"Left out {dropped:,} cells that fail 'filter_pass' or have no gene in the vocabulary"
        )
    if out is not None:
        _write(result, Path(out))
    return result


def _obs_of(source: Source) -> pd.DataFrame:
    """Of several libraries, also each cell's own, which joins its id where barcodes repeat."""
    if len(source.libraries) == 1:
        return source.obs
    ids = next((ids for ids in source.cell_ids() if pd.Index(ids).is_unique), source.barcodes)
    return source.obs.assign(**{LIBRARY: source.column(LIBRARY, "").array}).set_axis(ids)


def _write(result: anndata.AnnData, out: Path) -> None:
    with (
        written_whole(out) as scratch,
        anndata.settings.override(allow_write_nullable_strings=True),
    ):
        try:
            result.write_h5ad(scratch)
        except OSError:
            raise
        except Exception as error:  # anndata's failures share no base class
            where = " ".join(getattr(error, "__notes__", ()))
            raise InputError(
                f"obs cannot be saved as .h5ad: {error}. {where} Convert that column to text or "
                "numbers, and run again; the embeddings are cached."
            ) from error


def _holds_only_embeddings(path: Path) -> bool:
    if not (path.is_file() and h5py.is_hdf5(path)):
        return False
    with h5py.File(path, "r", locking=False) as file:
        if "uns/capsule/dimensions" not in file or not isinstance(file.get("X"), h5py.Dataset):
            return False
        added = any(len(file.get(group, ())) for group in ("obsm", "obsp", "layers", "raw/X"))
        return not added and bool(file["X"].shape[1] == file["uns/capsule/dimensions"][()])


def _check_output(out: Path) -> None:
    """Only earlier embeddings may be replaced, so a slip of the hand cannot destroy an atlas."""
    if out.exists() and not _holds_only_embeddings(out):
        raise InputError(
            f"{out} holds something other than capsule's embeddings, so it was left alone. Give "
            "--out a new file."
        )
    out.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(out.parent, os.W_OK):
        raise InputError(f"Cannot write in {out.parent}. Give --out a place that you may write to.")
