"""No result depends on order, budgets, the cache or where shards run; failures are clean."""

import os
import random
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from test_similarity import families, mutant, partition, protein

import grimm
from grimm.base.errors import GrimmError
from grimm.base.files import read_parquet, write_parquet
from grimm.similarity import (
    Index,
    Search,
    build_index,
    crossing_links,
    engines,
    goals,
    indexing,
    nearest,
    pairs,
    related_pairs,
    shards,
    single_linkage,
)
from grimm.similarity import index as index_module
from grimm.similarity.pairs import ends

SEQUENCES = families(0, 25, 8, (40, 260), (0.05, 0.3, 0.5, 0.6))
TINY = 1e-4  # GB: the smallest blocks, so several shards
ENGINES = pytest.mark.parametrize("engine", ["builtin", "seeded"])


@pytest.fixture(autouse=True)
def cold(tmp_path, monkeypatch):
    """Starts with an empty cache; call it to move on to another."""
    folders = (tmp_path / f"cache{number}" for number in range(1000))

    def switch():
        monkeypatch.setenv("GRIMM_CACHE", str(folder := next(folders)))
        return folder

    switch()
    return switch


@pytest.fixture
def searched(monkeypatch):
    """The number of pairs in each shard that has run."""
    counts = []

    def counting(function):
        def run(prefilter, shard):
            first, second = shard.first_end, len(shard.sequences) - shard.second
            counts.append(first * second if shard.second else first * (first - 1) // 2)
            return function(prefilter, shard)

        return run

    for name in ("propose", "propose_and_settle"):
        monkeypatch.setattr(shards, name, counting(getattr(shards, name)))
    return counts


def links(sequences, threshold, search):
    return single_linkage(pa.array(sequences), threshold, search).links


def clusters(sequences, threshold, search):
    return single_linkage(pa.array(sequences), threshold, search).component.tolist()


def neighbours(sequences, search, seed=0):
    queries = np.random.default_rng(seed).random((3, len(sequences))) < 0.2
    return nearest(pa.array(sequences), queries, ~queries, search)[0]


@ENGINES
def test_order_and_budgets_change_nothing(engine, cold):
    search = Search(engine, threads=1)
    expected = clusters(SEQUENCES, 0.3, search), neighbours(SEQUENCES, search)
    for search in (Search(engine, threads=3), Search(engine, memory_gb=TINY)):
        cold()
        assert clusters(SEQUENCES[::-1], 0.3, search)[::-1] == expected[0]
        assert neighbours(SEQUENCES, search) == expected[1]


@ENGINES
def test_any_history_of_releases_and_thresholds_equals_a_cold_run(engine, cold, monkeypatch):
    rng, warm, search = random.Random(1), cold(), Search(engine, memory_gb=TINY)
    for step in range(7):
        if step % 3 == 0:
            release = rng.sample(SEQUENCES, 160)
        threshold = rng.choice([0.3, 0.3, 0.5, 0.5, 0.8])
        cold()
        expected = clusters(release, threshold, search), neighbours(release, search, step)
        monkeypatch.setenv("GRIMM_CACHE", str(warm))
        assert neighbours(release, search, step) == expected[1]
        assert clusters(release, threshold, search) == expected[0]


def test_lists_of_pairs_do_not_depend_on_earlier_lists(cold):
    rng, search = random.Random(2), Search("seeded")
    sides = [[pa.array(rng.sample(SEQUENCES[:80], size)) for size in (30, 50)] for _ in range(6)]
    warm = [related_pairs(*pair, search)[0] for pair in sides]
    for pair, found in zip(sides, warm, strict=True):
        cold()
        assert len(found) > 30
        assert related_pairs(*pair, search)[0] == found


@ENGINES
def test_a_search_without_an_index_gives_the_same(engine, cold, monkeypatch):
    def results(search):
        cold()
        return [clusters(SEQUENCES, t, search) for t in (0.3, 0.6)], neighbours(SEQUENCES, search)

    listed = results(Search(engine))
    monkeypatch.setattr(indexing, "MOST_PER_SEQUENCE", 0)
    monkeypatch.setattr(indexing, "MOST_CANDIDATES", -1)
    for prefilter in (engines.Builtin, engines.Seeded):
        monkeypatch.setattr(prefilter, "largest_block", 600 * prefilter.smallest_size)
    assert results(Search(engine)) == listed
    assert build_index(pa.array(SEQUENCES), Search(engine)).candidates is None
    spanning = links(SEQUENCES, 0.3, Search(engine, threads=1))
    cold()
    assert links(SEQUENCES, 0.3, Search(engine, threads=4)) == spanning


@ENGINES
def test_a_stored_index_serves_every_threshold_subset_and_fold(engine, cold, searched, tmp_path):
    def results(search):
        found = [clusters(SEQUENCES[::2], t, search) for t in (0.1, 0.3, 0.45, 0.9)]
        return found, neighbours(SEQUENCES[30:], search)

    expected = results(Search(engine))
    cold()
    tables = build_index(pa.array(SEQUENCES), Search(engine)).tables()
    for name, table in tables.items():
        write_parquet(tmp_path / name, table)
    index = Index.from_tables({name: read_parquet(tmp_path / name) for name in tables})
    cold()
    searched.clear()
    assert results(Search(engine, index=index)) == expected
    assert not searched
    assert clusters(["MKV", *SEQUENCES[:2]], 0.5, Search(index=index))[0] == 0


def test_a_heuristic_index_never_answers_for_the_exhaustive_engine():
    search = Search(index=build_index(pa.array(SEQUENCES[:20]), Search("seeded")))
    found = single_linkage(pa.array(SEQUENCES[:20]), 0.5, replace(search, engine="builtin"))
    assert found.engine.exhaustive
    assert single_linkage(pa.array(SEQUENCES[:20]), 0.5, search).engine.exhaustive
    queries = np.arange(20)[None] < 5
    assert nearest(pa.array(SEQUENCES[:20]), queries, ~queries, search)[1].exhaustive


@ENGINES
def test_an_index_is_the_same_on_any_threads_cache_and_order(engine, cold):
    expected = build_index(pa.array(SEQUENCES), Search(engine, threads=1)).tables()
    cold()
    clusters(SEQUENCES[50:], 0.7, Search(engine))
    search = Search(engine, threads=3, memory_gb=TINY)
    assert build_index(pa.array(SEQUENCES[::-1]), search).tables() == expected


@ENGINES
def test_the_next_index_searches_only_new_sequences_and_keeps_deleted_ones(engine, cold, searched):
    whole = build_index(pa.array(SEQUENCES), Search(engine))
    cold()
    earlier = build_index(pa.array(SEQUENCES[:-5]), Search(engine))
    cold()
    searched.clear()
    index = build_index(pa.array(SEQUENCES[10:]), Search(engine), earlier=earlier)
    assert sum(searched) == 200 * 199 // 2 - 195 * 194 // 2
    assert index.tables() == whole.tables()
    assert len(index.sequences) == len(SEQUENCES)
    assert neighbours(SEQUENCES, Search(index=index)) == neighbours(SEQUENCES, Search(index=whole))


def test_a_fold_has_the_same_neighbours_beside_any_other_folds(cold):
    queries = np.random.default_rng(0).random((70, len(SEQUENCES))) < 0.1
    together = nearest(pa.array(SEQUENCES), queries, ~queries, Search("seeded"))[0]
    for fold in (0, 63, 69):
        cold()
        masks = queries[fold : fold + 1]
        alone = nearest(pa.array(SEQUENCES), masks, ~masks, Search("seeded"))[0]
        own = together.filter(together["fold"].to_numpy() == fold)
        assert len(alone) > 10
        assert alone.drop_columns("fold") == own.drop_columns("fold")


@pytest.mark.parametrize("stored", [False, True])
def test_a_later_question_aligns_no_pair_again(cold, monkeypatch, stored):
    search = Search("seeded", index=build_index(pa.array(SEQUENCES), Search("seeded")))
    search = search if stored else Search("seeded")
    cold()
    made, align = [], shards.aligned

    def counting(sequences, candidates, columns):
        a, b = ends(candidates)
        made.extend(map(frozenset, zip(sequences.digests[a], sequences.digests[b], strict=True)))
        return align(sequences, candidates, columns)

    monkeypatch.setattr(shards, "aligned", counting)
    for seed, threshold in enumerate((0.5, 0.3, 0.4)):
        clusters(SEQUENCES[seed:], threshold, search)
        neighbours(SEQUENCES[seed:], search, seed)
    assert len(made) == len(set(made)) > (10 if stored else 200)


@ENGINES
def test_links_are_the_same_from_a_stored_index_and_a_used_cache(engine, cold):
    expected = links(SEQUENCES, 0.4, Search(engine))
    cold()
    index = build_index(pa.array(SEQUENCES), Search(engine))
    neighbours(SEQUENCES, Search(engine))
    assert links(SEQUENCES, 0.4, Search(engine, index=index)) == expected


def test_links_among_dense_sequences_are_the_same_with_and_without_a_stored_index(
    cold, monkeypatch
):
    search = Search("builtin", index=build_index(pa.array(SEQUENCES), Search("builtin")))
    listed = links(SEQUENCES, 0.3, search)
    monkeypatch.setattr(indexing, "MOST_PER_SEQUENCE", 0)
    monkeypatch.setattr(indexing, "MOST_CANDIDATES", -1)
    cold()
    direct = links(SEQUENCES, 0.3, Search("builtin"))
    cold()
    assert links(SEQUENCES, 0.3, search) == direct != listed


def test_the_cache_holds_an_index_in_the_tables_of_a_project(cold):
    folder = cold()
    clusters(SEQUENCES, 0.5, Search())
    cached = {
        file.suffixes[0][1:]: read_parquet(file) for file in folder.rglob("indexes/*.parquet")
    }
    cold()
    built = build_index(pa.array(SEQUENCES), Search())
    assert Index.from_tables(cached).candidates.tolist() == built.candidates.tolist() != []


@ENGINES
def test_the_size_of_batches_changes_no_result(engine, cold, monkeypatch):
    expected = clusters(SEQUENCES, 0.3, Search(engine)), neighbours(SEQUENCES, Search(engine))
    cold()
    monkeypatch.setattr(goals, "SMALLEST_BATCH", 20)
    monkeypatch.setattr(goals, "FEW", 2)
    assert clusters(SEQUENCES, 0.3, Search(engine)) == expected[0]
    assert neighbours(SEQUENCES, Search(engine)) == expected[1]


def test_a_stored_index_is_whole_across_its_chunks(monkeypatch):
    expected = build_index(pa.array(SEQUENCES), Search()).candidates
    for module in (pairs, index_module):
        monkeypatch.setattr(module, "CHUNK", 50)
    stored = Index.from_tables(build_index(pa.array(SEQUENCES), Search()).tables())
    assert len(expected) > 200
    assert stored.candidates.tolist() == expected.tolist()


def test_questions_from_two_threads_get_their_own_answers(cold):
    asked = [(SEQUENCES[start:], threshold) for start in (0, 9) for threshold in (0.3, 0.6)]
    expected = [links(*question, Search()) for question in asked]
    search = Search(index=build_index(pa.array(SEQUENCES), Search()))
    cold()
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda question: links(*question, search), asked)) == expected


def test_a_second_opinion_leaves_the_cache_alone(cold):
    folder = cold()
    for exhaustive in (True, False):
        groups = np.arange(len(SEQUENCES)) % 2
        found = crossing_links(pa.array(SEQUENCES), groups, 0.5, Search(), exhaustive=exhaustive)
        assert len(found[0]) > 50
    assert not list(folder.rglob("*"))


def test_the_cache_keeps_to_its_limit(cold, monkeypatch):
    folder = cold()
    monkeypatch.setenv("GRIMM_CACHE_GB", "1e-5")
    for start in range(0, 200, 20):
        clusters(SEQUENCES[start : start + 20], 0.5, Search())
    assert 5_000 < sum(file.stat().st_size for file in folder.rglob("*.parquet")) <= 10_000


def test_clusters_nest_as_the_threshold_falls(cold):
    finer = [{sequence} for sequence in SEQUENCES]
    for threshold in (0.9, 0.7, 0.5, 0.45, 0.3):
        cold()
        coarser = partition(np.array(clusters(SEQUENCES, threshold, Search("seeded"))), SEQUENCES)
        assert len(coarser) < len(finer)
        assert all(any(cluster <= other for other in coarser) for cluster in finer)
        finer = coarser


@ENGINES
def test_a_deleted_protein_takes_only_its_own_links(engine):
    rng, search = random.Random(3), Search(engine)
    left, right = protein(rng, 150), protein(rng, 150)
    ends = [mutant(rng, half, 0.2) for half in (left, left, right)]
    assert len(set(clusters([*ends, left + right], 0.5, search))) == 1
    after = clusters(ends, 0.5, search)
    assert after[0] == after[1] != after[2]


@ENGINES
def test_a_new_release_searches_only_its_new_sequences(engine, searched):
    clusters(SEQUENCES[:-5], 0.5, Search(engine))
    assert sum(searched) == 195 * 194 // 2
    clusters(SEQUENCES, 0.5, Search(engine))
    clusters(SEQUENCES[::-1], 0.5, Search(engine))
    assert sum(searched) == 200 * 199 // 2


def test_one_alignment_serves_every_recipe(searched):
    neighbours(SEQUENCES, Search())
    for seed, threshold in enumerate((0.9, 0.5, 0.3)):
        clusters(SEQUENCES[seed:], threshold, Search())
        neighbours(SEQUENCES[seed:], Search(), seed)
    assert sum(searched) == 200 * 199 // 2


def test_two_runs_at_once_search_once(searched):
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: clusters(SEQUENCES, 0.5, Search()), range(2))
    assert first == second
    assert sum(searched) == 200 * 199 // 2


@ENGINES
def test_a_damaged_cache_is_computed_again(engine, cold):
    folder, rng, sequences = cold(), random.Random(4), SEQUENCES[:8]
    expected = clusters(sequences, 0.5, Search(engine))
    [answer] = folder.rglob("answers/*.parquet")
    index = list(folder.rglob("indexes/*.parquet"))
    assert len(index) == 3
    for file in (answer, *index):
        good = file.read_bytes()
        places = rng.sample(range(len(good)), 12)
        flips = [good[:i] + bytes([good[i] ^ 0x11]) + good[i + 1 :] for i in places]
        for damaged in (b"", good[: len(good) // 2], *flips):
            answer.unlink()
            file.write_bytes(damaged)
            assert clusters(sequences, 0.5, Search(engine)) == expected


def changed_grimm(folder, line):
    """A copy of GRIMM with one more line in a file that has no kernel."""
    for name in ("grimm", "schemas"):
        source, skipped = Path(grimm.__file__).parents[1] / name, shutil.ignore_patterns("__pyc*")
        if source.exists():  # a wheel has the schemas inside the package
            shutil.copytree(source, folder / name, ignore=skipped, dirs_exist_ok=True)
    with (folder / "grimm/similarity/pairs.py").open("a") as file:
        file.write(line)


def test_a_kernel_is_compiled_again_when_another_file_changes(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "from grimm.similarity import pairs\nfrom grimm.similarity.kernels import lanes\n"
        "@lanes.kernel\ndef f(): return pairs.CHUNK\nprint(f())"
    )
    for value in (1, 22):  # Python keeps its bytecode of a file of the same size and second
        changed_grimm(tmp_path, f"CHUNK = {value}")
        assert int(subprocess.check_output([sys.executable, script])) == value


KILLED_RUN = """
import itertools, os, sys, pyarrow as pa
from grimm.similarity import Search, shards, single_linkage, workers
workers.CHECKPOINT_SECONDS, propose, count = 0, shards.propose, itertools.count()
shards.propose = lambda *a: propose(*a) if next(count) < 3 else os.kill(os.getpid(), 9)
single_linkage(pa.array(sys.stdin.read().split()), 0.3, Search(sys.argv[1], memory_gb=1e-4))
"""


@ENGINES
def test_a_killed_run_resumes(engine, cold, searched):
    expected = clusters(SEQUENCES, 0.3, Search(engine, memory_gb=TINY))
    everything, folder = len(searched), cold()
    command = ["python", "-c", KILLED_RUN, engine]
    assert subprocess.run(command, input="\n".join(SEQUENCES), text=True).returncode == -9
    assert clusters(SEQUENCES, 0.3, Search(engine, threads=4)) == expected
    assert len(searched) - everything == everything - 3
    assert not list(folder.rglob("unfinished/*"))


def test_dask_gives_the_same_result_though_a_worker_is_killed(cold):
    distributed = pytest.importorskip("distributed")
    expected = clusters(SEQUENCES, 0.3, Search("seeded")), neighbours(SEQUENCES, Search("seeded"))
    cold()
    killed = threading.Event()

    class Killer(distributed.SchedulerPlugin):
        def transition(self, key, start, finish, *args, **kwargs):
            task = cluster.scheduler.tasks.get(key)
            if finish == "processing" and task.processing_on and not killed.is_set():
                killed.set()
                os.kill(workers[task.processing_on.address], signal.SIGKILL)

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **options) as cluster:
        with distributed.Client(cluster) as client:
            workers = client.run(os.getpid)
        cluster.scheduler.add_plugin(Killer())
        search = Search("seeded", memory_gb=TINY, scheduler=cluster.scheduler_address)
        assert (clusters(SEQUENCES, 0.3, search), neighbours(SEQUENCES, search)) == expected
    assert killed.is_set()


@pytest.mark.parametrize(("has", "joins_late"), [("another", False), ("none", True)])
def test_a_dask_worker_without_this_grimm_is_an_error(tmp_path, has, joins_late):
    distributed = pytest.importorskip("distributed")
    changed_grimm(tmp_path, "CHUNK = 1")
    if has == "none":
        (tmp_path / "grimm/__init__.py").write_text("raise ModuleNotFoundError('no grimm')")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with distributed.LocalCluster(n_workers=0, **options) as cluster:
        address = cluster.scheduler_address
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--no-nanny"]
        worker = subprocess.Popen([*command, "--host=127.0.0.1", "--no-dashboard"], cwd=tmp_path)
        try:
            if not joins_late:
                cluster.wait_for_workers(1)
            with pytest.raises(GrimmError, match=r"a worker of .* does not have this GRIMM"):
                clusters(SEQUENCES, 0.3, Search(scheduler=address))
        finally:
            worker.kill()
            worker.wait()


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("GRIMM_THREADS", "many", "GRIMM_THREADS must be a number above 0, not 'many'"),
        ("GRIMM_MEMORY_GB", "0", "GRIMM_MEMORY_GB must be a number above 0"),
        ("GRIMM_SCHEDULER", "nonsense://127.0.0.1", "Dask"),
    ],
)
def test_a_bad_setting_is_named(variable, value, message, monkeypatch):
    monkeypatch.setenv(variable, value)
    with pytest.raises(GrimmError, match=message):
        clusters(SEQUENCES, 0.5, Search())


@pytest.mark.parametrize(
    ("engine", "package"), [("mmseqs", "mmseqs2"), ("diamond", "diamond-aligner")]
)
def test_a_missing_program_gets_its_install_command(engine, package, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(GrimmError, match=f"apt install {package}"):
        clusters(SEQUENCES, 0.5, Search(engine))


@pytest.fixture
def fake_mmseqs(tmp_path, monkeypatch):
    """Install a shell script as mmseqs; $4 is its file of hits."""

    def install(script):
        program = tmp_path / "mmseqs"
        program.write_text(f'#!/bin/sh\n[ "$1" = version ] && echo 1 && exit\n{script}\n')
        program.chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))

    return install


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo no space left >&2; exit 1", "(?s)exited with 1: mmseqs easy-search .*no space left"),
        ("kill -9 $$", r"killed by signal 9 \(out of memory"),
        (r'printf "0\t99\t60\n" > "$4"', "unknown sequence 99"),
        (r'printf "0\t1\t60\n0\t" > "$4"', "cannot read the hits"),
        ("true", "cannot read the hits"),
    ],
)
def test_a_failing_program_leaves_no_result(script, message, fake_mmseqs, cold):
    folder = cold()
    fake_mmseqs(script)
    with pytest.raises(GrimmError, match=message):
        clusters(families(0, 1, 3, (120, 150)), 0.5, Search("mmseqs"))
    assert not [*folder.rglob("indexes/*.parquet"), *folder.rglob("answers/*.parquet")]


@pytest.mark.parametrize("hit", [r"0\t1", r"1\t0"])
def test_a_hit_in_one_direction_links_both(hit, fake_mmseqs):
    fake_mmseqs(rf'printf "{hit}\t60\n" > "$4"')
    assert clusters(families(0, 1, 2, (120, 150)), 0.5, Search("mmseqs")) == [0, 0]
