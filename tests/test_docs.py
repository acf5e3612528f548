"""The docs' commands, queries and examples run as written."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main
from grimm.schemas.params import Params
from projects import dvc, set_params
from proteins import sample
from ruamel.yaml import YAML

import grimm
from grimm.cli import app

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]}
# A new project gets a tenth of the sample and three of its recipes, to keep the builds short.
PRELUDE = f"""
set -euo pipefail
export GIT_AUTHOR_NAME=t GIT_AUTHOR_EMAIL=t@example.org
export GIT_COMMITTER_NAME=t GIT_COMMITTER_EMAIL=t@example.org
grimm() {{
  command grimm "$@" || return
  if [ "$1" = init ]; then python '{ROOT}/scripts/shrink_project.py' "$2" ec random identity_30; fi
}}
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.M | re.S)


def pages_with(language):
    return [page for page in sorted(PAGES) if blocks(page, language)]


def run(command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]


@pytest.fixture(scope="module")
def readme_project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("readme")
    run(["bash", "-c", PRELUDE + "".join(blocks("README.md", "sh"))], folder)
    return folder / "benchmark"


@pytest.fixture
def project(readme_project, tmp_path):
    return shutil.copytree(readme_project, tmp_path / "benchmark")


@pytest.mark.parametrize("page", [page for page in pages_with("sh") if page != "README.md"])
def test_commands_run(project, page):
    run(["bash", "-c", PRELUDE + "".join(blocks(page, "sh"))], project)


def test_the_readme_takes_a_table_of_one_s_own_to_a_score(cli, tmp_path, monkeypatch):
    rows = [f"{p.accession},{p.sequence},class {p.labels[0][0]}" for p in sample("sample_2")[::20]]
    (tmp_path / "my_data.csv").write_text("\n".join(["name,sequence,family", *rows]))
    monkeypatch.chdir(tmp_path)
    commands = re.findall(r"^grimm (.*)", blocks("README.md", "bash")[0], re.M)
    said = [cli(*shlex.split(command, comments=True)).out for command in commands]
    assert "micro F1" in said[-1]
    partitions = {file.stem for file in (tmp_path / "my_split" / "split_5").glob("*.tsv")}
    assert partitions == {"train", "validation", "test1", "test2"}
    assert (tmp_path / "predictions.tsv").read_text().startswith("accession\tprediction")


def test_the_tutorial_s_settings_build_a_project_of_numbers(cli, tmp_path, monkeypatch):
    rows = [f"{p.accession},{p.sequence},{len(p.sequence) / 7}" for p in sample("sample_2")[::20]]
    (tmp_path / "own.csv").write_text("\n".join(["name,sequence,topt", *rows]))
    cli("init", tmp_path / "benchmark")
    monkeypatch.chdir(tmp_path / "benchmark")
    set_params(Path(), **YAML().load(blocks("tutorial.md", "yaml")[0]))
    cli("add-release", "lab_1", "../own.csv", "--drop-samples")
    dvc(Path(), "repro")
    assert len(grimm.load("topt_lab_1").rows["topt"]) == len(rows)


@pytest.mark.parametrize("page", [page for page in pages_with("python") if page != "notebooks.md"])
def test_python_examples_run(project, page):
    """test_notebooks.py runs those that need pandas."""
    code = [block for block in blocks(page, "python") if "pandas" not in block]
    run(["python", "-c", "".join(code)], project)


@pytest.mark.parametrize("page", pages_with("sql"))
def test_queries_answer(readme_project, page):
    for query in blocks(page, "sql"):
        assert len(grimm.sql(query, project=readme_project)), query


@pytest.mark.parametrize("page", pages_with("yaml"))
def test_settings_are_valid(page):
    for block in blocks(page, "yaml"):
        example = YAML().load(block)
        params = Params.model_validate(
            {**YAML().load(ROOT / "params.yaml"), "assessed": [], **example}
        )
        assert example.keys() <= params.model_fields_set


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        target = PAGES[page].parent / path if path else PAGES[page]
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_every_command_has_examples_a_row_in_the_docs_and_a_function(cli):
    commands = typer.main.get_command(app).commands
    table = PAGES["cli.md"].read_text()
    for name in [name for name, command in commands.items() if not command.hidden]:
        assert f"grimm {name}" in cli(name, "--help").out.partition("Examples:")[2]
        function = re.search(rf"^\| `grimm {name}\b.*\| `(\w+)`[^|]*\|$", table, re.M)[1]
        assert callable(getattr(grimm, function))


def test_the_docs_name_every_option():
    text = "".join(path.read_text() for name, path in PAGES.items() if name != "CHANGELOG.md")
    named = set(re.findall(r"(?<![\w-])--?[a-z][a-z0-9-]*", text))
    options = [
        (name, {*option.opts, *option.secondary_opts})
        for name, command in typer.main.get_command(app).commands.items()
        for option in command.params
        if not command.hidden and option.opts[0].startswith("-")
    ]
    assert len(options) > 100
    assert [(name, forms) for name, forms in options if not forms & named] == []


def test_help_loads_nothing_heavy():
    heavy = {"pyarrow", "numpy", "duckdb", "pydantic"}
    code = f"import sys, grimm.cli; print(*{heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "\n"
