"""FASTA records as a table."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import TEXT, numpy
from grimm.base.errors import GrimmError
from grimm.sources.text import read_text


def is_fasta(text: bytes) -> bool:
    return re.match(rb"(?:\s|[;#][^\n]*\n)*+>", text) is not None


def parse_fasta(path: Path, text: bytes) -> pa.Table:
    """Each record's `header`, `sequence` without white space, and `line`."""
    if not is_fasta(text):
        raise GrimmError(f"{path}, line 1: not FASTA, which starts with '>'")
    lines = pc.utf8_trim_whitespace(pc.split_pattern(pa.array([text], TEXT), "\n").flatten())
    is_header = numpy(pc.starts_with(lines, ">"))
    is_comment = numpy(pc.or_(pc.starts_with(lines, ";"), pc.starts_with(lines, "#")))
    starts = np.flatnonzero(is_header)
    residues = pc.if_else(pa.array(is_header | is_comment), pa.scalar("", TEXT), lines)
    records = pa.LargeListArray.from_arrays(np.append(starts, len(lines)), residues)
    sequences = pc.binary_join(records, pa.scalar("", TEXT))
    headers = pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(lines.take(starts), 1))
    return pa.table(
        {
            "header": pc.utf8_normalize(headers, "NFC").cast(pa.string()),
            "sequence": pc.replace_substring_regex(sequences, r"\s+", ""),
            "line": starts + 1,
        }
    )


def read_fasta(path: Path) -> pa.Table:
    return parse_fasta(path, read_text(path))
