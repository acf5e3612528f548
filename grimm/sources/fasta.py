"""FASTA records as a table."""

import re
import string
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import TEXT, Ints, Mask, codes, concatenated, flags, numpy
from grimm.base.column_names import AS_GIVEN
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.core.targets.residues import RESIDUE_LABELS
from grimm.sources.header import Cells, Header, Need, find_header
from grimm.sources.inputs import Input, Readable, as_input, read_text

MAX_FIELDS = 200
_KEY_LETTERS = string.ascii_letters + string.digits + "_-."
_BEFORE_KEY = list(b" \t|;,[")
_NOTHING = pa.scalar("", TEXT)


def is_fasta(text: bytes) -> bool:
    return re.match(rb"(?:\s|[;#][^\n]*\n)*+>", text) is not None


def parse_fasta(source: object, text: bytes, first_line: int = 1) -> pa.Table:
    """Each record's `header`, `sequence` without white space, `line`, and any lines of labels."""
    if not is_fasta(text):
        raise GrimmError(f"{source}, line 1: not FASTA, which starts with '>'")
    lines = pc.utf8_trim_whitespace(pc.split_pattern(pa.array([text], TEXT), "\n").flatten())
    is_header = numpy(pc.starts_with(lines, ">"))
    is_comment = numpy(pc.or_(pc.starts_with(lines, ";"), pc.starts_with(lines, "#")))
    starts = np.flatnonzero(is_header)
    is_residues = ~(is_header | is_comment) & (numpy(pc.binary_length(lines)) > 0)
    part = _annotation_lines(source, lines, is_header, is_residues, first_line)

    def joined(number: int) -> pa.Array:
        own = pc.if_else(pa.array(is_residues & (part == number)), lines, _NOTHING)
        records = pa.LargeListArray.from_arrays(np.append(starts, len(lines)), own)
        return pc.binary_join(records, _NOTHING)

    sequences = joined(0)
    labels = {
        f"{RESIDUE_LABELS} {n}".removesuffix(" 1"): joined(n) for n in range(1, part.max() + 1)
    }
    if _bytes(sequences).min(initial=255) <= ord(" "):
        sequences = pc.replace_substring_regex(sequences, r"\s+", "")
    headers = pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(lines.take(starts), 1))
    return pa.table(
        {
            "header": headers.cast(pa.string()),
            "sequence": sequences,
            "line": starts + first_line,
            **labels,
        }
    )


def read_fasta(given: Readable) -> pa.Table:
    source = as_input(given)
    return parse_fasta(source, read_text(source))


def fasta_cells(source: Input, text: bytes, needs: Sequence[Need], first_line: int = 1) -> Cells:
    """The id, the sequence without gaps, and a column for each `key=value` of the headers."""
    if re.match(rb"\s*>(P1|F1|DL|DC|RL|RC);", text):
        raise GrimmError(f"{source}: PIR's format, with a line of prose in each record; give FASTA")
    records = parse_fasta(source, text, first_line)
    sequences = given = records["sequence"]
    if _bytes(sequences).min(initial=255) <= ord("."):
        sequences = pc.replace_substring(pc.replace_substring(sequences, "-", ""), ".", "")
    before_fields, fields = _fields(source, records["header"].chunk(0).cast(TEXT))
    ids = pc.list_element(pc.utf8_split_whitespace(before_fields, max_splits=1), 0)
    if "Entry" in fields:  # a snapshot writes an id with spaces so
        whole_ids = fields.pop("Entry")
        ids = pc.if_else(pc.equal(whole_ids, ""), ids, whole_ids)
    columns = {"Entry": pa.chunked_array([ids]), "Sequence": sequences}
    if fields and not pc.max(pc.binary_length(ids)).as_py():
        del columns["Entry"]
    for key, values in fields.items():
        taken = key.casefold() in map(str.casefold, columns)
        columns[f"{key} field" if taken else key] = pa.chunked_array([values])
    columns |= {name: records[name] for name in records.column_names if RESIDUE_LABELS in name}
    if not sequences.equals(given):
        columns[f"Sequence{AS_GIVEN}"] = given
    header = find_header(source, [Header(0, list(columns))], needs)
    return Cells(header, list(columns.values()), numpy(records["line"]))


def _bytes(texts: pa.Array) -> Ints:
    return np.frombuffer(concatenated(texts), np.uint8)


def _fields(source: object, headers: pa.Array) -> tuple[pa.Array, dict[str, pa.Array]]:
    """What precedes each header's first field, and the values of each key.

    A key follows a space, a bar or the like. Its value runs to the next key, spaces and all.
    """
    if not (_bytes(headers) == ord("=")).any():
        return headers, {}
    spaced = pc.binary_join_element_wise(_NOTHING, headers, pa.scalar(" ", TEXT))
    letters = _bytes(spaced)
    bounds = np.append(0, np.cumsum(numpy(pc.binary_length(spaced))))

    def cut_at(places: Ints) -> pa.Array:
        buffers = [None, pa.py_buffer(places.astype(np.int64)), concatenated(spaced)]
        return pa.Array.from_buffers(TEXT, len(places) - 1, buffers)

    signs = np.flatnonzero(letters == ord("="))
    previous = np.append(0, signs)
    keys = previous[:-1] + numpy(pc.binary_length(pc.ascii_rtrim(cut_at(previous), _KEY_LETTERS)))
    is_field = (keys < signs) & np.isin(letters[keys - 1], _BEFORE_KEY)
    # The first word is the id, whatever it holds, unless every header starts with one key.
    first_key = headers[0].as_py().partition("=")[0]
    if not pc.all(pc.starts_with(headers, f"{first_key}=")).as_py():
        is_field &= ~np.isin(keys - 1, bounds)
    keys, signs = keys[is_field], signs[is_field]
    places = np.sort(np.concatenate([bounds, keys, signs, signs + 1]), kind="stable")
    pieces = cut_at(places)
    # Each header is one piece, followed by three for each field: the key, "=" and the value.
    record = np.searchsorted(bounds, signs) - 1
    key_piece = record + 1 + 3 * np.arange(len(signs))
    first_piece = np.arange(len(headers)) + 3 * np.searchsorted(record, np.arange(len(headers)))
    values = pc.ascii_ltrim(pc.ascii_rtrim(pieces.take(key_piece + 2), " \t|;,["), " \t|;,")
    if (bracketed := letters[keys - 1] == ord("[")).any():
        values = pc.if_else(bracketed, pc.replace_substring_regex(values, r"\]$", ""), values)
    key, names = codes(pieces.take(key_piece))
    if len(names) > MAX_FIELDS:
        raise GrimmError(f"{source}: its headers have more than the limit of {MAX_FIELDS} keys")
    fields = {}
    for number, name in enumerate(names.to_pylist()):
        own = np.flatnonzero(key == number)
        lists = pa.LargeListArray.from_arrays(
            np.searchsorted(record[own], np.arange(len(headers) + 1)), values.take(own)
        )
        fields[name] = pc.binary_join(lists, pa.scalar(";", TEXT))
    leading = pieces.take(first_piece)
    leading = pc.if_else(flags(record, len(headers)), pc.ascii_rtrim(leading, " \t|;,["), leading)
    return pc.ascii_ltrim(leading, " "), fields


def _annotation_lines(
    source: object, lines: pa.Array, is_header: Mask, is_residues: Mask, first_line: int
) -> Ints:
    """For each line 0, or which of its record's labels of residues it holds, as in SignalP's files.

    Such lines repeat the lengths of the sequence's lines. A wrapped sequence can do so by chance,
    so they must also vary in length between records, or look like labels, which come in runs.
    """
    body, part = np.flatnonzero(is_residues), np.zeros(len(lines), np.int8)
    record = np.cumsum(is_header)[body] - 1
    count = np.bincount(record)
    end = np.cumsum(count)
    width = numpy(pc.binary_length(lines))[body]
    # In a file of wrapped sequences, only a pattern that most records show means anything.
    filled = np.count_nonzero(count)
    by_chance = filled / 2 if np.count_nonzero(count > 1) > filled / 2 else 0
    for parts in (4, 3, 2):
        repeats = (count > 0) & (count % parts == 0)
        last = end[repeats] - 1
        repeats[repeats] = width[last] == width[last - count[repeats] // parts]
        if repeats.sum() <= by_chance:
            continue
        place = np.arange(len(body)) - (end - count)[record]
        period = np.maximum(count // parts, 1)[record]
        later = place >= period
        differs = later & (width != width[np.arange(len(body)) - period * later])
        repeats &= np.bincount(record, differs, len(count)) == 0
        if repeats.sum() <= by_chance:
            continue
        suspect = repeats[record]
        sequence, labels = (lines.take(body[suspect & (place // period == n)]) for n in (0, 1))
        if not _are_labels(labels, sequence):
            continue
        first = body[suspect & later][0] + first_line
        if not suspect.all():
            raise GrimmError(
                f"{source}, line {first}: this looks like a label for each residue, but not "
                "every record has such a line; remove these lines"
            )
        log.info("%s: lines such as %d are no sequence, but '%s'", source, first, RESIDUE_LABELS)
        part[body] = place // period
        break
    return part


def _are_labels(labels: pa.Array, sequences: pa.Array) -> bool:
    ours, theirs = _bytes(labels[:2000]), _bytes(sequences[:2000])
    letters = set(np.unique(ours).tobytes().upper())
    if letters >= set(b"()"):
        return True  # an RNA's structure
    if letters <= set(b"ACGTUN-.") and letters <= set(np.unique(theirs).tobytes().upper()):
        return False  # a tail of poly-A, or the gaps of an alignment
    runs, sequence_runs = ((each[1:] == each[:-1]).sum() / len(each) for each in (ours, theirs))
    varied = len(pc.unique(pc.binary_length(sequences))) > 4
    return varied or (len(ours) >= 10 and runs > max(0.5, 2 * sequence_runs))
