import re

import pytest
from Bio.ExPASy import Enzyme
from servers import enzyme_file

from grimm.base.errors import GrimmError
from grimm.sources.enzyme import read_enzyme


def by_number(path):
    return {row.pop("ec"): row for row in read_enzyme(path).to_pylist()}


def test_only_one_to_one_chains_are_followed(tmp_path):
    many = [f"2.2.2.{number}" for number in range(1, 13)]
    transfers = {f"3.6.3.{number}": [f"3.6.3.{number + 1}"] for number in range(1, 20)} | {
        "3.6.3.20": ["7.6.2.1"],
        "6.2.1.n3": ["6.2.1.76"],
        "1.1.1.1": many,
        "1.1.1.2": ["1.1.1.1"],
        "1.1.1.3": [],
        "1.1.1.4": ["1.1.1.3"],
        "1.1.1.5": ["1.1.1.6"],
        "1.1.1.6": ["1.1.1.5"],
        "1.1.1.7": ["1.1.1.7"],
    }
    (tmp_path / "enzyme.dat").write_bytes(enzyme_file([], transfers))
    rows = by_number(tmp_path / "enzyme.dat")
    assert {ec: row["current"] for ec, row in rows.items() if row["current"]} == {
        "6.2.1.n3": "6.2.1.76",
        **{f"3.6.3.{number}": "7.6.2.1" for number in range(1, 21)},
    }
    assert rows["1.1.1.1"]["targets"] == "; ".join(many)
    assert [list(rows[ec].values()) for ec in ("7.6.2.1", "1.1.1.3", "1.1.1.4")] == [
        ["Enzyme 7.6.2.1", "current", None, ""],
        ["", "deleted", None, ""],
        ["", "transferred", None, "1.1.1.3"],
    ]


def test_wrapped_names(tmp_path):
    text = "ID   1.1.1.1\r\nDE   3-oxo-\r\nDE   acid\r\nDE   reductase (NAD(+)).\r\n//"
    (tmp_path / "enzyme.dat").write_text(text, encoding="utf-16", newline="")
    assert by_number(tmp_path / "enzyme.dat")["1.1.1.1"]["name"] == "3-oxo-acid reductase (NAD(+))"


def test_generated_entries_agree_with_biopython(tmp_path):
    transfers = {"1.1.1.1": [f"2.2.2.{n}" for n in range(1, 13)], "1.1.1.2": ["7.1.1.1"]}
    (tmp_path / "enzyme.dat").write_bytes(enzyme_file(["3.5.1.n3"], transfers | {"1.1.1.3": []}))
    with (tmp_path / "enzyme.dat").open() as file:
        described = {record["ID"]: record["DE"] for record in Enzyme.parse(file)}
    rows = by_number(tmp_path / "enzyme.dat")
    assert rows.keys() == described.keys() and len(rows) == 17
    for ec, row in rows.items():
        moved_to = row["targets"].replace("; ", ",")
        expected = {
            "current": row["name"],
            "deleted": "Deleted entry",
            "transferred": f"Transferred entry: {moved_to}",
        }[row["status"]]
        assert re.sub(", *| *and *", ",", described[ec]) == expected + "."


def test_real_file(shared):
    rows = by_number(shared / "enzyme/enzyme_2021-09.dat.gz")
    statuses = [row["status"] for row in rows.values()]
    assert (statuses.count("transferred"), statuses.count("deleted")) == (1237, 173)
    assert rows["1.1.1.1"]["name"] == "Alcohol dehydrogenase"
    assert rows["3.6.3.1"]["current"] == "7.6.2.1"
    assert (rows["1.1.1.5"]["current"], rows["1.1.1.5"]["targets"]) == (
        None,
        "1.1.1.303; 1.1.1.304",
    )
    assert len(rows["2.7.1.37"]["targets"].split("; ")) == 13


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<html>moved</html>", "not an ENZYME file"),
        ("ID   CYC_HUMAN  Reviewed;  105 AA.\n", "line 1: not an ENZYME file"),
        ("//\nID   1.1.1.1\nDE   Transferred entry: 1.1.1.3", "line 2: the file ends inside"),
        ("ID   1.1.1.1\nDE   A.\nID   1.1.1.2\nDE   B.\n//\n", "line 3: an ENZYME entry needs"),
        ("ID   1.1.1.1\nDE   A.\n//\n" * 2, "line 4: 1.1.1.1 has a second entry"),
        ("ID   1.1.1.1\nDE   Transferred entry.\n//\n", "transferred to no EC number"),
    ],
)
def test_bad_files(tmp_path, text, message):
    (tmp_path / "enzyme.dat").write_text(text)
    with pytest.raises(GrimmError, match=message):
        read_enzyme(tmp_path / "enzyme.dat")
