"""Rows with several members. The tests know the families, since they made them."""

import random
from collections import Counter
from dataclasses import replace

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from rdkit import Chem, DataStructs
from rdkit.Chem import rdFingerprintGenerator

import grimm
from grimm.core.rules import broken_rules
from grimm.snapshot.bound import check_bound

LETTERS = "ACDEFGHIKLMNPQRSTVWY"
WILD = "MKTAYIAKQRQISFVKSHFSRQ"


def proteins(families):
    rng, found = random.Random(0), {}
    for family in range(families):
        founder = "".join(rng.choices(LETTERS, k=60))
        found |= {f"f{family}_0": founder, f"f{family}_1": founder[:55] + "WWWWW"}
    return found


PROTEINS = proteins(80)
LOOKUP = pa.table({"id": list(PROTEINS), "sequence": list(PROTEINS.values())})


def pairs(count=1500, seed=1):
    rng, names = random.Random(seed), list(PROTEINS)
    rows = [
        {"a": rng.choice(names), "b": rng.choice(names), "label": "yes" if n % 4 else "no"}
        for n in range(count)
    ]
    return rows + [row | {"a": row["b"], "b": row["a"]} for row in rows[:40]]


def split(rows, *arguments, **options):
    given = {"sequence": ["a", "b"], "lookup": LOOKUP} | options
    return grimm.split(pa.Table.from_pylist(rows), *arguments, **given)


def families(version, partition, fold=1, columns="ab"):
    rows = version.partition(partition, fold)
    return {name.split("_")[0] for column in columns for name in rows[column].to_pylist()}


@pytest.fixture(scope="module")
def version():
    return split(pairs(), folds=2)


def test_no_test_member_has_a_relative_in_train_or_validation(version):
    for fold in (1, 2):
        train, validation, test = (
            families(version, p, fold) for p in ("train", "validation", "test1")
        )
        assert test and validation and not (train & test or train & validation or validation & test)
        for row in version.partition("mixed", fold).to_pylist():
            (new,) = [column for column in "ab" if row[column].split("_")[0] not in train]
            assert row["New"] == new
    assert "test2" not in version.record.partitions


def test_the_shares_and_classes_are_held_and_more_is_kept_than_by_chance(version):
    parts = [version.partition(name) for name in ("train", "validation", "test1")]
    kept = sum(map(len, parts))
    assert kept > 0.45 * len(version.rows)
    for rows, share in zip(parts, (0.8, 0.1, 0.1), strict=True):
        assert len(rows) / kept == pytest.approx(share, abs=0.01)
        assert rows["labels"].to_pylist().count(["no"]) / len(rows) == pytest.approx(0.25, abs=0.02)


def test_the_order_of_the_rows_decides_nothing(version):
    assert split(pairs()[::-1], folds=2).digest == version.digest
    assert split(pairs(), folds=2, seed=1).digest != version.digest


def test_kfold_tests_a_row_at_most_once_and_validates_on_other_members():
    version = split(pairs(), protocol="kfold", folds=3, validation_fold=True)
    tested = Counter()
    for fold in (1, 2, 3):
        tested.update(version.partition("test", fold)["accession"].to_pylist())
        others = families(version, "train", fold) | families(version, "validation", fold)
        assert not families(version, "test", fold) & others
    assert set(tested.values()) == {1}


def test_a_member_that_must_be_new_is_in_no_column_of_train():
    version = split(pairs(), new="a", folds=1)
    assert not families(version, "test1", columns="a") & families(version, "train")
    assert families(version, "test1", columns="b") & families(version, "train")
    (sizes,) = version.record.counts.folds
    kept = sizes["train"] + sizes["validation"] + sizes["test1"]
    assert [sizes["validation"] / kept, sizes["test1"] / kept] == pytest.approx([0.1] * 2, abs=0.02)


def dated():
    """Later rows bring new families."""
    rows = pairs(1500)
    newest = (max(int(row[c][1:-2]) for c in "ab") for row in rows)
    return [
        row | {"year": 2000 + n // 4 + (i % 9 == 0) * 5}
        for i, (row, n) in enumerate(zip(rows, newest, strict=True))
    ]


@pytest.mark.parametrize(
    "options",
    [{}, {"validation": 0, "keep": "test"}, {"validation_where": "year >= 2012"}, {"new": "a"}],
)
def test_a_rule_tests_only_its_rows_and_those_by_their_new_members(options, tmp_path):
    late = 2024 if "keep" in options else 2015
    version = split(dated(), tmp_path / "s", test_where=f"year >= {late}", **options)
    new, train = options.get("new", "ab"), families(version, "train")
    assert max(version.partition("train")["year"].to_pylist()) < late
    assert min(version.partition("test")["year"].to_pylist()) >= late
    assert not families(version, "test", columns=new) & train
    for row in version.partition("mixed").to_pylist():
        assert row["year"] >= late
        assert [row["New"]] == [c for c in new if row[c].split("_")[0] not in train]
    if "keep" not in options:
        validation = families(version, "validation", columns=new)
        assert validation and not validation & (train | families(version, "test", columns=new))
    assert grimm.verify(tmp_path / "s").ok


def test_a_later_date_tests_no_member_that_an_earlier_version_trained_on():
    first = split(dated(), test_where="year >= 2016")
    second = split(dated(), test_where="year >= 2012", previous=first)
    used = families(first, "train") | families(first, "validation")
    assert families(second, "test") and not families(second, "test") & used


def test_a_member_that_went_from_validation_to_train_may_stand_in_a_mixed_row():
    years = {"pq": 1, "rs": 2, "tu": 3}
    options = {"group": ["a", "b"], "test_where": "year = 3", "validation_where": "year = 2"}

    def table(years):
        rows = [{"a": a, "b": b, "year": year} for (a, b), year in years.items()]
        return pa.Table.from_pylist(rows)

    first = grimm.split(table(years), **options)
    second = grimm.split(table(years | {"rp": 1, "rt": 3, "vw": 2}), previous=first)
    assert second.partition("mixed").select(["a", "b", "New"]).to_pylist() == [
        {"a": "r", "b": "t", "New": "b"}
    ]


def test_a_member_whose_cluster_went_from_validation_to_train_may_stand_in_a_mixed_row(tmp_path):
    rows = [{"a": PROTEINS[r["a"]], "b": PROTEINS[r["b"]], "label": r["label"]} for r in pairs()]
    first = split(rows, lookup=None, folds=1)
    trained, tuned, tested = (
        first.partition(name)["sequence"][0].as_py().split("|")[0]
        for name in ("train", "validation", "test1")
    )
    rows += [
        {"a": tuned + trained, "b": trained, "label": "yes"},
        {"a": tuned, "b": tested, "label": "yes"},
    ]
    second = split(rows, tmp_path / "s", lookup=None, previous=first)
    mixed = second.partition("mixed").select(["sequence", "New"]).to_pylist()
    assert {"sequence": f"{tuned}|{tested}", "New": "b"} in mixed
    assert grimm.verify(tmp_path / "s").ok


def test_a_few_rows_still_get_a_test_set():
    rows = [{"a": f"f{n}_0", "b": f"f{n + 20}_0", "label": "xy"[n % 2]} for n in range(8)]
    (sizes,) = split(rows, folds=1).record.counts.folds
    assert sizes["test1"] and sizes["train"] + sizes["validation"] + sizes["test1"] == 8


def test_a_scan_s_sequences_must_agree_with_its_codes():
    sequences = ["W" + WILD[1:], "WW" + WILD[2:]]
    table = pa.table({"mutant": ["M1W", "K2W"], "sequence": sequences, "y": [0.5, 1.5]})
    with pytest.raises(grimm.GrimmError, match="line 2"):
        grimm.split(table, mutants="mutant", wild_type=WILD, target="y")


@pytest.mark.parametrize("protocol", ["strict", "kfold"])
def test_a_chain_holds_out_no_member_that_was_trained_on(protocol, tmp_path):
    rows = pairs(900)
    first = split(rows[:150], protocol=protocol, folds=2)
    second = grimm.split(pa.Table.from_pylist(rows[100:]), previous=first, lookup=LOOKUP)
    third = grimm.split(pa.Table.from_pylist(rows), tmp_path / "s", previous=second, lookup=LOOKUP)
    test = "test" if protocol == "kfold" else "test1"
    for fold in (1, 2):
        trained = families(first, "train", fold) | families(second, "train", fold)
        assert families(third, test, fold) and not families(third, test, fold) & trained
    assert grimm.verify(tmp_path / "s").ok
    with pytest.raises(grimm.GrimmError, match="--lookup"):
        grimm.split(pa.Table.from_pylist(rows), previous=first)


def test_a_diff_counts_the_rows_whose_member_was_trained_on(version):
    """A mixed row counts if it has no new member left."""
    other = split(pairs(), folds=2, seed=5)
    expected = Counter(
        name
        for fold in (1, 2)
        for trained in [families(version, "train", fold)]
        for name, rule in (("validation", any), ("test1", any), ("mixed", all))
        for row in other.partition(name, fold).to_pylist()
        if rule(row[column].split("_")[0] in trained for column in "ab")
    )
    rows = grimm.diff(version, other).rows().to_pylist()
    assert Counter(r["after"] for r in rows if r["change"] == "contaminated") == expected
    assert len(expected) == 3


def test_a_diff_counts_the_clusters_of_members_and_not_of_rows(version):
    apart = split(pairs(), folds=2, identity=None)
    assert grimm.diff(apart, version).summary()["clusters"] == {"merged": 80, "split": 0}


def test_an_id_that_was_trained_on_is_not_tested_with_other_members():
    rows = [row | {"id": f"r{n}"} for n, row in enumerate(pairs(600))]
    first = split(rows, folds=1)
    train, validation, tested = (first.partition(p) for p in ("train", "validation", "test1"))
    for n, part in enumerate((train, validation)):
        corrected = {column: tested[column][n].as_py() for column in "ab"}
        rows[int(part["accession"][0].as_py()[1:])] |= corrected
    second = split(rows, previous=first)
    assert train["accession"][0] in second.partition("train")["accession"]
    assert "Ids that had other members before: 2." in str(second.record.notes)
    change = grimm.diff(first, second).summary()
    assert not change["contaminated"] and "split separately" not in str(change["moves"])


def test_a_pair_in_the_other_order_is_a_copy(tmp_path, caplog):
    train = [{"a": f"f{n}_0", "b": f"f{n + 9}_0", "label": "xy"[n % 2]} for n in range(6)]
    test = [row | {"a": row["b"], "b": row["a"]} for row in train[:4]] + [train[5] | {"b": "f0_0"}]
    sides = {"train": pa.Table.from_pylist(train), "test": pa.Table.from_pylist(test)}
    version = grimm.import_split(**sides, sequence=["a", "b"], lookup=LOOKUP)
    assert grimm.audit(version).identical_sequences == 4
    grimm.export(version, tmp_path / "c", blind=True)
    assert "4 test rows have their sequence" in caplog.text


def test_a_diff_finds_a_shared_member_in_rows_that_differ():
    from grimm.core.contamination import contaminated

    first, second = split(pairs(300, seed=2), folds=1), split(pairs(300, seed=3), folds=1, new="b")
    trained = {row[c] for row in first.partition("train").to_pylist() for c in "ab"}
    # Without a search, a relative counts only if the later version has it too.
    listed = set(second.rows["b"].to_pylist())
    seen = {name.split("_")[0] for name in trained & listed}
    expected = {
        row["accession"]
        for name in ("validation", "test1")
        for row in second.partition(name).to_pylist()
        if row["b"].split("_")[0] in seen
    }
    found = second.rows["accession"].filter(contaminated(first, second)[0])
    assert expected and set(found.to_pylist()) == expected


def test_a_model_of_an_earlier_version_is_judged_member_by_member():
    rows = pairs(600)
    first = split(rows[:300], folds=1)
    second = split(rows, previous=first)
    predictions = grimm.baseline(second, method="no_skill", trained_on=first)
    assert "test1" in grimm.evaluate(predictions, version=second, trained_on=first).partitions

    one, other = (
        split(
            [row | {"a": row["a"][:-1] + end, "b": row["b"][:-1] + end} for row in rows],
            folds=1,
            seed=int(end),
        )
        for end in "01"
    )
    with pytest.raises(grimm.CheckFailed, match="members that are linked to its train"):
        grimm.baseline(other, method="no_skill", trained_on=one)


@pytest.mark.parametrize("protocol", ["strict", "kfold"])
def test_a_blind_challenge_of_pairs_scores_as_its_version_does(protocol, tmp_path):
    version = split(pairs(), protocol=protocol, folds=2)
    grimm.export(version, tmp_path / "c", blind=True, fold=2)
    assert grimm.verify(tmp_path / "c" / "private").ok
    tabs = pyarrow.csv.ParseOptions(delimiter="\t")
    train, test = (
        pyarrow.csv.read_csv(tmp_path / "c" / "public" / f"{name}.tsv", parse_options=tabs)
        for name in ("train", "test")
    )
    assert test.column_names == ["Entry", "Sequence"]
    names = {sequence: name.split("_")[0] for name, sequence in PROTEINS.items()}
    numbered = {
        (names[member], cluster)
        for row in train.to_pylist()
        for member, cluster in zip(row["Sequence"].split("|"), row["Cluster"].split(), strict=True)
    }
    assert sorted(int(c[8:]) for _, c in numbered) == list(range(1, len(dict(numbered)) + 1))

    def scores(ids, rows, on):
        calls = ["yes" if cell[0] < "M" else "no" for cell in rows.to_pylist()]
        given = pa.table({"id": ids, "prediction": calls})
        found = grimm.evaluate(given, version=on, fold=2 if on is version else 1, resamples=0)
        return {name: found.value("mcc", name) for name in found.partitions if name != "validation"}

    blind = scores(test["Entry"], test["Sequence"], tmp_path / "c" / "private")
    rows = version.rows
    assert len(blind) == 3 and blind == scores(rows["accession"], rows["sequence"], version)


def test_a_mixed_row_breaks_a_limit_if_its_new_member_does():
    version = split(pairs(), folds=1, identity=0.95)
    trained = families(version, "train")
    expected = Counter(
        name
        for name, rule in (("validation", any), ("test1", any), ("mixed", all))
        for row in version.partition(name).to_pylist()
        if rule(row[column].split("_")[0] in trained for column in "ab")
    )
    assert expected["mixed"] and grimm.audit(version, max_identity=0.5).breaches == expected.total()
    assert not grimm.audit(version, max_identity=0.95).breaches


def test_the_report_takes_no_mixed_row_for_a_leak(version, tmp_path):
    page = grimm.report(version, tmp_path / "page.html").read_text(encoding="utf-8")
    assert "share a cluster with train" in page and "over 50% identical" not in page


def test_the_checks_find_a_member_and_a_relative_on_both_sides(version):
    partitions = version.partitions.copy()
    partitions[0, np.flatnonzero(partitions[0] == 7)[0]] = 2
    assert "a held-out member is in train" in str(
        broken_rules(replace(version, partitions=partitions))
    )

    unbounded = split(pairs(), folds=1, identity=None)
    recipe = unbounded.record.recipe.model_copy(update={"identity": 0.5})
    claimed = replace(unbounded, record=unbounded.record.model_copy(update={"recipe": recipe}))
    assert "lie in two partitions" in check_bound(claimed, grimm.Search(), None)[1][0]


@pytest.mark.parametrize("format", ["tsv", "parquet"])
def test_a_snapshot_reads_back_in_grimm_and_in_plain_duckdb(version, format, tmp_path, monkeypatch):
    grimm.export(version, tmp_path / "s", format=format)
    assert grimm.verify(tmp_path / "s").ok
    mixed = grimm.load(tmp_path / "s").partition("mixed")
    assert mixed.to_pylist() == version.partition("mixed").to_pylist()
    monkeypatch.chdir(tmp_path / "s")
    database = duckdb.connect().execute((tmp_path / "s" / "views.sql").read_text())
    found = database.sql("SELECT new FROM mixed WHERE fold = 1 ORDER BY accession").fetchall()
    assert [new for (new,) in found] == mixed["New"].to_pylist()


def test_small_molecules_by_rdkit_s_own_similarity(tmp_path):
    rng = random.Random(2)
    parts = ["C", "N", "O", "C(=O)", "c1ccc(cc1)", "S", "C(F)(F)", "C1CC1", "c1cnc(nc1)"]
    smiles = ["C" + "".join(rng.choices(parts, k=6)) for _ in range(120)]
    hub = "OP(=O)(O)OP(=O)(O)O"
    rows = [
        {
            "drug": hub if n % 3 == 0 else rng.choice(smiles),
            "cell": f"line {n % 47}",
            "y": rng.random(),
        }
        for n in range(1500)
    ]
    rows.append({"drug": "C1CC(", "cell": "line 1", "y": 1.0})
    options = {"smiles": "drug", "group": "cell", "target": "y", "tanimoto": 0.5, "folds": 1}
    version = grimm.split(pa.Table.from_pylist(rows), tmp_path / "s", **options)
    morgan = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=2048)
    train, test = (
        [morgan.GetFingerprint(Chem.MolFromSmiles(s)) for s in set(rows["drug"].to_pylist())]
        for rows in map(version.partition, ("train", "test1"))
    )
    assert 0.3 < max(max(DataStructs.BulkTanimotoSimilarity(each, train)) for each in test) <= 0.5
    assert version.record.counts.dropped == {"no SMILES that RDKit can read in 'drug'": 1}
    assert hub in next(note for note in version.record.notes if note.startswith("A hub"))
    assert grimm.verify(tmp_path / "s").ok

    recipe = version.record.recipe.model_copy(update={"tanimoto": 0.3})
    claimed = replace(version, record=version.record.model_copy(update={"recipe": recipe}))
    assert check_bound(claimed, grimm.Search(), None)[1]


def test_the_nearest_train_row_has_the_most_alike_members_in_either_order(version):
    def similarity(x, y):
        return 1 if x == y else 55 / 60 if x.split("_")[0] == y.split("_")[0] else 0

    train = version.partition("train").to_pylist()
    found = {
        row["accession"]: row for row in grimm.nearest(version).to_pylist() if row["fold"] == 1
    }
    for row in version.partition("mixed").to_pylist()[:60]:
        best = max(
            similarity(row["a"], other[x]) + similarity(row["b"], other[y])
            for other in train
            for x, y in ("ab", "ba")
        )
        assert found[row["accession"]]["identity"] == pytest.approx(best / 2, abs=0.02)


def scan(first=1):
    rng = random.Random(3)
    singles = [f"{old}{n}W" for n, old in enumerate(WILD, first) if n % 7]
    codes = singles + [";".join(rng.sample(singles, 2)) for _ in range(60)]
    codes += ["WT", f"M{first}M:{singles[1]}", f"M{first}*", f"M{first}del"]
    return pa.table({"mutant": codes, "y": [rng.random() for _ in codes]})


@pytest.mark.parametrize("scheme", ["modulo", "contiguous"])
def test_positions_are_dealt_by_their_rank(scheme):
    options = {"mutants": "mutant", "wild_type": WILD, "target": "y", "protocol": "kfold"}
    version = grimm.split(scan(), positions=scheme, **options)
    ranked = [n for n in range(1, 23) if n % 7]
    runs = np.cumsum([0, 4, 4, 4, 4, 3])
    for fold in range(5):
        own = ranked[fold::5] if scheme == "modulo" else ranked[runs[fold] : runs[fold + 1]]
        for name, counts in (("train", {0}), ("test", {1, 2}), ("mixed", {1})):
            for row in version.partition(name, fold + 1).to_pylist():
                changed = [
                    n for n, old in enumerate(WILD, 1) if row["Mutated sequence"][n - 1] != old
                ]
                assert len(changed) == row["Mutations"]
                inside = len(set(changed) & set(own))
                assert inside in counts and (name != "test" or inside == len(changed))
    assert version.record.counts.dropped == {"a stop codon": 1, "an insertion or deletion": 1}

    sequences = version.rows.select(["Mutated sequence", "y"]).rename_columns(["sequence", "y"])
    derived = grimm.split(sequences, positions=scheme, **options | {"mutants": None})
    assert derived.record.counts.folds == version.record.counts.folds


def test_positions_below_one_keep_their_order():
    options = {"mutants": "mutant", "wild_type": WILD, "target": "y", "protocol": "kfold"}
    version = grimm.split(scan(-11), first_position=-11, positions="contiguous", **options)
    singles = {code for code in version.partition("test")["mutant"].to_pylist() if len(code) < 6}
    assert singles == {"M-11W", "K-10W", "T-9W", "A-8W"}


def test_a_wild_type_that_is_neither_a_file_nor_long_enough_is_refused():
    sequences = pa.table({"sequence": ["W" + WILD[1:], WILD], "y": [0.5, 1.5]})
    for table, codes in ((scan(), "mutant"), (sequences, None)):
        with pytest.raises(grimm.GrimmError, match="there is no such file"):
            grimm.split(table, mutants=codes, wild_type="wildtype", target="y")


@pytest.mark.parametrize(
    ("first", "message"), [(5, "position 5 is M in .* and Y in"), (500, "moved by 499")]
)
@pytest.mark.parametrize("has_wild_type", [True, False])
def test_scans_that_number_their_positions_otherwise_are_not_compared(
    first, message, has_wild_type
):
    options = {"mutants": "mutant", "target": "y"}
    before = grimm.split(scan(), wild_type=WILD if has_wild_type else None, **options)
    moved = {"wild_type": WILD, "first_position": first} if has_wild_type else {}
    now = grimm.split(scan(first), **options | moved)
    calls = grimm.baseline(now, method="no_skill")
    for compare in (
        lambda: grimm.split(scan(first), previous=before, **options | moved),
        lambda: grimm.diff(before, now),
        lambda: grimm.evaluate(calls, version=now, trained_on=before),
    ):
        with pytest.raises(grimm.GrimmError, match=message):
            compare()


def test_the_files_of_an_import_must_agree_on_each_position_s_letter():
    with pytest.raises(grimm.GrimmError, match=r"position 5 is M in .* and Y in"):
        grimm.import_split(train=scan(5), test=scan(), mutants="mutant", target="y")


def test_a_scan_may_go_on_with_other_positions_of_its_protein():
    options = {"mutants": "mutant", "target": "y", "folds": 1}
    further = pa.table(
        {"mutant": [f"{old}{n}W" for n, old in enumerate(LETTERS[:18], 40)], "y": [0.5] * 18}
    )
    second = grimm.split(further, previous=grimm.split(scan(), **options))
    assert len(second.partition("test1"))


def test_another_numbering_is_named():
    options = {"mutants": "mutant", "wild_type": WILD, "target": "y", "folds": 1}
    with pytest.raises(grimm.GrimmError, match=r"line 1: .* fit with --first-position 24"):
        grimm.split(scan(24), **options)
    assert len(grimm.split(scan(24), first_position=24, **options).partition("test1"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tanimoto": 0.4}, "no use for tanimoto"),
        ({"max_excluded": 0.1}, "no use for max_excluded"),
        ({"new": "label"}, "which is no member"),
        ({"sequence": ["a", "A"]}, "a member twice"),
        ({"protocol": "per-label"}, "takes one sequence to a row"),
        ({"lookup": pa.table({"id": ["x"], "sequence": ["MKV"]})}, "no lookup file has"),
    ],
)
def test_what_does_not_fit_is_refused(options, message):
    with pytest.raises(grimm.GrimmError, match=message):
        split(pairs(100), **options)


def test_a_project_of_pairs(cli, tmp_path, monkeypatch):
    for name, table in (
        ("r1", pairs(900)[:500]),
        ("r2", [*pairs(900), {"a": "f0_0", "b": "unknown", "label": "no"}]),
        ("lookup", LOOKUP.to_pylist()),
    ):
        pyarrow.csv.write_csv(pa.Table.from_pylist(table), tmp_path / f"{name}.csv")
    monkeypatch.chdir(grimm.init(tmp_path / "project"))
    text = (params := tmp_path / "project" / "params.yaml").read_text()
    start, end = text.index("\nrecipes:"), text.index("\nexternal:")
    params.write_text(
        f"{text[:start]}\nrecipes:\n  ppi: {{folds: 1}}\nassessed: [ppi]\n{text[end:]}"
    )
    lookup = "--lookup", tmp_path / "lookup.csv"
    published = split(pairs(900)[:400], tmp_path / "published", folds=1, seed=3)
    assert "--lookup" in cli("add-release", "r0", tmp_path / "published", code=2).err
    cli("add-release", "r0", tmp_path / "published", *lookup, "--drop-samples")
    cli("add-release", "r1", tmp_path / "r1.csv", *lookup)
    cli("add-release", "r2", tmp_path / "r2.csv", *lookup)
    grimm.repro()
    version = grimm.load("ppi")
    assert grimm.load("ppi_r0").record.parent.digest == published.digest
    assert not families(version, "test1") & families(published, "train")
    assert "member_mean" in grimm.sql("SELECT model FROM leaderboard")[0].to_pylist()
    assert not families(version, "test1") & families(grimm.load("ppi_r1"), "train")
    assert grimm.sql("SELECT count(*) FROM ppi.mixed")[0][0].as_py() == len(
        version.partition("mixed")
    )
    assert not len(grimm.sql("FROM contaminated('ppi_r1', 'ppi_r2')"))
    cli("diff", "ppi_r1", "ppi_r2")
    assert "ppi_r2" in cli("show", version.rows["accession"][0].as_py()).out


def test_an_imported_split_is_audited_member_by_member(tmp_path):
    rows = [row | {"part": "test" if n % 3 == 0 else "train"} for n, row in enumerate(pairs(60))]
    options = {"sequence": ["a", "b"], "lookup": LOOKUP}
    table = pa.Table.from_pylist(rows)
    version = grimm.import_split(table, tmp_path / "s", partition="part", **options)
    trained = families(version, "train")
    expected = Counter(
        ("none", "some", "all")[sum(row[column].split("_")[0] in trained for column in "ab")]
        for row in rows
        if row["part"] == "test"
    )
    audit = grimm.audit(version, max_identity=0.5)
    assert len(expected) == 3 and audit.members_seen == {"test": expected}
    assert audit.breaches == expected["some"] + expected["all"]
    assert grimm.verify(tmp_path / "s").ok

    train, test = (table.filter([row["part"] == p for row in rows]) for p in ("train", "test"))
    assert grimm.import_split(train=train, test=test, **options).digest == version.digest
    test = test.append_column("Cluster", test["a"])  # as in a snapshot's files
    direct = grimm.audit(train=train, test=test, max_identity=0.5, **options)
    assert (direct.members_seen, direct.breaches) == (audit.members_seen, audit.breaches)


def test_an_import_trained_on_the_members_of_a_row_that_lacks_one(tmp_path):
    def table(rows):
        return pa.Table.from_pylist([{"a": a, "b": b, "label": "yes"} for a, b in rows])

    train = table([("f0_0", "f1_0"), ("f2_0", "unknown"), ("", "f3_0"), ("", "")])
    test = table([("f2_0", "f4_0"), ("f5_0", "f3_1"), ("f6_0", "f7_0"), ("f8_0", "")])
    options = {"sequence": ["a", "b"], "lookup": LOOKUP}
    imported = grimm.import_split(None, tmp_path / "s", train=train, test=test, **options)
    assert sum(imported.record.counts.dropped.values()) == 4
    assert grimm.verify(tmp_path / "s").ok
    for audit in (
        grimm.audit(train=train, test=test, max_identity=0.5, **options),
        grimm.audit(tmp_path / "s", max_identity=0.5),
    ):
        assert audit.members_seen == {"test": {"none": 1, "some": 2, "all": 0}}
        assert audit.breaches == 2
    later = split(pairs(), previous=tmp_path / "s", folds=3)
    for fold in (1, 2, 3):
        held = families(later, "test1", fold) | families(later, "validation", fold)
        assert not held & {"f0", "f1", "f2", "f3"}


@pytest.mark.parametrize("targets", [("yes", "", "no"), ("0.5", "1.25", ""), None])
def test_an_audit_of_two_files_counts_every_row_whatever_its_target(cli, tmp_path, targets):
    cells = [f",{each}" for each in ("label", *targets)] if targets else [""] * 4
    for name, rows in (("train", ["x,y", "x,z", "u,v"]), ("test", ["x,v", "u,q", "p,q"])):
        lines = (row + cell for row, cell in zip(["a,b", *rows], cells, strict=True))
        (tmp_path / f"{name}.csv").write_text("\n".join(lines))
    files = "--train", tmp_path / "train.csv", "--test", tmp_path / "test.csv"
    said = cli("audit", *files, "--group", "a", "--group", "b").out
    assert "Of 3 test rows" in said
    assert said.count("1 (33%)") == 3


@pytest.mark.parametrize(
    ("before", "now"),
    [("{}", "{}.0"), ("{}", "{:03}"), ("{}.50", "{}.5"), ("no {}", "no\N{NO-BREAK SPACE}{}")],
)
def test_a_group_is_the_same_after_a_trip_through_a_data_frame(before, now):
    def table(form):
        rows = [
            {"patient": form.format(n % 30), "n": n % 30, "label": "ab"[n // 30 % 2]}
            for n in range(120)
        ]
        return pa.Table.from_pylist(rows)

    first = grimm.split(table(before), group="patient")
    second = grimm.split(table(now), previous=first, seed=1)
    for fold in range(1, 6):
        trained, tested = (
            set(version.partition(name, fold)["n"].to_pylist())
            for version, name in ((first, "train"), (second, "test1"))
        )
        assert tested and not trained & tested


@pytest.mark.parametrize("folds", [2, 3])
def test_an_array_of_out_of_fold_calls_does_not_score_mixed_rows(folds):
    rows = pairs(300)
    version = split(rows, protocol="kfold", folds=folds)
    is_yes = np.array([row["label"] == "yes" for row in rows])
    for array in (np.where(is_yes, "yes", "no"), np.stack([~is_yes, is_yes], axis=1) * 1.0):
        found = grimm.evaluate(array, version=version, curve=False)
        assert list(found.partitions) == ["test"] and found.value() == pytest.approx(1)


def test_an_empty_test_of_a_scan_is_not_blamed_on_identity():
    with pytest.raises(grimm.GrimmError, match="test is empty") as refusal:
        grimm.split(scan(), mutants="mutant", target="y", test_where="Mutations >= 2")
    assert "--identity" not in str(refusal.value)


@pytest.mark.parametrize("later", [WILD[:9] + "W" + WILD[10:], WILD[14:] + LETTERS[:18]])
def test_a_moved_scan_is_known_by_most_of_its_letters_or_a_part(later):
    def singles(wild_type, first):
        codes = [f"{old}{n}{'YP'[old == 'Y']}" for n, old in enumerate(wild_type, first)]
        return pa.table({"mutant": codes, "y": np.arange(len(codes)) / 7})

    before = grimm.split(singles(WILD, 1), mutants="mutant", target="y")
    with pytest.raises(grimm.GrimmError, match="moved by"):
        grimm.split(singles(later, 200), previous=before)


def test_a_train_row_with_a_deletion_has_still_trained_on_its_substitutions():
    train = pa.table({"mutant": ["M1W", "K2W:T3del", "A4W,Y5*"]})
    test = pa.table({"mutant": ["K2W", "A4C", "I6C"]})
    audit = grimm.audit(train=train, test=test, mutants="mutant")
    assert audit.members_seen == {"test": {"none": 1, "some": 0, "all": 2}}
    assert audit.identical_sequences == 0


def test_a_user_s_column_named_new_does_not_hide_the_new_members_in_sql(tmp_path):
    split([row | {"New": "mine"} for row in pairs(400)], tmp_path / "s", folds=1)
    found = grimm.sql("SELECT DISTINCT New FROM mixed", version=tmp_path / "s")
    assert set(found[0].to_pylist()) == {"a", "b"}
