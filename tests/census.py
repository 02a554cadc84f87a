"""A small local store in the Census's schema, filled with simulated nuclei."""

import anndata
import numpy as np
import pandas as pd
import pyarrow as pa
import tiledbsoma
from scipy.sparse import vstack
from tiledbsoma.io import from_anndata

from capsule.genes import simulated_gene_ids
from tests.builders import small_atlas

AD, PD, ALS = "Alzheimer disease", "Parkinson disease", "amyotrophic lateral sclerosis"
TYPES = ["oligodendrocyte", "glutamatergic neuron", "GABAergic neuron", "astrocyte"]
CELLS, GENES = 48, 200
# dataset, diagnosis, donors, and what else sets them apart
GROUPS = [
    ("mixed", AD, 10, {}),
    ("mixed", f"{AD} || dementia", 2, {}),
    ("mixed", PD, 11, {}),
    ("mixed", f"{AD} || {PD}", 1, {}),
    ("mixed", "normal", 26, {}),
    ("cases only", AD, 2, {}),
    ("controls only", "normal", 2, {}),
    ("motor", ALS, 4, {}),
    ("motor", "normal", 5, {}),
    ("lung", AD, 1, {"tissue_general": "lung"}),
    ("lung", "normal", 1, {"tissue_general": "lung"}),
    ("copy", AD, 1, {"is_primary_data": False}),
    ("copy", "normal", 1, {"is_primary_data": False}),
]


def write_census(folder):
    """Returns its obs and its counts."""
    tables, blocks = [], []
    for number, (dataset, disease, donors, changes) in enumerate(GROUPS):
        atlas = small_atlas(cases=donors, controls=1, cells=CELLS, genes=GENES, seed=number)
        atlas = atlas[atlas.obs["disease"] == "case"]
        types = atlas.obs["cell_type"].map({f"type {n}": t for n, t in enumerate(TYPES, 1)})
        columns = {"donor_id": atlas.obs["donor"], "cell_type": types, "sex": atlas.obs["sex"]}
        columns |= {"dataset_id": dataset, "disease": disease, "tissue_general": "brain"}
        columns |= {"suspension_type": "nucleus", "is_primary_data": True, **changes}
        tables.append(pd.DataFrame(columns))
        blocks.append(atlas.X)
    obs, counts = pd.concat(tables, ignore_index=True), vstack(blocks).tocsr()
    names = [f"GENE{n}" for n in range(GENES)]
    datasets = pd.DataFrame(
        {"dataset_id": obs["dataset_id"].unique(), "collection_name": "Made up"}
    )
    stored = obs.astype(dict.fromkeys(obs.select_dtypes(object), "category"))
    var = pd.DataFrame({"feature_id": simulated_gene_ids(GENES), "feature_name": names})
    cells = anndata.AnnData(counts.astype(np.float32), stored.rename(str), var.rename(str))
    with tiledbsoma.Collection.create(str(folder)) as census:
        info = census.add_new_collection("census_info")
        summary = pd.DataFrame({"label": ["census_build_date"], "value": "2025-11-08"})
        _table(info, "summary", summary)
        _table(info, "datasets", datasets.assign(collection_doi=""))
        data, human = census.add_new_collection("census_data"), folder / "census_data/homo_sapiens"
        with tiledbsoma.open(from_anndata(str(human), cells, "RNA", X_layer_name="raw")) as made:
            data["homo_sapiens"] = made
    return obs, counts


def _table(parent, name, frame):
    table = pa.Table.from_pandas(frame.assign(soma_joinid=range(len(frame))), preserve_index=False)
    parent.add_new_dataframe(name, schema=table.schema, domain=[(0, len(frame))]).write(table)
