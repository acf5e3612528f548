"""`grimm import`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from grimm.api.locate import PathLike
from grimm.base.errors import GrimmError
from grimm.base.progress import log, progress
from grimm.core.records import one_of, parsed
from grimm.core.version import Version
from grimm.protocols.partitions import PARTITIONS
from grimm.schemas.manifest import FILE_FORMATS
from grimm.schemas.recipe import Recipe
from grimm.schemas.roles import MemberOptions
from grimm.similarity import Search
from grimm.snapshot.layout import ANNOTATIONS
from grimm.snapshot.write import check_output, write_snapshot
from grimm.sources.header import NoRows
from grimm.sources.inputs import Input, Readable, as_input
from grimm.sources.release import Release, lookup_roles, name_after, read_release
from grimm.sources.split_folder import partition_files
from grimm.splitting.importing import PRECEDENCE, PartitionFile, imported_version, version_of_column

_SETTINGS = {"labels", "target", "kind", "mask", "columns", "clusters", "identity", "tanimoto"}


def import_split(
    folder: Readable | None = None,
    output: PathLike | None = None,
    *,
    partition: str | None = None,
    train: Readable | None = None,
    validation: Readable | None = None,
    test: Readable | None = None,
    id: str | None = None,
    sequence: str | Sequence[str] | None = None,
    lookup: Readable | Sequence[Readable] | None = None,
    molecule: str | None = None,
    enzyme: PathLike | None = None,
    ontology: PathLike | None = None,
    format: str = "tsv",
    force: bool = False,
    release: str | None = None,
    license: str | None = None,
    credit: str | None = None,
    search: Search | None = None,
    **settings: Any,
) -> Version:
    """Make a version of a split made elsewhere, and write a snapshot to `output` if given.

    Give a `folder` of `split_<fold>/<partition>` files, or `train` and `test`, or one file or table
    in place of the folder and its column of partitions or folds as `partition`. Every row stays in
    its partition. The clusters, by `identity` and given ids, serve to tell what leaks.
    `settings` are the keys of a recipe that leave the rows as they are, or name members.
    """
    given = {"train": train, "validation": validation, "test": test}
    # One file stands as train until its column is read.
    folds = _folds(folder, given) if partition is None else [{"train": _one_file(folder, given)}]
    members, settings = MemberOptions.parted(settings)
    if unknown := sorted(settings.keys() - _SETTINGS):
        raise GrimmError(f"{unknown[0]}: an import takes only {', '.join(sorted(_SETTINGS))}")
    settings = {
        key: each for key, each in settings.items() if each is not None or key == "identity"
    }
    settings |= {
        "protocol": "imported",
        "engine": search.engine if search else None,
        "folds": len(folds),
        "imported_partitions": [name for name in PARTITIONS if any(name in f for f in folds)],
    }
    recipe = parsed(Recipe, settings)
    file_format = one_of("format", format, FILE_FORMATS)
    if output:
        paths = [file.path for fold in folds for file in fold.values() if file.path]
        check_output(Path(output), paths)
    source = folds[0]["train"].name
    if partition is None and isinstance(folder, str | os.PathLike):
        source = Path(folder).resolve().name.replace(".", "_")
    name = release or name_after(source)
    options: dict[str, Any] = {"id": id, "sequence": sequence, "molecule": molecule}
    options |= {"license": license, "credit": credit, **members}
    lookups = {role: as_input(file) for role, file in lookup_roles(lookup).items()}
    beside = {role: file for role, file in (("enzyme", enzyme), ("ontology", ontology)) if file}
    if partition is None:
        version = imported_version(
            _read(folds, name, beside, lookups, recipe, options), recipe, search
        )
    else:
        files = {"proteins": folds[0]["train"], **beside, **lookups}
        whole = read_release(name, files, selection=recipe, **options)
        version = version_of_column(whole, partition, recipe, search)
    if output:
        write_snapshot(version, Path(output), file_format, force=force)
    return version


def _one_file(file: Readable | None, others: dict[str, Readable | None]) -> Input:
    source = None if file is None else as_input(file)
    is_folder = source and source.path and source.path.is_dir()
    if source is None or is_folder or any(other is not None for other in others.values()):
        raise GrimmError(
            "--partition names a column of one file: give that file, and no folder or other file"
        )
    return source


def _folds(folder: Readable | None, given: dict[str, Readable | None]) -> list[dict[str, Input]]:
    files = {partition: as_input(file) for partition, file in given.items() if file is not None}
    if folder is not None and not files:
        if not isinstance(folder, str | os.PathLike):
            raise GrimmError("name the table's column of partitions or folds with `partition`")
        # Its partition files alone lack the chain's past, or in FASTA the labels.
        if any((Path(folder) / name).exists() for name in ("history.tsv", ANNOTATIONS)):
            raise GrimmError(f"{folder}: is a snapshot already, which every command takes as it is")
        found = partition_files(Path(folder))
        return [{partition: as_input(path) for partition, path in fold.items()} for fold in found]
    if folder is None and "train" in files and "test" in files:
        return [files]
    raise GrimmError("give either a folder, or both --train and --test")


def _read(
    folds: list[dict[str, Input]],
    name: str,
    beside: Mapping[str, PathLike],
    lookups: Mapping[str, Input],
    recipe: Recipe,
    options: dict[str, Any],
) -> Iterator[PartitionFile]:
    """Each file as a release of its own. Those `beside` them are read with the first."""
    first: Release | None = None
    with progress("Reading the split", sum(map(len, folds)), "files") as bar:
        for number, fold in enumerate(folds, 1):
            for partition in (each for each in PRECEDENCE if each in fold):
                files = {"proteins": fold[partition], **lookups, **({} if first else beside)}
                bar.update()
                try:
                    release = read_release(name, files, selection=recipe, **options)
                except NoRows:
                    if partition != "test2" or len(fold) == 2:
                        raise
                    log.info("%s: has no rows.", fold[partition])  # as when every label is known
                    continue
                source = release.origin.sources[0]
                source.role = partition
                if len(folds) > 1:
                    source.name = f"split_{number}/{source.name}"
                first = first or release
                release = replace(release, enzyme=first.enzyme, ontology=first.ontology)
                yield PartitionFile(number, partition, release)
