import gzip

import openpyxl
import pandas as pd
import pytest

import capsule
from capsule.cohorts.labels import label_cells
from capsule.cohorts.opening import open_named
from capsule.errors import InputError
from capsule.places import Places
from capsule.plans.loading import load_plan
from tests.builders import small_atlas, write_plan
from tests.formats import by_donor, soft_of, write_tenx

CLEAN = """\
library,donor,disease,age
L1,007,case,71.5
L2,007,case,71.5
L3,008,case,80
L4,Müller,case,66
L5,010,control,90
L6,011,control,59
L7,012,control,75
"""
ROWS = [line.split(",") for line in CLEAN.splitlines()]
EXPECTED = {(donor, int(label == "case"), float(age)) for _, donor, label, age in ROWS[1:]}


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")
    for number, cells in enumerate(by_donor(small_atlas(cases=4, controls=3, cells=4)).values(), 1):
        write_tenx(folder / f"GSM9{number}_L{number}_filtered_feature_bc_matrix.h5", cells)
    return folder


@pytest.fixture
def read(libraries, tmp_path):
    """The source and its labelled cells, for a sheet's content."""

    def run(content, name="sheet.csv", path=libraries, sheet=None, **columns):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        columns = {"path": str(path), "sheet": {"path": name, **(sheet or {})}, **columns}
        plan = load_plan(write_plan(tmp_path, None, columns=columns))
        source = open_named("main", Places(plan))
        return source, label_cells(source, plan.plan.cohorts["main"])

    return run


def facts_of(source, labelled):
    ages = source.column("age", "").str.replace(",", ".").astype(float)[labelled.cells["row"]]
    return set(zip(labelled.cells["donor"], labelled.cells["label"], ages, strict=True))


def each_line(change):
    return "".join(f"{change(number, row)}\n" for number, row in enumerate(ROWS))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        "\ufeffsep=;\r\n" + CLEAN.replace(",", ";").replace("\n", ";;\r\n"),
        "Table S1. Donors, by library\nDonor\n,,,\n"
        + CLEAN.replace("\n", "\n,,,\n\n")
        + "* a note\n",
        CLEAN.replace(",", " , ").replace("L3", "\u00a0l3").replace("case", "CASE", 1),
        CLEAN.replace("library,donor,disease,age", "Sample name,DONOR,Disease ,Age"),
        CLEAN.replace("L", "GSM9"),
        CLEAN.replace("L", "L0"),
        CLEAN + CLEAN,
        CLEAN.replace("L1,", "GSM91_L1,").replace("L2,", "GSM92_L2,"),
        "run,"
        + CLEAN.replace("\nL", "\nSRR1,GSM9")
        + CLEAN.replace("\nL", "\nSRR2,GSM9").partition("\n")[2],
        each_line(lambda n, row: ",".join([str(n or ""), *(f'"{cell}"' for cell in row)])),
        each_line(lambda n, row: "\t".join(row[not n :])),
        each_line(lambda n, row: ",".join(["", *row[::-1]])),
        each_line(
            lambda n, row: ",".join(
                [f"C:\\runs\\GSM9{n}_L{n}_filtered_feature_bc_matrix.h5" if n else "file", *row[1:]]
            )
        ),
    ],
)
def test_a_sheet_as_people_save_it_gives_the_clean_result(read, text):
    source, labelled = read(text)
    assert facts_of(source, labelled) == EXPECTED
    assert (len(labelled.cells), source.sheet.unused_rows) == (28, 0)


def test_a_workbook_gives_what_its_author_sees(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    tab = book.create_sheet("Samples")
    for row in (["Table S1"], [], *ROWS):
        tab.append([None, *(float(cell) if cell[0].isdigit() else cell for cell in row)])
    for cell in tab["C"]:
        cell.number_format = "000"
    tab.merge_cells("D4:D7")
    tab["XFD1048576"].number_format = "0.0"
    book.save(tmp_path / "sheet.xlsx")
    assert facts_of(*read(None, "sheet.xlsx")) == EXPECTED

    book.copy_worksheet(book.active).title = "Notes"
    book.create_sheet("Old").append(ROWS[0])
    book.save(tmp_path / "sheet.xlsx")
    with pytest.raises(InputError, match=r"set the sheet's 'tab'.*'Samples'"):
        read(None, "sheet.xlsx")
    assert facts_of(*read(None, "sheet.xlsx", sheet={"tab": "samples"})) == EXPECTED


def test_a_soft_file_with_keys_in_any_case(read):
    samples = {
        f"GSM9{n}": (
            f"Nuclei {n}",
            {
                key.upper() if n % 2 else key: value
                for key, value in zip(ROWS[0][1:], row[1:], strict=True)
            },
        )
        for n, row in enumerate(ROWS[1:], 1)
    }
    content = soft_of("GSE1", samples)
    assert facts_of(*read(content, "GSE1_family.soft.gz")) == EXPECTED
    fields = [("geo_accession", list(samples))]
    fields += [
        ("characteristics_ch1", [f"{ROWS[0][c]}: {row[c]}" for row in ROWS[1:]]) for c in (1, 2, 3)
    ]
    lines = [f"!Sample_{key}\t" + "\t".join(f'"{v}"' for v in values) for key, values in fields]
    assert (
        facts_of(*read("\n".join(['!Series_title\t"A"', *lines]), "GSE1_series_matrix.txt"))
        == EXPECTED
    )
    assert facts_of(*read(gzip.decompress(content), "GSE1.txt")) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), "not a UTF-8 table"),
        (CLEAN.replace("L3", "L33"), "no row for the library 'GSM93_L3'.*'L33' match nothing"),
        (CLEAN + "L3,008,control,80\n", "'L3' has more than one 'disease'"),
        (CLEAN.replace("L2,007,case", "L2,007,control"), "donor '007' has more than one label"),
        (CLEAN.replace("L2,007", "L2,7"), "'007' and '7'.*differ only"),
        (CLEAN.replace("71.5", "71,5"), "the row that starts 'L1' has more values"),
        (CLEAN.replace(",age", ",Disease"), "two columns named 'disease'"),
        (CLEAN.replace("disease", "group"), "no column 'disease' in obs or in sheet.csv.*'group'"),
        (CLEAN.replace("L", "S"), "No column of .*sheet.csv names.*'GSM91_L1'"),
        (each_line(lambda n, row: ",".join([f"GSM9{8 - n}", *row])), "two ways that disagree"),
        (CLEAN.replace("L3,008", 'L3,"008'), "the quote before '008,case,80' is not closed"),
        ("", "no rows under a header"),
    ],
)
def test_a_bad_sheet_names_its_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_what_either_side_lacks_is_counted(read):
    source, labelled = read(CLEAN.replace("L2,007,case,71.5\n", ""))
    assert source.sheet.unlisted == ["GSM92_L2"]
    assert labelled.excluded == {("not in the sample sheet", ""): 4}
    assert read(CLEAN + "L8,013,case,50\n")[0].sheet.unused == ["L8"]


def test_ids_that_a_spreadsheet_stripped_keep_the_atlases_spelling(read, atlas, tmp_path):
    atlas.obs["donor"] = atlas.obs["donor"].str[-3:]
    labels = atlas.obs.groupby("donor")["disease"].first()
    atlas.obs["disease"] = "unknown"
    atlas.write_h5ad(tmp_path / "atlas.h5ad")
    sheet = pd.DataFrame({"Donor": labels.index.astype(int), "disease": labels.to_numpy()})
    source, labelled = read(sheet[::-1].reset_index(drop=True).to_csv(), path="atlas.h5ad")
    found = labelled.cells.groupby("donor", observed=True)["label"].first()
    assert found.to_dict() == (labels == "case").to_dict()
    assert source.sheet.replaced == ["disease"]


@pytest.mark.parametrize("key", ["barcode", "barcode_prefix", "barcode_suffix"])
def test_one_matrix_takes_its_facts_by_barcode(read, atlas, tmp_path, key):
    bases = ["".join("ACGT"[n >> s & 3] for s in range(0, 32, 2)) for n in range(390)]
    obs = atlas.obs.assign(barcode_prefix="pPD_" + atlas.obs["donor"])
    obs["barcode_suffix"] = (pd.factorize(obs["donor"])[0] + 1).astype(str)
    obs["barcode"] = obs["barcode_prefix"] + "_" + bases + "-" + obs["barcode_suffix"]
    atlas.obs_names = list(obs["barcode"])
    write_tenx(tmp_path / "all.h5", atlas)
    table = obs[[key, "donor", "disease"]].drop_duplicates().rename(columns={key: "id"})
    named = {"column": "id", "matches": key} if key == "barcode_suffix" else None
    source, labelled = read(table[::-1].to_csv(index=False), path="all.h5", sheet=named)
    assert source.sheet.matches == key
    assert list(labelled.cells["donor"]) == list(obs["donor"])


def test_init_offers_candidates_and_records_the_match(command, libraries, tmp_path):
    status, printed = command(f"init {libraries}")
    assert (status, "Name a sample sheet" in printed) == (2, True)
    (tmp_path / "sheet.csv").write_text(CLEAN.replace("library", "run"), encoding="utf-8")
    status, printed = command(f"init {libraries} --sheet sheet.csv")
    assert status == 2
    assert "donor: '007', '008', '010'" in printed
    assert "disease: 'case', 'control'" in printed
    line = f"init {libraries} --sheet sheet.csv --donor donor --label disease --out a.yaml"
    assert (
        "'case' (3 donors), 'control' (3 donors)"
        in command(f"{line} --case PD --control control")[1]
    )
    assert command(f"{line} --case case --control control --min-genes 5")[0] == 0
    cohort = next(iter(load_plan("a.yaml").plan.cohorts.values()))
    assert (cohort.sheet.column, cohort.sheet.matches) == ("run", "library")
    assert (cohort.covariates, cohort.quality.min_genes) == (["age"], 5)
    assert capsule.power("a.yaml")["any model"].cases == 3


def test_row_numbers_and_measures_are_never_taken_for_ids(read, atlas, tmp_path):
    donors = atlas.obs[["donor", "disease", "age"]].drop_duplicates()[::-1]
    expected = dict(zip(donors["donor"], donors["disease"] == "case", strict=True))

    def labels(sheet, path, **columns):
        cells = read(sheet.to_csv(index=False), path=path, **columns)[1].cells
        return cells.groupby("donor", observed=True)["label"].first().to_dict()

    for donor, cells in by_donor(atlas).items():
        write_tenx(tmp_path / f"files/GSM7_sim_0-{int(donor[-2:])}.h5", cells)
    assert labels(donors.assign(No=range(1, 14)), "files") == expected

    atlas.obs["age"] = pd.factorize(atlas.obs["donor"])[0] % 12 + 60  # the last shares the first's
    atlas.obs["sample"] = pd.factorize(atlas.obs["donor"])[0] + 1
    atlas.write_h5ad(tmp_path / "atlas.h5ad")
    sheet = donors.rename(columns={"donor": "Subject"}).assign(age=range(72, 59, -1))
    assert labels(sheet[1:], "atlas.h5ad").keys() == expected.keys() - {"sim0-0013"}
    with pytest.raises(InputError, match="two ways that disagree"):
        labels(sheet.assign(Sample=range(1, 14)), "atlas.h5ad")
