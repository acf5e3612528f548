"""Coding sequences from FASTA, each compared with the protein that cites it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import TEXT, first_true, numpy, positions, taken_or_null, whole
from grimm.base.errors import GrimmError
from grimm.sources.fasta import read_fasta
from grimm.sources.inputs import Readable, as_input
from grimm.sources.translation import BASES, compare

# ENA's header is "ENA|AAA16571|AAA16571.1 description"; NCBI's has "_cds_AAA16571.1_1".
_HEADER = r"^(?:\S*[|_])?(?P<id>[A-Z]{3}\d{5,7}(?:\.\d+)?)(?:[\s|_]|$)"


def read_coding(given: Readable, proteins: pa.Table) -> pa.Table:
    """`accession`, `coding_id`, `status` and `sequence` for each coding id of each protein.

    The status is "matches", "partial" (it encodes a stretch of the protein), "differs" or
    "missing". A record without a version stands for any version; another version does not.
    """
    source = as_input(given)
    records = coding_records(source, read_fasta(source))
    cited = coding_ids(proteins)
    exact = positions(cited["coding_id"], records["id"])
    unversioned = pc.replace_substring_regex(cited["coding_id"], r"\.\d+$", "")
    record = np.where(exact >= 0, exact, positions(unversioned, records["id"]))
    sequences = taken_or_null(records["sequence"], record).fill_null("")
    residues = proteins["sequence"].cast(TEXT).take(cited["protein"])
    is_whole, is_part = compare(sequences, residues)
    is_missing = numpy(pc.equal(sequences, ""))
    status = np.select([is_missing, is_whole, is_part], [0, 1, 2], 3)
    return pa.table(
        {
            "accession": cited["accession"],
            "coding_id": cited["coding_id"],
            "status": pa.array(["missing", "matches", "partial", "differs"]).take(status),
            "sequence": sequences,
        }
    )


def coding_ids(proteins: pa.Table) -> pa.Table:
    """The distinct pairs of `accession` and `coding_id`, sorted, with the `protein`'s row."""
    lists = pc.split_pattern(whole(proteins["coding_ids"]), ";")
    rows = pc.list_parent_indices(lists)
    ids = pc.utf8_trim_whitespace(lists.flatten()).cast(pa.string())
    pairs = pa.table({"accession": proteins["accession"].take(rows), "coding_id": ids, "row": rows})
    return (
        pairs.filter(pc.not_equal(ids, ""))
        .group_by(["accession", "coding_id"])
        .aggregate([("row", "min")])
        .rename_columns({"row_min": "protein"})
        .sort_by([("accession", "ascending"), ("coding_id", "ascending")])
    )


def coding_records(source: object, fasta: pa.Table) -> pa.Table:
    """The `id` and upper-case DNA `sequence` of FASTA records."""
    (ids,) = whole(pc.extract_regex(pc.ascii_upper(fasta["header"]), _HEADER)).flatten()
    sequences = pc.ascii_upper(fasta["sequence"])

    def refuse(wrong: pa.Array, cause: str) -> None:
        if (row := first_true(wrong)) is not None:
            header = fasta["header"][row].as_py()[:60]
            raise GrimmError(f"{source}, line {fasta['line'][row]}: {header!r} {cause}")

    refuse(ids.is_null(), "does not start with a coding sequence's id, such as AAA16571.1")
    strange = pc.not_equal(pc.ascii_trim(sequences, BASES[1:]), "")
    if pc.any(strange).as_py():
        sequences = pc.replace_substring(sequences, "U", "T")
        refuse(pc.not_equal(pc.ascii_trim(sequences, BASES[1:]), ""), "is not DNA or RNA")
    first = positions(ids, ids)
    if (first != np.arange(len(ids))).any():
        refuse(pc.not_equal(sequences, sequences.take(first)), "repeats an id with other bases")
    return pa.table({"id": ids, "sequence": sequences})
