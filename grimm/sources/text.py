"""A user's file as UTF-8 bytes, within the stated limits."""

import io
import lzma
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import webencodings
from isal import isal_zlib
from xopen import xopen

from grimm.base.errors import GrimmError

MAX_BYTES = 8 << 30
MAX_LINE_BYTES = 4 << 20
# Protein tables shrink about fourfold. The ratio stops a bomb long before MAX_BYTES would.
MAX_EXPANSION = 200
ALWAYS_ALLOWED_BYTES = 64 << 20
_UNREADABLE: tuple[Any, ...] = (OSError, zlib.error, isal_zlib.error, lzma.LZMAError)


@contextmanager
def reading(path: Path) -> Iterator[None]:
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


def read_bytes(path: Path) -> bytes:
    """The file's content, decompressed."""
    content = io.BytesIO()
    size = open_line = 0
    with reading(path), xopen(path, "rb", threads=0) as file:
        stored = path.stat().st_size
        limit = min(MAX_BYTES, allowed_bytes(stored))
        while chunk := file.read(1 << 20):
            size += len(chunk)
            if max(size, stored) > limit:
                raise GrimmError(
                    f"{path}: past the size limit ({MAX_BYTES >> 30} GB, and {MAX_EXPANSION} "
                    "times the compressed size)"
                )
            last_break = max(chunk.rfind(b"\n"), chunk[-(1 << 16) :].rfind(b"\r"))
            open_line = len(chunk) - last_break if last_break >= 0 else open_line + len(chunk)
            if open_line > MAX_LINE_BYTES:
                line = content.getvalue().count(b"\n") + 1
                raise GrimmError(
                    f"{path}, line {line}: longer than the limit of {MAX_LINE_BYTES >> 20} MB"
                )
            content.write(chunk)
    return content.getvalue()


def as_text(path: Path, data: bytes) -> bytes:
    """`data` in UTF-8, with "\\n" line ends. A byte order mark may announce UTF-16."""
    try:
        text = data if data.isascii() else webencodings.decode(data, "utf-8", "strict")[0].encode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise GrimmError(f"{path}, line {line}: not UTF-8 text; save the file as UTF-8") from None
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not text or text.isspace():
        raise GrimmError(f"{path}: the file is empty")
    return text


def read_text(path: Path) -> bytes:
    return as_text(path, read_bytes(path))
