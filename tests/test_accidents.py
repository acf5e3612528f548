"""Kills, interrupts, full disks and races."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time

import pytest
from projects import dvc, file_bytes, git
from proteins import evolve, families, random_release, write_table

import grimm

# Dies at the nth change to the file system, as `kill -9` or Ctrl-C would make it.
DYING = """
import os, signal, sys
from grimm.cli import main
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
left, fatal = int(sys.argv[1]), int(sys.argv[2])
def hook(event, arguments):
    global left
    writes = event == "open" and isinstance(arguments[1], str) and "w" in arguments[1]
    if writes or event in ("os.rename", "os.remove", "os.rmdir"):
        left -= 1
        if left == 0:
            os.kill(os.getpid(), fatal)
sys.dont_write_bytecode = True
sys.addaudithook(hook)
main(sys.argv[3:])
"""
WITH_NO_ROOM = """
import resource
from grimm.cli import main
resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500))
main()
"""


def dying(step, *arguments, by=signal.SIGKILL):
    command = ["python", "-c", DYING, step, int(by), *arguments]
    return subprocess.run(list(map(str, command)), capture_output=True, text=True)


def built_bytes(project):
    files = file_bytes(project / "data").items()
    folders = ("releases", "index", "versions", "nearest")
    return {n: content for n, content in files if n.startswith(folders) and ".draft" not in n}


def test_a_snapshot_is_old_or_new_wherever_the_kill_lands(tmp_path):
    table, out = write_table(tmp_path / "in.tsv", families(4, 1)), tmp_path / "out"
    settings = {"identity": None, "folds": 1}
    old = grimm.split(table, tmp_path / "old", seed=1, **settings).digest
    new = grimm.split(table, previous=None, **settings).digest
    seen = set()
    for step in (2, 6, 11, 12, 13, 14, 16):
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(tmp_path / "old", out)
        options = ["--identity", "none", "--folds", 1, "--force"]
        died = dying(step, "split", table, "-o", out, *options)
        assert died.returncode == -signal.SIGKILL
        seen.add(grimm.verify(out).ok and grimm.load(out).digest if out.exists() else None)
        grimm.split(table, out, force=True, **settings)
        assert grimm.load(out).digest == new
        assert {path.name for path in tmp_path.iterdir()} == {"in.tsv", "old", "out"}
    assert seen - {None} == {old, new}


def test_stages_killed_at_any_write_reach_the_same_bytes(cli, project):
    expected, rng = built_bytes(project), random.Random(0)
    stages = [["release", "r2"], ["index"], ["versions"], ["assess"], ["catalog"]]
    for stage, writes in zip(stages, (10, 6, 20, 12, 4), strict=True):
        for step in rng.sample(range(1, writes + 1), 2):
            output = {"index": "index", "versions": "versions", "assess": "nearest"}.get(stage[0])
            shutil.rmtree(project / "data" / str(output) / "r2", ignore_errors=True)
            (project / "data" / "grimm.duckdb").unlink(missing_ok=True)
            assert dying(step, "stage", *stage).returncode == -signal.SIGKILL
        cli("stage", *stage)
    assert built_bytes(project) == expected
    assert not git(project, "status", "--porcelain")


def test_a_build_killed_again_and_again_reaches_the_same_digests(project, tmp_path, monkeypatch):
    monkeypatch.setenv("GRIMM_CACHE", str(tmp_path / "cache"))
    expected, rng = grimm.versions(), random.Random(1)
    git(project, "clean", "-fdxq")
    (project / "dvc.lock").unlink()
    for _ in range(3):
        command = [sys.executable, "-m", "dvc", "repro"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, process_group=0) as build:
            stages = (line for line in build.stdout if line.startswith(b"> python"))
            for _ in range(rng.randint(1, 2)):
                next(stages)
            # Hold DVC still, so that the kill lands in GRIMM and not in DVC's writing of dvc.lock.
            time.sleep(0.05)
            build.send_signal(signal.SIGSTOP)
            time.sleep(rng.uniform(0, 0.4))
            os.killpg(build.pid, signal.SIGKILL)
    dvc(project, "repro")
    assert grimm.versions() == expected


def test_ctrl_c_leaves_nothing_and_no_traceback(tmp_path):
    table = write_table(tmp_path / "in.tsv", families(4))
    died = dying(4, "split", table, "-o", tmp_path / "out", "--identity", "none", by=signal.SIGINT)
    assert died.returncode == 130
    assert "Traceback" not in died.stderr
    assert list(tmp_path.iterdir()) == [table]


@pytest.mark.parametrize(
    "command",
    [
        ["export", "ec", "-o", "out"],
        ["export", "ec", "-o", "out", "--format", "parquet"],
        ["stage", "release", "r2"],
        ["sql", "SELECT 1"],
    ],
)
def test_a_full_disk_is_one_message_and_loses_nothing(cli, project, command):
    expected = built_bytes(project)
    (project / "data" / "grimm.duckdb").unlink()
    done = subprocess.run(["python", "-c", WITH_NO_ROOM, *command], capture_output=True, text=True)
    assert done.returncode == 2, done.stderr
    assert done.stderr.startswith("error: ")
    assert "File too large" in done.stderr
    assert built_bytes(project) == expected
    assert not git(project, "status", "--porcelain")
    cli(*command)


def test_runs_at_once_both_succeed(project, tmp_path):
    table = write_table(tmp_path / "in.tsv", random_release(7))
    (project / "data" / "grimm.duckdb").unlink()
    split = ["grimm", "split", table, "-o", tmp_path / "out"]
    commands = [split, split, ["grimm", "versions"], ["grimm", "versions"]]
    runs = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
    assert [run.wait() for run in runs] == [0] * 4
    assert grimm.verify(tmp_path / "out").ok


def test_writers_with_different_caches_never_tear_an_output(tmp_path):
    table, out = write_table(tmp_path / "in.tsv", random_release(7)), tmp_path / "out"
    split = ["grimm", "split", table, "-o", out, "--identity", "none", "--json", "--seed"]
    runs = [
        subprocess.Popen(
            [*split, seed],
            env=os.environ | {"GRIMM_CACHE": str(tmp_path / seed)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        for seed in "123"
    ]
    printed = [run.communicate() for run in runs]
    assert sorted(run.returncode for run in runs) == [0, 2, 2]
    assert sum(b"--force" in error for _, error in printed) == 2
    assert grimm.verify(out).ok
    assert grimm.load(out).digest.encode() in b"".join(output for output, _ in printed)


def test_a_snapshot_is_replaced_only_by_its_equal_or_its_successor(cli, tmp_path):
    first = random_release(7)
    table, later = (
        write_table(tmp_path / n, r) for n, r in (("a.tsv", first), ("b.tsv", evolve(first, 8)))
    )
    options = ["-o", tmp_path / "out", "--identity", "none", "--json"]
    digest = cli("split", table, *options).json["digest"]
    assert cli("split", table, *options, "--format", "fasta").json["digest"] == digest
    assert digest[:12] in cli("split", later, *options, code=2).err
    assert cli("split", later, *options, "--previous", tmp_path / "out").json["ancestors"] == [
        digest
    ]
    cli("split", table, *options, code=2)
    assert cli("split", table, *options, "--force").json["digest"] == digest
    (tmp_path / "out" / "notes.txt").touch()
    assert "notes.txt" in cli("split", later, *options, "--force", code=2).err


def test_no_cache_is_needed(cli, project, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("GRIMM_CACHE", str(tmp_path / "file" / "cache"))
    (project / "data" / "grimm.duckdb").unlink()
    cli("split", "r1.tsv", "-o", tmp_path / "out")
    cli("verify", tmp_path / "out")
    cli("versions")
