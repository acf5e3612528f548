"""Homologs and shared domains stay together, far below the bound on identity."""

import json
import random
import sys
from itertools import combinations

import pyarrow as pa
import pytest

import grimm
from grimm.base.errors import GrimmError
from grimm.similarity import Search
from grimm.similarity.homologs import homolog_links

LETTERS = "ACDEFGHIKLMNPQRSTVWY"


def protein(rng, length=100):
    return "".join(rng.choices(LETTERS, k=length))


def remote(rng, sequence, kept=0.4):
    return "".join(x if rng.random() < kept else rng.choice(LETTERS) for x in sequence)


def table(sequences):
    return pa.table({"id": list(sequences), "sequence": list(sequences.values())})


def split(sequences, output=None, **settings):
    settings = {"protocol": "kfold", "folds": 2, "identity": 0.7, "labels": "none"} | settings
    return grimm.split(table(sequences), output, **settings)


def folds(version):
    """Each protein's partitions, fold by fold."""
    names = version.proteins["accession"].to_pylist()
    return dict(zip(names, map(tuple, version.partitions.T.tolist()), strict=True))


def pairs(sequences, threads=1):
    links = homolog_links(pa.array(sequences), Search(threads=threads)).to_pylist()
    return {frozenset((sequences[link["a"]], sequences[link["b"]])) for link in links}


def remote_pairs(count):
    rng = random.Random(1)
    first = {f"a{n}": protein(rng) for n in range(count)}
    return first | {f"b{n}": remote(rng, first[f"a{n}"]) for n in range(count)}


def test_homologs_share_a_fold_and_the_snapshot_says_so(cli, tmp_path):
    sequences, source, output = remote_pairs(6), tmp_path / "in.fasta", tmp_path / "out"
    assert split(sequences).record.counts.clusters == 12
    source.write_text("".join(f">{name}\n{text}\n" for name, text in sequences.items()))
    options = ["--protocol", "kfold", "--identity", "0.7", "--homologs", "-o", output]
    assert "Homologs that phmmer detects" in str(cli("split", source, *options))
    place = folds(grimm.load(output))
    assert all(place[f"a{n}"] == place[f"b{n}"] for n in range(6))
    manifest = json.loads((output / "manifest.json").read_text())
    assert manifest["counts"]["clusters"] == 6
    assert manifest["homology"]["evalue"] == 0.01
    assert "E-value of at most 0.01" in (output / "README.md").read_text()
    assert "homologs share a partition was not checked" in str(cli("verify", output))


def test_a_link_depends_on_the_pair_alone():
    rng = random.Random(2)
    ancestor = protein(rng, 80)
    sequences = [remote(rng, ancestor, 0.5) + protein(rng, n % 3) for n in range(7)]
    together = pairs(sequences)
    assert 3 < len(together) < 18  # so many pairs are close to the threshold
    assert together == set().union(*(pairs(list(pair)) for pair in combinations(sequences, 2)))
    assert together == pairs([protein(rng) for _ in range(20)] + sequences[::-1], threads=2)


@pytest.mark.parametrize("repeat", ["Q", "GGGGS", "GPP", "EEKKKEEE", "PTSPSYS", "X"])
def test_low_complexity_makes_no_link(repeat):
    rng, shared = random.Random(3), (repeat * 90)[:90]
    assert not pairs([protein(rng, 50) + shared, shared + protein(rng, 50), shared, "MK"])


def test_a_domain_is_found_at_the_end_of_a_long_protein():
    rng = random.Random(4)
    domain = protein(rng)
    long = protein(rng, 2_100) + remote(rng, domain, 0.6)
    assert pairs([long, domain, protein(rng)]) == {frozenset((long, domain))}


def test_max_excluded_cuts_at_the_proteins_with_two_domains():
    rng = random.Random(5)
    domains = [protein(rng) for _ in range(4)]
    sequences = {f"d{d}_{n}": remote(rng, domains[d], 0.7) for d in range(4) for n in range(5)}
    sequences["fused"] = remote(rng, "".join(domains), 0.6)
    with pytest.raises(GrimmError, match="fold"):
        split(sequences, homologs=True)
    version = split(sequences, homologs=True, max_excluded=0.05, folds=4)
    place = folds(version)
    assert set(version.reasons["row"].to_pylist()) == {list(place).index("fused")}
    assert all(len({place[f"d{d}_{n}"] for n in range(5)}) == 1 for d in range(4))
    assert len(set(place.values())) == 5


def test_the_homolog_of_a_deleted_protein_takes_its_place():
    sequences = remote_pairs(8)
    before = split({name: sequences[name] for name in sequences if "a" in name}, homologs=True)
    later = {f"c{3 * n % 7}": sequences[f"b{n}"] for n in range(7)}
    after = grimm.split(table(later), previous=before)
    assert all(folds(after)[f"c{3 * n % 7}"] == folds(before)[f"a{n}"] for n in range(7))
    unlinked = grimm.split(table(later), previous=before, homologs=False)
    assert folds(unlinked) != folds(after)


@pytest.mark.parametrize(
    "settings", [{"protocol": "random"}, {"protocol": "per-label"}, {"test_where": "id = 'a0'"}]
)
def test_other_protocols_refuse_it(settings):
    with pytest.raises(GrimmError, match="strict and kfold protocols only"):
        grimm.split(table(remote_pairs(2)), homologs=True, **settings)


def test_nucleotides_and_several_members_refuse_it():
    rng = random.Random(6)
    genes = {f"g{n}": "".join(rng.choices("ACGT", k=90)) for n in range(4)}
    with pytest.raises(GrimmError, match="one protein each"):
        split(genes, homologs=True)
    rows = pa.table({column: [protein(rng) for _ in range(4)] for column in "xy"})
    with pytest.raises(GrimmError, match="one protein each"):
        grimm.split(rows, sequence=["x", "y"], protocol="kfold", homologs=True)


def test_without_pyhmmer_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyhmmer", None)
    with pytest.raises(GrimmError, match=r"grimm-bench\[homologs\]"):
        split(remote_pairs(2), homologs=True)
