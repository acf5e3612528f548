"""Splits by a SQL condition, against a plain reference with another aligner."""

import csv
import gzip
import random
from dataclasses import replace
from datetime import datetime

import numpy as np
import pyarrow as pa
import pytest
from judge import related_pairs
from projects import dvc, set_params, versions_split
from proteins import folds_of, mutated, random_sequence

import grimm
from grimm.protocols.partitions import TEST
from grimm.similarity import Search
from grimm.snapshot.bound import check_bound
from grimm.splitting import by_rule

RNG = random.Random(0)
A = random_sequence(RNG, 120)
# B is linked to A and to C, which are not linked to each other.
B = A[:72] + random_sequence(RNG, 48)
C = random_sequence(RNG, 48) + B[48:]
X, Y, Z = (random_sequence(RNG, 120) for _ in range(3))


def table(**rows):
    """Each row is a sequence and a year."""
    return pa.Table.from_pylist(
        [
            {"id": name, "sequence": sequence, "year": year}
            for name, (sequence, year) in rows.items()
        ]
    )


def places(version):
    return {
        r["accession"]: r["reason"] or r["partition"] for r in version.assignments().to_pylist()
    }


def drifting(seed):
    """Families that drift apart, with copies, given ids and given links."""
    rng, rows = random.Random(seed), []
    for family in range(14):
        sequence = random_sequence(rng, 80)
        for member in range(rng.randint(1, 5)):
            sequence = mutated(rng, sequence, rng.choice([1, 0.7, 0.65]))
            row = {"id": f"P{family}_{member}", "sequence": sequence, "year": rng.randrange(6)}
            rows.append(row | {"Cluster": f"C{rng.randrange(150)}", "Labels": f"L{family % 3}"})
    return rows, [tuple(row["id"] for row in rng.sample(rows, 2)) for _ in range(3)]


def direct_links(rows, given=()):
    pairs = related_pairs({row["id"]: row["sequence"] for row in rows})
    links = {pair for pair, identity in pairs.items() if identity > 0.5}
    links |= {(a["id"], b["id"]) for a in rows for b in rows if a["Cluster"] == b["Cluster"]}
    return links | {*given} | {(b, a) for a, b in given}


@pytest.mark.parametrize("keep", ["train", "test"])
@pytest.mark.parametrize("seed", range(3))
def test_exactly_the_directly_linked_rows_are_excluded(seed, keep, tmp_path):
    rows, given = drifting(seed)
    (tmp_path / "links.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in given))
    version = grimm.split(
        pa.Table.from_pylist(rows),
        tmp_path / "out",
        links=tmp_path / "links.tsv",
        test_where="year >= 4",
        validation_where="year >= 3",
        keep=keep,
    )
    links, expected = direct_links(rows, given), {}
    sides = [("train", (0, 1, 2)), ("validation", (3,)), ("test", (4, 5))]
    for side, years in sides if keep == "train" else sides[::-1]:
        kept = [name for name, place in expected.items() if place != "excluded"]
        for name in (row["id"] for row in rows if row["year"] in years):
            expected[name] = "excluded" if any((name, other) in links for other in kept) else side
    assert folds_of(version) == [expected]
    assert len(set(expected.values())) == 4
    assert grimm.verify(tmp_path / "out").ok


def test_a_link_through_an_excluded_row_does_not_count():
    rows = table(a=(A, 1), b=(B, 2), c=(C, 2))
    version = grimm.split(rows, test_where="year = 2", validation=0)
    assert places(version) == {"a": "train", "b": "it is linked to train", "c": "test"}
    assert version.record.counts.leakage.cluster_in_train == 0
    assert grimm.diff(version, version).contaminated == 0


def test_a_link_that_the_search_for_neighbours_misses_is_still_cut(monkeypatch):
    real = by_rule.nearest
    monkeypatch.setattr(by_rule, "nearest", lambda *a, **k: (real(*a, **k)[0][:0], None))
    version = grimm.split(table(a=(A, 1), b=(B, 2), c=(C, 2)), test_where="year = 2", validation=0)
    assert places(version) == {"a": "train", "b": "it is linked to train", "c": "test"}


def test_validation_is_a_share_of_the_rest_in_whole_clusters():
    rows, _ = drifting(5)
    version = grimm.split(pa.Table.from_pylist(rows), test_where="year = 5", validation=0.3)
    (fold,), (sizes,) = folds_of(version), version.record.counts.folds
    assert 0.2 < sizes["validation"] / (sizes["train"] + sizes["validation"]) < 0.33
    assert all(
        fold[a] == fold[b] or "excluded" in (fold[a], fold[b]) for a, b in direct_links(rows)
    )
    shuffled = pa.Table.from_pylist(rows[::-1])
    assert grimm.split(shuffled, test_where="year = 5", validation=0.3).digest == version.digest


@pytest.mark.parametrize("keep", ["train", "test"])
@pytest.mark.parametrize("seed", range(3))
def test_a_chain_holds_out_nothing_that_is_linked_to_earlier_training(seed, keep, tmp_path):
    rng, (everything, _) = random.Random(seed), drifting(seed)
    everything = [row | {"Cluster": row["id"]} for row in everything]
    links, version, earlier = direct_links(everything), None, []
    for step in range(3):
        fresh = [{"id": f"N{step}{n}", "sequence": random_sequence(rng), "year": n} for n in (0, 5)]
        rows = [r | {"year": rng.randrange(6)} for r in everything if rng.random() < 0.6]
        rows += [row | {"Cluster": row["id"], "Labels": "L0"} for row in fresh]
        settings = {"test_where": "year >= 3", "keep": keep, "validation": 0.2} if not step else {}
        out = tmp_path / str(step)
        version = grimm.split(pa.Table.from_pylist(rows), out, previous=version, **settings)
        (fold,) = folds_of(version)
        for before in earlier:
            (was,) = folds_of(before)
            barred = {("train", "test"), ("train", "validation"), ("validation", "test")}
            assert not barred & {(was.get(a), fold.get(b)) for a, b in links}
            assert grimm.diff(before, version).contaminated == 0
        assert grimm.verify(out).ok
        earlier.append(version)


def test_what_was_trained_on_outranks_keep_test():
    settings = {"test_where": "year = 2", "validation": 0, "keep": "test"}
    first = grimm.split(table(a=(A, 1), x=(X, 1), y=(Y, 2)), **settings)
    second = grimm.split(table(a=(A, 2), b=(B, 2), c=(C, 2), y=(Y, 1)), previous=first)
    assert places(second) == {
        "a": "an earlier version trained on it",
        "b": "it is linked to a protein that was trained on",
        "c": "test",
        "y": "the rule now puts it here",
    }
    # The check of the bound knows that the excluded `a` was trained on.
    partitions = np.where(np.arange(4) == 1, TEST, second.partitions).astype(np.int8)
    _, faults, _ = check_bound(replace(second, partitions=partitions), Search(), None)
    assert "b in test and a in an earlier version's train" in faults[0]


@pytest.mark.parametrize(
    ("condition", "tested"),
    [
        ("YEAR + 1 > 3 -- a comment", "z"),
        ("mass > 9.5", "z"),
        ("mass IS NULL", "y"),
        ("year(\"seen on\"::DATE) = 2021 AND id <> 'x'", "y"),
        ("year > median(year) OVER ()", "z"),
        (f"sequence = '{Y}'", "y"),
    ],
)
def test_conditions(condition, tested):
    rows = table(x=(X, 1), y=(Y, 2), z=(Z, 3)).append_column("mass", [["9.50", "", "10.0"]])
    rows = rows.append_column("seen on", [["2021-01-01", "2021-05-05", "2022-01-01"]])
    version = grimm.split(rows, test_where=condition, identity="none")
    assert version.partition("test")["accession"].to_pylist() == [tested]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["random() < 0.5"], "random can give another value"),
        (["year < year(now())"], "now can give another value"),
        (["year < year(current_date)"], "current_date can give another value"),
        (["year < year(ago(INTERVAL 1 DAY))"], "ago can give another value"),
        (["year = 2; SELECT 1"], "not one SQL expression"),
        (["year = 2) OR (true"], "not one SQL expression"),
        (["year = 2, true"], "not one SQL expression"),
        (["true FROM 'in.csv'"], "not one SQL expression"),
        (["true UNION SELECT false"], "not one SQL expression"),
        ([""], "not one SQL expression"),
        (["id IN (SELECT id FROM 'in.csv')"], "no subquery"),
        (["year = max(year)"], "needs a window"),
        (["year"], "true or false"),
        (["unnest([true, false])"], "once for each row"),
        (["yaer = 2"], 'the columns are "id", "sequence", "year"'),
        (["year = 9"], "test is empty"),
        (["year > 0"], "train is empty"),
        (["id = 'b'"], "give --identity none"),
        (["year = 2", "--folds", "3"], "one fold"),
        (["year = 2", "--protocol", "kfold"], "no use for test_where"),
        (["year = 2", "--test1", "0.1"], "no use for --test1"),
        (["year = 2", "--validation-where", "year = 3", "--validation", "0.2"], "not both"),
        (["year = 2", "--max-excluded", "0.1"], "no use for max_excluded"),
    ],
)
def test_refusals(cli, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").write_text(f"id,sequence,year\na,{A},1\nb,{B},1\nx,{X},2\n")
    ran = cli("split", "in.csv", "-o", "out", "--test-where", *options, code=2)
    assert message in " ".join(ran.err.split())
    assert not (tmp_path / "out").exists()


def test_a_project_knows_each_protein_s_first_release(tmp_path):
    root = grimm.init(tmp_path / "project")
    releases = {"r1": {"a": A, "x": X}, "r2": {"a": A, "b": B, "c": C, "x": X}}
    for name, rows in releases.items():
        lines = [f"{id}\t1.1.1.1\t{sequence}\n" for id, sequence in rows.items()]
        (root / f"{name}.tsv").write_text("".join(["Entry\tEC number\tSequence\n", *lines]))
    entries = {
        "r1": {"source": "r1.tsv", "previous": "none"},
        "r2": {"source": "r2.tsv", "previous": "r1"},
    }
    recipe = {"test_where": "first_release = 'r2'", "validation": 0, "fresh": True}
    set_params(root, releases=entries, recipes={"time": recipe}, assessed=[])
    assert "test is empty" in dvc(root, "repro", "versions")
    version = grimm.load("time_r2", project=root)
    assert version.rows["first_release"].to_pylist() == ["r1", "r2", "r2", "r1"]
    assert places(version) == {
        "a": "train",
        "b": "it is linked to train",
        "c": "test",
        "x": "train",
    }

    with (root / "r1.tsv").open("a") as file:
        file.write(f"b\t1.1.1.1\t{B}\n")
    assert "time_r2" in versions_split(dvc(root, "repro", "versions"))
    assert places(grimm.load("time_r2", project=root))["c"] == "it is linked to train"


MUTATIONS = " + ".join(
    f"(sequence[{place}] <> '{wild}')::INT"
    for place, wild in zip((39, 40, 41, 54), "VDGV", strict=True)
)


@pytest.mark.parametrize(
    ("name", "condition"),
    [
        ("one_vs_rest", f"{MUTATIONS} > 1"),
        ("two_vs_rest", f"{MUTATIONS} > 2"),
        ("three_vs_rest", f"{MUTATIONS} > 3"),
        ("low_vs_high", "target >= 1"),
    ],
)
def test_flip_s_gb1_splits_are_rebuilt(shared, name, condition):
    path = shared / "scans" / "flip_gb1" / f"{name}.csv.gz"
    with gzip.open(path, "rt") as file:
        published = {row["sequence"] for row in csv.DictReader(file) if row["set"] == "test"}
    version = grimm.split(path, id="none", target="target", identity="none", test_where=condition)
    assert set(version.partition("test")["sequence"].to_pylist()) == published


def test_rows_that_are_dropped_need_no_cluster_id():
    rng = random.Random(1)
    rows = [
        {"id": f"P{n}", "sequence": random_sequence(rng), "Labels": "a", "Cluster": f"C{n}"}
        for n in range(20)
    ]
    rows[10:] = [row | {"Labels": "", "Cluster": ""} for row in rows[10:]]
    first = grimm.split(pa.Table.from_pylist(rows), test_where="id = 'P1'")
    assert grimm.split(pa.Table.from_pylist(rows), previous=first).digest == first.digest


@pytest.mark.parametrize(
    ("cells", "limit"),
    [
        (pa.array([datetime(2021, 3, 1), datetime(2022, 3, 1), None]), "'2021-03-01'"),
        (pa.array(["2021-03-01", "2022-03-01", "NA"]), "'2021-03-01'"),
        (pa.array([0.6, 0.7, None], pa.float32()), "0.6"),
    ],
)
def test_a_row_at_the_limit_or_without_a_value_is_not_above_it(cells, limit):
    rows = pa.table({"id": ["at", "above", "unknown"], "sequence": [X, Y, Z], "value": cells})
    version = grimm.split(rows, test_where=f"value > {limit}")
    assert version.partition("test")["accession"].to_pylist() == ["above"]


def test_a_blind_export_hides_the_flags_of_tasks(tmp_path):
    columns = {"toxic": [1, 0, 1], "active": [0, 1, 1], "year": [1, 1, 2]}
    rows = pa.table({"id": ["x", "y", "z"], "sequence": [X, Y, Z], **columns})
    version = grimm.split(rows, kind="tasks", labels=["toxic", "active"], test_where="year = 2")
    grimm.export(version, tmp_path / "out", blind=True, columns="all")
    assert (tmp_path / "out/public/test.tsv").read_text().startswith("Entry\tSequence\tyear\n")
    with pytest.raises(grimm.GrimmError, match="part of the target"):
        grimm.export(version, tmp_path / "other", blind=True, columns="toxic")
