"""`grimm split`."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any, cast, get_args

from grimm.model.records import one_of, parsed
from grimm.model.version import Version
from grimm.schemas.manifest import FileFormat
from grimm.schemas.recipe import Recipe
from grimm.similarity import Search
from grimm.workflows.locate import PathLike, VersionLike, load

_FILE_NAME = re.compile(r"\.(tsv|csv|txt|tab|gz|clstr|parquet|xlsx)$", re.IGNORECASE)


def split(
    input: PathLike,
    output: PathLike | None = None,
    *,
    labels: PathLike | Sequence[PathLike] | None = None,
    clusters: PathLike | None = None,
    previous: VersionLike | None = None,
    enzyme: PathLike | None = None,
    uniref: PathLike | None = None,
    format: str = "tsv",
    release: str | None = None,
    license: str | None = None,
    credit: str | None = None,
    search: Search | None = None,
    **settings: Any,
) -> Version:
    """Split a file of proteins, and write a snapshot to `output` if one is given.

    `labels` and `clusters` name a column or a file. `settings` are a recipe's keys, such as
    `protocol`, `identity`, `folds` and `seed`; with `previous`, most default to that version's.
    """
    from grimm.snapshot.output import check_output
    from grimm.snapshot.write import write_snapshot
    from grimm.sources.release import read_release
    from grimm.splitting.build import check_recipe, make_version

    files = {"proteins": Path(input)}
    files |= {role: Path(file) for role, file in (("enzyme", enzyme), ("uniref", uniref)) if file}
    for role, given in (("labels", labels), ("clusters", clusters)):
        for name in [given] if isinstance(given, str | Path) else given or []:
            if isinstance(name, Path) or Path(name).is_file() or _FILE_NAME.search(name):
                files[role] = Path(name)
            else:
                settings[role] = name
    if search and search.engine:
        settings.setdefault("engine", search.engine)
    file_format = cast(FileFormat, one_of("format", format, get_args(FileFormat)))
    if output:
        check_output(Path(output), files.values())
    parent = load(previous) if previous else None
    if parent:
        # Protocol and folds are stated, not inherited: they decide which files a user gets.
        own = {"protocol", "folds", "validation_fold", "fresh", *(files.keys() & {"clusters"})}
        settings = parent.record.recipe.model_dump(exclude=own) | settings
    recipe = parsed(Recipe, settings)
    check_recipe(recipe, parent)
    name = release or re.sub(r"\W+", "_", Path(input).name.partition(".")[0]) or "input"

    with ThreadPoolExecutor(1) as meanwhile:  # pandera takes as long to import as a table to read
        meanwhile.map(import_module, ["grimm.schemas.entities", "grimm.schemas.tables"])
        labelled = recipe.needs_default_labels
        source = read_release(name, files, labelled=labelled, license=license, credit=credit)
        version = make_version(source, recipe, recipe.protocol.replace("-", "_"), parent, search)
        del source
    from grimm.schemas.entities import Member
    from grimm.schemas.tables import validated

    validated(Member, version.proteins, split=version.name)
    if output:
        write_snapshot(version, Path(output), file_format)
    return version
