"""EC numbers as the target. Only complete numbers count."""

import re
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.cells import BLANKS
from grimm.base.column_names import column_name, folded
from grimm.base.ec_numbers import FOUR_FIELDS, complete_ec_numbers, ec_numbers
from grimm.core.renumbering import transfers_of, unified
from grimm.core.table import Table
from grimm.core.targets.kind import Kind, Meaning

# What tools write for a protein that they do not call.
ABSTENTIONS = {"noprediction", "nonenzyme", "nohit", "unknown"}
_START = r"[\['\"]*(?i:ec\W*)?"
# CATH's codes have four fields too. It counts the second in fives from 10, and the third from 5.
_CATH = r"\d\.\d+[05]\.([5-8]|(?!9[89]\.)\d\d+)\."


class ECNumbers(Kind):
    name = "ec"
    option = "ec"
    vocabulary = "enzyme"
    title = "EC number"
    nouns = "EC numbers"
    when_missing = "no complete EC number"

    def fits(self, table: Table, column: str) -> bool:
        """If the column is named so, or if most of its cells look so."""
        if column_name(column) in ("ec", "ec_experimental"):
            return True
        cells = pc.unique(table.text(column))[:1000].to_pylist()
        filled = [cell for cell in cells if cell.lower() not in {*BLANKS, "[]"}]
        ec_number = re.compile(f"{_START}(?!{_CATH}){FOUR_FIELDS.pattern}")
        return 2 * sum(bool(ec_number.match(cell)) for cell in filled) > len(filled)

    def read(self, table: Table, column: str) -> pa.Array:
        return table.lists(column, complete_ec_numbers)

    def read_predictions(self, table: Table, column: str) -> pa.Array:
        """A partial number is kept, since it counts at the levels that it has."""
        return table.lists(column, _called_numbers)

    def interpreted(
        self, target: pa.Array, vocabulary: pa.Table | None, earlier: Mapping[str, pa.Table]
    ) -> Meaning:
        if vocabulary is None:
            return Meaning(target, earlier)
        transfers = transfers_of(vocabulary)
        return Meaning(unified(target, transfers), {"transfers": transfers})


def _called_numbers(cell: str) -> list[str]:
    if folded(cell) in ABSTENTIONS:
        return []
    return ec_numbers(re.sub(r"(?<=[\d-]):\d+\b", "", cell))  # dbCAN adds a count: 5.2.1.8:12
