import json
import os
import shutil
import sys
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import pytest
from projects import dvc, git, set_params
from proteins import evolve, random_release, write_table
from servers import closed_network

import grimm
from grimm.cli import main

SHARED = Path(__file__).parents[2] / "shared"
# These start first, so that the workers finish together. The first compiles the kernels for all,
# while the other worker runs the next few, which need none.
FIRST = (
    "similarity remote service_faults readers flatfile_fuzz split chain "
    "pipeline similarity_runs stored_formats docs catalog real_data accidents uniprot_project "
    "diff report bound_judged table1 evaluate bound evaluate_project"
)


def pytest_collection_modifyitems(items):
    place = {f"test_{name}.py": number for number, name in enumerate(FIRST.split())}
    items.sort(key=lambda item: place.get(item.path.name, len(place)))


def pytest_addoption(parser):
    parser.addoption("--cold", action="store_true", help="Give every command a new interpreter.")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("../shared is absent")
    return SHARED / "data"


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory, pytestconfig):
    """Stay off the network and out of the user's cache, and let DVC's stages find this Python."""
    os.environ["GRIMM_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    # Hundreds of commands run, and none should compile the same modules again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["HF_HUB_OFFLINE"] = "1"
    os.environ["DVC_SITE_CACHE_DIR"] = str(tmp_path_factory.mktemp("dvc"))
    installed = str(Path(sys.executable).parent)
    programs = nullcontext(installed)
    if hasattr(os, "fork") and not pytestconfig.getoption("cold"):
        from warm import warm_programs

        programs = warm_programs()
    with closed_network(), programs as first:
        os.environ["PATH"] = os.pathsep.join([first, installed, os.environ["PATH"]])
        yield


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Run a command in this process, and check its exit code."""

    def run(*arguments, code=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        ran = Ran(stop.value.code or 0, *capsys.readouterr())
        assert ran.code == code, ran.out + ran.err
        return ran

    return run


@pytest.fixture(scope="session")
def built_project(tmp_path_factory, environment):
    """Two small releases under two recipes, built and committed."""
    root = grimm.init(tmp_path_factory.mktemp("built") / "project")
    first = random_release(seed=1)
    write_table(root / "r1.tsv", first)
    write_table(root / "r2.tsv", evolve(first, seed=2))
    set_params(
        root,
        releases={
            "r1": {"source": "r1.tsv", "previous": "none"},
            "r2": {"source": "r2.tsv", "previous": "r1"},
        },
        recipes={"ec": {"folds": 3}, "published": {"protocol": "per-label", "fresh": True}},
        assessed=["ec"],
    )
    dvc(root, "repro")
    git(root, "add", "-A")
    git(root, "commit", "-m", "Build")
    return root


@pytest.fixture
def project(built_project, tmp_path, monkeypatch):
    """A copy of the built project, as the current folder. Its path is an awkward one."""
    root = tmp_path / "it's [my] project"
    shutil.copytree(built_project, root)
    monkeypatch.chdir(root)
    return root
