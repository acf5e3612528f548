"""Files too large to hold, as blocks of lines."""

import codecs
import io
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa

from grimm.base.errors import GrimmError
from grimm.sources.inputs import MAX_EXPANSION, Input, allowed_bytes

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
