"""What a split says about the evidence in its test sets."""

import random
from collections import Counter
from itertools import permutations
from statistics import mean

import pyarrow as pa
import pytest
from proteins import families, folds_of, mutated, random_release, random_sequence, write_table

import grimm
from grimm.reporting.tables import likeness_table


@pytest.fixture
def split(tmp_path):
    def run(proteins, *output, **settings):
        table = write_table(tmp_path / "in.tsv", proteins)
        return grimm.split(table, *output, **{"identity": None, **settings})

    return run


@pytest.fixture
def homologs():
    """The first label's proteins are related below the bound. The second's are unrelated."""
    rng = random.Random(0)
    ancestor = random_sequence(rng, 200)
    return [
        p._replace(sequence=mutated(rng, ancestor, 0.75)) if p.labels == ("1.1.1.1",) else p
        for p in families(30, 10)
    ]


@pytest.mark.parametrize(("protocol", "name"), [("strict", "test1"), ("kfold", "test")])
def test_the_figures_are_those_of_a_plain_count(split, protocol, name):
    version = split(random_release(0), protocol=protocol)
    cluster = {row["accession"]: row["cluster"] for row in version.proteins.to_pylist()}
    tests = [{a for a, part in fold.items() if part == name} for fold in folds_of(version)]
    sizes = [Counter(cluster[a] for a in test).values() for test in tests]
    counts = version.record.counts
    assert counts.effective_clusters[name] == pytest.approx(
        [sum(each) ** 2 / sum(n * n for n in each) for each in sizes], abs=0.051
    )
    shared = mean(len(a & b) for a, b in permutations(tests, 2))
    assert counts.fold_overlap[name] == pytest.approx(shared / mean(map(len, tests)), abs=1e-4)


def test_summary_card_and_report_state_them(cli, tmp_path, homologs):
    table, folder = write_table(tmp_path / "in.tsv", homologs), tmp_path / "out"
    said = cli("split", table, "-o", folder, "--identity", "0.8").out
    sentence = (
        "test1: 4 effective clusters per fold; two folds share 0% of it; "
        "75% has a relative in train."
    )
    cli("report", folder, "-o", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "test1</th><td>4</td><td>25%</td><td>0%</td><td>75%</td>" in page
    assert sentence in said
    assert sentence in (card := (folder / "README.md").read_text())
    assert all("test1 is too thin to support a score" in text for text in (said, card, page))


def test_relatives_are_stated_only_as_they_were_measured(split, tmp_path, homologs, monkeypatch):
    assert split(homologs, tmp_path / "ids").record.relatives is None
    assert "relative" not in (tmp_path / "ids/README.md").read_text()
    monkeypatch.setattr("grimm.splitting.notes.SAMPLE", 7)
    version = split(homologs, tmp_path / "sampled", identity=0.8)
    assert "in train (in a sample of 7)." in (tmp_path / "sampled/README.md").read_text()
    assert split(homologs[::-1], identity=0.8).record.relatives == version.record.relatives


@pytest.mark.parametrize(
    ("proteins", "thin"),
    [(families(100), False), (families(90), True), (families(*[1] * 100), True)],
    ids=["ten clusters", "nine clusters", "empty"],
)
def test_a_thin_test1_gets_a_warning(split, proteins, thin):
    assert any("test1 is too thin" in note for note in split(proteins).record.notes) == thin


def test_partitions_are_compared_by_length_cluster_and_taxon():
    ids, _, clusters, sequences = zip(*families(4, size=2), strict=True)
    lineages = ["cellular organisms (no rank), Bacteria (superkingdom), Bacillota (phylum)"] * 4
    table = {
        "id": ids,
        "cluster": [*clusters[:6], "a", "b"],
        "sequence": [*sequences[:7], sequences[7][:10]],
        "Taxonomic lineage": [*lineages, *["Eukaryota; Fungi"] * 3, None],
        "Fragment": [""] * 7 + ["fragment"],
        "note": list("abcdefgh"),
    }
    version = grimm.split(pa.table(table), protocol="kfold", folds=2, identity=None)
    version.partitions[:] = [0] * 4 + [4] * 4
    grid = likeness_table(version)
    assert grid.header == ["", "train", "test"]
    assert grid.rows == [
        ["median length", "70", "70"],
        ["length under 17", "0.0%", "25.0%"],
        ["length under 35", "0.0%", "25.0%"],
        ["median size of its cluster", "2", "2"],
        ["alone in its cluster", "0.0%", "50.0%"],
        ["Taxonomic lineage: Bacteria", "100.0%", "0.0%"],
        ["Taxonomic lineage: Eukaryota", "0.0%", "75.0%"],
        ["Fragment: fragment", "0.0%", "25.0%"],
    ]
