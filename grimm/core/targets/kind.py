"""What every kind of target answers.

A `Kind` is by default a list of labels. A target that is one value, of any Arrow type, derives
from `ValueKind`.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, Ints, Mask, collected, exploded, first_rows, numpy, whole
from grimm.base.grid import counted
from grimm.core.table import Table

LABELS = pa.list_(pa.string())


class Meaning(NamedTuple):
    """A target under its vocabulary."""

    target: pa.Array
    tables: Mapping[str, pa.Table] = {}
    """Of the version's `transfers`, `terms` and `parents`, those that the vocabulary gives."""
    notes: tuple[str, ...] = ()


class Kind(ABC):
    name: str
    """As records store it."""
    option: str
    """What --kind calls it."""
    type = LABELS
    """Of a version's column `target`."""
    has_labels = True
    """Whether a record has labels, which train can have or lack. If not, it has an empty list."""
    vocabulary: str | None = None
    """The release's file that gives the target its meaning: `enzyme` or `ontology`."""
    title: str | None = "Labels"
    """Its header in a snapshot, or None to keep the user's."""
    nouns = "labels"
    """What prose calls them."""
    when_missing = "no label"
    """Why a record without a target is dropped."""
    when_changed = "relabelled"
    """What a diff says of a record whose target has changed."""
    metrics: str | None = "labels"
    """The module of `grimm.evaluation.metrics` that scores it; None if nothing is predicted."""
    has_own_names = False
    """Whether users name its labels freely, so that no vocabulary fixes their spelling."""
    may_be_terms = False
    """Whether an ontology can give its labels a meaning when they are scored."""
    takes_several = False
    """Whether several columns go to `read_several`, and come along too. Else they are one-hot."""
    takes_mask = False

    def fits(self, table: Table, column: str) -> bool:
        """Whether to take a column for this kind if the user names none."""
        return False

    def usual_columns(self, table: Table) -> list[str]:
        """Its columns if the user names the kind alone, and they go by no usual name."""
        return []

    def read_several(self, table: Table, columns: Sequence[str]) -> pa.Array:
        raise NotImplementedError

    @abstractmethod
    def read(self, table: Table, column: str) -> pa.Array:
        """Each row's target."""

    def read_predictions(self, table: Table, column: str) -> pa.Array:
        """Each row's predicted target, where models write it as the truth is written."""
        return self.read(table, column)

    def joined(self, target: pa.Array, record: Ints) -> tuple[pa.Array, Mask]:
        """Each record's target from those of its rows, and the rows that contradict an earlier."""
        row, labels = exploded(target)
        return collected(record[row], labels, int(record.max()) + 1), np.zeros(len(record), bool)

    def interpreted(
        self, target: pa.Array, vocabulary: pa.Table | None, earlier: Mapping[str, pa.Table]
    ) -> Meaning:
        """Under the release's `vocabulary`, or else the `earlier` version's. Raises ValueError."""
        return Meaning(target)

    def missing(self, target: Column) -> Mask:
        return numpy(pc.list_value_length(target)) == 0

    def labels(self, target: Column) -> Column:
        return target if self.has_labels else no_labels(len(target))

    def cells(self, target: Column) -> Column:
        """As a snapshot's files hold it."""
        return pc.binary_join(target, ";")

    def from_cells(self, cells: Column) -> Column:
        return label_lists(cells)

    def text(self, target: Column) -> Column:
        """What the digest is taken of."""
        return self.cells(target)

    def strata(self, target: Column) -> pa.Array:
        """Per record, the names of the groups that the splitter spreads over the partitions."""
        return whole(self.labels(target))

    def with_ancestors(self, labels: Column, parents: pa.Table) -> pa.Array:
        """Each list of labels with all that they imply."""
        return whole(labels)

    def never_novel(self, labels: Column, cluster: Ints, parents: pa.Table) -> Mask:
        """The records that are barred from the open set even if no other shares their strata."""
        return np.full(len(labels), not self.has_labels)

    def described(self, labels: int, target: str | None) -> str:
        """Follows "100 proteins", given the number of labels and the target's name."""
        return f"with {counted(labels, self.nouns)}"

    def distribution(self, target: Column) -> np.ndarray | None:
        """A number for each record, if the report is to draw how they are spread."""
        return None


class ValueKind(Kind):
    """A record has one value, and a model predicts one. There is no open set."""

    has_labels = False
    title: str | None = None
    nouns = "values"
    when_missing = "no value"
    when_changed = "with another value"

    def missing(self, target: Column) -> Mask:
        return numpy(pc.is_null(target, nan_is_null=True))

    def joined(self, target: pa.Array, record: Ints) -> tuple[pa.Array, Mask]:
        first = first_rows(record)
        text = pc.if_else(self.missing(target), "", self.text(target).cast(pa.string()))
        return target.take(first), numpy(pc.not_equal(text, text.take(first[record])))

    def cells(self, target: Column) -> Column:
        return target

    def from_cells(self, cells: Column) -> Column:
        return cells

    def described(self, labels: int, target: str | None) -> str:
        return f"with a value of {target}"


class TextKind(ValueKind):
    """A value with parts, which is written as one text. An empty text is a missing value."""

    type = pa.string()

    def missing(self, target: Column) -> Mask:
        return numpy(pc.equal(target, ""))


def no_labels(length: int) -> pa.Array:
    return pa.repeat(pa.scalar([], LABELS), length)


def label_lists(cells: Column) -> pa.Array:
    """From labels that are joined by ";"."""
    cells = whole(cells)
    return pc.if_else(pc.equal(cells, ""), pa.scalar([], LABELS), pc.split_pattern(cells, ";"))
