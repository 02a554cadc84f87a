"""Cohorts from the CELLxGENE Census, each saved once as an `.h5ad` file in the data folder."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix, vstack

from capsule.arrays import Ints
from capsule.downloads.census_choice import choose_cells, choose_donors
from capsule.errors import InputError, UnavailableError, listed
from capsule.files import written_whole
from capsule.plans.schema import Plan
from capsule.progress import note, progress
from capsule.wording import some

_PUBLIC = "s3://cellxgene-census-public-us-west-2/cell-census/{}/soma/"
_SETTINGS = {
    "vfs.s3.region": "us-west-2",
    "vfs.s3.no_sign_request": "true",
    "soma.init_buffer_bytes": 1 << 27,
}
_KEYS = ["dataset_id", "donor_id", "disease"]
_FACTS = ["cell_type", "tissue", "assay", "sex", "development_stage"]
_CELLS_A_READ = 2_000


def extract(plan: Plan, paths: Mapping[str, Path]) -> None:
    """`paths` are of cohorts that draw on the same cells, as `Plan.census_siblings` finds them."""
    siblings = {name: plan.cohorts[name] for name in plan.census_siblings(next(iter(paths)))}
    settings = next(iter(siblings.values())).census
    assert settings
    with _opened(settings.version) as census:
        human, where = census["census_data"]["homo_sapiens"], _filter(settings.where)
        if unknown := settings.where.keys() - set(human.obs.schema.names):
            raise InputError(
                f"The Census has no column {listed(sorted(unknown))} for 'where'. Choose from: "
                f"{listed(human.obs.schema.names, 40)}."
            )
        note(f"Listing the donors of the Census {settings.version}")
        donors = choose_donors(_distinct(human.obs, where), siblings, plan.seed)
        for name, path in paths.items():
            if not len(theirs := donors[name]):
                continue
            own = siblings[name].census or settings
            rows = choose_cells(_cells_of(human.obs, where, theirs), own.cells, plan.seed)
            note(f"Reading {some(len(rows), 'cell')} of {name} from the Census into {path}")
            cells = _read(human, rows, [*_KEYS, *_FACTS, *plan.columns_of(name)])
            labels = theirs.drop_duplicates("donor_id").set_index("donor_id")["diagnosis"]
            cells.obs["disease"] = cells.obs["donor_id"].astype(str).map(labels)
            cells.uns["citation"] = _citation(census, settings.version, theirs["dataset_id"])
            with written_whole(path) as scratch:
                cells.write_h5ad(scratch, compression="gzip", compression_opts=1)
    if empty := [name for name in paths if not len(donors[name])]:
        raise UnavailableError(
            f"No dataset of the Census {settings.version} has both cases and controls for "
            f"{listed(empty)}. Check 'case', 'control' and 'where' against its spelling."
        )


@contextmanager
def _opened(version: str) -> Iterator[Any]:
    try:
        import tiledbsoma
    except ImportError as error:
        raise UnavailableError(
            "Reading the Census needs capsule's extra 'census'. In a clone: "
            "scripts/install-lock.sh .venv census. With pip: pip install '.[census]'."
        ) from error
    address = os.environ.get("CAPSULE_CENSUS") or _PUBLIC.format(version)
    try:
        context = tiledbsoma.SOMATileDBContext(tiledb_config=_SETTINGS)
        with tiledbsoma.open(address, context=context) as census:
            if address != _PUBLIC.format(version) and (built := _build_date(census)) != version:
                raise UnavailableError(
                    f"CAPSULE_CENSUS is the Census of {built}, and the plan names {version}. "
                    "Point it at that one, or change 'version' in a copy of the plan."
                )
            yield census
    except (tiledbsoma.SOMAError, tiledbsoma.DoesNotExistError, RuntimeError, KeyError) as error:
        raise UnavailableError(
            f"The Census {version} could not be read ({type(error).__name__}). Check the network, "
            "any CAPSULE_CENSUS, and that 'where' names only columns of text; or name your own "
            "file with --cohort NAME=PATH."
        ) from error


def _build_date(census: Any) -> str:
    summary = census["census_info"]["summary"].read().concat().to_pandas()
    return str(summary.set_index("label")["value"]["census_build_date"])


def _filter(where: Mapping[str, Sequence[str]]) -> str:
    clauses = (f"{column} in {list(values)!r}" for column, values in where.items())
    return " and ".join(["is_primary_data == True", *clauses])


def _distinct(obs: Any, where: str) -> pd.DataFrame:
    parts = obs.read(value_filter=where, column_names=_KEYS)
    found = [part.to_pandas()[_KEYS].drop_duplicates().astype(str) for part in parts]
    return pd.concat([pd.DataFrame(columns=_KEYS), *found]).drop_duplicates(ignore_index=True)


def _cells_of(obs: Any, where: str, donors: pd.DataFrame) -> pd.DataFrame:
    keys = _KEYS[:2]
    theirs = " and ".join([where, *(f"{k} in {sorted(set(donors[k]))!r}" for k in keys)])
    wanted, found = pd.MultiIndex.from_frame(donors[keys]), []
    for part in obs.read(value_filter=theirs, column_names=["soma_joinid", *keys]):
        cells = part.to_pandas()
        found.append(cells[pd.MultiIndex.from_frame(cells[keys]).isin(wanted)])
    return pd.concat(found)


def _read(human: Any, rows: Ints, columns: Sequence[str]) -> anndata.AnnData:
    known = [name for name in dict.fromkeys(columns) if name in human.obs.schema.names]
    obs = human.obs.read((rows,), ["soma_joinid", *known]).concat().to_pandas()
    obs = obs.set_index("soma_joinid").loc[rows].set_axis(rows.astype(str))
    for column in obs.select_dtypes("category"):
        obs[column] = obs[column].cat.remove_unused_categories()
    genes = human.ms["RNA"].var.read().concat().to_pandas().sort_values("soma_joinid")
    var = pd.DataFrame({"feature_name": genes["feature_name"].to_numpy(object)})
    blocks = []
    with progress("Reading the Census", len(rows)) as advance:
        for run in np.array_split(rows, 1 + len(rows) // _CELLS_A_READ):
            entries = human.ms["RNA"].X["raw"].read((run,)).tables().concat()
            cell, gene, count = (
                entries[f"soma_{n}"].to_numpy() for n in ("dim_0", "dim_1", "data")
            )
            blocks.append(csr_matrix((count, (run.searchsorted(cell), gene)), (len(run), len(var))))
            advance(len(run))
    return anndata.AnnData(vstack(blocks), obs, var.set_axis(genes["feature_id"].to_numpy(object)))


def _citation(census: Any, version: str, used: pd.Series) -> str:
    datasets = census["census_info"]["datasets"].read().concat().to_pandas()
    theirs = datasets[datasets["dataset_id"].isin(used)]
    sources = theirs["collection_doi"].where(
        theirs["collection_doi"] != "", theirs["collection_name"]
    )
    return f"CZ CELLxGENE Census {version}, CC BY 4.0, from: {'; '.join(sorted(set(sources)))}."
