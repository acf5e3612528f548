"""The commands as functions. Each imports only what it needs, for the sake of start-up time."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast, get_args

import pyarrow as pa

from grimm.errors import CheckFailed, GrimmError
from grimm.locate import PathLike, VersionLike, load, load_nearest, project_slot
from grimm.project.layout import Project
from grimm.records import parsed
from grimm.schemas.manifest import FileFormat, Manifest, Molecule
from grimm.schemas.recipe import Recipe, parse_identity
from grimm.similarity import Search
from grimm.version import Version

if TYPE_CHECKING:
    import duckdb

    from grimm.changes.compare import Diff
    from grimm.leakage import Audit
    from grimm.snapshot.verify import Verdict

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
    from grimm.release import read_release
    from grimm.snapshot.write import check_output, write_snapshot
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
    file_format = cast(FileFormat, _one_of("format", format, get_args(FileFormat)))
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


def versions(*, project: PathLike | None = None) -> list[dict[str, Any]]:
    """The project's built versions, oldest release first."""
    from grimm.catalog.query import run_query
    from grimm.project.pins import read_pins

    found = Project.find(project)
    pins = read_pins(found)
    order = {slot.name: place for place, slot in enumerate(found.slots())}
    rows = sorted(run_query(found, "FROM split").to_pylist(), key=lambda row: order[row["name"]])
    return [{**row, "pinned": row["name"] in pins} for row in rows]


def sql(query: str, *, project: PathLike | None = None) -> pa.Table:
    """The result of one SELECT statement on the project's catalog."""
    from grimm.catalog.query import run_query

    return run_query(Project.find(project), query)


def connect(*, project: PathLike | None = None) -> "duckdb.DuckDBPyConnection":
    """A read-only DuckDB connection to the project's catalog."""
    from grimm.catalog import query

    return query.connect(Project.find(project))


def show(name: str, *, project: PathLike | None = None) -> dict[str, pa.Table]:
    """Titled tables about an accession, a label or a cluster."""
    from grimm.catalog.lookup import look_up

    return look_up(Project.find(project), name)


def diff(
    a: VersionLike,
    b: VersionLike,
    *,
    enzyme: PathLike | None = None,
    project: PathLike | None = None,
) -> "Diff":
    """What changed from `a` to `b`. An ENZYME file tells renumberings from new annotations."""
    from grimm.changes.compare import Diff

    transfers = None
    if enzyme:
        from grimm.renumbering import transfers_of
        from grimm.sources.enzyme import read_enzyme

        transfers = transfers_of(read_enzyme(Path(enzyme)))
    with ThreadPoolExecutor(2) as pool:
        old, new = pool.map(lambda version: load(version, project=project), (a, b))
    return Diff(old, new, transfers)


def export(
    version: VersionLike,
    output: PathLike,
    *,
    format: str = "tsv",
    molecule: str = "protein",
    project: PathLike | None = None,
) -> Manifest:
    """Write a snapshot. A project's version gets its digest pinned."""
    from grimm.project.export import export_version
    from grimm.snapshot.write import check_output, write_snapshot

    file_format = cast(FileFormat, _one_of("format", format, get_args(FileFormat)))
    nucleotides = _one_of("molecule", molecule, get_args(Molecule)) == "nucleotide"
    check_output(Path(output))
    if located := project_slot(version, project):
        return export_version(*located, Path(output), file_format, nucleotides)
    loaded = load(version, project=project)
    if nucleotides and loaded.record.molecule != "nucleotide":
        raise GrimmError(f"{version}: holds no coding sequences; export them from its project")
    # The new files get new checksums, so they must not vouch for a faulty snapshot.
    is_snapshot = isinstance(version, str | Path) and Path(version).is_dir()
    if is_snapshot and (faults := verify(str(version), align=False).faults):
        raise CheckFailed(f"{version}: {faults[0]}")
    git = loaded.record.git if isinstance(loaded.record, Manifest) else None
    return write_snapshot(loaded, Path(output), file_format, git)


def unpin(version: str, *, project: PathLike | None = None) -> None:
    """Let a published version's digest change."""
    from grimm.project.pins import lift_pin

    lift_pin(Project.find(project), version)


def check_servers(*, project: PathLike | None = None) -> Sequence[tuple[str, bool, str]]:
    """For each service: its name, whether it behaved as expected, and what it answered."""
    from grimm import remote
    from grimm.schemas.download import Servers

    found = Project.find(project) if project else Project.around()
    return remote.check_servers(found.params.servers if found else Servers())


def verify(snapshot: PathLike, *, align: bool = True, search: Search | None = None) -> "Verdict":
    """Check a snapshot's checksums, digest and rules, and with `align` its bound on identity."""
    from grimm.snapshot.verify import verify_snapshot

    return verify_snapshot(Path(snapshot), (search or Search()) if align else None)


def nearest(
    version: VersionLike, *, search: Search | None = None, project: PathLike | None = None
) -> pa.Table:
    """For each fold and held-out protein: `train_accession`, `identity` and `bits`."""
    return load_nearest(version, load(version, project=project), search, project)[0]


def audit(
    version: VersionLike | None = None,
    *,
    train: PathLike | None = None,
    test: PathLike | None = None,
    max_identity: float | str | None = None,
    search: Search | None = None,
    project: PathLike | None = None,
) -> "Audit":
    """What the test proteins share with train, in a version or in any two files."""
    from grimm.leakage import audit_files, audit_rows

    try:
        limit = parse_identity(max_identity)
    except ValueError as cause:
        raise GrimmError(f"max identity: {cause}") from None
    if version is None and train and test:
        return audit_files(Path(train), Path(test), limit, search or Search())
    if version is None or train or test:
        raise GrimmError("give either a version, or both --train and --test")
    loaded = load(version, project=project)
    found = load_nearest(version, loaded, search, project)
    return audit_rows(loaded.proteins, loaded.partitions, *found, limit)


def _one_of(setting: str, value: str, choices: tuple[str, ...]) -> str:
    if value.lower() not in choices:
        raise GrimmError(f"{setting}: '{value}' is not one of {', '.join(choices)}")
    return value.lower()
