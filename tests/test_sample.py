"""The rules and promises on the real proteins that come with GRIMM, checked from the files."""

from collections import Counter
from statistics import median

import pytest
from definitions import HELD_OUT, check_fold, check_promises, contaminated, labels_in
from proteins import SAMPLE, read_folds, read_rows, sample

import grimm

OLD, NEW = sample("sample_1"), sample("sample_2")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The first release, and the second both continued and split afresh."""
    folder = tmp_path_factory.mktemp("sample")
    grimm.split(SAMPLE / "sample_1.tsv.gz", folder / "old", identity=None)
    grimm.split(SAMPLE / "sample_2.tsv.gz", folder / "continued", previous=folder / "old")
    grimm.split(SAMPLE / "sample_2.tsv.gz", folder / "fresh", identity=None)
    return folder


def test_the_files_hold_the_input_s_labels_and_sequences(folder):
    rows = [row for file in (folder / "fresh" / "split_3").iterdir() for row in read_rows(file)]
    written = [(r["Entry"], tuple(sorted(r["EC number"].split(";"))), r["Sequence"]) for r in rows]
    assert sorted(written) == sorted((p.accession, p.labels, p.sequence) for p in NEW)


def test_a_fresh_split_keeps_the_rules_and_tests_the_labels_that_it_can(folder):
    labels = {label for protein in NEW for label in protein.labels}
    usual = {k: median(len(p.sequence) for p in NEW if k in p.labels) for k in labels}
    whole = Counter(
        k
        for k, _ in {
            (k, p.cluster) for p in NEW for k in p.labels if 2 * len(p.sequence) >= usual[k]
        }
    )
    testable = {label for label, count in whole.items() if count > 1}
    folds = read_folds(folder / "fresh")
    assert len(folds) == 5
    for fold in folds:
        check_fold(NEW, fold, "strict")
        assert len(labels_in(NEW, fold, "test1") & testable) >= 0.9 * len(testable)
        sizes = Counter(fold.values())
        assert sizes["train"] >= 0.65 * len(NEW)
        assert min(sizes[name] for name in ("validation", "test1")) >= 0.07 * len(NEW)


def test_the_next_release_keeps_the_promises_and_the_test_set(folder):
    for old, new in zip(read_folds(folder / "old"), read_folds(folder / "continued"), strict=True):
        check_fold(NEW, new, "strict")
        check_promises(OLD, old, NEW, new)
        held_out = [name for name in old if old[name] in HELD_OUT]
        assert sum(new[name] in HELD_OUT for name in held_out) >= 0.98 * len(held_out) > 0


def test_diff_counts_what_a_fresh_split_would_leak(cli, folder):
    pairs = zip(read_folds(folder / "old"), read_folds(folder / "fresh"), strict=True)
    leaks = sum(len(contaminated(OLD, old, NEW, new)) for old, new in pairs)
    summary = cli("diff", folder / "old", folder / "fresh", "--json", "--no-baseline").json
    assert summary["contaminated"] == leaks > 100
    assert summary["proteins"]["added"] == len(NEW) - len(OLD)
