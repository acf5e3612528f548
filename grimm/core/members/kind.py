"""What every kind of member answers. The defaults are those of a name, linked to itself alone."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, Ints, numpy, positions
from grimm.base.cells import is_blank
from grimm.core.table import Table, Values
from grimm.schemas.recipe import Recipe


class Related(NamedTuple):
    """Pairs of a query and a target, by their positions."""

    query: Ints
    target: Ints
    similarity: Values
    """From 0 to 1. A pair is linked at every threshold below it."""


class MemberKind:
    name: str
    """As records store it."""
    nouns: str
    """What prose calls several of them."""
    topic = "protein-function"
    """A tag for the data card."""
    is_aligned = False
    """Whether the engines of `grimm.similarity` relate them, in place of `related`."""
    when_missing = "no sequence"
    """Why a row without one is dropped."""
    related_if = "they are the same"
    """The rule of `related` in words."""

    def cleaned(self, table: Table, column: str) -> Table:
        """With one spelling for each member in that column, and "" where a row has none."""
        cells = table.text(column)
        return table.with_cells(column, pc.if_else(is_blank(cells), "", cells))

    def told(self, table: Table, column: str) -> str:
        """The kind that the clean cells prove to be."""
        return self.name

    def members(self, cells: Column) -> tuple[Ints, Column]:
        """Pairs of a clean cell's position and a member that it names."""
        present = numpy(pc.not_equal(cells, ""))
        return np.flatnonzero(present), cells.filter(present)

    def threshold(self, recipe: Recipe) -> float | None:
        """Above which similarity two are linked. None if only equal ones are."""
        return None

    def linked_when(self, recipe: Recipe) -> str:
        return f"{self.nouns} are linked only if they are the same"

    def related(self, queries: pa.Array, targets: pa.Array) -> Iterator[Related]:
        """Every related pair of two lists of distinct members, in blocks of whole queries."""
        target = positions(queries, targets)
        query = np.flatnonzero(target >= 0)
        yield Related(query, target[query], np.ones(len(query)))
