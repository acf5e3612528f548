"""`grimm filter`: a corpus without the records that are linked to a test set."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow as pa
from xopen import xopen

from grimm.api.locate import PathLike, VersionLike, locate
from grimm.base.arrays import Column, Ints, concatenated
from grimm.base.errors import GrimmError
from grimm.base.files import whole_file
from grimm.base.progress import log, progress
from grimm.core.members import member_kind, molecule_of, one_molecule, stated_molecule
from grimm.core.records import identity_bound
from grimm.core.table import Table
from grimm.core.version import Version
from grimm.protocols.partitions import held_out
from grimm.protocols.protocol import DEFAULT_IDENTITY
from grimm.schemas.engine import Engine
from grimm.similarity import Search, StreamSearch
from grimm.snapshot.layout import as_text, tsv_header, tsv_lines
from grimm.sources.accessions import bare_accessions, sequence_ids
from grimm.sources.corpus import Batch, cleaned, read_corpus, with_sequences
from grimm.sources.inputs import STDIN, Input, Readable, as_input
from grimm.sources.roles import read_sequences, refuse_unused, say_roles, warn_of_other_sequences

_REMOVED = ["id", "line", "match", "identity"]
_COMPRESSIONS: dict[str, Any] = {".gz": "gz", ".bz2": "bz2", ".xz": "xz", ".zst": "zst"}


@dataclass(frozen=True)
class Filtered:
    records: int
    kept: int
    removed: int
    without_sequence: int
    """They are among the kept."""
    test_sequences: int
    identity: float
    engine: Engine


class _TestSet(NamedTuple):
    ids: Column
    sequences: Column
    molecule: str
    identity: float | None = None
    table: Table | None = None


def filter(
    input: PathLike,
    output: PathLike,
    *,
    against: VersionLike | Readable,
    identity: float | str | None = None,
    removed: PathLike | None = None,
    fold: int | None = None,
    force: bool = False,
    id: str | None = None,
    sequence: str | None = None,
    molecule: str | None = None,
    search: Search | None = None,
    project: PathLike | None = None,
) -> Filtered:
    """Copy the records of `input` that are linked to no test sequence to `output`, as they are."""
    if not isinstance(input, str | os.PathLike):
        raise GrimmError("filter takes the corpus as a file: write it as FASTA or TSV")
    if str(input) == STDIN and isinstance(against, str | Path) and str(against) == STDIN:
        raise GrimmError("only one of the corpus and --against can come from stdin")
    source, stated = Input(input), stated_molecule(molecule)
    threshold = None if identity is None else identity_bound(identity)
    _check_outputs(Path(output), Path(removed) if removed else None, [input, against], force)
    test = _test_set(against, fold, project, id, sequence, stated)
    threshold = threshold or test.identity or DEFAULT_IDENTITY

    batches = read_corpus(source, id, sequence)
    first = next(batches)
    refuse_unused([first.table, *([test.table] if test.table else [])], id, sequence)
    _say_read(first.table)
    if len(start := with_sequences(first.table.with_roles(molecule=stated))[0]):
        one_molecule(start.place, molecule_of(start), "the test set", test.molecule)
    whole = _cleaned(first, test.molecule)[1] if first.is_last else None
    stream = StreamSearch(test.sequences, search or Search(), test.molecule, whole)
    searched = (_cleaned(batch, test.molecule) for batch in chain([first], batches))

    records = gone = compared = 0
    with ExitStack() as stack:
        # Both files are closed before either takes its name.
        draft = stack.enter_context(whole_file(Path(output)))
        listing = None
        if removed:
            list_draft = stack.enter_context(whole_file(Path(removed)))
            listing = stack.enter_context(_writing(list_draft, Path(removed)))
            listing.write(tsv_header(_REMOVED))
        kept = stack.enter_context(_writing(draft, Path(output)))
        bar = stack.enter_context(progress(f"Filtering ({stream.engine.name})", None, " records"))
        for (batch, rows), links in stream.links(searched, threshold):
            linked = links["own"]
            kept.write(batch.without(rows[linked]))
            if listing and len(linked):
                table = batch.table.take(rows[linked])
                match = test.ids.take(links["fixed"].copy())
                cells = [
                    as_text(_ids(table)),
                    table.lines,
                    as_text(match),
                    links["identity"].copy(),
                ]
                listing.write(concatenated(tsv_lines(pa.table(cells, _REMOVED))))
            records += len(batch.table)
            gone, compared = gone + len(linked), compared + len(rows)
            bar.update(len(batch.table))
        if not compared:
            raise GrimmError(f"{source}: no row has a sequence")
    if empty := records - compared:
        log.warning("%s: records without a sequence are kept: %d", source, empty)
    return Filtered(records, records - gone, gone, empty, len(test.ids), threshold, stream.engine)


def _check_outputs(output: Path, removed: Path | None, inputs: list[Any], force: bool) -> None:
    if removed and removed.resolve() == output.resolve():
        raise GrimmError(f"{output}: -o and --removed name the same file")
    given = [Path(each) for each in inputs if isinstance(each, str | os.PathLike)]
    for path in (output, removed) if removed else (output,):
        for source in (each for each in given if each.exists()):
            if (
                path.exists() and path.samefile(source)
            ) or source.resolve() in path.resolve().parents:
                raise GrimmError(f"{path}: would change the input {source}; name another file")
        if str(path) == STDIN or path.is_symlink() or (path.exists() and not path.is_file()):
            raise GrimmError(f"{path}: is not a plain file; name one")
        if re.fullmatch(r"\.(zip|parquet|xlsx)", path.suffix.lower()):
            raise GrimmError(f"{path}: the output is text, plain or as {', '.join(_COMPRESSIONS)}")
        # Nothing in a filtered corpus tells it from a user's other data.
        if path.exists() and path.stat().st_size and not force:
            raise GrimmError(f"{path}: exists; name another file, or give --force to replace it")


@contextmanager
def _writing(draft: Path, path: Path) -> Iterator[IO[bytes]]:
    compression = _COMPRESSIONS.get(path.suffix.lower())
    with draft.open("wb") as file, xopen(file, "wb", threads=0, format=compression) as packed:
        yield packed


def _test_set(
    against: VersionLike | Readable,
    fold: int | None,
    project: PathLike | None,
    id: str | None,
    sequence: str | None,
    stated: str | None,
) -> _TestSet:
    if isinstance(against, Version):
        return _held_out(against, fold, stated)
    if isinstance(against, str | os.PathLike):
        path = Path(against)
        is_missing_file = not path.exists() and path.suffix and ":" not in str(against)
        if path.is_dir() or not (path.exists() or is_missing_file or str(against) == STDIN):
            version = locate(against if isinstance(against, str) else path, project).version
            return _held_out(version, fold, stated)
    source = as_input(against)
    if fold is not None or project:
        raise GrimmError(f"--fold and --project go with a version, but {source} is not one")
    table = read_sequences(source, id, sequence, if_present=True).with_roles(molecule=stated)
    _say_read(table)
    table, _ = with_sequences(table)
    if not len(table):
        raise GrimmError(f"{source}: no row has a sequence")
    sequences = table.cells[table.roles.sequence]
    return _TestSet(_ids(table), sequences, molecule_of(table), table=table)


def _held_out(version: Version, fold: int | None, stated: str | None) -> _TestSet:
    version.refuse_if_coding()
    record = version.record
    if record.several_members:
        raise GrimmError(
            f"{version.name} does not bound one sequence in each row; give --against a file of "
            "the sequences to keep out"
        )
    if stated not in (None, record.molecule):
        nouns = member_kind(record.molecule).nouns
        raise GrimmError(f"--molecule {stated}: {version.name} holds {nouns}")
    if fold is not None:
        version.check_fold(fold)
    partitions = version.partitions if fold is None else version.partitions[fold - 1 : fold]
    rows = version.table.filter(held_out(partitions).any(axis=0))
    if not len(rows):
        raise GrimmError(f"{version.name} has no held-out rows")
    log.info(
        "%s: %d of %d rows are held out in %s.",
        *(version.name, len(rows), len(version.table), f"fold {fold}" if fold else "some fold"),
    )
    if record.recipe.homologs:
        log.warning("%s was split with --homologs, but a filter goes by identity.", version.name)
    limit = record.recipe.identity_limit
    return _TestSet(rows["accession"], rows["sequence"], record.molecule, limit)


def _say_read(table: Table) -> None:
    say_roles(table)
    warn_of_other_sequences(table, "compared")


def _cleaned(batch: Batch, molecule: str) -> tuple[tuple[Batch, Ints], Column]:
    table, rows = cleaned(batch.table, molecule)
    return (batch, rows), table.cells[table.roles.sequence]


def _ids(table: Table) -> Column:
    """A corpus may repeat an id or lack one, so they are not checked."""
    if column := table.roles.id_column:
        return bare_accessions(table.text(column))
    return sequence_ids(table.text(str(table.roles.sequence)))
