"""Large sets get their clusters at identity 0.5 and above without an index. Here all sets do."""

import random
from unittest.mock import Mock

import numpy as np
import pyarrow as pa
import pytest
from judge import related_pairs
from proteins import Protein, read_folds, write_table
from test_similarity import families, gapped, mutant, protein

import grimm
from grimm.similarity import Search, build_index, close, engines, nearest, single_linkage, workers
from grimm.similarity.molecules import molecule_named
from grimm.similarity.sequences import distinct_sequences

SEQUENCES = families(0, 25, 8, (10, 420), (0.05, 0.3, 0.45, 0.55))


@pytest.fixture(autouse=True)
def large(monkeypatch, tmp_path):
    monkeypatch.setattr(engines, "BUILTIN_WORK", 0)
    monkeypatch.setattr(close, "INDEXED_WORK", 0)
    monkeypatch.setenv("GRIMM_CACHE", str(tmp_path / "cache"))


def linkage(sequences, threshold, search=None, **options):
    return single_linkage(pa.array(sequences), threshold, search or Search(), **options)


@pytest.mark.parametrize("threshold", [0.5, 0.7, 0.9])
def test_its_clusters_are_those_of_the_exhaustive_engine(threshold):
    rng = random.Random(1)
    fragments = [
        each[start : start + n]
        for each, start, n in zip(SEQUENCES[::5], range(40), [9, 14, 30, 70] * 10, strict=True)
    ]
    variants = [mutant(rng, max(SEQUENCES, key=len), 0.01) for _ in range(60)]
    sequences = SEQUENCES + [each for each in fragments if each] + variants
    for length in (30, 60, 110, 180, 300):
        for period in (3, 4, 5, 7, 9, 14):
            a = protein(rng, length)
            sequences += [a, gapped(rng, a, period, 0.1) + protein(rng, rng.choice([0, 400]))]
    found, exact = linkage(sequences, threshold), linkage(sequences, threshold, Search("builtin"))
    assert found.engine == close.ENGINE
    assert 30 < len(set(exact.component)) < len(sequences) - 60
    assert found.component.tolist() == exact.component.tolist()


def test_its_ceilings_get_their_slack_however_small_the_set(monkeypatch):
    """benchmarks/engines.py counts its misses on small sets. This pair has 0.902, under 0.869."""
    monkeypatch.setattr(engines, "BUILTIN_WORK", 1e12)
    pair = [
        "FLQWDFMMDQYRTMRCDLLYWCMWASEYWNKVQYNQVQCFSVNGVFGGKPQCQYRRRTMCGLYQWCQMHCANNTRQMGIAFCSLDVI"
        "NNIFAKFFQGRVEKQHSVPFCWHEPNELWDETYLS",
        "FLLWDFMMDQYRETFRCDLLYWYCMWAHSEYRWNKVQYNQVQCFSVNRVFGGKPQVQYRRRTMCGLYTWCHMHCANNTRQMGITFCS"
        "LDVINNIFAKFFQGRUEKVPSVPXCWFEPNELWDETYLS",
    ]
    found = linkage(pair, 0.9)
    assert (found.engine, len(found.links)) == (close.ENGINE, 1)


def test_it_joins_genes_on_either_strand():
    rng, sequences = random.Random(2), []
    for length in (40, 150, 600) * 4:
        a = "".join(rng.choices("ACGT", k=length))
        b = "".join(rng.choice("ACGT") if rng.random() < 0.15 else x for x in a)
        sequences += [a, b[::-1].translate(str.maketrans("ACGT", "TGCA"))]
    found = linkage(sequences, 0.6, molecule="nucleotide")
    exact = linkage(sequences, 0.6, Search("builtin"), molecule="nucleotide")
    assert found.engine == close.ENGINE
    assert len(set(exact.component)) < 16
    assert found.component.tolist() == exact.component.tolist()


def test_threads_memory_and_order_change_no_link(monkeypatch, tmp_path):
    expected = linkage(SEQUENCES, 0.5, Search(threads=1))
    monkeypatch.setenv("GRIMM_CACHE", str(tmp_path / "other"))
    assert linkage(SEQUENCES, 0.5, Search(threads=5, memory_gb=1e-4)).links == expected.links
    assert linkage(SEQUENCES[::-1], 0.5).component[::-1].tolist() == expected.component.tolist()


def test_blocks_change_no_cluster(monkeypatch, tmp_path):
    expected = linkage(SEQUENCES, 0.5).component.tolist()
    monkeypatch.setenv("GRIMM_CACHE", str(tmp_path / "other"))
    monkeypatch.setattr(close._OneByOne, "spanning_block", 60_000)
    assert linkage(SEQUENCES, 0.5).component.tolist() == expected


def variants(letters, length, share):
    rng = random.Random(3)
    wild = rng.choices(letters, k=length)
    return [
        "".join(rng.choice(letters) if rng.random() < share else x for x in wild)
        for _ in range(150)
    ]


@pytest.mark.parametrize(
    ("sequences", "threshold", "molecule"),
    [
        (SEQUENCES + variants("ACDEFGHIKLMNPQRSTVWY", 120, 0.09), 0.9, "protein"),
        (variants("ACGT", 150, 0.03), 0.5, "nucleotide"),
    ],
)
def test_a_dense_set_gets_the_same_clusters_without_a_list_of_its_pairs(
    sequences, threshold, molecule, monkeypatch, tmp_path
):
    listed, proposed = [], close._proposed
    monkeypatch.setattr(close, "_proposed", lambda *a: listed.append(proposed(*a)) or listed[-1])
    expected = linkage(sequences, threshold, molecule=molecule)
    assert max(map(len, listed)) > 5000
    listed.clear()
    monkeypatch.setenv("GRIMM_CACHE", str(tmp_path / "other"))
    monkeypatch.setattr(close, "MOST_PROPOSALS", 5000)
    found = linkage(sequences, threshold, molecule=molecule)
    assert max(map(len, listed)) < 5000
    assert (found.engine, found.component.tolist()) == (close.ENGINE, expected.component.tolist())


@pytest.mark.parametrize("most_proposals", [0, 10**9])
def test_a_stopped_search_resumes_with_the_same_links(most_proposals, monkeypatch, tmp_path):
    monkeypatch.setattr(close, "MOST_PROPOSALS", most_proposals)
    expected = linkage(SEQUENCES, 0.5).links
    monkeypatch.setenv("GRIMM_CACHE", str(tmp_path / "other"))
    monkeypatch.setattr(workers, "CHECKPOINT_SECONDS", 0)
    with monkeypatch.context() as stopped:
        stopped.setattr(workers.shutil, "rmtree", Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            linkage(SEQUENCES, 0.5)
    monkeypatch.setattr(workers.Workers, "run", lambda self, function, tasks, slots: list(tasks))
    assert linkage(SEQUENCES, 0.5).links == expected


def test_the_count_of_words_stays_within_its_rows_for_giants():
    """They need more words than a count can hold. Rows lie beyond, which must not be read."""
    from grimm.similarity.kernels import pair_set, words

    class Watched(pair_set.PairSet):
        def fill(self, run, spelling, rows, holding, first, spans, holders, groups, needs, rate):
            # The row beyond is one that needs no word at all, and would be proposed.
            rows = np.append(rows, np.full(words.STRETCH, 2))[: len(rows)]
            lengths, needs = np.append(spelling[2], 0), np.append(needs, 0)
            spelling, groups = (*spelling[:2], lengths, *spelling[3:]), np.append(groups, 2)
            super().fill(run, spelling, rows, holding, first, spans, holders, groups, needs, rate)

    rng, proposed = random.Random(4), Watched()
    genomes = pa.array("".join(rng.choices("ACGT", k=22_000)) for _ in range(2))
    unique, _ = distinct_sequences(genomes, kind := molecule_named("nucleotide"))
    list(words.mark_shared_words(unique, 0, np.arange(2), kind.patterns, proposed))
    assert not list(proposed.batches())


def test_the_note_on_uneven_folds_searches_only_thresholds_that_may_work(monkeypatch, tmp_path):
    """Each is a whole search here. The links at 0.5 already rule out most thresholds."""
    rng, searched = random.Random(5), []
    chain = [protein(rng, 200)]
    for step in range(9):
        start = 30 * (step % 6)
        chain.append(chain[-1][:start] + protein(rng, 35) + chain[-1][start + 35 :])
    texts = chain + [protein(rng, 200) for _ in range(10)]
    proteins = [Protein(f"P{i}", ("1.1.1.1",), f"c{i}", text) for i, text in enumerate(texts)]
    links = close.close_links
    monkeypatch.setattr(
        close, "close_links", lambda *a: searched.append(a[1].threshold) or links(*a)
    )
    version = grimm.split(write_table(tmp_path / "in.tsv", proteins), protocol="kfold")
    assert "The lowest threshold that gives even folds is 0.85" in " ".join(version.record.notes)
    assert searched[1] > 0.7


def test_more_sequences_than_a_list_can_number_are_searched_in_blocks(monkeypatch):
    monkeypatch.setattr(close, "MOST_ROWS", 10)
    assert linkage(SEQUENCES, 0.5).engine == engines.Seeded.record


def test_an_index_serves_low_thresholds_a_named_engine_and_a_project():
    index = build_index(pa.array(SEQUENCES), Search())
    for threshold, search in ((0.4, Search()), (0.5, Search("seeded")), (0.5, Search(index=index))):
        assert linkage(SEQUENCES, threshold, search).engine == engines.Seeded.record
    # An index that only lies in the cache decides nothing.
    assert linkage(SEQUENCES, 0.5).engine == close.ENGINE


def test_any_related_target_is_found_for_the_queries_that_have_a_nearest():
    queries = np.random.default_rng(0).random((3, len(SEQUENCES))) < 0.2
    best, some = (
        nearest(pa.array(SEQUENCES), queries, ~queries, Search(), any_will_do=flag)[0]
        for flag in (False, True)
    )
    assert 0 < len(best) < queries.sum()
    assert some.select(["fold", "query"]) == best.select(["fold", "query"])
    assert not queries[some["fold"].to_numpy(), some["target"].to_numpy()].any()


def test_a_split_keeps_its_bound_by_an_outside_judge_and_names_the_search(tmp_path):
    texts = {f"P{number}": text for number, text in enumerate(SEQUENCES)}
    proteins = [Protein(name, ("1.1.1.1",), name, text) for name, text in texts.items()]
    table = write_table(tmp_path / "in.tsv", proteins)
    grimm.split(table, tmp_path / "out", protocol="kfold")
    assert close.ENGINE.version in (tmp_path / "out/manifest.json").read_text()
    links = [pair for pair, identity in related_pairs(texts).items() if identity > 0.5]
    assert len(links) > 100
    for fold in read_folds(tmp_path / "out"):
        assert all(fold[a] == fold[b] for a, b in links)
    grimm.verify(tmp_path / "out")
