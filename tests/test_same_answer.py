"""A real cohort gives the same predictions however it is stored."""

import anndata
import numpy as np
import pytest

from capsule.analyses.classifiers import classifier_for
from capsule.analyses.leave_one_out import features_of, pooled
from capsule.features.baseline import Baseline
from capsule.inputs import Opening
from capsule.places import Places
from capsule.plans.loading import load_plan
from tests.builders import write_plan
from tests.formats import LAYOUTS


@pytest.fixture(scope="module")
def cortex(reference):
    """At most 50 nuclei of each donor, to keep the dense forms small."""
    whole = anndata.read_h5ad(reference / "data/velmeshev2019/cortex.h5ad")
    atlas = whole[whole.obs.groupby("donor_id", observed=True).cumcount() < 50].copy()
    atlas.obs["donor"] = atlas.obs["donor_id"]
    return atlas


def scores_of(path, atlas, folder, *, by_cell=False):
    sheet = atlas.obs[["donor", "disease"]]
    (sheet if by_cell else sheet.drop_duplicates()).to_csv(folder / "sheet.csv", index=by_cell)
    columns = {"path": str(path), "sheet": "sheet.csv", "case": "ASD"}
    source = load_plan(write_plan(folder, None, columns=columns))
    inputs = Opening(Places(source), {}, {}, device="cpu").inputs()
    main, plan = inputs.samples.main, source.plan
    found = pooled(
        features_of([Baseline(plan.baseline)], main), main, classifier_for(plan, "primary")
    )
    return found.arms["baseline"].scores.tolist(), inputs.records["main"].cells_sha256


@pytest.fixture(scope="module")
def expected(cortex, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cortex")
    cortex.write_h5ad(folder / "cortex.h5ad")
    return scores_of(folder / "cortex.h5ad", cortex, folder)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_format_in_shuffled_order(cortex, expected, tmp_path, layout):
    random = np.random.default_rng(0)
    shuffled = cortex[random.permutation(cortex.n_obs), random.permutation(cortex.n_vars)].copy()
    path = LAYOUTS[layout](tmp_path / "data", shuffled)
    assert scores_of(path, shuffled, tmp_path, by_cell=layout == "one mtx.gz") == expected
