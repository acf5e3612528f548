"""EC numbers as the target. Only complete numbers count."""

import pyarrow as pa

from grimm.base.cells import Rows, parsed_lists
from grimm.base.ec_numbers import complete_ec_numbers
from grimm.model.targets.kind import Kind


class ECNumbers(Kind):
    name = "ec"
    title = "EC number"
    nouns = "EC numbers"
    when_missing = "no complete EC number"

    def labels(self, rows: Rows, column: str) -> pa.Array:
        return parsed_lists(rows, column, complete_ec_numbers)
