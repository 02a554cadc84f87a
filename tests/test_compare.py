import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import capsule

TABLE = """\
donor,label,pca,model
007,1,0.9,2.5
d2,1,0.4,1.5
d3,1,0.6,-0.25
d4,0,0.5,0.5
d5,0,0.7,-1
d6,0,0.1,-2
"""


@pytest.fixture
def compare(tmp_path):
    def from_text(text, encoding="utf-8"):
        (tmp_path / "scores.csv").write_bytes(text.encode(encoding))
        return capsule.compare(tmp_path / "scores.csv")

    return from_text


def test_reports_every_arm_and_pair(compare):
    found = compare(TABLE)
    labels, pca, model = np.loadtxt(TABLE.splitlines()[1:], delimiter=",", usecols=(1, 2, 3)).T
    expected = {"pca": roc_auc_score(labels, pca), "model": roc_auc_score(labels, model)}
    assert {name: arm["auc"] for name, arm in found["arms"].items()} == pytest.approx(expected)
    (pair,) = found["pairs"]
    assert list(pair) == [
        *("a", "b", "delta", "delong_p_two_sided", "delong_p_greater"),
        *("bootstrap_ci95", "bootstrap_p_greater"),
    ]
    assert (pair["a"], pair["b"]) == ("pca", "model")
    assert pair["delta"] == pytest.approx(expected["pca"] - expected["model"])
    assert pair["delong_p_greater"] == pytest.approx(1 - pair["delong_p_two_sided"] / 2)


HEADER, *ROWS = TABLE.splitlines()


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace(",", ";").replace(".", ","),
        TABLE.replace(",", "\t"),
        TABLE.replace(",", " , ").replace("donor", "Donor"),
        "Scores, final\n\n" + TABLE.replace("d4", ",,,\nd4") + "\n\n",
        TABLE.replace(",1,", ",TRUE,").replace(",0,", ",0.0,"),
        "\n".join([HEADER, *reversed(ROWS)]),
        "\n".join(['"",' + HEADER] + [f'"{n}",{row}' for n, row in enumerate(ROWS)]),
    ],
    ids=["excel", "semicolons", "tabs", "padded", "title", "labels", "reordered", "from R"],
)
def test_a_table_as_people_save_it_gives_the_clean_result(compare, text):
    assert compare(text) == compare(TABLE)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("label", "group", "no header with the columns 'donor' and 'label'"),
        ("0.4", "", "line 3: the donor 'd2' has '' in the column 'pca'"),
        ("0.4", "NaN", "line 3: the donor 'd2' has 'NaN'"),
        ("0.4", "0,4", "line 3 has more values"),
        ("d2,1", "d2,2", "the label '2'"),
        ("d2", "d3", "line 4 repeats the donor 'd3'"),
        (",0,", ",1,", "needs both classes"),
        ("model", "pca", "two columns named 'pca'"),
    ],
)
def test_a_bad_table_names_its_cause(compare, old, new, message):
    with pytest.raises(capsule.InputError, match=message):
        compare(TABLE.replace(old, new))


def test_another_encoding_is_named(compare):
    with pytest.raises(capsule.InputError, match="not a UTF-8"):
        compare(TABLE.replace("d2", "Müller"), "cp1252")
