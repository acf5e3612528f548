"""Table 1 against Biopython's alignments and against MMseqs2 run by hand."""

import random
import shutil
import subprocess

import numpy as np
import pytest
from Bio.Align import PairwiseAligner, substitution_matrices
from proteins import Protein, mutated, random_sequence, write_table

import grimm
from grimm.evaluation.table1 import similarity_to_train
from grimm.similarity import related_pairs

ALIGNER = PairwiseAligner(
    mode="local",
    substitution_matrix=substitution_matrices.load("BLOSUM62"),
    open_gap_score=-12,
    extend_gap_score=-1,
)


@pytest.fixture(scope="module")
def proteins():
    """Families of three clusters about 70% alike, whose members are nearly the same."""
    rng, found = random.Random(0), []
    for label in range(1, 9):
        ancestor = random_sequence(rng, 90)
        for cluster in range(3 if label <= 5 else 1):
            seed = mutated(rng, ancestor, 0.85)
            found += [
                Protein(
                    f"P{label}_{cluster}_{n}",
                    (f"1.1.1.{label}",),
                    f"C{label}_{cluster}",
                    mutated(rng, seed, 0.98),
                )
                for n in range(3)
            ]
    return found


def sequences(version, partition, fold):
    return version.partition(partition, fold)["sequence"].to_pylist()


def similarities(train, others):
    related = [(a, b) for a in train for b in others if ALIGNER.score(a, b) > 120]
    best = (ALIGNER.align(a, b)[0] for a, b in related)
    return [100 * each.counts().identities / each.length for each in best]


def test_table_1_is_the_mean_over_folds_of_plain_sums(cli, proteins, tmp_path):
    snapshot = tmp_path / "snapshot"
    version = grimm.split(
        write_table(tmp_path / "p.tsv", proteins), snapshot, identity="none", folds=3
    )
    outside = [
        p._replace(accession="X" + p.accession, sequence=p.sequence[5:]) for p in proteins[::9]
    ]
    external = f"lab={write_table(tmp_path / 'lab.tsv', outside)}"
    rows = cli("similarity", snapshot, "--external", external, "--json").json["rows"]
    assert list(rows) == ["validation", "test1", "test2", "lab"]
    for name in ("test1", "lab"):
        folds = []
        for fold in (1, 2, 3):
            train = sequences(version, "train", fold)
            others = (
                [p.sequence for p in outside] if name == "lab" else sequences(version, name, fold)
            )
            found, pairs = similarities(train, others), len(train) * len(others)
            folds.append(
                [
                    len(train),
                    len(others),
                    pairs,
                    len(found),
                    sum(found),
                    np.mean(found),
                    sum(found) / pairs,
                ]
            )
        real, dealt = rows[name]["real"], rows[name]["random"]
        assert list(real.values()) == pytest.approx(np.mean(folds, axis=0), rel=2e-3)
        assert (dealt["train_size"], dealt["size"]) == (real["train_size"], real["size"])
        assert (
            rows[name]["diff"]["mean_with_zeros"]
            == real["mean_with_zeros"] - dealt["mean_with_zeros"]
        )
    assert rows["test1"]["diff"]["mean_without_zeros"] < -2
    assert (rows["test2"]["real"]["mean_without_zeros"], rows["test2"]["real"]["sum"]) == (None, 0)
    assert "without zeros" in cli("similarity", snapshot).out

    sampled = grimm.similarity_table(version, sample=20).rows["test1"].real
    assert (sampled.train_size, sampled.size) == (20, version.partition("test1").num_rows)


@pytest.mark.skipif(not shutil.which("mmseqs"), reason="needs MMseqs2")
def test_the_mmseqs_engine_gives_the_figures_of_easy_search(proteins, tmp_path):
    version = grimm.split(write_table(tmp_path / "p.tsv", proteins), identity="none", folds=1)
    for name in ("test1", "train"):
        records = (f">{n}\n{text}\n" for n, text in enumerate(sequences(version, name, 1)))
        (tmp_path / f"{name}.fa").write_text("".join(records))
    command = "mmseqs easy-search test1.fa train.fa hits scratch -a --format-output pident"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    hits = np.loadtxt(tmp_path / "hits")
    found = grimm.similarity_table(version, search=grimm.Search(engine="mmseqs")).rows["test1"].real
    assert found.aligned_pairs == len(hits)
    assert found.mean_without_zeros == pytest.approx(hits.mean(), abs=0.1)


def test_a_sample_s_table_is_that_of_its_proteins_and_one_search_serves_all_recipes(
    proteins, tmp_path, monkeypatch
):
    asked = []

    def recorded(queries, targets, *more, **named):
        asked.append((queries.to_pylist(), targets.to_pylist()))
        return related_pairs(queries, targets, *more, **named)

    monkeypatch.setattr("grimm.evaluation.table1.related_pairs", recorded)
    source = write_table(tmp_path / "p.tsv", proteins)
    for seed in (0, 1):
        version = grimm.split(source, identity="none", folds=3, seed=seed)
        table = similarity_to_train(version, {}, grimm.Search(), among=45)
    assert len(asked) == 2 and asked[0] == asked[1]
    sample = set(asked[0][0])
    assert table.among == 45 and "test2" not in table.rows
    sums = [
        sum(
            similarities(
                *([s for s in sequences(version, name, fold) if s in sample] for name in names)
            )
        )
        for names in [("train", "test1")]
        for fold in (1, 2, 3)
    ]
    assert table.rows["test1"].real.sum == pytest.approx(np.mean(sums), rel=2e-3)
    assert similarity_to_train(
        version, {}, grimm.Search(), among=len(proteins)
    ) == grimm.similarity_table(version)


@pytest.mark.parametrize("sample", [None, 12])
def test_a_table_made_in_parts_is_the_table_made_at_once(proteins, tmp_path, monkeypatch, sample):
    version = grimm.split(write_table(tmp_path / "p.tsv", proteins), identity="none", folds=2)
    at_once = grimm.similarity_table(version, sample=sample)
    monkeypatch.setattr("grimm.evaluation.table1._QUERIES_AT_ONCE", 9)
    in_parts = grimm.similarity_table(version, sample=sample)
    assert at_once.rows["test1"].real.aligned_pairs
    for name, row in at_once.rows.items():
        for split in ("real", "random"):
            figures = (getattr(each, split).model_dump() for each in (row, in_parts.rows[name]))
            assert next(figures) == pytest.approx(next(figures))


@pytest.mark.parametrize("dropped", [0, 4])
def test_an_import_s_table_counts_each_row_of_its_train_file_once(proteins, tmp_path, dropped):
    """Two train rows are renamed, since test has their ids, and some have no complete label."""
    train, test = proteins[::2], proteins[1::2] + proteins[:20:10]
    written = [p._replace(labels=("1.1.1.-",)) for p in train[:dropped]] + train[dropped:]
    version = grimm.import_split(
        train=write_table(tmp_path / "train.tsv", written),
        test=write_table(tmp_path / "test.tsv", test),
        identity="none",
    )
    table = grimm.similarity_table(version)
    (row,) = table.rows.values()
    found = similarities(*([p.sequence for p in side] for side in (train, test)))
    assert row.real.train_size == row.random.train_size == len(train)
    assert row.real.aligned_pairs == len(found)
    assert row.real.sum == pytest.approx(sum(found), rel=2e-3)
    assert similarity_to_train(version, {}, grimm.Search(), among=100) == table
