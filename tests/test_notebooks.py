"""Notebooks: scikit-learn, data frames, positions in the input, and splits given in a column."""

import gzip
import pickle
import random
import re
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pytest
import sklearn
from judge import related_pairs
from proteins import SAMPLE, mutated, random_sequence
from scipy.stats import spearmanr
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_validate

import grimm

ROOT = Path(__file__).parents[1]
rng = random.Random(0)
FOUNDERS = [random_sequence(rng) for _ in range(20)]
FAMILY = np.random.default_rng(0).permutation(np.arange(60) % 20)
SEQUENCES = [mutated(rng, FOUNDERS[family], 0.9) for family in FAMILY]
SEQUENCES[np.flatnonzero(FAMILY[0] == FAMILY)[1]] = SEQUENCES[0]
IDS = [f"P{number}" for number in rng.sample(range(100), 60)]
Y = np.array(["b", "c", "a"])[FAMILY % 3]
X = np.random.default_rng(1).normal(size=(60, 3)) + np.eye(3)[FAMILY % 3]
VALUES = X @ [1, 2, 3] + np.random.default_rng(2).normal(size=60)
TABLE = pa.table({"id": IDS, "sequence": SEQUENCES, "label": Y})


def same_groups(a, b):
    return len(set(zip(a, b, strict=True))) == len(set(a)) == len(set(b))


def listed(folds):
    return [(train.tolist(), test.tolist()) for train, test in folds]


@pytest.fixture(scope="module")
def version():
    return grimm.split(TABLE, protocol="kfold", folds=3)


@pytest.mark.parametrize("form", [list, tuple, np.array, pa.array, lambda s: np.array(s)[:, None]])
def test_clusters_come_in_the_order_given(form):
    assert same_groups(grimm.clusters(form(SEQUENCES)), FAMILY)


def test_clusters_follow_the_identity_and_join_both_strands():
    assert len(set(grimm.clusters(SEQUENCES, identity=0.99))) == 59
    gene, other = ("".join(rng.choices("ACGT", k=90)) for _ in range(2))
    strand = gene[::-1].translate(str.maketrans("ACGT", "TGCA"))
    assert same_groups(grimm.clusters([gene, other, strand.lower()]), [0, 1, 0])


def test_no_relative_crosses_a_fold_and_classes_are_balanced():
    folds = listed(grimm.KFold(3).split(SEQUENCES, Y))
    assert sorted(row for _, test in folds for row in test) == list(range(60))
    related = related_pairs(dict(enumerate(SEQUENCES)))
    assert sum(identity > 0.5 for identity in related.values()) >= 120
    for train, test in folds:
        assert sorted(train + test) == list(range(60))
        assert all(related.get((a, b), 0) <= 0.5 for a in train for b in test)
        assert min(np.unique(Y[test], return_counts=True)[1]) == 6
    assert listed(pickle.loads(pickle.dumps(grimm.KFold(3))).split(X, Y, SEQUENCES)) == folds
    assert listed(grimm.KFold(3, seed=1).split(SEQUENCES, Y)) != folds


def test_scikit_learn_takes_the_splitter():
    cv = grimm.KFold(3)
    scores = cross_validate(Ridge(), X, VALUES, groups=SEQUENCES, cv=cv, return_indices=True)
    assert [test.tolist() for test in scores["indices"]["test"]] == [
        test for _, test in listed(cv.split(SEQUENCES))
    ]
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(Ridge(), {"alpha": [1, 1e4]}, cv=cv).fit(X, VALUES, groups=SEQUENCES)
    assert search.best_score_ == pytest.approx(scores["test_score"].mean())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: grimm.clusters(SEQUENCES[0]), "give a list"),
        (lambda: grimm.clusters(set(SEQUENCES)), "give a list"),
        (lambda: grimm.clusters([]), "give a list"),
        (lambda: grimm.clusters([SEQUENCES[0], None]), r"sequences\[1\] is None"),
        (lambda: grimm.clusters([SEQUENCES[0], "not available"]), "line 2: there is no sequence"),
        (lambda: grimm.clusters(pa.table({"sequence": [SEQUENCES[0], None]})), "position 1"),
        (lambda: grimm.clusters([SEQUENCES[0], "sequence"]), "position 1"),
        (lambda: grimm.KFold(1), "2 folds or more"),
        (lambda: grimm.KFold(identity=5), "no identity"),
        (lambda: next(grimm.KFold().split(X, Y)), "as `groups`"),
        (lambda: next(grimm.KFold().split(X, Y, FAMILY)), r"groups\[0\] is .*no sequence"),
        (lambda: next(grimm.KFold().split(X[1:], None, SEQUENCES)), "X has 59 rows"),
        (lambda: next(grimm.KFold().split(SEQUENCES, None, Y)), "different text"),
        (lambda: next(grimm.KFold(21).split(SEQUENCES)), "20 clusters are too few"),
        (lambda: grimm.nearest(train=SEQUENCES), "give either"),
        (lambda: grimm.evaluate(Y[1:], truth=TABLE), "59 rows, and table has 60"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(grimm.GrimmError, match=message):
        call()


def test_nearest_answers_in_the_order_of_test():
    found = grimm.nearest(train=TABLE[:20], test=TABLE[20:]).to_pydict()
    related = related_pairs(dict(enumerate(SEQUENCES)))
    best = [max(related.get((row, other), 0) for other in range(20)) for row in range(20, 60)]
    assert found["accession"] == IDS[20:] and 0 in best
    assert found["identity"] == pytest.approx(best, abs=0.02)
    for row, (index, name) in enumerate(
        zip(found["train_index"], found["train_accession"], strict=True), 20
    ):
        assert (index, name) == (None, None) or (FAMILY[index], IDS[index]) == (FAMILY[row], name)
        assert (index is None) == (FAMILY[row] not in FAMILY[:20])
    bare = grimm.nearest(train=SEQUENCES[:20], test=np.array(SEQUENCES[20:]))
    assert bare["train_index"].to_pylist() == found["train_index"]


def assert_leads_back(version, ids):
    for fold in range(1, version.folds + 1):
        for name in version.record.partitions:
            expected = version.partition(name, fold)["accession"].to_pylist()
            assert [ids[row] for row in version.indices(name, fold)] == expected


def test_indices_count_the_rows_that_are_left_out(tmp_path):
    rows = [",".join(cells) for cells in zip(IDS, SEQUENCES, Y, strict=True)]
    odd = [",,", "E,,a", f"U,{SEQUENCES[3]},", "id,sequence,label", rows[0]]
    (tmp_path / "t.csv").write_text("\n".join([odd[3], *rows[:5], "", *odd, *rows[5:]]))
    grimm.split(tmp_path / "t.csv", tmp_path / "out", identity=0.5, folds=2)
    assert_leads_back(grimm.load(tmp_path / "out"), IDS[:5] + [None] * 5 + IDS[5:])


def test_indices_of_a_fasta_file_and_of_pairs(tmp_path):
    records = (f">{name}\n{s[:30]}\n{s[30:]}\n\n" for name, s in zip(IDS, SEQUENCES, strict=True))
    (tmp_path / "t.fasta").write_text("".join(records))
    assert_leads_back(grimm.split(tmp_path / "t.fasta", protocol="kfold"), IDS)
    pairs = TABLE.append_column("other", [SEQUENCES[1:] + SEQUENCES[:1]])
    assert_leads_back(
        grimm.split(pairs, sequence=["sequence", "other"], protocol="kfold", folds=2), IDS
    )


def test_indices_in_a_project(project):
    ids = [line.split("\t")[0] for line in (project / "r2.tsv").read_text().splitlines()[1:]]
    assert_leads_back(grimm.load("ec"), ids)


def test_indices_say_when_they_were_not_recorded():
    old = [grimm.load(ROOT / "tests" / "stored" / f"format_{n}" / "snapshot") for n in (1, 2)]
    for each in [*old, grimm.import_split(train=TABLE[:40], test=TABLE[40:])]:
        with pytest.raises(grimm.GrimmError, match=r"positions .* were not recorded"):
            each.indices("train")


@pytest.mark.parametrize("format", ["tsv", "parquet", "fasta"])
def test_embeddings_stay_numbers(tmp_path, format):
    vectors = pa.FixedSizeListArray.from_arrays(X.astype(np.float32).ravel(), 3)
    gaps = [[-np.inf, np.nan], None, []] * 20
    table = TABLE.append_column("vector", vectors)
    table = table.append_column("gaps", [gaps])
    made = grimm.split(table, tmp_path / "out", protocol="kfold", folds=3, format=format)
    loaded = grimm.load(tmp_path / "out")
    assert grimm.verify(tmp_path / "out", align=False).ok and loaded.columns.equals(made.columns)
    assert_leads_back(loaded, IDS)
    matrix = np.array(loaded.partition("test")["vector"].to_pylist())
    assert (matrix == X.astype(np.float32)[loaded.indices("test")]).all()
    first = loaded.columns.take(np.argsort(loaded.input_rows())[:3])
    assert first["gaps"].to_pylist() == [[-np.inf, None], None, []]
    query = "SELECT vector, gaps FROM proteins ORDER BY accession"
    assert grimm.sql(query, version=tmp_path / "out").to_pylist() == loaded.columns.to_pylist()
    if format != "fasta":
        plain = duckdb.connect(config={"file_search_path": str(tmp_path / "out")})
        plain.execute((tmp_path / "out" / "views.sql").read_text())
        assert plain.sql(query).fetchall() == [
            tuple(r.values()) for r in loaded.columns.to_pylist()
        ]


@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
def test_cross_val_predict_is_scored_as_it_is(version, method):
    folds = [(version.indices("train", n), version.indices("test", n)) for n in (1, 2, 3)]
    right = cross_val_predict(LogisticRegression(), X, Y, cv=folds) == Y
    output = cross_val_predict(LogisticRegression(), X, Y, cv=folds, method=method)
    pooled = grimm.evaluate(output, truth=TABLE.drop_columns("id"))
    assert 0.4 < pooled.value("accuracy") == pytest.approx(right.mean())
    by_fold = np.mean([right[test].mean() for _, test in folds])
    assert grimm.evaluate(output, version=version).value("accuracy") == pytest.approx(by_fold)
    backwards = grimm.evaluate(output[::-1], ids=IDS[::-1], version=version)
    assert backwards.value("accuracy") == pytest.approx(by_fold)


def test_numbers_of_one_sequence_stay_apart():
    output = cross_val_predict(Ridge(), X, VALUES, groups=SEQUENCES, cv=grimm.KFold(3))
    scores = grimm.evaluate(
        output, truth=pa.table({"sequence": SEQUENCES, "t": VALUES}), target="t"
    )
    assert scores.value("rmse") == pytest.approx(metrics.root_mean_squared_error(VALUES, output))
    grouped = pa.table({"sequence": SEQUENCES, "t": VALUES, "assay": Y})
    each = [spearmanr(VALUES[name == Y], output[name == Y])[0] for name in "abc"]
    by_assay = grimm.evaluate(output, truth=grouped, target="t", by="assay").summary()["by"]
    assert by_assay["score"] == pytest.approx(np.mean(each), abs=1e-4)


def test_an_array_may_have_nothing_for_the_empty_rows_that_pandas_counts(tmp_path):
    lines = [f"{id},{each},{value}" for id, each, value in zip(IDS, SEQUENCES, VALUES, strict=True)]
    file = tmp_path / "sheet.csv"
    file.write_text("\n".join(["id,sequence,y", *lines[:9], ",,", *lines[9:], ",,", ",,", ""]))
    array = np.insert(VALUES, [9, 60, 60], np.nan)
    version = grimm.split(file, target="y", protocol="kfold", folds=2)
    for scored in ({"version": version}, {"truth": file, "target": "y"}):
        assert grimm.evaluate(array, **scored).value("mae") == 0
        with pytest.raises(grimm.GrimmError, match=r"has 63 rows, and .* has 61, not counting"):
            grimm.evaluate(np.nan_to_num(array), **scored)


def test_an_array_that_could_be_misread_is_refused(version):
    with pytest.raises(grimm.GrimmError, match="do not tell which"):
        grimm.evaluate(Y[1:], ids=IDS[1:], version=version)
    truth = pa.table({"id": IDS, "label": np.array([2, 10, 1])[FAMILY % 3]})
    with pytest.raises(grimm.GrimmError, match="need `classes`"):
        grimm.evaluate(X, truth=truth)


def with_columns(**columns):
    return pa.table(TABLE.to_pydict() | {k: v * (60 // len(v)) for k, v in columns.items()})


def test_import_of_partitions_with_a_validation_flag(cli, tmp_path):
    cells = ["train,", "Train,True", "test,", ",", "train,False", "val,"] * 10
    rows = map(",".join, zip(SEQUENCES, Y, cells, strict=True))
    (tmp_path / "s.csv").write_text("\n".join(["sequence,label,set,validation", *rows]))
    said = cli("import", tmp_path / "s.csv", "--partition", "set", "-o", tmp_path / "out").out
    assert "This split leaks" in said and grimm.verify(tmp_path / "out").ok
    loaded = grimm.load(tmp_path / "out")
    for name, places in {
        "train": (0, 4),
        "validation": (1, 5),
        "test": (2,),
        "excluded": (3,),
    }.items():
        assert sorted(loaded.indices(name)) == [row for row in range(60) if row % 6 in places]


@pytest.mark.parametrize("numbers", [[0, 1, 2, None], [1.0, 2.0, 3.0, np.nan]])
def test_import_of_fold_numbers(tmp_path, numbers):
    imported = grimm.import_split(with_columns(fold=numbers), tmp_path / "out", partition="fold")
    assert imported.folds == 3 and grimm.verify(tmp_path / "out").ok
    for fold in range(3):
        assert sorted(imported.indices("test", fold + 1)) == list(range(fold, 60, 4))
        assert len(imported.indices("train", fold + 1)) == 30


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"set": ["train", "tset"]}, {}, "line 2: 'tset' under 'set' is none of"),
        ({"set": ["train"]}, {}, "hold others out"),
        ({"set": [""]}, {}, "is empty"),
        ({"set": [0, 2]}, {}, "without a gap"),
        ({"set": [0, 1, -1]}, {}, "no fold's number"),
        ({"set": ["train", "test"], "validation": [False, True]}, {}, "flags a row"),
        ({"set": ["train", "test"], "validation": ["True", "x"]}, {}, "neither true nor false"),
        ({"other": ["train", "test"]}, {}, "no 'set' column"),
        ({"set": ["train", "test"]}, {"labels": "set"}, "and something else"),
        ({"set": ["train", "test"]}, {"test": TABLE}, "of one file"),
        ({"set": ["train", "test"], "id": ["A"], "sequence": FOUNDERS[:1]}, {}, "--id none"),
        (
            {"set": ["train", "test"], "id": ["A"], "sequence": FOUNDERS[:1]},
            {"columns": "none"},
            "--id none",
        ),
    ],
)
def test_import_refuses_a_column_that_is_no_split(columns, options, message):
    with pytest.raises(grimm.GrimmError, match=message):
        grimm.import_split(with_columns(**columns), partition="set", **options)


def test_flip_keeps_its_published_sizes(shared):
    file = shared / "scans" / "flip_gb1" / "two_vs_rest.csv.gz"
    imported = grimm.import_split(
        file, partition="set", target="target", identity=None, clusters="none"
    )
    sizes = imported.record.counts.folds[0]
    assert (sizes["train"] + sizes["validation"], sizes["test"]) == (424, 8309)


@pytest.mark.parametrize("library", ["pandas", "polars", "datasets"])
def test_frames(library, version):
    module = pytest.importorskip(library)
    columns = TABLE.to_pydict() | {"vector": list(X.astype(np.float32))}
    if library == "pandas":
        frame = module.DataFrame(columns, index=range(60, 0, -1)).astype({"label": "category"})
    elif library == "polars":
        frame = module.DataFrame(columns | {"vector": X.astype(np.float32)})
    else:  # a view of the rows, whose Arrow table has another order
        backwards = {name: cells[::-1] for name, cells in columns.items()}
        frame = module.Dataset(pa.table(backwards), fingerprint="rows").select(range(59, -1, -1))
    made = grimm.split(frame, protocol="kfold", folds=3)
    assert made.digest == version.digest
    assert_leads_back(made, IDS)
    assert np.allclose(made.rows["vector"].to_pylist(), X[made.input_rows()])
    assert same_groups(grimm.clusters(frame["sequence"]), FAMILY)
    expected = listed(grimm.KFold(3).split(SEQUENCES, Y))
    assert listed(grimm.KFold(3).split(frame, frame["label"])) == expected
    assert listed(grimm.KFold(3).split(X, frame["label"], frame["sequence"])) == expected
    assert grimm.nearest(train=frame, test=frame["sequence"])["identity"].to_pylist() == [1] * 60
    assert grimm.evaluate(Y, truth=frame).value("accuracy") == 1


@pytest.mark.parametrize("format", ["tsv", "parquet"])
def test_a_snapshot_loads_as_a_frame_of_datasets(tmp_path, format):
    datasets = pytest.importorskip("datasets")
    table = TABLE.append_column("vector", [X.tolist()])
    made = grimm.split(table, tmp_path / "out", protocol="kfold", folds=3, format=format)
    test = datasets.load_dataset(str(tmp_path / "out"), "split_2", cache_dir=tmp_path / "c")["test"]
    vectors = X[made.indices("test", 2)].tolist()
    assert list(test["vector"]) == (vectors if format == "parquet" else list(map(str, vectors)))


def test_the_examples_run_on_a_frame(tmp_path, monkeypatch, capsys):
    pytest.importorskip("pandas")
    page, readme = (
        re.findall(r"^```python\n(.*?)^```", (ROOT / name).read_text(), re.M | re.S)
        for name in ("docs/notebooks.md", "README.md")
    )
    assert len(page[0].splitlines()) < 10
    assert [block for block in readme if "pandas" in block] == page[:1]
    (tmp_path / "data" / "sample").mkdir(parents=True)
    header, *rows = gzip.decompress((SAMPLE / "sample_1.tsv.gz").read_bytes()).splitlines(True)
    (tmp_path / "data/sample/sample_1.tsv.gz").write_bytes(
        gzip.compress(b"".join([header, *rows[::8]]))
    )
    monkeypatch.chdir(tmp_path)
    exec("".join(page), {})
    scores = [float(line) for line in capsys.readouterr().out.split()]
    assert len(scores) == 2 and all(0 < score < 1 for score in scores)
