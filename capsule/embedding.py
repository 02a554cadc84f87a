"""`capsule embed`: a vector for each cell of a file."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from capsule.arrays import Bools, Floats, Ints
from capsule.choices import DEFAULT_SEED, UNTRAINED, Layer, Pooling, Precision
from capsule.cohorts.counts import BLOCK_CELLS, Counts, passes_filter
from capsule.cohorts.sources import LIBRARY, Data, Source, open_source
from capsule.errors import InputError
from capsule.features.embedder import CELLS_A_TASK, Embedder
from capsule.features.handles import ModelHandle, ModelSpec
from capsule.files import remove_leftovers, written_whole
from capsule.plans.analysis import ModelPlan
from capsule.progress import Advance, note, progress
from capsule.tasks import open_pool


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
    scheduler: str | None = None,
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
    plan = ModelPlan.model_construct(ref=ref, layer=layer, pooling=pooling, precision=precision)
    kept = passes_filter(source)
    candidates = np.flatnonzero(kept)
    with open_pool(workers, scheduler, device) as pool:
        handle = ModelHandle(ModelSpec(plan, DEFAULT_SEED, [Path()], device), pool)
        embedder, about = Embedder(handle.model, matrix.genes, handle.cache), handle.about
        embedder.check_coverage(ref, matrix)
        vectors, filled, fresh = np.empty((len(candidates), about.width), np.float32), 0, 0
        shares = [candidates[run] for run in pool.batches(len(candidates), CELLS_A_TASK)]
        with progress("Embedding", len(candidates)) as advance:
            done = pool.map(partial(_embed_rows, handle, matrix), shares, advance)
            for rows, (usable, blocks, embedded) in zip(shares, done, strict=True):
                kept[rows], fresh = usable, fresh + embedded
                for block in blocks:
                    vectors[filled : filled + len(block)] = block
                    filled += len(block)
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
    } | ({"tuned": about.tuned.origin} if about.tuned else {})
    uns = {"capsule": details} | ({"simulated": True} if source.simulated else {})
    result = anndata.AnnData(vectors[:filled], obs=obs[kept].copy(), uns=uns)
    note(
        f"{ref}: embedded {fresh:,} cells, took {filled - fresh:,} from the cache "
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


def _embed_rows(
    handle: ModelHandle, counts: Counts, rows: Ints, advance: Advance
) -> tuple[Bools, list[Floats], int]:
    """Which rows have a known gene, their vectors, and how many of those the cache lacked."""
    embedder, usable = Embedder(handle.model, counts.genes, handle.cache), []

    def blocks() -> Iterator[csr_array]:
        for start in range(0, len(rows), BLOCK_CELLS):
            block = counts.read(rows[start : start + BLOCK_CELLS])
            usable.append(block @ embedder.known > 0)
            yield block[usable[-1]]

    vectors = list(embedder(blocks(), advance))
    return np.concatenate(usable), vectors, embedder.embedded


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
    remove_leftovers(out.parent)
    if not os.access(out.parent, os.W_OK):
        raise InputError(f"Cannot write in {out.parent}. Give --out a place that you may write to.")
