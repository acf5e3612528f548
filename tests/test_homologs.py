"""Homologs and shared domains stay together, far below the bound on identity."""

import json
import random
import sys
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyhmmer
import pytest

import grimm
from grimm.base.errors import GrimmError
from grimm.similarity import Search
from grimm.similarity import homologs as search
from grimm.splitting import build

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


def pairs(sequences, threads=1, engine="builtin"):
    texts, groups = pa.array(sequences), np.arange(len(sequences))
    method = search.homology(texts, engine)
    links = search.joining_links(texts, groups, method, Search(threads=threads)).to_pylist()
    return {frozenset((sequences[link["a"]], sequences[link["b"]])) for link in links}


def judged(sequences):
    """The names of homologs, by plain phmmer with the longer as its query."""
    names = sorted(sequences, key=lambda name: (len(sequences[name]), sequences[name]))
    block = pyhmmer.easel.TextSequenceBlock(
        pyhmmer.easel.TextSequence(name=name, sequence=sequences[name]) for name in names
    ).digitize(pyhmmer.easel.Alphabet.amino())
    found = pyhmmer.phmmer(block, block, cpus=1, E=0.01, Z=10_000)
    return {
        (name, hit.name)
        for rank, (name, hits) in enumerate(zip(names, found, strict=True))
        for hit in hits.reported
        if hit.name in names[:rank]
    }


ENGINES = pytest.mark.parametrize("engine", ["builtin", "seeded"])


def remote_pairs(count):
    rng = random.Random(1)
    first = {f"a{n}": protein(rng) for n in range(count)}
    return first | {f"b{n}": remote(rng, first[f"a{n}"]) for n in range(count)}


def test_homologs_share_a_fold_and_the_snapshot_says_so(cli, tmp_path):
    sequences, source, output = remote_pairs(6), tmp_path / "in.fasta", tmp_path / "out"
    assert split(sequences).record.counts.clusters == 12
    source.write_text("".join(f">{name}\n{text}\n" for name, text in sequences.items()))
    options = ["--protocol", "kfold", "--identity", "0.7", "--homologs", "-o", output]
    assert "The homologs that phmmer found" in str(cli("split", source, *options))
    place = folds(grimm.load(output))
    assert all(place[f"a{n}"] == place[f"b{n}"] for n in range(6))
    manifest = json.loads((output / "manifest.json").read_text())
    assert manifest["counts"]["clusters"] == 6
    assert manifest["homology"]["evalue"] == 0.01
    assert "E-value of at most 0.01" in (output / "README.md").read_text()
    assert manifest["homology"]["proposals"] is None
    assert "every pair across partitions, and found no homologs" in str(cli("verify", output))
    assert "share a partition was not checked" in str(cli("verify", output, "--no-align"))


def test_a_large_set_takes_proposals_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(search, "ALL_PAIRS_SECONDS", 0)
    version = split(remote_pairs(6), tmp_path / "out", homologs=True)
    assert version.record.counts.clusters == 6
    assert version.record.homology.proposals.engine.name == "seeded"
    assert "saw only the pairs that seeded proposed" in " ".join(version.record.notes)
    monkeypatch.setattr(search, "Pieces", None)  # the cache has the answer
    assert split(remote_pairs(6), homologs=True).digest == version.digest


@pytest.mark.parametrize("sample", [None, 3])
@ENGINES
def test_verify_finds_the_homologs_that_a_split_lost(tmp_path, monkeypatch, engine, sample):
    nothing = pa.table({end: np.arange(0) for end in "ab"})
    monkeypatch.setattr(build, "joining_links", lambda *_: nothing)
    sequences = remote_pairs(4)
    place = folds(split(sequences, tmp_path / "out", homologs=True, engine=engine, folds=8))
    assert len(set(place.values())) == 8
    verdict = grimm.verify(tmp_path / "out", sample=sample)
    assert "homologs lie in two partitions" in verdict.faults[0]
    assert f"and {sample or 8} have a homolog there" in verdict.notes[-1]


def test_what_the_proposals_miss_is_counted_and_is_no_fault(tmp_path, monkeypatch):
    monkeypatch.setattr(search, "PROPOSED_BITS", 100)
    split(remote_pairs(2), tmp_path / "out", homologs=True, engine="seeded", folds=4)
    verdict = grimm.verify(tmp_path / "out")
    assert verdict.ok and "and 4 have a homolog there" in verdict.notes[-1]
    assert "misses all of these" in verdict.notes[-1] and "not checked" not in verdict.notes[-1]
    monkeypatch.setattr(pyhmmer, "__version__", "0.0")
    (note,) = grimm.verify(tmp_path / "out").notes
    assert "found and parted them, was not checked" in note and "misses all" not in note
    monkeypatch.setitem(sys.modules, "pyhmmer", None)
    assert "not checked: homologs needs pyhmmer" in grimm.verify(tmp_path / "out").notes[-1]


@ENGINES
def test_a_link_depends_on_the_pair_alone(engine):
    rng = random.Random(2)
    ancestor = protein(rng, 110)
    sequences = [remote(rng, ancestor, 0.47) + protein(rng, n % 3) for n in range(7)]

    def every_link(texts, threads=1):
        pieces = search.Pieces(pa.array(texts), Search(threads=threads))
        if engine == "seeded":
            links = pieces.found_by(search.homology(pa.array(texts), engine))
        else:
            links = pieces.across(np.arange(len(texts))[None], np.ones(len(texts), bool))
        return {frozenset(map(texts.__getitem__, link.values())) for link in links.to_pylist()}

    together = every_link(sequences)
    assert 3 < len(together) < 18  # so many pairs are close to the threshold
    alone = (pairs(list(pair), engine=engine) for pair in combinations(sequences, 2))
    assert together == set().union(*alone)
    assert together == every_link([protein(rng) for _ in range(20)] + sequences[::-1], threads=2)
    plain = set(map(frozenset, judged({text: text for text in sequences})))
    assert together == plain if engine == "builtin" else together <= plain


@ENGINES
@pytest.mark.parametrize("repeat", ["Q", "GGGGS", "GPP", "EEKKKEEE", "PTSPSYS", "X"])
def test_low_complexity_makes_no_link(repeat, engine):
    rng, shared = random.Random(3), (repeat * 90)[:90]
    sequences = [protein(rng, 50) + shared, shared + protein(rng, 50), shared, "MK"]
    assert not pairs(sequences, engine=engine)


@ENGINES
def test_a_domain_is_found_at_the_end_of_a_long_protein(engine):
    rng = random.Random(4)
    domain = protein(rng)
    long = protein(rng, 2_100) + remote(rng, domain, 0.6)
    assert pairs([long, domain, protein(rng)], engine=engine) == {frozenset((long, domain))}


@ENGINES
def test_max_excluded_cuts_at_the_proteins_with_two_domains(engine):
    rng = random.Random(5)
    domains = [protein(rng) for _ in range(4)]
    sequences = {f"d{d}_{n}": remote(rng, domains[d], 0.7) for d in range(4) for n in range(5)}
    sequences["fused"] = remote(rng, "".join(domains), 0.6)
    with pytest.raises(GrimmError, match="fold"):
        split(sequences, homologs=True, engine=engine)
    version = split(sequences, homologs=True, engine=engine, max_excluded=0.05, folds=4)
    place = folds(version)
    assert set(version.reasons["row"].to_pylist()) == {list(place).index("fused")}
    assert all(len({place[f"d{d}_{n}"] for n in range(5)}) == 1 for d in range(4))
    assert len(set(place.values())) == 5


@ENGINES
def test_a_cut_breaks_the_links_that_joining_had_no_need_of(engine):
    rng = random.Random(7)
    domains = [protein(rng, 70) for _ in range(4)]
    sequences = {f"d{d}_{n}": remote(rng, domains[d], 0.75) for d in range(4) for n in range(8)}
    for n in range(6):  # each two neighbours are joined twice
        sequences[f"fused{n}"] = remote(rng, domains[n % 3] + domains[n % 3 + 1], 0.6)
    version = split(sequences, homologs=True, engine=engine, max_excluded=0.2, folds=4)
    place = folds(version)
    kept = {name for name in place if place[name].count(place[name][0]) < 4}
    assert len(kept) == 32 and len({place[name] for name in kept}) == 4
    links = [(a, b) for a, b in judged(sequences) if {a, b} <= kept]
    assert len(links) > 100 and all(place[a] == place[b] for a, b in links)


@ENGINES
def test_the_homolog_of_a_deleted_protein_takes_its_place(engine):
    sequences = remote_pairs(8)
    first = {name: sequences[name] for name in sequences if "a" in name}
    before = split(first, homologs=True, engine=engine)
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
