"""A number as the target. The splitter spreads its quantiles, and there is no open set."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, numpy
from grimm.base.cells import NUMBER, Rows, is_blank
from grimm.model.targets.kind import Kind, Values, no_labels

QUANTILES = 10
# Fewer records get fewer quantiles, so that each can still reach every partition.
MIN_RECORDS_PER_QUANTILE = 20


class Number(Kind):
    name = "number"
    has_labels = False
    has_values = True
    when_missing = "no value"

    def labels(self, rows: Rows, column: str) -> pa.Array:
        return no_labels(len(rows.table))

    def values(self, rows: Rows, column: str) -> Values:
        cells = rows.text(column)
        empty = is_blank(cells) | numpy(pc.equal(cells, "<NA>"))
        numbers = pc.replace_substring(cells, "\N{MINUS SIGN}", "-")
        is_number = pc.match_substring_regex(numbers, NUMBER)
        values = numpy(pc.if_else(is_number, numbers, None).cast(pa.float64()))
        rows.refuse(
            pa.array(~empty & ~np.isfinite(values)),
            lambda row: _not_a_number(cells[row].as_py(), rows.written(column)),
        )
        return values + 0.0  # -0.0 becomes 0.0

    def strata(self, labels: Column, values: Values | None) -> pa.Array:
        assert values is not None
        count = int(np.clip(len(values) // MIN_RECORDS_PER_QUANTILE, 1, QUANTILES))
        # Equal values share the quantile of their middle rank.
        ordered = np.sort(values)
        twice_the_rank = np.searchsorted(ordered, values) + np.searchsorted(
            ordered, values, "right"
        )
        quantile = twice_the_rank * count // (2 * len(values))
        names = pa.array([[f"quantile {number}"] for number in range(count)])
        return names.take(quantile)

    def described(self, labels: int, target: str | None) -> str:
        return f"with a value of {target}"


def _not_a_number(cell: str, column: str) -> str:
    advice = ". Write decimals with a point, and no thousands separator" if "," in cell else ""
    return f"{cell[:60]!r} under '{column}' is not one finite number{advice}"
