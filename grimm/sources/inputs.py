"""What a user gives GRIMM to read: a file, a pipe or a table. It is read once, within limits."""

import codecs
import hashlib
import io
import lzma
import os
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import IO, Any, Protocol, TypeAlias, cast

import numpy as np
import pyarrow as pa
from isal import isal_zlib
from xopen import xopen

from grimm.base.errors import GrimmError

MAX_BYTES = 8 << 30
MAX_LINE_BYTES = 4 << 20
# Protein tables shrink about fourfold. The ratio stops a bomb long before MAX_BYTES would.
MAX_EXPANSION = 200
ALWAYS_ALLOWED_BYTES = 64 << 20
# A spreadsheet may save all of its million rows, empty or not.
ALWAYS_ALLOWED_LINES = 2_000_000
# Tried in this order, unless a byte order mark names another.
ENCODINGS = ("utf-8", "windows-1252")
STDIN = "-"
PARQUET = b"PAR1\x15"  # the magic, then a page header: "PAR1" alone is also a protein's name
ZIP = b"PK\x03\x04"
_NOT_TEXT = (PARQUET, ZIP, b"\xd0\xcf\x11\xe0")
_UNREADABLE: tuple[Any, ...] = (
    *(OSError, zlib.error, isal_zlib.error, lzma.LZMAError, zipfile.BadZipFile),
    NotImplementedError,  # zipfile, for a method of compression that it lacks
)


class Frame(Protocol):
    """An Arrow table, or a data frame of pandas, Polars or DuckDB."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


@contextmanager
def reading(path: object) -> Iterator[None]:
    """Turn a failure to read `path` into a message."""
    try:
        yield
    except EOFError:
        raise GrimmError(f"{path}: the compressed file is truncated; fetch it again") from None
    except _UNREADABLE as error:
        cause = getattr(error, "strerror", None) or error
        raise GrimmError(f"{path}: cannot be read: {cause}") from None


def allowed_bytes(packed: int) -> int:
    """How far a file of this size may unpack."""
    return max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * packed)


class Input:
    """A file, a pipe or a table. `str()` gives the name that messages use."""

    def __init__(self, given: str | os.PathLike[str] | Frame) -> None:
        self.path: Path | None = None
        self.table: pa.Table | None = None
        if not isinstance(given, str | os.PathLike):
            self.name, self.table = "table", _arrow_table(given)
        elif os.fspath(given) == STDIN:
            self.name = "stdin"
        else:
            self.path = Path(given)
            self.name = self.path.name
        self._stored: bytes | None = None
        self._pipe: IO[bytes] | None = None

    def __str__(self) -> str:
        return str(self.path or self.name)

    @cached_property
    def sha256(self) -> str:
        """Of the bytes as they came, compressed or not; of a table, in Arrow's stream format."""
        if self.table is not None:
            table = self.table.replace_schema_metadata().combine_chunks()
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, table.schema) as writer:
                writer.write_table(table)
            return hashlib.sha256(sink.getvalue()).hexdigest()
        if self._stored is not None:
            return hashlib.sha256(self._stored).hexdigest()
        with reading(self), self._opened() as file:
            return hashlib.file_digest(cast(io.BufferedReader, file), "sha256").hexdigest()

    @cached_property
    def size(self) -> int:
        with reading(self), self._opened() as file:
            return file.seek(0, os.SEEK_END)

    @cached_property
    def content(self) -> bytes:
        """The whole content, unpacked."""
        if self._stored is None:
            with reading(self):
                self._stored = self._read()
        with self.unpacked() as file:
            if isinstance(file, io.BytesIO):
                content = self._stored
            else:
                content = _drained(self, file, min(MAX_BYTES, allowed_bytes(self.size)))
        if not content.startswith(_NOT_TEXT):
            _check_lines(self, content)
        return content

    @cached_property
    def text(self) -> bytes | None:
        """The content in UTF-8 with "\\n" line ends, or None for Parquet, Excel and tables."""
        if self.table is not None or self.content.startswith(_NOT_TEXT):
            return None
        return _as_text(self, self.content)

    @contextmanager
    def unpacked(self) -> Iterator[IO[bytes]]:
        """The content as a stream, for files too large to hold."""
        with reading(self), ExitStack() as stack:
            file = stack.enter_context(self._opened())
            zipped = file.read(len(ZIP)) == ZIP
            member = _only_member(self, zipfile.ZipFile(file)) if zipped else None
            file.seek(0)
            if member:
                file = stack.enter_context(zipfile.ZipFile(file).open(member))
            yield stack.enter_context(xopen(file, "rb", threads=0))

    @property
    def is_pipe(self) -> bool:
        """Whether it can be read only once."""
        return self._stored is None and not (self.path and self.path.is_file())

    def pipe(self) -> IO[bytes]:
        return self._pipe or (self.path.open("rb") if self.path else sys.stdin.buffer)

    def start(self, size: int) -> "Input":
        """The first bytes as they came. A pipe keeps them for its next reader."""
        part = Input(self.path or STDIN)
        with reading(self):
            if self.is_pipe:
                part._stored = (pipe := self.pipe()).read(size)
                self._pipe = io.BufferedReader(_Rejoined(part._stored, pipe))
            else:
                with self._opened() as file:
                    part._stored = file.read(size)
        return part

    def with_content(self, content: bytes) -> "Input":
        """A part of the unpacked content, under the same name."""
        part = Input(self.path or STDIN)
        part._stored = part.content = content
        return part

    def close(self) -> None:
        """Free the content. The name and the checksum remain."""
        _ = self.sha256  # cached while the content is still there
        self._stored = b""
        for name in ("content", "text"):
            vars(self).pop(name, None)

    def _opened(self) -> IO[bytes]:
        if self._stored is None and self.path and self.path.is_file():
            # xopen would go by the name, and a browser may have unpacked a file named .gz.
            return os.fdopen(os.open(self.path, os.O_RDONLY | getattr(os, "O_BINARY", 0)), "rb")
        if self._stored is None:
            self._stored = self._read()
        return io.BytesIO(self._stored)

    def _read(self) -> bytes:
        if self.path is None:
            return _drained(self, self.pipe(), MAX_BYTES)
        if self.path.stat().st_size > MAX_BYTES:
            raise _too_large(self)
        if self.path.is_file():
            return self.path.read_bytes()
        with self.pipe() as pipe:
            return _drained(self, pipe, MAX_BYTES)


class _Rejoined(io.RawIOBase):
    """What was read from a pipe, and then the rest of it."""

    def __init__(self, start: bytes, rest: Any) -> None:
        self._start, self._rest = io.BytesIO(start), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return int(self._start.readinto(buffer) or self._rest.readinto(buffer))

    def close(self) -> None:
        if self._rest is not sys.stdin.buffer:
            self._rest.close()
        super().close()


Readable: TypeAlias = str | os.PathLike[str] | Frame | Input


def as_input(given: Readable) -> Input:
    return given if isinstance(given, Input) else Input(given)


def read_text(given: Readable) -> bytes:
    """A text file in UTF-8, with "\\n" line ends."""
    source = as_input(given)
    if source.text is None:
        raise GrimmError(f"{source}: not a text file")
    return source.text


def _arrow_table(frame: Frame) -> pa.Table:
    try:
        if hasattr(frame, "with_format"):  # a Dataset of Hugging Face, perhaps shuffled or filtered
            frame = frame.with_format("arrow")[:]
        return pa.table(frame)
    except (pa.ArrowException, KeyError, TypeError, ValueError) as error:
        kind = type(frame).__name__
        raise GrimmError(f"this {kind} cannot be read as a table: {error}") from None


def _only_member(source: Input, archive: zipfile.ZipFile) -> zipfile.ZipInfo | None:
    """The file in a zip archive, or None if the archive is a workbook."""
    if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
        return None
    members = [
        member
        for member in archive.infolist()
        if not (member.is_dir() or PurePosixPath(member.filename).name.startswith("."))
    ]
    if len(members) != 1:
        names = ", ".join(member.filename for member in members[:5]) or "no file"
        raise GrimmError(f"{source}: the archive must hold one file, but holds {names}")
    if members[0].flag_bits & 1:
        raise GrimmError(f"{source}: the archive has a password; unpack it first")
    return members[0]


def _too_large(source: Input) -> GrimmError:
    return GrimmError(
        f"{source}: past the size limit ({MAX_BYTES >> 30} GB, and {MAX_EXPANSION} times the "
        "compressed size)"
    )


def _too_long(source: Input, line: int) -> GrimmError:
    return GrimmError(f"{source}, line {line}: longer than the limit of {MAX_LINE_BYTES >> 20} MB")


def _drained(source: Input, file: IO[bytes], limit: int) -> bytes:
    """All of a stream. One that may never end is refused as soon as a line is too long."""
    content = io.BytesIO()
    is_text = True
    while chunk := file.read(MAX_LINE_BYTES):
        if not content.tell():
            is_text = not chunk.startswith(_NOT_TEXT)
        content.write(chunk)
        if content.tell() > limit:
            raise _too_large(source)
        if is_text and len(chunk) == MAX_LINE_BYTES and not (b"\n" in chunk or b"\r" in chunk):
            raise _too_long(source, content.getvalue().count(b"\n") + 1)
    return content.getvalue()


def _check_lines(source: Input, content: bytes) -> None:
    """Refuse a line that is too long, and millions of empty ones, which all cost memory."""
    letters, step = np.frombuffer(content, np.uint8), 1 << 18
    ending = b"\n" if content.find(b"\n", 0, MAX_LINE_BYTES) >= 0 else b"\r"
    lines = line_start = 0
    for start in range(0, len(content), step):
        stop = min(start + step, len(content))
        first = content.find(ending, start, stop)
        if (stop if first < 0 else first) - line_start >= MAX_LINE_BYTES:
            raise _too_long(source, lines + 1)
        if first >= 0:
            lines += int(np.count_nonzero(letters[start:stop] == ord(ending)))
            line_start = content.rfind(ending, start, stop) + 1
    # A line with a record takes several bytes, and at least one when packed.
    if lines > ALWAYS_ALLOWED_LINES and lines > min(source.size, len(content) // 4):
        raise GrimmError(
            f"{source}: past the size limit: most of its {lines:,} lines are empty or the same"
        )


def _as_text(source: Input, data: bytes) -> bytes:
    from bs4.dammit import UnicodeDammit

    # The library would warn that it cannot decode an empty file.
    text = data and str(UnicodeDammit(data, user_encodings=ENCODINGS).unicode_markup).encode()
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not text or text.isspace():
        raise GrimmError(f"{source}: the file is empty")
    return text


BLOCK_BYTES = 8 << 20


class Bounded(io.BufferedIOBase):
    """The decompressed content of `source`, refused once it proves to be a bomb."""

    def __init__(self, source: Input, content: IO[bytes]) -> None:
        self.source, self.content = source, content
        self.left = allowed_bytes(source.size)

    def read(self, size: int | None = -1) -> bytes:
        chunk = self.content.read(self.left + 1 if size is None or size < 0 else size)
        self.left -= len(chunk)
        if self.left < 0:
            raise GrimmError(
                f"{self.source}: past the size limit ({MAX_EXPANSION} times the compressed size)"
            )
        return chunk


def blocks(
    source: Input, content: Bounded, last_line: bytes, record: str
) -> Iterator[tuple[int, pa.Array]]:
    """Runs of whole records: the first line's number, and the lines as bytes with their "\\n".

    A record ends with a line that starts with `last_line`. What follows the last record comes
    as a block of its own.
    """
    line, rest = 1, b""
    chunk = content.read(BLOCK_BYTES).removeprefix(codecs.BOM_UTF8)
    while chunk:
        if b"\r" in chunk:
            chunk += content.read(1) if chunk.endswith(b"\r") else b""
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        text = rest + chunk
        last = text.rfind(b"\n" + last_line, 0, max(text.rfind(b"\n"), 0))
        end = text.find(b"\n", last + 1) + 1 if last >= 0 else 0
        rest = text[end:]
        if end:
            lines = _lines(memoryview(text)[:end])
            yield line, lines
            line += len(lines)
        if len(rest) > BLOCK_BYTES:
            raise GrimmError(
                f"{source}, line {line}: the {record} is longer than the limit of "
                f"{BLOCK_BYTES >> 20} MB"
            )
        chunk = content.read(BLOCK_BYTES)
    if rest.strip():
        yield line, _lines(rest + b"\n")


def _lines(text: Any) -> pa.Array:
    ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
    offsets = np.zeros(len(ends) + 1, np.int32)
    offsets[1:] = ends + 1
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text)]
    return pa.Array.from_buffers(pa.binary(), len(ends), buffers)
