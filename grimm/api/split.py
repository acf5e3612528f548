"""`grimm split`."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from grimm.api.locate import PathLike, VersionLike, load
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.core.old_formats import refuse_other_keys, roles_of
from grimm.core.records import one_of, parsed
from grimm.core.version import Version
from grimm.schemas.manifest import FILE_FORMATS
from grimm.schemas.recipe import Recipe
from grimm.schemas.roles import MemberOptions
from grimm.similarity import Search
from grimm.snapshot.write import check_output, write_snapshot
from grimm.sources.inputs import STDIN, Input, Readable, as_input
from grimm.sources.release import lookup_roles, name_after, read_release, stated_terms
from grimm.sources.roles import is_none
from grimm.splitting.build import check_recipe, make_version
from grimm.splitting.chain import inherited_settings

_FILE_NAME = re.compile(
    r"\.(tsv|csv|txt|tab|gz|bz2|xz|zip|clstr|parquet|xlsx|jsonl?|fasta|fa)$", re.IGNORECASE
)


def split(
    input: Readable,
    output: PathLike | None = None,
    *,
    id: str | None = None,
    sequence: str | Sequence[str] | None = None,
    lookup: Readable | Sequence[Readable] | None = None,
    molecule: str | None = None,
    labels: Readable | Sequence[Readable] | None = None,
    mask: Readable | None = None,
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

    `labels`, `mask` and `clusters` name a column or a file; `labels` may also list flag columns.
    `settings` are a recipe's keys, such as `target`, `protocol`, `identity`, `folds` and `seed`,
    and those that name a row's members, such as `smiles`, `new` and `mutants`.
    With `previous`, they default to that version's, and so does the way that the table is read.
    """
    without = ["links"] if is_none(links) else []
    beside = {
        "links": None if without else links,
        "enzyme": enzyme,
        "ontology": ontology,
        "uniref": uniref,
    }
    files = {"proteins": as_input(input)}
    files |= {role: as_input(file) for role, file in beside.items() if file is not None}
    files |= {role: as_input(file) for role, file in lookup_roles(lookup).items()}
    members, settings = MemberOptions.parted(settings)
    for role, given in (("labels", labels), ("mask", mask), ("clusters", clusters)):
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
    stated = {*settings, *files.keys() & {"clusters", "mask"}}
    recipe = parsed(Recipe, (inherited_settings(parent, stated) if parent else {}) | settings)
    _refuse_unused(recipe, settings, files)
    check_recipe(recipe, parent)
    if parent:
        earlier_license, earlier_credit = stated_terms(parent.record.release)
        license, credit = license or earlier_license, credit or earlier_credit
    source = read_release(
        release or name_after(files["proteins"].name),
        files,
        id=id,
        sequence=sequence,
        molecule=molecule,
        selection=recipe,
        labelled=recipe.needs_default_labels and not parent,
        earlier=roles_of(parent) if parent else None,
        license=license,
        credit=credit,
        **members,
    )
    if parent:
        refuse_other_keys(parent, source.table, id, sequence)
    if settings.keys() & {"labels", "target"}:  # the user has said where the labels are now
        without.append("labels")
    source = replace(source, without=without)
    version = make_version(source, recipe, recipe.protocol.replace("-", "_"), parent, search)
    del source  # frees its memory for writing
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


def _refuse_unused(recipe: Recipe, settings: Collection[str], files: Collection[str]) -> None:
    for share, condition in (("test1", recipe.test_where), ("validation", recipe.validation_where)):
        if share in settings and condition is not None:
            raise GrimmError(f"a condition chooses those rows, so there is no use for --{share}")
        if share in settings and not ("test1" in recipe.partitions or recipe.scheme.has_conditions):
            raise GrimmError(
                f"the {recipe.protocol} protocol has no use for --{share}: --folds sets the size "
                "of its test set, and --validation-fold gives it a validation"
            )
    if is_none(recipe.clusters) and (unused := {"clusters", "uniref"}.intersection(files)):
        raise GrimmError(
            f"--{unused.pop()} gives cluster ids, which `clusters: none` leaves unused"
        )
    if "engine" in settings and recipe.identity is None and "identity" in recipe.model_fields_set:
        log.warning("Nothing is aligned under --identity none, so --engine only goes on record.")
