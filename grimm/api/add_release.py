"""`grimm add-release`."""

import re
import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ruamel.yaml.scalarstring import DoubleQuotedScalarString as Quoted

from grimm.api.locate import PathLike
from grimm.base.arrays import positions
from grimm.base.column_names import CLUSTER_COLUMNS, folded
from grimm.base.errors import GrimmError
from grimm.base.files import is_system_file, lock, sha256, whole_folder, write_parquet
from grimm.base.progress import log
from grimm.core.old_formats import refuse_other_keys, roles_of
from grimm.core.table import Table
from grimm.core.targets import KINDS
from grimm.core.version import Version, free_names
from grimm.project.layout import Project
from grimm.project.params import PARAMS, check_document, read_document, write_document
from grimm.project.releases import release_files
from grimm.remote import announcement, current_release
from grimm.schemas.params import (
    NO_RELEASE,
    OPTIONAL,
    READING,
    ROLES,
    Download,
    Params,
    ReleaseFiles,
    check_name,
)
from grimm.schemas.roles import NONE, MemberOptions
from grimm.snapshot.read import read_snapshot
from grimm.sources.idmapping import write_uniref
from grimm.sources.mutants import wild_type_of
from grimm.sources.release import (
    LOOKUP,
    Release,
    lookup_roles,
    read_release,
    refuse_without_lookups,
    stated_terms,
)
from grimm.sources.roles import is_none, is_unusual, read_sequences, read_target, say_roles
from grimm.splitting.build import check_recipe
from grimm.splitting.chain import had, has, refuse_forgetting
from grimm.splitting.selection import select

_FILES = [role for role in ROLES if role != "proteins"]
_TEXTS = [*READING, "license", "credit"]
_CONTINUED = "continued"
_UNIPROT_RELEASE = re.compile(r"\d{4}_\d\d")
_WINDOWS_DEVICE = re.compile(r"con|aux|nul|prn|(com|lpt)[1-9]")


def add_release(
    name: str,
    file: PathLike | None = None,
    *,
    previous: str | None = None,
    nucleotides: bool = True,
    drop_samples: bool = False,
    project: PathLike | None = None,
    **keys: Any,
) -> str:
    """List a release in params.yaml and return its name.

    With `file`, it and the other files are checked and copied into the project. Without, `name`
    is a UniProt release or "current", and `dvc repro` downloads it. `previous` may be a snapshot
    folder, and so may `file`: the release then continues that snapshot on its own rows.
    `keys` are those of a release in params.yaml, such as `labels`, `molecule` and `license`.
    """
    found = Project.find(project)
    found.require_upgraded()
    path = found.root / PARAMS
    if unknown := sorted(keys.keys() - {*_FILES, *_TEXTS, LOOKUP}):
        raise GrimmError(f"{unknown[0]}: not a setting of a release")
    given = {"proteins": file} | {role: keys.get(role) for role in _FILES}
    named = {role: each for role, each in given.items() if each}
    without = [role for role in OPTIONAL if is_none(named.get(role))]
    files = {role: Path(each) for role, each in named.items() if role not in without}
    lookups = {role: Path(each) for role, each in lookup_roles(keys.get(LOOKUP)).items()}
    files |= lookups
    if file is None and (lookups or any(map(keys.get, READING))):
        raise GrimmError("--id, --sequence and --molecule go with a FILE of sequences")
    if isinstance(sequence := keys.get("sequence"), list) and len(sequence) == 1:
        keys["sequence"] = sequence[0]
    if wild_type := keys.get("wild_type"):
        keys["wild_type"] = wild_type_of(str(wild_type))
    if file and not nucleotides:
        raise GrimmError("--no-nucleotides is for a UniProt download, not for a FILE")
    if file and Path(file).is_dir() and previous:
        raise GrimmError(
            f"{file}: a snapshot as FILE is what the release continues; drop --previous"
        )
    with lock(path), TemporaryDirectory() as scratch:
        snapshot = None
        if file and Path(file).is_dir():
            snapshot = Path(file)
            files["proteins"] = _rows_of(snapshot, Path(scratch), found.params)
            without += ["labels", "links"]  # its rows hold the one, and its clusters the other
        elif previous and previous not in found.params.releases and Path(previous).is_dir():
            snapshot = Path(previous)
        if snapshot and not file:
            raise GrimmError(f"{snapshot}: only a release from a FILE can continue a snapshot")
        previous = NO_RELEASE if snapshot else previous
        document = read_document(path)
        params = check_document(path, document)
        if file is None:
            name, download = _download(found, params, name, files, nucleotides)
            downloads = document["downloads"]
            downloads[Quoted(name)] = download
            downloads.fa.set_block_style()
        _check_new(params, name)
        position, before = _place(params, name)
        if not previous:
            _check_joins_the_chain(params, name, position, before)
        continued = read_snapshot(snapshot) if snapshot else None
        if continued:
            refuse_without_lookups(roles_of(continued), bool(lookups))
        earlier = params.releases.get(previous or before)
        if file and earlier and earlier.ontology and "ontology" not in files:
            # A recipe that continues no version would otherwise take the terms for plain classes.
            files["ontology"] = found.root / earlier.source / earlier.ontology
            log.info("Taking the ontology of %s, %s.", previous or before, earlier.ontology)
        texts = {key: keys.get(key) for key in _TEXTS}
        if file:
            inherited = _stated(earlier, continued, is_its_rows=Path(file).is_dir())
            texts = {
                key: inherited.get(key) if text is None else text for key, text in texts.items()
            }
        texts |= {role: NONE for role in without if role not in files}
        folder = found.source_folder(name) if file else found.download_folder(name)
        names = _stored_names(files) if file else {}
        entry: dict[str, Any] = {
            "source": found.relative(folder),
            "previous": Quoted(previous or before),
            **{role: stored for role, stored in names.items() if role not in lookups},
            **({LOOKUP: [names[role] for role in lookups]} if lookups else {}),
            **({"continues": _CONTINUED} if snapshot else {}),
            **{key: text for key, text in texts.items() if text or text == 0},
        }
        document["releases"].insert(position, Quoted(name), entry)
        for other, release in params.releases.items():
            if drop_samples and release.sample:
                del document["releases"][other]
        before_had = had(continued) if continued else _had(found, previous or before)
        parent_name = continued.name if continued else previous or before
        params = check_document(path, document)
        if file:
            checked = _checked_release(name, files, continued, params, parent_name, before_had)
            _store_sources(folder, checked, files, snapshot)
        else:
            has_uniref = params.downloads[name].uniref != NONE
            refuse_forgetting(parent_name, before_had, without + ["clusters"] * has_uniref)
        write_document(path, document)
    return name


def _check_new(params: Params, name: str) -> None:
    try:
        check_name(name)
    except ValueError as cause:
        raise GrimmError(str(cause)) from None
    if _WINDOWS_DEVICE.fullmatch(name):
        raise GrimmError(
            f"Windows cannot have a folder named '{name}'; give the release another name"
        )
    if name in params.releases:
        raise GrimmError(f"the release {name} is already in {PARAMS}")


def _check_joins_the_chain(params: Params, name: str, position: int, before: str) -> None:
    """A release that comes before another is not continued by it, unless the user says so."""
    later = (
        list(params.releases.items())[position:]
        if before == NO_RELEASE
        else params.releases.items()
    )
    other = next((each for each, entry in later if entry.previous == before), None)
    if other and before == NO_RELEASE:
        raise GrimmError(
            f"{other} already starts the chain, so {name} would be left out of it, and its models "
            f"could not be scored on {other}. To accept that, give --previous none. To have "
            f"{other} split again as its successor, then set its `previous` in {PARAMS}"
        )
    if other:
        raise GrimmError(
            f"{other} already continues {before}, so {name} would fork the chain, and its models "
            f"could not be scored on {other}. To accept that, give --previous"
        )


def _download(
    project: Project, params: Params, name: str, files: dict[str, Path], nucleotides: bool
) -> tuple[str, dict[str, str]]:
    if extra := sorted(files.keys() - {"uniref"}):
        raise GrimmError(f"--{extra[0]} goes with a FILE of sequences")
    if name != "current" and not _UNIPROT_RELEASE.fullmatch(name):
        raise GrimmError(f"'{name}' is no UniProt release (current, or like 2025_01); give a FILE")
    current = None if "uniref" in files and name != "current" else current_release(params.servers)
    if current and name == "current":
        name = current
    if current and name > current:
        raise GrimmError(f"UniProt has no release {name}; the current one is {current}")
    download = {"uniref": "service" if name == current else "none"}
    if mapping := files.get("uniref"):
        if not mapping.is_file():
            raise GrimmError(f"{mapping}: no such file")
        mapping = mapping.resolve()
        inside = mapping.is_relative_to(project.root)
        download["uniref"] = f"./{project.relative(mapping)}" if inside else mapping.as_posix()
    elif name != current:
        log.warning("UniProt keeps no UniRef ids for %s, so its clusters will be by identity", name)
    if not nucleotides:
        download["coding"] = "none"
    log.info(announcement(name, current, Download.model_validate(download), params.servers))
    return name, download


def _place(params: Params, name: str) -> tuple[int, str]:
    """Where the release goes in the list, and which it continues: never a sample or a later one."""
    names = list(params.releases)
    dated = [other for other in names if _UNIPROT_RELEASE.fullmatch(other)]
    later = [other for other in dated if other > name] if _UNIPROT_RELEASE.fullmatch(name) else []
    position = names.index(later[0]) if later else len(names)
    real = [other for other in names[:position] if not params.releases[other].sample]
    return position, real[-1] if real else NO_RELEASE


def _stated(
    earlier: ReleaseFiles | None, continued: Version | None, *, is_its_rows: bool
) -> dict[str, Any]:
    """What was said of the data that the release continues: their terms, and how to read them."""
    if continued is None:
        return earlier.model_dump(include=set(_TEXTS)) if earlier else {}
    stated: dict[str, Any] = dict(
        zip(("license", "credit"), stated_terms(continued.record.release), strict=True)
    )
    roles = roles_of(continued)
    if roles.options:
        stated |= roles.options.model_dump(exclude_defaults=True)
        stated["id"] = None if is_its_rows else roles.id
    elif not is_its_rows:
        stated["id"] = roles.id if is_unusual(roles.id, "accession") else None
        stated["sequence"] = roles.sequence if is_unusual(roles.sequence, "sequence") else None
    return stated | {"molecule": roles.molecule}


def _had(project: Project, name: str) -> set[str]:
    """Which of clusters, links, a label file and a mask file a listed release has."""
    entry, params = project.params.releases.get(name), project.params
    if entry is None or all(recipe.fresh for recipe in params.recipes.values()):
        return set()
    found = {role for role in OPTIONAL if getattr(entry, role)} - {*entry.without}
    if name in params.downloads:
        has_ids = params.downloads[name].uniref != NONE
    elif (project.root / entry.source).exists() and not entry.has_several_members:
        file = release_files(project, name)[0]["proteins"]
        has_ids = bool(
            entry.uniref
            or read_sequences(
                file, entry.id, *MemberOptions(sequence=entry.sequence).sequence
            ).usual(*CLUSTER_COLUMNS)
        )
    else:
        has_ids = False
    found |= {"clusters"} if has_ids else set()
    uses_ids = any(not (r.fresh or is_none(r.clusters)) for r in params.recipes.values())
    return found if uses_ids else found - {"clusters"}


def _stored_names(files: dict[str, Path]) -> dict[str, str]:
    # DVC would expand ${...} in params.yaml, and two files may share a name. On a Mac and on
    # Windows, that is also so if the names differ in case.
    names = {role: re.sub(r"[^\w.+-]", "_", file.name) for role, file in files.items()}
    if len({name.casefold() for name in names.values()}) < len(names):
        names = {role: f"{role}_{name}" for role, name in names.items()}
    return names | ({"uniref": "uniref_ids.tsv"} if "uniref" in files else {})


def _rows_of(snapshot: Path, folder: Path, params: Params) -> Path:
    """The snapshot's rows as one table, without their partitions."""
    version = read_snapshot(snapshot)
    rows = version.rows
    if not had(version) & {"clusters", "links"}:  # its clusters are by identity, and found again
        rows = rows.drop_columns("cluster")
    # Every recipe finds the usual name, unless it asks for the one that the column had.
    target = roles_of(version).target
    is_named = len(target) == 1 and any(r.target_columns == target for r in params.recipes.values())
    titles = {
        "cluster": "Cluster",
        "accession": "Entry",
        "labels": target[0] if is_named else version.kind.title,
        "sequence": "Sequence",
    }
    carried = version.columns.column_names
    own = rows.column_names[: rows.num_columns - len(carried)]
    spare = {"labels"} if len(target) > 1 and {*target} <= {*carried} else set()  # the flags stay
    if version.record.several_members:  # they are read again from their own columns
        spare.add("sequence")
        for member in roles_of(version).members:
            if member.column not in carried:
                raise GrimmError(
                    f"{snapshot}: lacks the column '{member.column}'; give the table that it was "
                    "made from as FILE, and the snapshot as --previous"
                )
    rows = rows.drop_columns([name for name in own if name in spare])
    names = [titles.get(name) or name for name in own if name not in spare]
    taken = [name for name in carried if folded(name) in map(folded, names)]
    names += free_names(carried, taken)
    path = folder / "records.parquet"
    write_parquet(path, rows.rename_columns(names))
    return path


def _checked_release(
    name: str,
    files: dict[str, Path],
    continued: Version | None,
    params: Params,
    parent_name: str,
    parent_had: set[str],
) -> Release:
    """Read now, so that a fault stops this command and not the next build."""
    entry = params.releases[name]
    release = read_release(name, files, **entry.model_dump(include=set(READING)))
    release = replace(release, without=entry.without)
    if continued:
        refuse_other_keys(continued, release.table, entry.id, entry.sequence)
    tables = {}
    for recipe_name, recipe in params.recipes.items():
        parent = None if recipe.fresh else continued
        try:
            check_recipe(recipe, parent)
            table = select(release, recipe, parent).source
        except GrimmError as fault:
            raise GrimmError(f"{fault} (for the recipe '{recipe_name}' in {PARAMS})") from None
        if continued and recipe.fresh and _loses_terms(continued, table):
            raise GrimmError(
                f"the recipe '{recipe_name}' continues no version, so it would take the terms of "
                f"{continued.name} for plain classes. Give their file with --ontology"
            )
        if not recipe.fresh:
            refuse_forgetting(parent_name, parent_had, has(release, table, recipe))
        tables[table.roles.model_dump_json()] = table
    for table in tables.values():
        say_roles(table, keeps=True)
    return release


def _loses_terms(continued: Version, table: Table) -> bool:
    if not KINDS[table.roles.kind].has_own_names:
        return False
    labels = read_target(table).flatten()
    return bool((positions(labels, continued.terms["term"]) >= 0).any())


def _store_sources(
    folder: Path, release: Release, files: dict[str, Path], snapshot: Path | None
) -> None:
    names = _stored_names(files)
    with whole_folder(folder) as draft:
        if snapshot:
            shutil.copytree(snapshot, draft / _CONTINUED, ignore=shutil.ignore_patterns(".*"))
        for role, file in files.items():
            if role == "uniref":  # the whole mapping has hundreds of millions of rows
                ids = release.proteins_with("uniref50", "uniref90", "uniref100")
                write_uniref(draft / names[role], ids.drop_columns("sequence"))
            else:
                shutil.copyfile(file, draft / names[role])
        _refuse_to_lose_files(folder, draft)


def _refuse_to_lose_files(folder: Path, draft: Path) -> None:
    """A source that is there already may be the user's only copy."""
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder)
        copy = draft / name
        if path.is_file() and copy.is_file():
            is_kept = sha256(path) == sha256(copy)
        else:
            is_kept = path.is_dir() and copy.is_dir()
        if not (is_kept or is_system_file(path)):
            raise GrimmError(f"{folder}: holds other files, such as {name}; move them away")
