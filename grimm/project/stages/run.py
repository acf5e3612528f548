"""Run one stage of dvc.yaml, or the whole pipeline."""

import os
import subprocess
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from grimm.base.errors import GrimmError
from grimm.project.layout import Project

# Each stage's module and function, and the section of params.yaml that it runs once per key of.
# A module is imported only when its stage runs.
_STAGES = {
    "download": ("sources", "download_release", "downloads"),
    "release": ("sources", "build_release", "releases"),
    "external": ("sources", "check_external", "external"),
    "index": ("index", "build_indexes", None),
    "versions": ("versions", "build_versions", None),
    "assess": ("assess", "assess", None),
    "coding": ("sources", "download_coding", "downloads"),
    "catalog": ("catalog", "finish_catalog", None),
}


def run_stage(stage: str, key: str | None) -> None:
    project = Project.find()
    project.require_upgraded()
    if stage not in _STAGES:
        raise GrimmError(f"there is no stage '{stage}'; the stages are {', '.join(_STAGES)}")
    module, function, section = _STAGES[stage]
    body = getattr(import_module(f"grimm.project.stages.{module}"), function)
    if section is None:
        return body(project)
    # DVC names the running stage as release@KEY, so no user's text has to pass through a shell.
    key = key or os.environ.get("DVC_STAGE", "").partition("@")[2]
    if key not in getattr(project.params, section):
        raise GrimmError(f"params.yaml does not list '{key}' under {section}")
    return body(project, key)


def repro(arguments: Sequence[str] = (), *, project: str | Path | None = None) -> None:
    """Run `dvc repro` with this GRIMM, whether or not its environment is activated."""
    found = Project.find(project)
    found.require_upgraded()
    _ = found.params  # DVC would skip a release whose name YAML reads as a number
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    command = [sys.executable, "-m", "dvc", "repro", *arguments]
    if subprocess.run(command, cwd=found.root, env=os.environ | {"PATH": path}).returncode:
        raise GrimmError(f"{found.root}: the build stopped; the cause is printed above")
