"""The stage that checks an external test set, and leaves a note of its checksum.

DVC takes no list of files as a dependency, so later stages depend on the notes' folder.
"""

import re
from pathlib import Path

from grimm.base.errors import GrimmError
from grimm.base.files import sha256, write_json
from grimm.core.table import Table
from grimm.evaluation.truth import Truth, recipe_column, truth_of
from grimm.project.layout import Project
from grimm.sources.roles import read_sequences

_NOTE = re.compile(rb'\{\s*"proteins": \d+,\s*"sha256": "[0-9a-f]{64}"\s*\}\s*')


def check_external(project: Project, name: str) -> None:
    path = project.root / project.params.external[name]
    if not path.is_file():
        raise GrimmError(f"external.{name}: {path} is not a file")
    note = project.external_file(name)
    if note.exists() and not _is_note(note):
        raise GrimmError(f"{note}: the build needs this name for a note on {name}; move it away")
    truth = _truth(project, read_sequences(path))
    proteins = len(truth.proteins) + len(truth.unlabelled)
    write_json(note, {"proteins": proteins, "sha256": sha256(path)})


def _truth(project: Project, table: Table) -> Truth:
    """From the column that a recipe names as its target, or else from a usual one."""
    for recipe in project.params.recipes.values():
        if column := recipe_column(table, recipe):
            kind = recipe.kind or ("number" if recipe.target else None)
            return truth_of(table, column, kind, sequences=True)
    return truth_of(table, sequences=True)


def remove_unlisted_notes(project: Project) -> None:
    """Users keep the test sets themselves in the same folder, so nothing else may be removed."""
    for path in project.external_folder.glob("*.json"):
        if path.stem not in project.params.external and _is_note(path):
            path.unlink()


def _is_note(path: Path) -> bool:
    return path.is_file() and _NOTE.fullmatch(path.read_bytes()) is not None
