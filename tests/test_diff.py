import random
from collections import Counter
from dataclasses import replace

import pyarrow as pa
import pytest
from definitions import contaminated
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
from grimm.project.catalog.contents import CatalogInputs
from grimm.project.catalog.query import run_query

ENZYME = """\
ID   1.1.1.1
DE   Transferred entry: 1.1.1.50.
//
ID   1.1.1.50
DE   Transferred entry: 7.1.1.1.
//
ID   7.1.1.1
DE   A translocase.
//
ID   1.1.1.2
DE   Transferred entry: 7.2.1.1 and 7.2.1.2.
//
ID   7.2.1.1
DE   One.
//
ID   7.2.1.2
DE   Another.
//
"""


@pytest.fixture
def snapshot(tmp_path):
    def make(name, proteins, **settings):
        table = write_table(tmp_path / f"{name}.tsv", proteins)
        grimm.split(table, tmp_path / name, identity=None, **settings)
        return tmp_path / name

    return make


@pytest.fixture
def enzyme(tmp_path):
    (tmp_path / "enzyme.dat").write_text(ENZYME)
    return tmp_path / "enzyme.dat"


@pytest.mark.parametrize("seed", range(3))
def test_counts_agree_with_plain_sets(cli, snapshot, seed):
    before = random_release(seed)
    after = evolve(before, seed)
    a, b = snapshot("a", before, protocol="per-label"), snapshot("b", after, protocol="per-label")
    summary = cli("diff", a, b, "--json", "--no-baseline").json
    old, new = ({p.accession: p for p in proteins} for proteins in (before, after))
    both = old.keys() & new.keys()
    assert summary["proteins"] == {
        "added": len(new.keys() - old.keys()),
        "removed": len(old.keys() - new.keys()),
        "relabelled": sum(old[name].labels != new[name].labels for name in both),
        "sequence_changed": sum(old[name].sequence != new[name].sequence for name in both),
        **dict.fromkeys(["renumbered", "merged", "demerged"], 0),
    }
    folds = list(zip(folds_of(grimm.load(a)), folds_of(grimm.load(b)), strict=True))
    assert summary["contaminated"] == sum(len(contaminated(before, x, after, y)) for x, y in folds)
    moved = sum(x[name] != y[name] for x, y in folds for name in both)
    assert sum(move["pairs"] for move in summary["moves"]) == moved
    unseen = sum(
        y[p.accession] == "test1"
        and not set(p.labels) <= {k for q in before if x[q.accession] == "train" for k in q.labels}
        for x, y in folds
        for p in after
    )
    assert summary["unseen_labels"]["test1"]["unseen"] == unseen


def test_clusters_are_judged_by_members(cli, snapshot):
    before = families(6, size=2)
    after = [p._replace(cluster="renamed" + p.cluster) for p in before]
    assert "are equal" in cli("diff", snapshot("a", before), snapshot("b", after)).out
    after[0] = after[0]._replace(cluster="alone")
    after[2:6] = [p._replace(cluster="joined") for p in after[2:6]]
    summary = cli("diff", snapshot("a", before), snapshot("c", after, seed=4), "--json").json
    assert summary["clusters"] == {"merged": 1, "split": 1}
    assert summary["recipe"] == {"seed": [0, 4]}


def test_it_opens_with_whether_a_model_can_be_scored(cli, snapshot):
    before = random_release(0)
    a = snapshot("a", before)
    continued, fresh = (
        snapshot("b", evolve(before, 1), previous=a),
        snapshot("c", evolve(before, 1)),
    )
    assert cli("diff", a, continued).out.startswith("A model trained on strict_a can be scored")
    assert cli("diff", a, fresh).out.startswith("A model trained on strict_a cannot be scored")
    unrelated = snapshot(
        "d", [p._replace(accession="x" + p.accession) for p in families(4, seed=9)]
    )
    assert "does not continue" in cli("diff", a, unrelated).out
    assert "does not continue" not in cli("diff", a, continued).out
    notes = cli("diff", a, continued, "--markdown", "--rows").out
    assert notes.startswith("## From strict_a to strict_b")
    assert "| from | to | pairs | reason |" in notes
    assert "| added | N1_" in notes


def test_a_renumbering_is_told_from_a_new_annotation(cli, snapshot, enzyme):
    before = families(1, 1, 3)
    after = [before[0]._replace(labels=("7.1.1.1",)), before[1]._replace(labels=("7.2.1.1",))]
    a, b = snapshot("a", before), snapshot("b", after + before[2:])
    assert cli("diff", a, b, "--json").json["proteins"]["relabelled"] == 2
    summary = cli("diff", a, b, "--json", "--enzyme", enzyme).json
    assert (summary["proteins"]["renumbered"], summary["proteins"]["relabelled"]) == (1, 1)
    assert (summary["labels"]["gained"], summary["labels"]["lost"]) == (["7.2.1.1"], ["1.1.1.2"])


def test_a_renumbered_label_is_never_novel(snapshot, enzyme):
    old = families(2, 0, 3)
    heir = Protein("heir", ("7.1.1.1",), "new", "MKWVHHH")
    a = snapshot("a", old)
    for name, settings, in_test2 in (("b", {}, 1), ("c", {"enzyme": enzyme}, 0)):
        folds = folds_of(grimm.load(snapshot(name, [heir, *old[2:]], previous=a, **settings)))
        assert sum(fold["heir"] == "test2" for fold in folds) == in_test2
    both_numbers = grimm.load(snapshot("d", [heir, *old], enzyme=enzyme))
    assert both_numbers.record.counts.labels == 2
    assert "test2" not in both_numbers.record.counts.folds[0]


def test_merged_and_demerged_entries_are_told_from_deleted_ones(cli, snapshot, tmp_path):
    before = families(6)
    gone = [p.accession for p in before[:3]]
    a = snapshot("a", before)
    # Of full length, since a fresh split never holds out a fragment.
    new = [random_sequence(random.Random(100 + n)) for n in range(3)]
    heirs = list(zip([gone[0], gone[1], gone[1]], "xyz", new, strict=True))
    lines = ["Entry\tEC number\tCluster\tSequence\tSecondary accessions"]
    lines += [f"{p.accession}\t1.1.1.1\t{p.cluster}\t{p.sequence}\t" for p in before[3:]]
    lines += [f"{name}\t1.1.1.1\t{name}\t{sequence}\t{was}" for was, name, sequence in heirs]
    (tmp_path / "b.tsv").write_text("\n".join(lines))
    b = grimm.split(tmp_path / "b.tsv", tmp_path / "b", identity=None, previous=a)
    counts = cli("diff", a, tmp_path / "b", "--json").json["proteins"]
    assert (counts["removed"], counts["merged"], counts["demerged"]) == (3, 1, 1)
    assert grimm.diff(a, b).contaminated == 0
    grimm.split(tmp_path / "b.tsv", tmp_path / "fresh", identity=None)
    rows = grimm.diff(a, tmp_path / "fresh").rows().to_pylist()
    assert {"x", "y", "z"} & {row["accession"] for row in rows if row["change"] == "contaminated"}
    for old, new in zip(folds_of(grimm.load(a)), folds_of(b), strict=True):
        assert [new[name] for _, name, _ in heirs] == [old[was] for was, _, _ in heirs]


def changes_of(found, change):
    return [row for row in found.rows().to_pylist() if row["change"] == change]


def contaminated_in_sql(a, b):
    one, other = (CatalogInputs.of_version(version, None) for version in (a, b))
    both = replace(
        one, versions=one.versions + other.versions, releases=one.releases + other.releases
    )
    query = f"SELECT fold, accession FROM contaminated('{a.name}', '{b.name}') ORDER BY ALL"
    return [tuple(row.values()) for row in run_query(both, query).to_pylist()]


@pytest.mark.parametrize("seed", range(2))
def test_contamination_agrees_with_plain_sets_under_former_accessions(tmp_path, seed):
    before = random_release(seed)
    a = grimm.split(write_table(tmp_path / "a.tsv", before), identity=None, folds=3)
    b = grimm.split(write_table(tmp_path / "b.tsv", evolve(before, seed)), identity=None, seed=1)
    rng, heirs = random.Random(seed), b.proteins["accession"].to_pylist()
    gone = [p.accession for p in before if p.accession not in heirs]
    b = replace(
        b, secondaries=pa.table({"secondary": gone, "accession": rng.sample(heirs, len(gone))})
    )
    rows, expected = b.table.to_pylist(), set()
    for fold in (1, 2, 3):
        train = a.partition("train", fold)
        names, sequences = (set(train[name].to_pylist()) for name in ("accession", "sequence"))
        names |= {r["accession"] for r in b.secondaries.to_pylist() if r["secondary"] in names}
        clusters = {row["cluster"] for row in rows if row["accession"] in names}
        expected |= {
            (fold, row["accession"])
            for partition in ("validation", "test1", "test2")
            for row in b.partition(partition, fold).to_pylist()
            if row["cluster"] in clusters or row["sequence"] in sequences
        }
    found = changes_of(grimm.diff(a, b), "contaminated")
    assert expected
    assert [(row["fold"], row["accession"]) for row in found] == sorted(expected)
    assert contaminated_in_sql(a, b) == sorted(expected)


@pytest.mark.parametrize("seed", range(3))
def test_the_release_notes_figures_agree_with_plain_sets(snapshot, seed):
    before = random_release(seed)
    after = evolve(before, seed)
    a = grimm.load(snapshot("a", before))
    b = grimm.load(snapshot("b", after, previous=a))
    summary = grimm.diff(a, b, baseline=False).summary()

    def testable(version):
        pairs = {(k, p["cluster"]) for p in version.proteins.to_pylist() for k in p["labels"]}
        return {label for label, n in Counter(label for label, _ in pairs).items() if n > 1}

    assert set(summary["labels"]["became_testable"]) == testable(b) - testable(a)
    assert set(summary["labels"]["ceased_to_be_testable"]) == testable(a) - testable(b)
    old, new = ({p.accession: set(p.labels) for p in side} for side in (before, after))
    for name, sizes in summary["partitions"].items():
        was, now = ([{k for k in f if f[k] == name} for f in folds_of(v)] for v in (a, b))
        assert sizes == {
            "before": [len(fold) for fold in was],
            "after": [len(fold) for fold in now],
            "new": [len(fold - old.keys()) for fold in now],
        }
    replaced = Counter(
        (tuple(sorted(old[k] - new[k])), tuple(sorted(new[k] - old[k])))
        for k in old.keys() & new.keys()
        if old[k] != new[k]
    )
    listed = summary["relabellings"]
    assert {(tuple(r["old"]), tuple(r["new"])): r["proteins"] for r in listed} == replaced
    assert [r["proteins"] for r in listed] == sorted(replaced.values(), reverse=True)


def test_the_release_note_names_the_enzymes(cli, snapshot, enzyme, tmp_path):
    before = families(3, 2, 3)
    now = {"1.1.1.1": ("7.1.1.1",), "1.1.1.2": ("7.2.1.1",)}
    after = [p._replace(labels=now.get(p.labels[0], p.labels)) for p in before]
    (older := tmp_path / "older.dat").write_text("ID   1.1.1.2\nDE   The *old* one.\n//\n")
    a, b = snapshot("a", before), snapshot("b", after)
    notes = cli("diff", a, b, "--markdown", "--enzyme", older, "--enzyme", enzyme).out
    renumberings = notes.partition("### Largest renumberings")[2]
    assert "| 1.1.1.1 | 7.1.1.1 A translocase | 3 |" in renumberings
    assert r"| 1.1.1.2 The \*old\* one | 7.2.1.1 One | 2 |" in notes
    assert "| 7.2.1.1 One | 0 to 2 | 0 to 2 |" in notes.partition("became testable")[2]
    assert grimm.load(b).digest in notes


def test_the_baseline_moves_as_evaluate_scores_it(snapshot, tmp_path):
    rng, before = random.Random(0), families(6, 6)
    founders = {p.labels: p.sequence for p in before}
    after = [p._replace(sequence=mutated(rng, founders[p.labels], 0.9)) for p in before]
    a, b = snapshot("a", before), snapshot("b", after)
    moved = grimm.diff(a, b).summary()["baseline"]
    grimm.baseline(b, tmp_path / "calls.tsv")
    scored = grimm.evaluate(tmp_path / "calls.tsv", version=b).value(moved["metric"], "test1")
    assert moved["partitions"]["test1"] == [0, pytest.approx(scored)]
    assert scored == 1
    assert grimm.diff(a, b, baseline=False).summary()["baseline"] is None


def test_a_changed_number_is_a_change(cli, tmp_path):
    rng = random.Random(0)
    table = {
        "id": [f"S{n}" for n in range(40)],
        "sequence": ["".join(rng.choices("ACGT", k=80)) for _ in range(40)],
        "Tm": [n + 0.5 for n in range(40)],
    }
    a = grimm.split(pa.table(table), tmp_path / "a", target="Tm")
    table["Tm"][3] = 99.0
    b = grimm.split(pa.table(table), tmp_path / "b", previous=a)
    (row,) = grimm.diff(a, b).rows().to_pylist()
    assert list(row.values()) == ["relabelled", "S3", None, "3.5", "99.0", None]
    text = cli("diff", tmp_path / "a", tmp_path / "b").out
    assert "Sequences: from 40 to 40; 0 added, 0 removed, 1 with another value" in text
    assert "label" not in text.lower()


def test_terms_are_renumbered_and_imply_their_ancestors(tmp_path):
    terms = [
        "id: T:1\nname: root",
        "id: T:2\nname: leaf\nalt_id: T:9\nis_a: T:1",
        "id: T:3\nname: x",
    ]
    (obo := tmp_path / "t.obo").write_text("".join(f"[Term]\n{term}\n\n" for term in terms))

    def version(labels, **settings):
        proteins = families(len(labels))
        table = {
            "id": [p.accession for p in proteins],
            "sequence": [p.sequence for p in proteins],
            "labels": labels,
        }
        return grimm.split(pa.table(table), protocol="kfold", folds=2, **settings)

    a = version(["T:9"] * 8)
    b = version(["T:2"] * 6 + ["T:1", "T:3"], ontology=obo)
    summary = grimm.diff(a, b, baseline=False).summary()
    assert summary["renumberings"] == [{"old": ["T:9"], "new": ["T:2"], "proteins": 6}]
    assert summary["names"]["T:2"] == "leaf"
    assert summary["unseen_labels"] == {"test": {"unseen": 1, "of": 8}}


def test_the_other_strand_of_a_train_sequence_is_contaminated(tmp_path):
    rng = random.Random(0)
    one, two, three = ("".join(rng.choices("ACGT", k=90)) for _ in range(3))
    other_strand = one.translate(str.maketrans("ACGT", "UGCA"))[::-1]

    def version(train, test):
        files = {}
        for partition, (name, sequence) in (("train", train), ("test", test)):
            files[partition] = tmp_path / f"{name}.csv"
            files[partition].write_text(f"id,sequence,labels\n{name},{sequence},x\n")
        return grimm.import_split(**files)

    a, b = version(("p", one), ("q", two)), version(("r", three), ("s", other_strand))
    assert [row["accession"] for row in changes_of(grimm.diff(a, b), "contaminated")] == ["s"]
    assert contaminated_in_sql(a, b) == [(1, "s")]


def test_validation2_is_for_tuning_as_validation_is(tmp_path):
    table = write_table(tmp_path / "a.tsv", families(100, *[1] * 60))
    tuned = grimm.split(table, identity=None, folds=1, validation2=True)
    other = grimm.split(table, identity=None, folds=1, seed=1, release="other")

    def names(version, *partitions):
        return {r["accession"] for p in partitions for r in version.partition(p).to_pylist()}

    def found(a, b):
        listed = [row["accession"] for row in changes_of(grimm.diff(a, b), "contaminated")]
        assert contaminated_in_sql(a, b) == [(1, accession) for accession in listed]
        return set(listed)

    tuning, held_out = names(tuned, "validation2"), ("validation", "test1", "test2")
    # It can be contaminated.
    assert tuning & names(other, "train")
    assert found(other, tuned) == names(other, "train") & (tuning | names(tuned, *held_out))
    # It contaminates nothing.
    assert tuning & names(other, *held_out)
    assert found(tuned, other) == names(tuned, "train") & names(other, *held_out)


def test_versions_of_two_kinds_are_refused_by_the_names_of_their_members(cli, snapshot, tmp_path):
    genes = [
        each._replace(sequence="".join(random.Random(number).choices("ACGT", k=90)))
        for number, each in enumerate(families(6))
    ]
    error = cli("diff", snapshot("a", families(6)), snapshot("b", genes), code=2).err
    assert "holds proteins and" in error
    assert "nucleotide sequences" in error
