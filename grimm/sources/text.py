"""Former names, until their callers have moved."""

from pathlib import Path

from grimm.sources.inputs import Input, _as_text, read_text, reading

__all__ = ["as_text", "read_bytes", "read_text", "reading"]


def read_bytes(path: Path) -> bytes:
    return Input(path).content


def as_text(path: Path, data: bytes) -> bytes:
    return _as_text(Input(path), data)
