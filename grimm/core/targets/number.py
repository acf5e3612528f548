"""A number as the target. The splitter spreads its quantiles, and there is no open set."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, numpy
from grimm.base.cells import NUMBER, is_blank, number_texts
from grimm.base.column_names import folded
from grimm.core.table import Table
from grimm.core.targets.kind import ValueKind

MAX_PREDICTION = 1e50
QUANTILES = 10
# Fewer records get fewer quantiles, so that each can still reach every partition.
MIN_RECORDS_PER_QUANTILE = 20
# Classes may be numbers: bins such as 0.5, or codes. These many are believed, unless the codes
# count up from 0 or 1, or the column's name says that they are classes.
MAX_FRACTIONAL_CLASSES = 10
MAX_SCATTERED_CLASSES = 20
_NAMES_CLASSES = re.compile(
    "class|family|categor|cluster|taxon|taxid|organismid|^(fold|cath|scop)$|^ec[1-3l]"
)


class Number(ValueKind):
    name = "number"
    option = "number"
    type = pa.float64()
    metrics = "number"

    def read(self, table: Table, column: str) -> pa.Array:
        # Through text, so that 0.1 in single precision is 0.1, and true is no number.
        values = table.with_cells(column, table.text(column)).numbers(column)
        table.refuse(np.isinf(values), lambda _: f"'{column}' is not one finite number")
        return pa.array(values + 0.0)  # -0.0 becomes 0.0

    def read_predictions(self, table: Table, column: str) -> pa.Array:
        values = table.numbers(column)
        table.refuse(
            np.abs(values) > MAX_PREDICTION,
            lambda _: f"the prediction is infinite, or past {MAX_PREDICTION:g}",
        )
        return pa.array(values)

    def typical(self, target: Column) -> float:
        """The mean, to ten digits, so that all machines write the same."""
        return float(f"{numpy(target).mean():.10g}")

    def text(self, target: Column) -> Column:
        return number_texts(target)

    def strata(self, target: Column) -> pa.Array:
        values = numpy(target)
        count = int(np.clip(len(values) // MIN_RECORDS_PER_QUANTILE, 1, QUANTILES))
        # Equal values share the quantile of their middle rank.
        ordered = np.sort(values)
        twice_the_rank = np.searchsorted(ordered, values) + np.searchsorted(
            ordered, values, "right"
        )
        quantile = twice_the_rank * count // (2 * len(values))
        names = pa.array([[f"quantile {number}"] for number in range(count)])
        return names.take(quantile)

    def distribution(self, target: Column) -> np.ndarray:
        return numpy(target)


def holds_measurements(table: Table, column: str) -> bool:
    """Whether a column has so many different numbers that they may not be meant as classes."""
    if _NAMES_CLASSES.search(folded(column)):
        return False
    cells = pc.unique(table.text(column))
    cells = cells.filter(~is_blank(cells))
    # Bounds such as ">128" are not values that GRIMM reads, but no classes either.
    plain = pc.replace_substring(pc.utf8_ltrim(cells, "<>=~ "), ",", ".")
    numbers = plain.filter(pc.match_substring_regex(plain, NUMBER)).cast(pa.float64()).to_numpy()
    if 2 * len(numbers) <= len(cells):
        return False
    if (numbers != numbers.round()).any():
        return len(numbers) > MAX_FRACTIONAL_CLASSES
    numbered_in_order = numbers.min() >= 0 and len(numbers) >= 0.9 * numbers.max()
    return len(numbers) > MAX_SCATTERED_CLASSES and not numbered_in_order
