"""What differs on Windows or a Mac. `.ci/try-platforms` also runs these tests under Wine."""

import ast
import errno
import io
import os
import subprocess
import sys
from pathlib import Path

import pytest
from proteins import families, write_table

import grimm
from grimm.cli import main
from grimm.project.layout import TEMPLATE, Project

SQL = [sys.executable, "-P", "-m", "grimm", "sql", "--format", "csv", "--version"]


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    folder = tmp_path_factory.mktemp("platforms")
    write_table(folder / "in.tsv", families(4, 4))
    grimm.split(folder / "in.tsv", folder / "split", identity=None)
    return str(folder / "split")


@pytest.fixture
def new_project(tmp_path, monkeypatch):
    """Enough of a project for `add-release`, made without git."""
    for name in ("params.yaml", "dvc.yaml"):
        (tmp_path / name).write_bytes((TEMPLATE / name).read_bytes())
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_no_text_is_left_to_the_platforms_encoding():
    def is_left(call):
        keywords = {keyword.arg for keyword in call.keywords}
        method = getattr(call.func, "attr", None)
        is_text = method in ("read_text", "write_text") and len(call.args) == (method[0] == "w")
        return (is_text or "text" in keywords) and not keywords & {"encoding", "errors"}

    assert not [
        f"{file}:{node.lineno}"
        for file in Path(grimm.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and is_left(node)
    ]


@pytest.mark.parametrize("name", ["con", "aux", "nul", "com1"])
def test_no_release_is_named_after_a_device(new_project, name):
    write_table(new_project / "in.tsv", families(4, 4))
    with pytest.raises(grimm.GrimmError, match="Windows cannot have a folder"):
        grimm.add_release(name, "in.tsv")
    assert grimm.add_release(f"{name}_1", "in.tsv") == f"{name}_1"


def test_a_stored_path_has_forward_slashes(new_project, tmp_path_factory):
    inside, outside = new_project / "maps", tmp_path_factory.mktemp("outside")
    for release, folder in (("2024_01", inside), ("2024_02", outside)):
        folder.mkdir(exist_ok=True)
        (folder / "ids.tab").touch()
        grimm.add_release(release, uniref=folder / "ids.tab")
    first, second = Project.find().params.downloads.values()
    assert first.uniref == "./maps/ids.tab"
    assert "\\" not in second.uniref and (outside / "ids.tab").samefile(second.uniref)


def test_files_whose_names_differ_in_case_are_stored_under_two_names(new_project):
    proteins = families(4, 4)
    Path("a").mkdir()
    write_table(Path("a/Data.tsv"), proteins)
    Path("data.tsv").write_text("".join(f"{p.accession}\t{p.accession}\n" for p in proteins))
    grimm.add_release("mine", "a/Data.tsv", clusters="data.tsv")
    assert len({path.name.lower() for path in Path("data/sources/mine").iterdir()}) == 2


def test_a_missing_folder_with_a_colon_is_not_taken_for_a_revision(cli, tmp_path):
    missing = tmp_path / ("split" if tmp_path.drive else "C:split")
    assert (
        "there is no such snapshot folder"
        in cli("sql", "FROM train", "--version", missing, code=2).err
    )


def test_a_query_is_not_expanded_and_its_result_is_utf8_with_plain_line_ends(snapshot):
    query = "SELECT $$β$$ AS x"
    done = subprocess.run([*SQL, snapshot, query], capture_output=True)
    assert done.stdout.decode() == "x\nβ\n", done.stderr


def test_a_closed_pipe_is_no_error(snapshot):
    command = [*SQL, snapshot, "FROM range(200000)"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as query:
        assert query.stdout.readline() == b"range\n"
        query.stdout.close()
        assert b"error" not in query.stderr.read().lower()
    assert query.returncode == 0


@pytest.mark.parametrize(("cause", "code"), [(errno.EINVAL, 0), (errno.ENOSPC, 2)])
def test_windows_error_for_a_closed_pipe_is_told_from_a_full_disk(
    snapshot, monkeypatch, cause, code
):
    class Failing(io.FileIO):
        def write(self, _):
            raise OSError(cause, os.strerror(cause))

    with Failing(os.devnull, "w") as stdout, pytest.raises(SystemExit) as stop:
        monkeypatch.setattr(sys, "stdout", stdout)
        main(["sql", "SELECT 1", "--version", snapshot])
    assert (stop.value.code or 0) == code


def test_an_output_that_another_program_holds_is_named_and_kept(
    cli, snapshot, tmp_path, monkeypatch
):
    def refuse(draft, path):
        raise PermissionError(errno.EACCES, "Access is denied", str(draft))

    command = ("baseline", snapshot, "-o", output := tmp_path / "predictions.tsv")
    cli(*command)
    before = output.read_bytes()
    if os.name != "nt":
        monkeypatch.setattr(Path, "replace", refuse)
    with output.open("rb"):
        error = cli(*command, code=2).err
    assert f"error: {output}: " in error and "another program has it open" in error
    assert output.read_bytes() == before
