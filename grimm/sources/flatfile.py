"""UniProt flat files as a table: plain, compressed, or inside a past release's archive."""

import re
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import IO, cast

import pyarrow as pa
from xopen import xopen

from grimm.base.arrays import first_true, numpy
from grimm.base.errors import GrimmError
from grimm.base.progress import progress
from grimm.sources.crc64 import crc64
from grimm.sources.entries import parse_entries
from grimm.sources.inputs import MAX_BYTES, Input, Readable, as_input
from grimm.sources.stream import Bounded, blocks

MEMBER = "uniprot_sprot.dat.gz"
_FIRST_LINE = re.compile(rb"(\xef\xbb\xbf)?\s*ID   \S+ +[^\r\n]*\d+ AA\.")


def is_flat_file(given: Readable) -> bool:
    """Whether the content starts as a UniProt entry does, or as a release's archive does."""
    head = _head(as_input(given))
    return _is_archive(head) or _FIRST_LINE.match(head) is not None


def read_flat_file(given: Readable) -> pa.Table:
    """One row per entry, in the file's order; `grimm.sources.entries` lists the columns."""
    source = as_input(given)
    if not is_flat_file(source):
        raise GrimmError(
            f"{source}, line 1: not a UniProt flat file, which is UTF-8 text that starts with a "
            "line like 'ID   CYC_HUMAN   Reviewed;   105 AA.'"
        )
    tables, size = [], 0
    with _content(source) as content, progress(f"Reading {source.name}", None, " entries") as bar:
        for line, lines in blocks(source, Bounded(source, content), b"//", "entry"):
            tables.append(parse_entries(source, line, lines))
            bar.update(len(tables[-1]))
            size += tables[-1].nbytes
            if size > MAX_BYTES:
                raise GrimmError(
                    f"{source}, line {line}: past the limit of {MAX_BYTES >> 30} GB of sequences "
                    "and annotation"
                )
    if not tables:
        raise GrimmError(f"{source}: the archive's {MEMBER} is empty")
    entries = pa.concat_tables(tables)
    found = crc64(entries["sequence"])
    if (row := first_true(pa.array(found != numpy(entries["crc64"])))) is not None:
        entry = entries.slice(row, 1).to_pylist()[0]
        raise GrimmError(
            f"{source}, line {entry['line']}: the sequence of {entry['accession']} has CRC64 "
            f"{int(found[row]):016X}, but its SQ line says {entry['crc64']:016X}"
        )
    return entries.drop_columns("crc64")


@contextmanager
def archived_flat_file(given: Readable) -> Iterator[IO[bytes]]:
    """The still compressed flat file in a past release's archive."""
    source = as_input(given)
    try:
        with source.unpacked() as file:
            content = cast(IO[bytes], Bounded(source, file))
            with tarfile.open(fileobj=content, mode="r|", bufsize=1 << 16) as archive:
                for member in archive:
                    if member.isfile() and PurePosixPath(member.name).name == MEMBER:
                        yield cast(IO[bytes], archive.extractfile(member))
                        return
    except tarfile.TarError as error:
        raise GrimmError(f"{source}: the archive is damaged ({error}); fetch it again") from None
    raise GrimmError(f"{source}: the archive holds no {MEMBER}")


@contextmanager
def _content(source: Input) -> Iterator[IO[bytes]]:
    if _is_archive(_head(source)):
        with (
            archived_flat_file(source) as member,
            xopen(member, "rb", threads=0, format="gz") as file,
        ):
            yield file
    else:
        with source.unpacked() as file:
            yield file


def _head(source: Input) -> bytes:
    with source.unpacked() as file:
        return file.read(4096)


def _is_archive(head: bytes) -> bool:
    return head[257:263] in (b"ustar\0", b"ustar ") and b"\0" in head[:257]
