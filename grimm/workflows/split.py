"""`grimm split`."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, cast

from grimm.base.errors import GrimmError
from grimm.catalog.validation import validate_versions
from grimm.model.records import one_of, parsed
from grimm.model.version import Version
from grimm.schemas.manifest import FILE_FORMATS
from grimm.schemas.recipe import Recipe
from grimm.similarity import Search
from grimm.snapshot.output import check_output
from grimm.snapshot.write import write_snapshot
from grimm.sources.inputs import STDIN, Input, Readable, as_input
from grimm.sources.read_release import read_release
from grimm.sources.release import name_after, stated_terms
from grimm.splitting.build import check_recipe, make_version
from grimm.workflows.locate import PathLike, VersionLike, load

_FILE_NAME = re.compile(
    r"\.(tsv|csv|txt|tab|gz|bz2|xz|zip|clstr|parquet|xlsx|jsonl?)$", re.IGNORECASE
)


def split(
    input: Readable,
    output: PathLike | None = None,
    *,
    id: str | None = None,
    sequence: str | None = None,
    molecule: str | None = None,
    labels: Readable | Sequence[Readable] | None = None,
    clusters: Readable | None = None,
    links: Readable | None = None,
    previous: VersionLike | None = None,
    enzyme: PathLike | None = None,
    ontology: PathLike | None = None,
    uniref: PathLike | None = None,
    format: str = "tsv",
    force: bool = False,
    release: str | None = None,
    license: str | None = None,
    credit: str | None = None,
    search: Search | None = None,
    **settings: Any,
) -> Version:
    """Split a file, an Arrow table or a data frame, and write a snapshot to `output` if given.

    `labels` and `clusters` name a column or a file; `labels` may also list one-hot columns.
    `settings` are a recipe's keys, such as `target`, `protocol`, `identity`, `folds` and `seed`.
    With `previous`, most default to that version's.
    """
    beside = {"links": links, "enzyme": enzyme, "ontology": ontology, "uniref": uniref}
    files = {"proteins": as_input(input)}
    files |= {role: as_input(file) for role, file in beside.items() if file is not None}
    for role, given in (("labels", labels), ("clusters", clusters)):
        file, columns = _file_and_columns(role, given)
        if file:
            files[role] = file
        if columns:
            settings[role] = columns if len(columns) > 1 else columns[0]
    if search and search.engine:
        settings.setdefault("engine", search.engine)
    file_format = one_of("format", format, FILE_FORMATS)
    if output:
        check_output(Path(output), [file.path for file in files.values() if file.path])
    parent = load(previous) if previous else None
    inherited = _inherited(parent.record.recipe, settings, files) if parent else {}
    recipe = parsed(Recipe, inherited | settings)
    check_recipe(recipe, parent)
    if parent:
        earlier_license, earlier_credit = stated_terms(parent.record.release)
        license, credit = license or earlier_license, credit or earlier_credit
    has_terms = "ontology" in files or (parent is not None and len(parent.terms) > 0)
    source = read_release(
        release or name_after(files["proteins"].name),
        files,
        id=id,
        sequence=sequence,
        molecule=molecule,
        selection=recipe,
        labelled=recipe.needs_default_labels and not has_terms,
        license=license,
        credit=credit,
    )
    version = make_version(source, recipe, recipe.protocol.replace("-", "_"), parent, search)
    del source  # frees its memory for writing
    validate_versions(version)
    if output:
        write_snapshot(version, Path(output), file_format, force=force)
    return version


def _file_and_columns(
    role: str, given: Readable | Sequence[Readable] | None
) -> tuple[Input | None, list[str]]:
    """What an option names. Text is a column's name unless it is, or looks like, a file's."""
    if given is None:
        return None, []
    files, columns = [], []
    for each in given if isinstance(given, list | tuple) else [given]:
        if isinstance(each, str) and not _names_a_file(each):
            columns.append(each)
        else:
            files.append(as_input(cast(Readable, each)))
    if len(files) > 1:
        raise GrimmError(f"{role}: {files[0]} and {files[1]} are both files; give only one")
    return (files[0] if files else None), columns


def _names_a_file(name: str) -> bool:
    # Not is_file(), which a pipe is not.
    exists = Path(name).exists() and not Path(name).is_dir()
    return exists or name == STDIN or _FILE_NAME.search(name) is not None


def _inherited(
    earlier: Recipe, settings: Collection[str], files: Collection[str]
) -> dict[str, Any]:
    """The settings that a continued split takes from its parent."""
    # Protocol and folds are stated, not inherited: they decide which files a user gets.
    own = {"protocol", "folds", "validation_fold", "fresh", "imported_partitions"}
    if "clusters" in files:
        own.add("clusters")
    if "target" in settings or "labels" in settings:
        own |= {"target", "labels"}
    if isinstance(earlier.columns, list):  # the next release may lack one of them
        own.add("columns")
    return earlier.model_dump(exclude=own)
