"""The files, names and credits that the page on snapshots lists."""

import json

import pytest
from projects import set_params
from proteins import Protein, families, read_rows, write_table
from ruamel.yaml import YAML

import grimm

PROTEINS = families(6, 6)


@pytest.fixture
def split(cli, tmp_path):
    def run(proteins, *options, name="out"):
        table = write_table(tmp_path / "lab data.tsv", proteins)
        cli("split", table, "-o", tmp_path / name, "--identity", "none", *options)
        return tmp_path / name

    return run


def files(snapshot):
    return {path.name for path in snapshot.iterdir() if path.is_file()}


def manifest(snapshot):
    return json.loads((snapshot / "manifest.json").read_text())


def test_a_side_file_is_written_only_if_it_has_rows(split):
    always = {"positions.tsv", "views.sql", "manifest.json", "README.md", "croissant.json"}
    assert files(split(PROTEINS)) == always
    assert files(split(PROTEINS, "--format", "fasta", name="fasta")) == always ^ {
        "annotations.tsv",
        "views.sql",
    }

    snapshot = split([*PROTEINS, Protein("bare", (), "C", "MKWH")], name="dropped")
    assert files(snapshot) == {*always, "dropped.tsv"}
    assert read_rows(snapshot / "dropped.tsv") == [
        {"Entry": "bare", "Line": "14", "Reason": "no complete EC number"}
    ]


def test_a_split_is_named_after_its_protocol_and_release(split):
    assert manifest(split(PROTEINS))["name"] == "strict_lab_data"
    named = split(PROTEINS, "--protocol", "kfold", "--release", "2025_04", name="named")
    assert manifest(named)["name"] == "kfold_2025_04"


def test_the_card_credits_uniprot_only_if_all_ids_are_uniprot_s(split):
    uniprot = [p._replace(accession=f"P{n:05}") for n, p in enumerate(PROTEINS)]
    card = (split(uniprot) / "README.md").read_text()
    assert 'license: "cc-by-4.0"' in card and "UniProt Consortium" in card

    mixed = split([*uniprot[1:], PROTEINS[0]], "--credit", "The Doe lab", name="mixed")
    card = (mixed / "README.md").read_text()
    assert 'license: "unknown"' in card and "UniProt Consortium" not in card
    assert "The Doe lab" in card


def test_a_continued_split_keeps_the_terms_that_were_stated(split):
    def terms(snapshot):
        release = manifest(snapshot)["release"]
        return release["license"], [credit[:12] for credit in release["credits"]]

    uniprot = [p._replace(accession=f"P{n:05}") for n, p in enumerate(PROTEINS)]
    first = split(uniprot, "--license", "cc-by-nc-4.0", "--credit", "The Doe lab")
    second = split(uniprot, "--previous", first, name="second")
    assert terms(second) == terms(first) == ("cc-by-nc-4.0", ["Proteins and", "The Doe lab"])
    third = split(uniprot, "--previous", second, "--license", "cc-by-4.0", name="third")
    assert terms(third) == ("cc-by-4.0", ["Proteins and", "The Doe lab"])
    # UniProt's licence was never stated for other data.
    other = split([*uniprot[1:], PROTEINS[0]], "--previous", third, name="other")
    assert terms(other) == ("unknown", ["The Doe lab"])


def test_a_project_s_release_keeps_the_terms_of_what_it_continues(split, tmp_path):
    root, table = grimm.init(tmp_path / "project"), write_table(tmp_path / "next.tsv", PROTEINS)
    set_params(root, recipes={"ec": {}}, assessed=[])
    snapshot = split(PROTEINS, "--license", "mit", "--credit", "The Doe lab")
    grimm.add_release("first", table, previous=str(snapshot), project=root)
    grimm.add_release("second", table, credit="Both labs", project=root)
    grimm.add_release("apart", table, previous="none", project=root)
    releases = YAML().load(root / "params.yaml")["releases"]
    assert {
        name: (entry.get("license"), entry.get("credit"))
        for name, entry in releases.items()
        if not entry.get("sample")
    } == {
        "first": ("mit", "The Doe lab"),
        "second": ("mit", "Both labs"),
        "apart": (None, None),
    }


def test_made_ids_need_no_option_to_be_scored_or_continued(cli, split, tmp_path):
    snapshot, predictions = split(PROTEINS, "--id", "none"), tmp_path / "homology.csv"
    cli("baseline", snapshot, "-o", predictions)
    assert predictions.read_text().startswith("accession,prediction,")
    scoring = "evaluate", predictions, "--version", snapshot, "--json"
    assert cli(*scoring, "--id", "none").json == cli(*scoring).json

    again = "split", tmp_path / "lab data.tsv", "--previous", snapshot, "-o"
    cli(*again, tmp_path / "again")
    ids = grimm.load(snapshot).rows["accession"]
    assert grimm.load(tmp_path / "again").rows["accession"] == ids


def test_croissant_names_the_digest(split):
    snapshot = split(PROTEINS)
    url = json.loads((snapshot / "croissant.json").read_text())["url"]
    assert url.startswith("urn:") and url.endswith(grimm.load(snapshot).digest)
