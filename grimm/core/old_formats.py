"""What earlier releases stored, in today's terms: format 1 is 0.1.0's, and format 2 is 0.2.0's.

`project/upgrade.py` converts a whole project.
"""

import hashlib
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import BaseModel

from grimm.base.arrays import positions
from grimm.base.errors import GrimmError
from grimm.base.files import sha256
from grimm.base.progress import log
from grimm.core.records import parsed, read_record, stated_format
from grimm.core.table import Table
from grimm.core.version import Version
from grimm.schemas.manifest import Sha256, VersionRecord
from grimm.schemas.recipe import Recipe
from grimm.schemas.roles import Member, Roles
from grimm.schemas.stored import (
    SplitInputs,
    StoredFiles,
    StoredVersion,
    split_sources,
    stated_settings,
)

_DEFAULT_IDENTITY = 0.5
_EC_LEVELS = ("accuracy_level_1", "accuracy_level_2", "accuracy_level_3", "accuracy")
# A stratum of the curve with fewer clusters is too small to read.
_ENOUGH_CLUSTERS = 10
_EXTERNAL_NOTE = re.compile(rb'\{\s*"proteins": \d+,\s*"sha256": "[0-9a-f]{64}"\s*\}\s*')


def params(document: Any, pipeline: int) -> Any:
    """The params.yaml of that pipeline as today's."""
    if pipeline == 1 and isinstance(document, dict):
        document.pop("algorithms", None)
    return document


def is_external_note(path: Path) -> bool:
    """Whether it is the note in which formats 1 and 2 kept an external test set's checksum."""
    return path.is_file() and _EXTERNAL_NOTE.fullmatch(path.read_bytes()) is not None


class _Version1(BaseModel):
    """version.json in format 1, whose sequences lie in the release's files."""

    format_version: Literal[1]
    record: VersionRecord
    release_files: dict[str, Sha256]
    files: dict[str, Sha256]


def version_record(content: Any, path: Path, asked: Recipe | None) -> StoredVersion:
    """Format 1's version.json. `asked` is the recipe of that name in params.yaml."""
    stored = parsed(_Version1, content, str(path))
    record, recipe = stored.record, stored.record.recipe
    # A recipe that named no identity got the default one where its release had no cluster ids.
    if asked and asked.identity is None and "identity" not in asked.model_fields_set:
        by_identity = recipe.clusters.lower() == "none" or "no cluster ids" in str(record.notes)
        if by_identity and recipe.identity == _DEFAULT_IDENTITY:
            recipe = recipe.model_copy(update={"identity": None})
    inputs = SplitInputs(
        recipe=stated_settings(recipe),
        sources=split_sources({source.role: source.sha256 for source in record.release.sources}),
        parent=record.parent.digest if record.parent else None,
    )
    return StoredVersion(
        format_version=1, record=record, inputs=inputs, pipeline=1, files=stored.files
    )


def version_rows(
    folder: Path, release_folder: Path, read_checked: Callable[..., pa.Table]
) -> tuple[pa.Table, pa.ChunkedArray, list[pa.ChunkedArray]]:
    """The members, the sequences and each fold's partitions of a version in format 1."""
    stored = read_record(_Version1, folder / "version.json")
    members = read_checked(folder, stored.files, "member", ["accession", "labels", "cluster"])
    source = read_checked(
        release_folder, stored.release_files, "proteins", ["accession", "sequence"]
    )
    sequences = source["sequence"].take(positions(members["accession"], source["accession"]))
    names = read_checked(folder, stored.files, "assignment", ["partition"])["partition"]
    folds = [names.slice(start, len(members)) for start in range(0, len(names), len(members))]
    return members, sequences, folds


def release_rows(proteins: pa.Table) -> tuple[Roles, pa.Table, pa.ChunkedArray]:
    """The roles, cells and lines of a release in format 1 or 2, which had GRIMM's column names."""
    roles = Roles(id="accession", members=[Member(column="sequence")])
    return roles, proteins, proteins["source_line"]


def roles_of(version: Version) -> Roles:
    """Formats 1 and 2 did not record roles, but their recipes name some."""
    record = version.record
    return record.roles or Roles(target=record.recipe.target_columns, kind=record.label_kind)


def had_cluster_ids(version: Version) -> bool:
    if roles := version.record.roles:
        return roles.clusters is not None
    # A cluster without a given id is named after its first member.
    return not pc.all(pc.starts_with(version.table["cluster"], "linked_")).as_py()


def refuse_other_keys(parent: Version, table: Table, id: str | None, sequence: object) -> None:
    """Without recorded roles, only the parent's rows tell that it was read by other columns."""
    if parent.record.roles:
        return
    had_ids = not pc.all(pc.starts_with(parent.proteins["accession"], "seq_")).as_py()
    roles, carried = table.roles, parent.columns.column_names
    for option, given, differs in (
        ("--id", id, roles.id in carried or (had_ids and roles.id is None)),
        ("--sequence", sequence, roles.sequence in carried),
    ):
        if differs and not given:
            raise GrimmError(
                f"{table.place}: {parent.name} was read with another {option} than this table "
                f"would be, and did not record which. Give {option}"
            )


def manifest(content: Any) -> Any:
    """Format 1 carried no columns, and its only nucleotides were coding sequences."""
    if stated_format(content) == 1:
        content |= {"columns": [], "coding": content.get("molecule") == "nucleotide"}
    return content


def nearest_record(path: Path, lock: Path) -> StoredFiles | None:
    """A record for format 1's nearest-train table, whose checksum only dvc.lock has."""
    if not path.is_file() or not lock.is_file():
        return None
    content = path.read_bytes()
    if hashlib.md5(content, usedforsecurity=False).hexdigest().encode() not in lock.read_bytes():
        log.warning("%s is left out: it is not the file that %s names", path, lock.name)
        return None
    about = json.loads(pq.read_schema(pa.BufferReader(content)).metadata[b"grimm"])
    return StoredFiles(inputs="", about=about, files={path.name: sha256(path)})


def baselines_record(path: Path, digest: str) -> StoredFiles | None:
    """A record for format 1's only baseline, if it was scored on the rows with that digest."""
    if not path.is_file() or digest.encode() not in path.read_bytes():
        return None
    return StoredFiles(inputs="", about={"digest": digest}, files={path.name: sha256(path)})


def evaluation(content: dict[str, Any], path: Path) -> dict[str, Any]:
    """Figures keep their values. One whose definition has changed loses today's name."""
    if content.get("format_version") == 1:
        try:
            content = _evaluation_1(content)
        except (KeyError, TypeError, AttributeError, ValueError):
            raise GrimmError(f"{path}: not a whole result of format version 1") from None
    if content.get("format_version") in (1, 2):
        content |= {"novelty_auroc": None, "novelty_auroc_unmatched": content.get("novelty_auroc")}
    return content


def _evaluation_1(stored: dict[str, Any]) -> dict[str, Any]:
    partitions = {}
    for name, scores in stored["partitions"].items():
        # Accuracy was CARE's, which is today's too unless calls tied.
        renamed = {
            part: {
                new: figure
                for metric, figure in scores[part].items()
                for new in _names(metric, stored["tied"] > 0)
            }
            for part in ("metrics", "by_fold")
        }
        partitions[name] = scores | renamed
    curve = stored["curve"]
    if curve:
        strata = {
            part: [each | {"enough": each["clusters"] >= _ENOUGH_CLUSTERS} for each in curve[part]]
            for part in ("bins", "sweep")
        }
        # The lowest bin was that of the proteins without a relative.
        *bins, lowest = strata["bins"]
        curve = curve | strata | {"bins": bins, "no_relative": lowest, "area_of_all_bins": True}
    changed = {"kind": "labels", "metric": "micro_f1"}
    return stored | changed | {"partitions": partitions, "curve": curve}


def _names(metric: str, tied: bool) -> list[str]:
    if metric not in _EC_LEVELS:
        return [metric]
    return [f"care_{metric}"] if tied else [metric, f"care_{metric}"]
