"""Clusters that are too large, and links that the user gives."""

import random
from collections import Counter
from itertools import combinations, pairwise

import numpy as np
import pytest
from definitions import check_fold, check_promises
from proteins import (
    Protein,
    evolve,
    families,
    folds_of,
    mutated,
    random_release,
    random_sequence,
    write_table,
)

import grimm
from grimm.splitting import large_clusters
from grimm.splitting.separator import separator


def tagged(count, seed=0, name="p"):
    """Proteins that have nothing in common but a tag, which is an entry of its own too."""
    rng, tag = random.Random(seed), "MGSSHHHHHHSSGLVPRGSH"
    return [
        Protein(f"{name}{n}", ("1.1.1.1",), "", tag + random_sequence(rng, 70))
        for n in range(count)
    ] + [Protein("tag", ("1.1.1.1",), "", tag)]


def write_links(path, pairs):
    path.write_text("".join(f"{a}\t{b}\n" for a, b in pairs))
    return path


def excluded(version):
    return {name for name, part in folds_of(version)[0].items() if part == "excluded"}


def pieces(nodes, edges):
    found = [{node} for node in nodes]
    for edge in (set(edge) for edge in edges if set(edge) <= set(nodes)):
        joined = set.union(*(piece for piece in found if piece & edge))
        found = [piece for piece in found if not piece & edge] + [joined]
    return found


@pytest.mark.parametrize("protocol", ["strict", "kfold"])
def test_the_error_names_the_bridge_and_its_advice_works(cli, tmp_path, protocol):
    table = write_table(tmp_path / "in.tsv", tagged(39))
    command = ["split", table, "-o", tmp_path / "out", "--protocol", protocol]
    assert "held together by tag; --max-excluded 0.025 cuts" in cli(*command, code=2).err
    assert "--max-excluded 0.025" in cli(*command, "--max-excluded", "0.02", code=2).err
    assert "Excluded 1 " in cli(*command, "--max-excluded", "0.025").out
    version = grimm.load(tmp_path / "out")
    assert excluded(version) == {"tag"}
    assert version.record.counts.clusters == 39
    assert "bridges clusters" in version.reasons["reason"][0].as_py()
    assert cli("verify", tmp_path / "out", "--json").json["bound"]["method"] == "exhaustive"


def test_a_cut_breaks_every_link_and_not_only_those_that_span_the_cluster(tmp_path):
    proteins = tagged(38)
    proteins.append(proteins[-1]._replace(accession="tag2", sequence=proteins[-1].sequence[1:]))
    table = write_table(tmp_path / "in.tsv", proteins)
    assert excluded(grimm.split(table, protocol="kfold", max_excluded=0.1)) == {"tag", "tag2"}


def test_a_chain_keeps_its_cut_and_never_excludes_what_it_placed(tmp_path):
    def step(name, proteins, previous=None):
        table = write_table(tmp_path / "in.tsv", proteins)
        grimm.split(table, tmp_path / name, protocol="kfold", max_excluded=0.1, previous=previous)
        return grimm.load(tmp_path / name)

    first = step("a", tagged(20))
    assert step("same", tagged(20), first).digest == first.digest
    grown = step("grown", tagged(20) + families(100, seed=1), first)
    deleted = step("deleted", tagged(20)[:-1], first)
    assert (excluded(grown), excluded(deleted)) == ({"tag"}, set())
    for version in (grown, deleted):
        assert version.record.counts.largest_cluster_share <= 0.05

    assert grimm.verify(tmp_path / "grown").faults == []

    # Here the tag was trained on, so its new relatives cannot be freed by excluding it now.
    others = [protein._replace(cluster="") for protein in families(20, seed=2)]
    with_tag = step("with_tag", [tagged(0)[0], *others])
    later = step("later", tagged(20) + others, with_tag)
    assert not excluded(later)
    assert "--max-excluded cannot help" in "".join(later.record.notes)


@pytest.mark.parametrize(("protocol", "seed"), [("strict", 0), ("kfold", 1)])
def test_links_and_promises_hold_along_random_chains_with_cuts(tmp_path, protocol, seed):
    rng, proteins, version, chain = random.Random(seed), random_release(seed), None, []
    settings = {"protocol": protocol, "identity": None, "max_excluded": 0.2}
    pairs = []
    for release in range(3):
        names = [p.accession for p in proteins]
        pairs += [(hub, other) for hub in rng.sample(names, 3) for other in rng.sample(names, 14)]
        table, links = write_table(tmp_path / "in", proteins), write_links(tmp_path / "l", pairs)
        version = grimm.split(table, links=links, previous=version, **settings)
        assert len(excluded(version)) <= 0.2 * len(proteins)
        assert release or excluded(version)
        folds = folds_of(version)
        for number, fold in enumerate(folds):
            placed = {name: part for name, part in fold.items() if part != "excluded"}
            rest = [p for p in proteins if p.accession in placed]
            check_fold(rest, placed, protocol)
            assert all(placed[a] == placed[b] for a, b in pairs if {a, b} <= placed.keys())
            for old_proteins, old_folds in chain:
                check_promises(old_proteins, old_folds[number], proteins, fold)
        chain.append((proteins, folds))
        proteins = evolve(proteins, 10 * seed + release)


def test_a_new_bridge_goes_before_it_costs_two_folds_their_test_proteins(tmp_path):
    hub, bridge, *rest = families(42)
    pairs = [(hub.accession, p.accession) for p in rest]
    settings = {"protocol": "kfold", "identity": None, "max_excluded": 0.1}
    links = write_links(tmp_path / "links", pairs)
    first = grimm.split(write_table(tmp_path / "a", [hub, *rest]), links=links, **settings)
    tested = [min(a for a, part in fold.items() if part == "test") for fold in folds_of(first)]
    write_links(links, pairs + [(bridge.accession, name) for name in tested[:2]])
    table = write_table(tmp_path / "b", [hub, bridge, *rest])
    second = grimm.split(table, links=links, previous=first, **settings)
    assert excluded(second) == {hub.accession, bridge.accession}
    assert [fold["test"] for fold in second.record.counts.folds] == [8] * 5


def test_a_mutational_scan_is_told_what_it_is(tmp_path):
    rng = random.Random(0)
    wild_type = random_sequence(rng, 60)
    scan = [Protein(f"v{n}", ("1.1.1.1",), "", mutated(rng, wild_type, 0.97)) for n in range(30)]
    with pytest.raises(grimm.GrimmError, match="variants of one, as in a mutational scan"):
        grimm.split(write_table(tmp_path / "in.tsv", scan), max_excluded=0.3)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("most_edges", [10**6, 165])
def test_the_separator_finds_the_bridges_between_dense_groups(seed, most_edges, monkeypatch):
    monkeypatch.setattr("grimm.splitting.separator.MOST_EDGES", most_edges)
    rng = random.Random(seed)
    groups = [range(start, start + 10) for start in range(0, 50, 10)]
    edges = [pair for group in groups for pair in combinations(group, 2) if rng.random() < 0.7]
    for bridge, pair in enumerate(pairwise(groups), 50):
        edges += [(node, bridge) for group in pair for node in rng.sample(group, 3)]
    everyone = np.ones(54, bool)
    removed = separator(
        np.ones(54, int), *np.array(edges).T, everyone, 12, ~everyone, np.full(54, -1)
    )
    assert removed.sum() <= 4
    assert max(map(len, pieces(np.flatnonzero(~removed).tolist(), edges))) <= 12


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "{}\t{}"),
        ("source,target\n", "{},{}"),
        ("query\ttarget\tfident\n", "{}\t{}\t0.3"),
        ("", "{} {}"),
        ("# BLASTP 2.16.0+\n", "sp|{}|A_HUMAN\t{}\t31.0\t70\t9\t1\t1\t70\t1\t70\t1e-9\t55.1"),
        ("", "{}.pdb_A\tAF-{}-F1-model_v4.cif.gz\t0.2\t70\t9\t1\t1\t70\t1\t70\t1.0E-9\t55"),
    ],
)
def test_given_links_join_the_other_clusters(tmp_path, header, row):
    pairs = [("P1_0_0", "P1_1_0"), ("P1_2_0", "P1_1_1"), ("P1_3_0", "other"), ("P1_4_0",) * 2]
    (tmp_path / "links").write_text(header + "".join(row.format(*pair) + "\n" for pair in pairs))
    table = write_table(tmp_path / "in.tsv", families(20, size=2))
    version = grimm.split(table, links=tmp_path / "links", identity=None, protocol="kfold")
    sizes = Counter(version.proteins["cluster"].to_pylist())
    assert (sizes["C1_0"], len(sizes)) == (6, 18)
    assert version.record.notes[0].startswith("2 given links join clusters. 1 more name an id")


def test_links_alone_can_be_the_clusters_and_can_be_cut(cli, tmp_path):
    proteins = [p._replace(cluster="") for p in families(25)]
    hub, *others = (p.accession for p in proteins)
    links = write_links(tmp_path / "links", [(hub, other) for other in others])
    table = write_table(tmp_path / "in.tsv", proteins)
    command = ["split", table, "-o", tmp_path / "out", "--links", links, "--identity", "none"]
    assert f"held together by {hub}" in cli(*command, code=2).err
    cli(*command, "--max-excluded", "0.05")
    assert excluded(grimm.load(tmp_path / "out")) == {hub}
    write_links(links, [("x", "y")])
    assert "no row starts with two ids of the input" in cli(*command, "--force", code=2).err


def test_a_link_to_a_deleted_train_protein_binds(tmp_path):
    gone, newcomer, *rest = families(12)
    settings = {"identity": None, "protocol": "kfold"}
    first = grimm.split(write_table(tmp_path / "a.tsv", [gone, *rest]), **settings)
    pairs = [(newcomer.accession, gone.accession), (rest[0].accession,) * 2]
    links = write_links(tmp_path / "links", pairs)
    table = write_table(tmp_path / "b.tsv", [newcomer, *rest])
    second = grimm.split(table, links=links, previous=first, **settings)
    for old, new in zip(folds_of(first), folds_of(second), strict=True):
        assert new[newcomer.accession] == old[gone.accession]
    assert second.links["kind"].to_pylist() == ["history"]


def test_a_versions_links_say_what_holds_each_cluster_together(tmp_path):
    a, *rest = families(10)
    near = mutated(random.Random(0), a.sequence, 0.8)
    joined = [
        a._replace(accession="copy", cluster="x"),
        a._replace(accession="near", cluster="y", sequence=near),
        a._replace(accession="mate", sequence=rest.pop().sequence),
    ]
    links = write_links(tmp_path / "links", [("mate", rest[0].accession)])
    version = grimm.split(write_table(tmp_path / "in.tsv", [a, *joined, *rest]), links=links)
    rows = version.links.to_pylist()
    assert {(row["accession"], row["linked_to"], row["kind"]) for row in rows} == {
        (a.accession, "copy", "identical"),
        (a.accession, "near", "identity"),
        (a.accession, "mate", "cluster id"),
        (rest[0].accession, "mate", "given link"),
    }
    assert [row["identity"] for row in rows if row["kind"] == "identity"] == [
        pytest.approx(0.8, abs=0.02)
    ]


def test_a_sequence_and_its_reverse_complement_stay_together_without_an_identity(tmp_path):
    rng = random.Random(0)
    forward = ["".join(rng.choices("ACGT", k=60)) for _ in range(10)]
    reverse = [text.translate(str.maketrans("ACGT", "UGCA"))[::-1] for text in forward]
    rows = [
        Protein(f"s{n}", ("1.1.1.1",), f"c{n}", text) for n, text in enumerate(forward + reverse)
    ]
    table = write_table(tmp_path / "in.tsv", rows)
    for fold in folds_of(grimm.split(table, tmp_path / "out", identity=None)):
        assert all(fold[f"s{n}"] == fold[f"s{n + 10}"] for n in range(10))
    assert grimm.verify(tmp_path / "out").faults == []


def test_a_cluster_too_large_to_search_for_a_note_still_names_suspects(tmp_path, monkeypatch):
    monkeypatch.setattr(large_clusters, "NOTE_SECONDS", 0)
    with pytest.raises(grimm.GrimmError, match=r"most linked sequences are tag, .*--max-excluded"):
        grimm.split(write_table(tmp_path / "in.tsv", tagged(30)))
