"""Which cells and donors a plan takes."""

import hashlib
import pickle

import anndata
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import capsule
from capsule.cohorts.quality import MITOCHONDRIAL_IDS
from capsule.errors import InputError
from tests.builders import opened, predictions_of, small_atlas, write_plan
from tests.formats import by_donor, write_tenx


def sample_of(data, caps=(10,), **columns):
    with opened(data, caps, **columns) as cohort:
        return list(cohort.cells["barcode"][cohort.within(caps[0])]), cohort


def test_the_sampling_order_is_the_documented_hash(atlas):
    def place(name):
        identity = f"42\0{atlas.obs['donor'][name]}\0\0{name}".encode()
        return int.from_bytes(hashlib.blake2b(identity, digest_size=6).digest(), "little")

    assert sample_of(atlas)[0][:10] == sorted(atlas.obs_names[:30], key=place)[:10]


def test_filters_give_the_sample_of_the_filtered_atlas(atlas):
    atlas.obs["doublet"] = np.arange(390) % 5 == 0
    atlas.obs["score"] = np.where(np.arange(390) % 7 == 0, np.nan, np.arange(390) % 10 / 10)
    atlas.obs["score"] = atlas.obs["score"].astype(np.float32)
    obs = atlas.obs
    wanted = obs["cell_type"].isin(["type 1", "type 3"]) & ~obs["doublet"]
    wanted &= obs["score"].between(0.1, 0.8)
    barcodes, cohort = sample_of(
        atlas,
        (5,),
        keep={"cell_type": ["Type 1", "type 3"]},
        drop={"doublet": "true"},
        bounds={"score": {"min": 0.1, "max": 0.8}},
    )
    assert barcodes == sample_of(atlas[wanted].copy(), (5,))[0]
    assert cohort.excluded.total() == (~wanted).sum()


@pytest.fixture(scope="module")
def measured():
    import scanpy

    atlas = small_atlas()
    atlas.var["gene_symbol"] = [f"MT-{n}" if n < 13 else f"GENE{n}" for n in range(300)]
    atlas.var["mt"] = atlas.var["gene_symbol"].str.startswith("MT-")
    options = {"qc_vars": ["mt"], "percent_top": None, "inplace": False}
    return atlas, scanpy.pp.calculate_qc_metrics(atlas, **options)[0]


@given(st.integers(1, 31), st.floats(0, 0.35), st.floats(0.8, 1))
def test_quality_limits_give_the_sample_that_scanpys_filter_would(measured, cap, low, high):
    atlas, qc = measured
    genes, totals, mito = qc["n_genes_by_counts"], qc["total_counts"], qc["pct_counts_mt"] / 100
    limits = {
        "min_genes": int(genes.quantile(low)),
        "max_genes": int(genes.quantile(high)),
        "min_counts": int(totals.quantile(low)),
        "max_counts": int(totals.quantile(high)),
        "max_mito": mito.quantile(high) + 1e-9,
    }
    passing = genes.between(limits["min_genes"], limits["max_genes"]) & (mito <= limits["max_mito"])
    passing &= totals.between(limits["min_counts"], limits["max_counts"])
    barcodes, cohort = sample_of(atlas, (cap, 3), quality=limits)
    assert barcodes == sample_of(atlas[passing].copy(), (cap,))[0]
    assert cohort.excluded.total() == (~passing).sum() or cap <= 30


def test_a_donor_with_too_few_cells_is_left_out(atlas):
    _, cohort = sample_of(atlas[26:].copy(), quality={"min_cells": 5})
    assert cohort.excluded == {("donor has under 5 cells", "sim0-0001"): 4}
    assert len(cohort.donors) == 12


def test_the_mitochondrial_ids_are_the_real_ones(reference):
    (path,) = (reference / "models").rglob("ensembl_mapping_dict_gc104M.pkl")
    names = "ND1 ND2 CO1 CO2 ATP8 ATP6 CO3 ND3 ND4L ND4 ND5 ND6 CYB"
    mapping = pickle.loads(path.read_bytes())
    assert {mapping[f"MT-{name}"] for name in names.split()} == MITOCHONDRIAL_IDS


def test_empty_droplets_are_never_sampled_as_cells():
    raw = small_atlas(genes=10_000, cases=3, controls=3, depth=2_000)
    counts = raw.X.toarray()
    counts[np.arange(180) % 5 > 0, 20:] = 0
    raw.X = counts
    with pytest.raises(InputError, match=r"empty droplets.*min_genes"):
        sample_of(raw)
    assert sorted(sample_of(raw, quality={"min_genes": 200})[0]) == sorted(raw.obs_names[::5])


@pytest.mark.filterwarnings("ignore:Observation names are not unique")
def test_several_values_make_a_case_and_several_libraries_a_donor(atlas):
    labels = sample_of(atlas)[1].labels
    second = np.arange(390) % 2 == 1
    atlas.obs.loc[second & (atlas.obs["disease"] == "case"), "disease"] = "Parkinson’s  dementia"  # noqa: RUF001
    atlas.obs.loc[second & (np.arange(390) < 30), "donor"] = "rerun"
    atlas.obs_names = [f"barcode{n // 2 if n < 30 else n}" for n in range(390)]
    merge = {"sim0-0001": ["sim0-0001", "rerun"]}
    barcodes, cohort = sample_of(atlas, (5,), case=["case", "Parkinson's dementia"], merge=merge)
    assert (list(cohort.labels), len(barcodes)) == (list(labels), 65)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"keep": {"cell_type": ["type 1", "typo"]}}, "no cell has 'typo'.*'keep'.*'type 4'"),
        ({"drop": {"tissue": "blood"}}, "no column 'tissue'.*'drop'"),
        ({"bounds": {"sex": {"min": 1}}}, "'sex' does not hold numbers"),
        ({"merge": {"a": ["nobody"]}}, "'merge' names 'nobody'"),
        ({"expect": {"cases": 7, "controls": 7}}, "7 cases and 6 controls.*expects 7 and 7"),
        ({"quality": {"max_mito": 0.1}}, "no mitochondrial gene"),
        ({"quality": {"min_genes": 9_999}}, "0 'case' and 0 'control' donors with usable cells"),
    ],
)
def test_a_bad_filter_names_its_cause(atlas, columns, message):
    with pytest.raises(InputError, match=message):
        sample_of(atlas, **columns)


def test_a_declared_overlap_is_left_out_of_the_test(atlas, tmp_path, no_report):
    overlaps = [{"main": "sim0-0002", "other": "sim5-0007"}]
    options = {"external": {"other": small_atlas(seed=5)}, "controls": [], "pseudonyms": False}
    run = capsule.run(write_plan(tmp_path, atlas, overlaps=overlaps, **options), out=tmp_path / "a")
    donors = predictions_of(run.folder).groupby("cohort")["donor"].unique()
    assert ("sim0-0002" in donors["main"], "sim5-0007" in donors["other"]) == (True, False)
    assert len(donors["other"]) == 12

    options["pseudonyms"] = True
    plan = write_plan(tmp_path, atlas, overlaps=overlaps, **options)
    capsule.lock(plan)
    folder = capsule.run(plan, out=tmp_path / "b").folder
    assert not [p for p in folder.rglob("*.*") if b"sim5-0007" in p.read_bytes()]
    capsule.verify(folder)
    (tmp_path / "study.lock").unlink()
    with pytest.raises(InputError, match="'overlaps' names 'nobody', who is no donor of 'other'"):
        capsule.run(
            write_plan(tmp_path, atlas, overlaps=[overlaps[0] | {"other": "nobody"}], **options),
            out=folder,
        )


def test_files_that_repeat_cells_are_refused(atlas, tmp_path):
    (tmp_path / "data").mkdir()
    write_tenx(tmp_path / "data/a.h5", atlas[:200])
    write_tenx(tmp_path / "data/b.h5", atlas[200:])
    write_tenx(tmp_path / "data/sorted.h5", atlas[300:330])
    atlas.obs[["donor", "disease"]].to_csv(tmp_path / "cells.csv")
    ids = [f"{'a' if n < 200 else 'b'}_{name}" for n, name in enumerate(atlas.obs_names)]
    rows = atlas.obs.set_axis(ids), atlas.obs[300:330].rename(lambda name: f"sorted_{name}")
    (tmp_path / "cells.csv").write_text(rows[0].to_csv() + rows[1].to_csv(header=False))
    plan = write_plan(tmp_path, None, columns={"path": "data", "sheet": "cells.csv"})
    with pytest.raises(InputError, match=r"b\.h5 and .*sorted\.h5 hold the same cells"):
        capsule.run(plan, out=tmp_path / "out")


@pytest.mark.parametrize("recounted", [True, False])
def test_a_library_that_was_counted_twice_is_refused(atlas, tmp_path, recounted):
    for donor, cells in by_donor(atlas).items():
        write_tenx(tmp_path / f"data/{donor}/filtered_feature_bc_matrix.h5", cells)
    cleaned = np.random.default_rng(0).binomial(cells.X.toarray(), 0.7)
    cells.X = cleaned if recounted else cleaned[::-1]  # or other cells with the same barcodes
    write_tenx(tmp_path / f"data/{donor}/cellbender.h5", cells)
    atlas.obs[["donor", "disease"]].drop_duplicates().to_csv(tmp_path / "donors.csv", index=False)
    plan = write_plan(tmp_path, None, columns={"path": "data", "sheet": "donors.csv"})
    assert ["hold the same cells" in one for one in capsule.check(plan).problems] == [
        True
    ] * recounted


def test_a_training_donor_is_found_in_a_test_cohort_under_another_id(atlas, tmp_path):
    other = anndata.concat([small_atlas(seed=5), atlas[:30, ::-1][:, 20:]])
    other.obs["donor"] = other.obs["donor"].replace("sim0-0001", "renamed")
    (problem,) = capsule.check(write_plan(tmp_path, atlas, {"other": other})).problems
    assert "(donor 'sim0-0001') and the test cohort 'other' (donor 'renamed')" in problem

    other = small_atlas(seed=5)
    atlas.obs["donor"] = atlas.obs["donor"].astype(object)
    atlas.obs.iloc[:9, atlas.obs.columns.get_loc("donor")] = "sim5-0002"
    plan = write_plan(tmp_path, atlas, {"other": other})
    plan.write_text(plan.read_text().replace("role: primary", "merge: {sim0-0001: sim5-0002}"))
    assert "The donor 'sim5-0002' is in both" in capsule.check(plan).problems[0]


def test_a_filter_cannot_show_ids_under_pseudonyms(atlas, tmp_path):
    plan = write_plan(tmp_path, atlas, columns={"drop": {"library": "D1_run2"}}, pseudonyms=True)
    with pytest.raises(InputError, match="a filter on 'library' would show ids"):
        capsule.lock(plan)
