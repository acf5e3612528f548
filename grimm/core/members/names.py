"""Members that are linked only to their own value: named groups, and mutated positions."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, Ints, exploded, numpy
from grimm.core.members.kind import MemberKind
from grimm.core.table import Table

WILD_TYPE = "wild type"
# Ends the cell of a dropped row, which also has a stop codon, an insertion or a deletion.
OTHER_CHANGE = "other"


class Groups(MemberKind):
    name, nouns, when_missing = "group", "groups", "no group"

    def cleaned(self, table: Table, column: str) -> Table:
        """Case and spacing make no other group. What would break a line or a cell is spelt out."""
        cells = pc.utf8_normalize(super().cleaned(table, column).cells[column], "NFKC")
        cells = pc.utf8_lower(cells)
        cells = pc.replace_substring_regex(cells, r"\s+", " ")
        # A data frame writes 05 as 5 or 5.0, and 5.50 as 5.5.
        cells = pc.replace_substring_regex(
            cells, r"^(-?)0*(\d+)(?:(\.\d*[1-9])0*|\.0*)?$", r"\1\2\3"
        )
        for letter in '%|"=@':
            cells = pc.replace_substring(cells, letter, f"%{ord(letter):02X}")
        return table.with_cells(column, pc.replace_substring_regex(cells, r"^([+-])", r"%\1"))


class Positions(MemberKind):
    """A cell is a row's substitutions, such as A42G:T51S, or WILD_TYPE."""

    name, nouns = "position", "mutated positions"

    def members(self, cells: Column) -> tuple[Ints, Column]:
        row, codes = substitutions(cells)
        positions = pc.utf8_slice_codeunits(codes, 1, -1)
        # All have seven digits or fewer then, so that they sort by number, also below 0.
        shifted = pc.add(positions.cast(pa.int64()), 10**6).cast(pa.string())
        return row, pc.utf8_lpad(shifted, 7, "0")


def substitutions(cells: Column) -> tuple[Ints, Column]:
    """Pairs of a row of a scan and one of its codes, such as A42G."""
    row, codes = exploded(pc.split_pattern(cells, ":"))
    is_change = ~numpy(pc.is_in(codes, pa.array([WILD_TYPE, OTHER_CHANGE])))
    return row[is_change].astype(np.int64), codes.filter(is_change)
