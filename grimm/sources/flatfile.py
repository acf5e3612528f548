"""UniProt flat files as a table: plain, compressed, or inside a past release's archive."""

import re
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from string import ascii_uppercase
from typing import IO, NoReturn, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xopen import xopen

from grimm.base.arrays import (
    TEXT,
    Column,
    Ints,
    Mask,
    collected,
    concatenated,
    exploded,
    first_true,
    numpy,
    positions,
)
from grimm.base.errors import GrimmError
from grimm.base.progress import progress
from grimm.sources.inputs import MAX_BYTES, Bounded, Input, Readable, as_input, blocks

MEMBER = "uniprot_sprot.dat.gz"
_FIRST_LINE = re.compile(rb"(\xef\xbb\xbf)?\s*ID   \S+ +[^\r\n]*\d+ AA\.")


def is_flat_file(given: Readable) -> bool:
    """Whether the content starts as a UniProt entry does, or as a release's archive does."""
    head = _head(as_input(given))
    return _is_archive(head) or _FIRST_LINE.match(head) is not None


def read_flat_file(given: Readable) -> pa.Table:
    """One row per entry, in the file's order; `grimm.sources.flatfile` lists the columns."""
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


EC_NUMBER = r"(?:n?\d+|-)(?:\.(?:n?\d+|-)){3}"
CODING_ID = r"[A-Z]{3}\d{5,7}\.\d+"
_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]


def _code(letters: str) -> int:
    return int.from_bytes(letters.encode(), "little")


_IS_LINE_TYPE = np.zeros(1 << 16, bool)
_IS_LINE_TYPE[[_code(a + b) for a in ascii_uppercase for b in ascii_uppercase]] = True
_IS_LINE_TYPE[[_code("  "), _code("//"), _code("**")]] = True


def parse_entries(path: object, first_line: int, lines: pa.Array) -> pa.Table:
    """A row per entry. Lists are sorted and joined by "; "; `crc64` is the stated checksum."""
    block = _Block(path, first_line, lines)
    return pa.table(
        {
            **_accessions(block),
            **_sequences(block),
            **_description(block),
            **_organism(block),
            **_dates(block),
            **_cross_references(block),
            "line": block.ids + first_line,
        }
    )


class _Block:
    """Whole entries. A `row` is a line's place in the block."""

    def __init__(self, path: object, first_line: int, lines: pa.Array) -> None:
        self.path, self.first_line, self.lines = path, first_line, lines
        _, offsets, text = lines.buffers()
        self.starts = np.frombuffer(offsets, np.int32)[:-1]
        self.bytes = np.frombuffer(text, np.uint8)
        self.types = self.letters(self.starts)
        self.ends, self.ids = self.rows("//"), self.rows("ID")
        self.size = len(self.ends)
        self._check_structure()

    def _check_structure(self) -> None:
        odd = np.flatnonzero(~_IS_LINE_TYPE[self.types])
        self.refuse(odd, self.has_text(odd), "not a line of a UniProt entry")
        again = np.diff(self.entry(self.ids)) == 0
        self.refuse(self.ids[1:], again, "an entry starts before the last one ended with '//'")
        if len(self.ids) and self.entry(self.ids[-1:])[0] == self.size:
            self.fail(self.ids[-1], "the file ends inside this entry; it is truncated")
        self.one_each(self.ids, "ID")
        after, before = np.append(0, self.ends + 1), np.append(self.ids, len(self.lines))
        gaps = before - after
        between = np.repeat(before - np.cumsum(gaps), gaps) + np.arange(gaps.sum())
        self.refuse(between, self.has_text(between), "an entry must start with its ID line")

    def letters(self, places: Ints) -> Ints:
        first, second = (self.bytes.take(places + step, mode="clip") for step in (0, 1))
        return first | second.astype(np.uint16) << 8

    def rows(self, line_type: str) -> Ints:
        return np.flatnonzero(self.types == _code(line_type))

    def entry(self, rows: Ints) -> Ints:
        return np.searchsorted(self.ends, rows)

    def has_text(self, rows: Ints) -> Mask:
        return numpy(pc.match_substring_regex(self.lines.take(rows), r"\S"))

    def text(self, rows: Ints) -> pa.Array:
        """What follows the line type."""
        lines = pc.binary_slice(self.lines.take(rows), 2, -1)
        try:
            return pc.ascii_trim_whitespace(lines.cast(pa.string()))
        except pa.ArrowInvalid:
            self.refuse(rows, numpy(pc.match_substring_regex(lines, r"[^\t -~]")), "not UTF-8")
            raise

    def fields(self, rows: Ints, pattern: str, example: str) -> list[pa.Array]:
        """The pattern's groups in lines that must all match it."""
        found = pc.extract_regex(self.text(rows), pattern)
        self.refuse(rows, numpy(found.is_null()), f"expected a line like '{example}'")
        return found.flatten()

    def containing(self, rows: Ints, part: str) -> Ints:
        return rows[numpy(pc.match_substring(self.lines.take(rows), part))]

    def joined(self, rows: Ints, values: pa.Array, separator: str) -> pa.Array:
        """Each entry's values, in the file's order."""
        offsets = np.searchsorted(rows, np.append(0, self.ends)).astype(np.int32)
        return pc.binary_join(pa.ListArray.from_arrays(offsets, values), separator)

    def listed(self, rows: Ints, values: pa.Array) -> pa.Array:
        """Each entry's distinct values, sorted."""
        return pc.binary_join(collected(self.entry(rows), values, self.size), "; ")

    def one_each(self, rows: Ints, line_type: str) -> None:
        counts = np.bincount(self.entry(rows), minlength=self.size)
        self.refuse(self.ends, counts == 0, f"the entry that ends here has no {line_type} line")
        self.refuse(self.ends, counts > 1, f"the entry that ends here has two {line_type} lines")

    def refuse(self, rows: Ints, wrong: Mask, cause: str) -> None:
        if wrong.any():
            self.fail(rows[wrong.argmax()], cause)

    def fail(self, row: int, cause: str) -> NoReturn:
        found = self.lines[int(row)].as_py()[:80].rstrip().decode(errors="replace")
        raise GrimmError(f"{self.path}, line {self.first_line + row}: {cause}: {found!r}")


def _accessions(block: _Block) -> dict[str, pa.Array]:
    rows = block.rows("AC")
    (text,) = block.fields(rows, r"^(?P<all>\w+(?:; *\w+)*);$", "AC   P99999; P00001;")
    line, accessions = exploded(pc.split_pattern(text, ";"))
    rows, accessions = rows[line], pc.ascii_trim_whitespace(accessions)
    is_primary = np.diff(block.entry(rows), prepend=-1) > 0
    block.one_each(rows[is_primary], "AC")
    return {
        "accession": accessions.filter(is_primary),
        "secondary_accessions": block.listed(rows[~is_primary], accessions.filter(~is_primary)),
    }


def _sequences(block: _Block) -> dict[str, pa.Array]:
    headers, rows = block.rows("SQ"), block.rows("  ")
    block.one_each(headers, "SQ")
    stated, checksums = block.fields(
        headers,
        r"^SEQUENCE +(?P<length>\d{1,9}) AA;.* (?P<crc>[0-9A-Fa-f]{16}) CRC64;$",
        "SQ   SEQUENCE   105 AA;  11749 MW;  8EE9689E0102506B CRC64;",
    )
    spaced = block.joined(rows, block.text(rows), "")
    # Dropping the blanks from the bytes is many times faster than a string replacement.
    _, offsets, text = spaced.buffers()
    bounds = np.frombuffer(offsets, np.int32)[: block.size + 1]
    letters = np.frombuffer(text, np.uint8)[: bounds[-1]]
    is_blank = letters == ord(" ")
    bounds = bounds - np.searchsorted(np.flatnonzero(is_blank), bounds)
    wrong = np.diff(bounds) != numpy(stated.cast(pa.int64()))
    if wrong.any():
        entry = wrong.argmax()
        block.fail(headers[entry], f"the sequence has {np.diff(bounds)[entry]} residues, not")
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(letters[~is_blank])]
    crc64 = np.frombuffer(bytes.fromhex("".join(checksums.to_pylist())), ">u8")
    return {
        "sequence": pc.ascii_upper(pa.Array.from_buffers(TEXT, block.size, buffers)),
        "crc64": pa.array(crc64.astype(np.uint64)),
    }


def _description(block: _Block) -> dict[str, pa.Array]:
    rows = block.rows("DE")
    # Before 2008 the description was free text, whose EC numbers would be missed in silence.
    first = rows[np.diff(block.entry(rows), prepend=-1) > 0]
    block.fields(first, r"^(?P<kind>Rec|Sub|Alt)Name:", "DE   RecName: Full=Cytochrome c;")
    numbered = block.containing(rows, " EC=")
    numbers, evidence = block.fields(
        numbered,
        rf"^(?:\w+: +)?EC=(?P<ec>{EC_NUMBER})(?P<evidence>[ ;{{].*)$",
        "DE            EC=1.1.1.1;",
    )
    is_experimental = numpy(pc.match_substring(evidence, "ECO:0000269"))
    is_fragment = np.zeros(block.size, bool)
    is_fragment[block.entry(block.containing(block.containing(rows, " Flags:"), "Fragment"))] = True
    return {
        "ec": block.listed(numbered, numbers),
        "ec_experimental": block.listed(numbered[is_experimental], numbers.filter(is_experimental)),
        "fragment": pc.if_else(pa.array(is_fragment), "fragment", ""),
    }


def _organism(block: _Block) -> dict[str, pa.Array]:
    def unwrapped(line_type: str) -> pa.Array:
        rows = block.rows(line_type)
        text = block.joined(rows, block.text(rows), "\n")
        # Lines also break after a hyphen, and the full stop of "sp." doubles as the last one.
        text = pc.replace_substring(pc.replace_substring_regex(text, r"\b-\n", "-"), "\n", " ")
        return pc.if_else(pc.ends_with(text, " sp."), text, pc.ascii_rtrim(text, "."))

    rows = block.containing(block.rows("OX"), "NCBI_TaxID=")
    (taxa,) = block.fields(rows, r"^NCBI_TaxID=(?P<id>\d+)", "OX   NCBI_TaxID=9606;")
    return {
        "organism": unwrapped("OS"),
        "organism_id": block.listed(rows, taxa),
        "lineage": unwrapped("OC"),
    }


def _dates(block: _Block) -> dict[str, pa.Array]:
    def date(event: str) -> pa.Array:
        rows = block.containing(block.rows("DT"), event)
        day, month, year = block.fields(
            rows,
            rf"^(?P<day>\d\d)-(?P<month>{'|'.join(_MONTHS)})-(?P<year>\d{{4}}),",
            f"DT   05-JUL-2004, {event} ...",
        )
        number = pa.array(positions(month, pa.array(_MONTHS)) + 1).cast(pa.string())
        dates = pc.binary_join_element_wise(year, pc.ascii_lpad(number, 2, "0"), day, "-")
        return block.listed(rows, dates)

    return {"created": date("integrated into"), "sequence_modified": date("sequence version")}


def _cross_references(block: _Block) -> dict[str, pa.Array]:
    references = block.rows("DR")
    initials = block.letters(block.starts[references] + len("DR   "))

    def ids(database: str, field: int, pattern: str) -> pa.Array:
        rows = references[initials == _code(database[:2])]
        rows = rows[numpy(pc.starts_with(block.lines.take(rows), f"DR   {database}; "))]
        cells = pc.split_pattern(block.text(rows), "; ", max_splits=field + 1)
        line, values = exploded(pc.list_slice(cells, field, field + 1))
        is_id = numpy(pc.match_substring_regex(values, f"^{pattern}$"))  # "-" stands for none
        return block.listed(rows[line[is_id]], values.filter(is_id))

    return {
        "coding_ids": ids("EMBL", 2, CODING_ID),
        "go": ids("GO", 1, r"GO:\d+"),
        "pfam": ids("Pfam", 1, r"PF\d+"),
    }


def crc64(sequences: Column) -> Ints:
    """The reflected CRC with polynomial x^64 + x^4 + x^3 + x + 1, start 0 and no final XOR."""
    lengths = numpy(pc.binary_length(sequences)).astype(np.int64)
    text = np.concatenate([np.frombuffer(concatenated(sequences), np.uint8), np.zeros(8, np.uint8)])
    word_at = np.ndarray(len(text) - 7, "<u8", text, strides=(1,))
    # Longest first, so that the unfinished sequences are always a prefix.
    order = np.argsort(-lengths, kind="stable")
    words, odd_bytes = np.divmod(lengths[order], 8)
    starts = (np.cumsum(lengths) - lengths)[order]
    # Leading zeros leave this CRC unchanged, so the odd bytes are padded to a word in front.
    padding = (8 * (8 - odd_bytes)).astype(np.uint64)
    crc = _advanced(np.where(odd_bytes > 0, word_at[starts] << padding, np.uint64(0)))
    starts += odd_bytes
    unfinished = np.searchsorted(-words, -np.arange(words.max(initial=0)))
    for word, count in enumerate(unfinished):
        crc[:count] = _advanced(crc[:count] ^ word_at[starts[:count] + 8 * word])
    return crc[np.argsort(order)]


def _advanced(crc: Ints) -> Ints:
    """Multiply by x^64, which is x^4 + x^3 + x + 1, with the overflow folded in."""
    crc = crc ^ (crc << 63) ^ (crc << 61) ^ (crc << 60)
    return crc ^ (crc >> 1) ^ (crc >> 3) ^ (crc >> 4)
