"""The files, names and credits that the page on snapshots lists."""

import json

import pytest
from proteins import Protein, families, read_rows, write_table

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
    always = {"manifest.json", "README.md", "croissant.json"}
    assert files(split(PROTEINS)) == always
    assert files(split(PROTEINS, "--format", "fasta", name="fasta")) == {*always, "annotations.tsv"}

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


def test_croissant_names_the_digest(split):
    snapshot = split(PROTEINS)
    url = json.loads((snapshot / "croissant.json").read_text())["url"]
    assert url.startswith("urn:") and url.endswith(grimm.load(snapshot).digest)
