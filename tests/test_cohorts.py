import anndata
import h5py
import numpy as np
import pytest
from scipy.sparse import csc_matrix, csr_matrix
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from capsule.cohorts.counts import Counts
from capsule.cohorts.selection import at_cap
from capsule.cohorts.simulation import best_possible_auc
from capsule.errors import InputError
from capsule.genes import ensembl_id
from capsule.plans.schema import Simulation
from capsule.readers.vectors import FileVector
from capsule.stats.roc import auc
from tests.builders import opened, small_atlas


def sample_of(data, cap=10, **options):
    """The sampled barcodes, their counts and their hash."""
    with opened(data, [cap], **options) as cohort:
        positions = cohort.within(cap)
        counts = np.vstack([block.toarray() for _, block in cohort.read(positions)])
        return list(cohort.cells["barcode"][positions]), counts, cohort.sha256


def untidy(counts):
    """CSR with every zero stored, and each row's columns in reverse."""
    rows, columns = counts.shape
    parts = (counts[:, ::-1].ravel(), np.tile(np.arange(columns)[::-1], rows))
    return csr_matrix((*parts, np.arange(rows + 1) * columns))


@pytest.mark.parametrize("store", [np.asarray, csr_matrix, csc_matrix, untidy])
@pytest.mark.parametrize("dtype", [np.uint16, np.int64, np.float32])
def test_storage_and_order_leave_no_trace(atlas, tmp_path, store, dtype, monkeypatch):
    monkeypatch.setattr("capsule.readers.matrices._DENSE_VALUES_A_READ", 9_000)
    monkeypatch.setattr("capsule.readers.compressed._ENTRIES_A_READ", 9_000)
    monkeypatch.setattr("capsule.readers.row_store._ENTRIES_A_BUCKET", 9_000)
    barcodes, counts, sha256 = sample_of(atlas)
    np.testing.assert_array_equal(counts, atlas[barcodes].X.toarray())
    random = np.random.default_rng(0)
    other = atlas[random.permutation(390)][:, random.permutation(300)].copy()
    other.X = store(other.X.toarray().astype(dtype))
    other.write_h5ad(tmp_path / "other.h5ad", compression="gzip")
    for data in (other, tmp_path / "other.h5ad"):
        found = sample_of(data)
        assert (found[0], found[2]) == (barcodes, sha256)
        np.testing.assert_array_equal(found[1], counts)


def test_samples_are_nested_and_depend_only_on_seed_and_identity(atlas):
    ten = set(sample_of(atlas)[0])
    assert len(ten) == 130
    assert set(sample_of(atlas, 4)[0]) < ten < set(sample_of(atlas, "all")[0])
    assert set(sample_of(atlas[30:].copy())[0]) < ten
    assert len(set(sample_of(atlas, seed=1)[0]) & ten) < 65


@pytest.mark.filterwarnings("ignore:Observation names are not unique")
def test_one_barcode_in_two_samples_is_two_cells(atlas):
    atlas.obs["library"] = ["a", "b"] * 195
    atlas.obs_names = [f"barcode{n // 2}" for n in range(390)]
    assert len(sample_of(atlas, "all")[0]) == 390
    assert len(sample_of(atlas, 5, sample="library")[0]) == 65


def test_only_sampled_rows_of_one_matrix_are_read(atlas, tmp_path, monkeypatch):
    atlas.layers["unused"] = atlas.X.copy()
    atlas.write_h5ad(tmp_path / "atlas.h5ad")
    stored, values = h5py.Dataset.__getitem__, {}

    def counting(dataset, *selection, **options):
        found = stored(dataset, *selection, **options)
        values[dataset.name] = values.get(dataset.name, 0) + np.size(found)
        return found

    monkeypatch.setattr(h5py.Dataset, "__getitem__", counting)
    monkeypatch.setattr("capsule.readers.compressed._VALUES_A_PROBE", 4)
    take, taken = FileVector.take, []
    monkeypatch.setattr(FileVector, "take", lambda *a: taken.append(take(*a)) or taken[-1])
    _, counts, _ = sample_of(tmp_path / "atlas.h5ad", 3)
    assert values["/X/data"] == 16 * 4
    assert sum(map(len, taken)) == 2 * np.count_nonzero(counts)
    assert not [name for name in values if "unused" in name]


@pytest.mark.parametrize("where", ["raw", "layers/counts", "layers/umi"])
def test_counts_are_found_behind_log_values(atlas, tmp_path, where):
    expected = sample_of(atlas)[2]
    if where == "raw":
        atlas.raw = atlas.copy()
        atlas = atlas[:, :50].copy()
    else:
        atlas.layers[where.removeprefix("layers/")] = atlas.X.copy()
    atlas.X = atlas.X.log1p()
    atlas.write_h5ad(tmp_path / "atlas.h5ad")
    with opened(tmp_path / "atlas.h5ad", [10]) as cohort:
        assert (cohort.counts.where, cohort.sha256) == (where, expected)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ENSG00000145335.17", "ENSG00000145335"),
        ("ensg00000145335", "ENSG00000145335"),
        ("SNCA_ENSG00000145335", "ENSG00000145335"),
        ("ENSG00000182378.15_PAR_Y", "ENSG00000182378"),
        ("ENSA", None),
        ("AC000068.10", None),
    ],
)
def test_only_real_ids_lose_their_version(name, expected):
    assert ensembl_id(name) == expected


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_split_genes_are_summed_and_peaks_ignored(atlas):
    counts = atlas.X.toarray()
    half = counts[:, :5] // 2
    wide = anndata.AnnData(
        np.hstack([counts[:, :5] - half, counts[:, 5:], half, half + 9]), atlas.obs
    )
    names = list(atlas.var_names)
    wide.var_names = names + [f"{name}.3" for name in names[:5]] + [f"chr1:{n}" for n in range(5)]
    wide.var["feature_types"] = ["Gene Expression"] * 305 + ["Peaks"] * 5
    with opened(wide, [10]) as cohort:
        assert (cohort.counts.merged_columns, cohort.sha256) == (5, sample_of(atlas)[2])


def test_unusable_cells_and_donors_are_left_out_and_counted(atlas):
    donors = sorted(set(atlas.obs["donor"]))
    labels, counts = atlas.obs["disease"].to_numpy().copy(), atlas.X.toarray()
    labels[:30], labels[30:32], labels[60:90] = "other", None, f" {labels[60].upper()} "
    counts[90], counts[120, :100], counts[150:180] = 0, 0, 0
    atlas.obs["disease"], atlas.X = labels, counts
    with opened(atlas, vocabularies={"model": np.arange(300) < 100}) as cohort:
        assert cohort.excluded == {
            ("label is neither case nor control", donors[0]): 30,
            ("no label", donors[1]): 2,
            ("no counts", donors[3]): 1,
            ("no gene in the vocabulary of model", donors[4]): 1,
            ("no counts", donors[5]): 30,
        }
        assert cohort.donors == donors[1:5] + donors[6:]
        assert list(at_cap(cohort, "all").cells_a_donor[:5]) == [28, 30, 29, 29, 30]


def test_other_caps_never_change_the_main_sample(atlas):
    counts = atlas.X.toarray()
    counts[::3] = 0
    atlas.X = counts
    with opened(atlas, [10]) as alone, opened(atlas, [10, 1, 30]) as among:
        barcodes = [list(c.cells["barcode"][c.within(10)]) for c in (alone, among)]
        assert barcodes[0] == barcodes[1]
        assert list(at_cap(among, 1).cells_a_donor) == [1] * 13


@pytest.mark.parametrize("fault", ["subset", "binary", "empty"])
def test_the_fullest_counts_win(atlas, fault):
    expected = sample_of(atlas)[2]
    atlas.raw = atlas.copy()
    if fault == "subset":
        atlas = atlas[:, :40].copy()
    else:
        atlas.X = (atlas.X.toarray() > (0 if fault == "binary" else 1e9)).astype(np.float32)
    assert sample_of(atlas)[2] == expected


def test_a_missing_symbol_falls_back_to_the_index(atlas):
    atlas.var_names = [f"GENE{n}" for n in range(300)]
    expected = sample_of(atlas)[2]
    atlas.var["gene_name"] = ["nan"] * 150 + list(atlas.var_names[150:])
    assert sample_of(atlas)[2] == expected


def test_a_named_column_of_ids_keeps_the_files_symbols(atlas):
    atlas.var["ens"], atlas.var["symbol"] = atlas.var_names, [f"GENE{n}" for n in range(300)]
    with opened(atlas, genes="ens") as cohort:
        assert (cohort.genes.names[7], cohort.genes.symbols[7]) == (atlas.var_names[7], "GENE7")


def test_numeric_labels_and_ids_read_as_typed(atlas):
    expected = list(atlas.obs.groupby("donor")["disease"].first() == "case")
    atlas.obs["disease"] = (atlas.obs["disease"] == "case").astype(float)
    atlas.obs["donor"] = np.repeat(np.arange(10.0, 23), 30)
    with opened(atlas, case="1", control="0") as cohort:
        assert (cohort.donors[0], list(cohort.labels)) == ("10", expected)


def set_count(value):
    def change(atlas):
        counts = atlas.X.toarray().astype(float)
        counts[1, 7] = value
        atlas.X = counts

    return change


def second_label(atlas):
    atlas.obs.iloc[0, atlas.obs.columns.get_loc("disease")] = "other"


def second_spelling(atlas):
    atlas.obs.iloc[0, atlas.obs.columns.get_loc("donor")] = "SIM0-1"


def numbered_genes(atlas):
    atlas.var["Gene"] = atlas.var_names
    atlas.var_names = [str(n) for n in range(300)]


def two_layers(atlas):
    atlas.layers["spliced"] = atlas.layers["unspliced"] = atlas.X
    atlas.X = atlas.X / 3


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (None, {"donor": "patient"}, "no column 'patient'.*Set 'donor' to one of: 'donor'"),
        (None, {"covariates": ["rin"]}, "no column 'rin'"),
        (None, {"case": "PD"}, "no cell has 'PD' in the column 'disease'.*'case', 'control'"),
        (None, {"counts": "raw"}, "no matrix 'raw'"),
        (None, {"genes": "symbol"}, "no column 'symbol' in var"),
        (None, {"exclude_donors": ["nobody"]}, "'exclude_donors' names 'nobody'"),
        (None, {"donor": "disease"}, "1 'case' and 1 'control' donors"),
        (second_label, {}, "the donor 'sim0-0001' has more than one label"),
        (lambda atlas: setattr(atlas, "X", atlas.X.log1p()), {}, "no raw counts"),
        (second_spelling, {}, "'SIM0-1' and 'sim0-0001'.*differ only"),
        (numbered_genes, {}, "names no genes.*'Gene'"),
        (two_layers, {}, "several layers of counts"),
        *[
            (set_count(value), {}, "cell 'sim0-0001-1' and the gene 'ENSG90000000007'")
            for value in (0.5, -1, np.nan, np.inf)
        ],
    ],
)
def test_bad_cohorts_name_their_cause(atlas, change, options, message):
    if change:
        change(atlas)
    with pytest.raises(InputError, match=message):
        sample_of(atlas, "all", **options)


@pytest.mark.parametrize("kept", [0, 100, 30_000])
def test_a_cut_file_is_refused(atlas, tmp_path, kept):
    atlas.write_h5ad(path := tmp_path / "cut.h5ad")
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match=r"cut\.h5ad cannot be read"):
        sample_of(path)


def test_a_small_sample_is_read_once_for_all_passes(atlas, monkeypatch):
    with opened(atlas) as cohort:
        monkeypatch.delattr(Counts, "read")
        assert sum(block.shape[0] for _, block in cohort.read(cohort.within("all"))) == 390


def test_the_simulator_is_seeded():
    assert (small_atlas().X != small_atlas().X).nnz == 0
    assert (small_atlas().X != small_atlas(seed=1).X).nnz > 0


@pytest.mark.parametrize("effect", [0, 1.5])
def test_the_simulated_effect_has_its_stated_size(effect):
    settings = {"cases": 400, "controls": 400, "cells": 4, "depth": 20_000, "cell_types": 1}
    settings |= {"effect": effect, "donor_spread": 0.02, "batch_spread": 0}

    def donors(seed):
        atlas = small_atlas(seed=seed, **settings)
        logged = np.log1p(atlas.X.toarray()).reshape(800, 4, 300).mean(axis=1)
        return logged, (atlas.obs["disease"] == "case").to_numpy()[::4]

    fitted = LinearDiscriminantAnalysis("lsqr", shrinkage=0.3).fit(*donors(0))
    values, labels = donors(1)
    best = best_possible_auc(Simulation(**settings))
    assert best - 0.08 < auc(fitted.decision_function(values), labels) < best + 0.04
