"""`grimm add-release`."""

import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ruamel.yaml.scalarstring import DoubleQuotedScalarString as Quoted

from grimm.base.errors import GrimmError
from grimm.base.files import lock, sha256, whole_folder, write_parquet
from grimm.base.progress import log
from grimm.model.targets import kind_of
from grimm.project.layout import Project
from grimm.project.params import PARAMS, check_document, read_document, write_document
from grimm.schemas.download import Download
from grimm.schemas.params import NO_RELEASE, READING, ROLES, Params, check_name
from grimm.snapshot.read import Snapshot, read_snapshot
from grimm.sources.release import stated_terms
from grimm.workflows.locate import PathLike

_CONTINUED = "continued"
_UNIPROT_RELEASE = re.compile(r"\d{4}_\d\d")


def add_release(
    name: str,
    file: PathLike | None = None,
    *,
    labels: PathLike | None = None,
    clusters: PathLike | None = None,
    uniref: PathLike | None = None,
    enzyme: PathLike | None = None,
    coding: PathLike | None = None,
    links: PathLike | None = None,
    ontology: PathLike | None = None,
    id: str | None = None,
    sequence: str | None = None,
    molecule: str | None = None,
    previous: str | None = None,
    nucleotides: bool = True,
    drop_samples: bool = False,
    license: str | None = None,
    credit: str | None = None,
    project: PathLike | None = None,
) -> str:
    """List a release in params.yaml and return its name.

    With `file`, it and the other files are checked and copied into the project. Without, `name`
    is a UniProt release or "current", and `dvc repro` downloads it. `previous` may be a snapshot
    folder, and so may `file`: the release then continues that snapshot on its own rows.
    """
    found = Project.find(project)
    found.require_upgraded()
    path = found.root / PARAMS
    given = zip(
        ROLES, (file, labels, clusters, uniref, enzyme, coding, links, ontology), strict=True
    )
    files = {role: Path(each) for role, each in given if each}
    with lock(path), TemporaryDirectory() as scratch:
        snapshot = None
        if file and Path(file).is_dir():
            snapshot, files["proteins"] = Path(file), _rows_of(Path(file), Path(scratch))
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
        if file:
            earlier_license, earlier_credit = _terms(params, previous or before, snapshot)
            license, credit = license or earlier_license, credit or earlier_credit
        texts = {
            "id": id,
            "sequence": sequence,
            "molecule": molecule,
            "license": license,
            "credit": credit,
        }
        folder = found.source_folder(name) if file else found.download_folder(name)
        entry: dict[str, Any] = {
            "source": found.relative(folder),
            "previous": Quoted(previous or before),
            **(_stored_names(files) if file else {}),
            **({"continues": _CONTINUED} if snapshot else {}),
            **{key: text for key, text in texts.items() if text},
        }
        document["releases"].insert(position, Quoted(name), entry)
        for other, release in params.releases.items():
            if drop_samples and release.sample:
                del document["releases"][other]
        params = check_document(path, document)
        if file:
            _store_sources(folder, name, files, snapshot, params)
        write_document(path, document)
    return name


def _check_new(params: Params, name: str) -> None:
    try:
        check_name(name)
    except ValueError as cause:
        raise GrimmError(str(cause)) from None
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
    from grimm.remote import announcement, current_release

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
        download["uniref"] = f"./{mapping.relative_to(project.root)}" if inside else str(mapping)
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


def _terms(params: Params, previous: str, snapshot: Path | None) -> tuple[str | None, str | None]:
    """The licence and the credit that were stated for what the release continues."""
    if snapshot:
        return stated_terms(Snapshot(snapshot).manifest.release)
    entry = params.releases.get(previous)
    return (entry.license, entry.credit) if entry else (None, None)


def _stored_names(files: dict[str, Path]) -> dict[str, str]:
    # DVC would expand ${...} in params.yaml, and two files may share a name.
    names = {role: re.sub(r"[^\w.+-]", "_", file.name) for role, file in files.items()}
    if len(set(names.values())) < len(names):
        names = {role: f"{role}_{name}" for role, name in names.items()}
    return names | ({"uniref": "uniref_ids.tsv"} if "uniref" in files else {})


def _rows_of(snapshot: Path, folder: Path) -> Path:
    """The snapshot's rows as one table, without their partitions."""
    version = read_snapshot(snapshot)
    rows = version.rows.drop_columns("cluster")
    titles = {"accession": "Entry", "labels": kind_of(version.record).title, "sequence": "Sequence"}
    path = folder / "records.parquet"
    write_parquet(path, rows.rename_columns([titles.get(n, n) for n in rows.column_names]))
    return path


def _store_sources(
    folder: Path, name: str, files: dict[str, Path], snapshot: Path | None, params: Params
) -> None:
    from grimm.sources.idmapping import write_uniref
    from grimm.sources.read_release import read_release
    from grimm.splitting.build import check_recipe
    from grimm.splitting.selection import select

    labelled = any(recipe.needs_default_labels for recipe in params.recipes.values())
    reading = params.releases[name].model_dump(include=set(READING))
    release = read_release(name, files, labelled=labelled, **reading)
    names = _stored_names(files)
    continued = read_snapshot(snapshot) if snapshot else None
    for recipe_name, recipe in params.recipes.items():
        try:
            select(release, recipe)
            check_recipe(recipe, None if recipe.fresh else continued)
        except GrimmError as fault:
            raise GrimmError(f"{fault} (for the recipe '{recipe_name}' in {PARAMS})") from None
    with whole_folder(folder) as draft:
        if snapshot:
            shutil.copytree(snapshot, draft / _CONTINUED, ignore=shutil.ignore_patterns(".*"))
        for role, file in files.items():
            if role == "uniref":  # the whole mapping has hundreds of millions of rows
                ids = release.proteins.select(["accession", "uniref50", "uniref90", "uniref100"])
                write_uniref(draft / names[role], ids)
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
        if not is_kept:
            raise GrimmError(f"{folder}: holds other files, such as {name}; move them away")
