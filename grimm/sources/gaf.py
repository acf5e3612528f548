"""The Gene Ontology's annotation files (GAF), in which a row can also deny a term."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import TEXT, first_true, numpy
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.core.table import Table
from grimm.sources.header import Cells, Header, Need, find_header
from grimm.sources.inputs import Input

_PLACES = {"Entry": 1, "Qualifier": 3, "GO": 4}
_FEWEST_CELLS = 15  # GAF 1.0; later versions have 17
_ROW = rb"(?:[^\t\n]*\t){4}GO:\d+(?:\t[^\t\n]*){10}"


def is_gaf(text: bytes) -> bool:
    return re.match(rb"(?:![^\n]*\n|\n)*+" + _ROW, text) is not None


def gaf_cells(source: Input, text: bytes, needs: Sequence[Need]) -> Cells:
    header = find_header(source, [Header(0, list(_PLACES))], needs)
    lines = pc.split_pattern(pa.array([text], TEXT), "\n").flatten()
    is_row = pc.match_substring_regex(lines, r"^[^!\s]")
    rows, numbers = pc.split_pattern(lines.filter(is_row), "\t"), np.flatnonzero(numpy(is_row)) + 1
    if (short := first_true(pc.less(pc.list_value_length(rows), _FEWEST_CELLS))) is not None:
        raise GrimmError(
            f"{source}, line {numbers[short]}: a row of GAF has {_FEWEST_CELLS} cells or more"
        )
    columns = [pa.chunked_array([pc.list_element(rows, place)]) for place in _PLACES.values()]
    return Cells(header, columns, numbers)


def without_negated(table: Table) -> Table:
    """Without the rows that say a protein does NOT have a term. A GAF may have gained a header."""
    qualifier = table.find("Qualifier") or table.find("Relation")
    if qualifier is None:
        return table
    negated = numpy(pc.match_substring_regex(table.text(qualifier), r"^NOT(\||$)"))
    if negated.all():
        raise GrimmError(f"{table.place}: every row is qualified by NOT")
    if negated.any():
        log.warning("%s: %s rows say NOT, and are left out", table.place, f"{negated.sum():,}")
        table = table.take(np.flatnonzero(~negated))
    return table.without([qualifier]) if table.names == list(_PLACES) else table
