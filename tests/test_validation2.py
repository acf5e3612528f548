"""The partition of orphans for tuning open-set models."""

from collections import Counter

import pyarrow as pa
import pytest
from definitions import check_fold
from proteins import families, folds_of, random_release, read_folds, write_table
from servers import back_translate

import grimm
from grimm.base.errors import GrimmError
from grimm.core.coding import in_nucleotides

PROTEINS = families(100, *[1] * 20)


@pytest.fixture
def split(tmp_path):
    def run(proteins, *output, **settings):
        table = write_table(tmp_path / "in.tsv", proteins)
        return grimm.split(table, *output, **{"identity": None, "validation2": True, **settings})

    return run


def members(fold, partition):
    return {name for name, part in fold.items() if part == partition}


def test_it_keeps_the_rules_and_leaves_test2_alone(split):
    for seed in range(4):
        proteins = random_release(seed)
        folds, plain = (folds_of(split(proteins, validation2=on)) for on in (True, False))
        assert any(members(fold, "validation2") for fold in folds)
        for fold, without in zip(folds, plain, strict=True):
            check_fold(proteins, fold, "strict")
            assert members(fold, "test2") == members(without, "test2")
            assert not members(without, "validation2")


@pytest.mark.parametrize("folds", [1, 2, 5])
def test_it_takes_a_fifth_of_the_orphans(split, folds):
    sizes = {"train": 92, "validation": 10, "validation2": 4, "test1": 10, "test2": 4}
    for fold in split(PROTEINS, folds=folds).record.counts.folds:
        assert list(fold.items()) == list(sizes.items())


def test_train_keeps_half_beside_large_orphans(split):
    for fold in folds_of(split(families(*[1] * 6, size=5))):
        assert Counter(fold.values())["train"] >= 15


def test_an_empty_one_is_explained(split):
    notes = split(families(10, 1), folds=1).record.notes
    assert "validation2 is empty in fold 1: no orphan is left for it." in notes


@pytest.mark.parametrize("protocol", ["kfold", "per-label", "random"])
def test_other_protocols_refuse_it(split, protocol):
    with pytest.raises(GrimmError, match="validation2 is for the strict protocol only"):
        split(PROTEINS, protocol=protocol)


def test_it_stays_along_a_chain_until_train_learns_its_label(split):
    first = split(PROTEINS, folds=1)
    assert split(PROTEINS, folds=1, previous=first).digest == first.digest
    tuned = members(folds_of(first)[0], "validation2")
    supported, deleted, *_ = (p for p in PROTEINS if p.accession in tuned)
    newcomers = [
        p._replace(accession=f"N{p.accession}", cluster=f"N{p.cluster}", sequence=p.sequence[::-1])
        for p in (supported, deleted)
    ]
    second = split([p for p in PROTEINS if p != deleted] + newcomers, folds=1, previous=first)
    rows = grimm.diff(first, second, baseline=False).rows().to_pylist()
    assert [(r["before"], r["after"], r["reason"]) for r in rows if r["change"] == "moved"] == [
        ("validation2", "validation", "its labels gained support in train")
    ]
    assert folds_of(second)[0][f"N{deleted.accession}"] == "validation2"


def test_snapshots_sql_and_reports_have_it(split, cli, tmp_path):
    folder = tmp_path / "out"
    version = split(PROTEINS, folder)
    assert read_folds(folder) == folds_of(version) == folds_of(grimm.load(folder))
    assert grimm.verify(folder).ok
    assert "for tuning open-set models" in (folder / "README.md").read_text()
    assert "validation2" in (folder / "croissant.json").read_text()
    query = "SELECT DISTINCT count(*) AS n FROM validation2 GROUP BY fold"
    assert cli("sql", query, "--version", folder, "--json").json == [{"n": 4}]
    cli("report", folder, "-o", tmp_path / "page.html")
    assert '<th scope="row">validation2</th><td>4</td>' in (tmp_path / "page.html").read_text()


def test_diff_and_the_catalog_count_it(split, cli, tmp_path):
    old, new = (
        split(PROTEINS, folds=1, validation2=False),
        split(PROTEINS, tmp_path / "new", folds=1),
    )
    rows = grimm.diff(old, new, baseline=False).rows().to_pylist()
    assert Counter(r["after"] for r in rows if r["change"] == "contaminated")["validation2"] == 4
    query = "SELECT count(*) AS n FROM assignment WHERE partition = 'validation2'"
    assert cli("sql", query, "--version", tmp_path / "new", "--json").json == [{"n": 4}]


def test_a_coding_sequence_that_train_has_too_leaves_it(split):
    version = split(PROTEINS, folds=1)
    (fold,) = folds_of(version)
    bases = {p.accession: back_translate(p.sequence) for p in PROTEINS}
    copy = min(members(fold, "validation2"))
    bases[copy] = bases[min(members(fold, "train"))]
    coding = {"accession": list(bases), "coding_id": list(bases), "sequence": list(bases.values())}
    nucleotides = in_nucleotides(version, pa.table(coding | {"status": ["matches"] * len(bases)}))
    assert folds_of(nucleotides) == [fold | {copy: "excluded"}]
