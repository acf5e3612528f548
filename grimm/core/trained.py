"""What rows share with the train rows of a fold. The splitter keeps those out of its tests.

`rules` and `contamination` judge the result, so they do not use this.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from grimm.base.arrays import Ints, Mask, codes, exploded, flags, positions, ranks
from grimm.base.strands import comparable
from grimm.core.renumbering import current_numbers
from grimm.schemas.roles import Molecule


@dataclass(frozen=True)
class TrainedOn:
    """What the rows of `asked` share with the train rows of `known`.

    Each answer is a mask with one row per fold and one column per asked row, and reads only the
    columns that it is about: `accession`, `sequence`, `cluster` or `labels`.
    """

    known: pa.Table
    in_train: Mask
    """One row per fold and one column per known row."""
    asked: pa.Table
    secondaries: pa.Table | None = None
    """The former accessions of the asked rows."""
    transfers: pa.Table | None = None
    """Renumbered labels, which count as the same."""
    sequence_numbers: tuple[Ints, Ints] | None = None
    """Of the known and the asked rows, for a caller that has numbered equal sequences alike."""
    molecule: Molecule = "protein"
    """Among nucleotides, a reverse complement is the same sequence."""

    @cached_property
    def accession(self) -> Mask:
        """The row was trained on under its accession, or under a former one."""
        names, row = self.asked["accession"], np.arange(len(self.asked))
        if self.secondaries is not None and len(self.secondaries):
            owner = positions(self.secondaries["accession"], names)
            former = self.secondaries["secondary"].filter(owner >= 0).cast(names.type)
            names = pa.chunked_array(names.chunks + former.chunks, names.type)
            row = np.concatenate([row, owner[owner >= 0]])
        name, distinct_names = codes(names)
        known = positions(self.known["accession"], distinct_names)
        return self._any_per_row(_among(known, self.in_train, name), row)

    @cached_property
    def sequence(self) -> Mask:
        """An identical sequence was trained on."""
        known, asked = self.sequence_numbers or self._number_sequences()
        return _among(known, self.in_train, asked)

    @cached_property
    def cluster(self) -> Mask:
        """A member of the row's cluster was trained on, by accession.

        The clusters are those of `asked`, since cluster ids are not comparable between releases.
        """
        return in_same_group(self.accession, codes(self.asked["cluster"])[0])

    @cached_property
    def labels(self) -> Mask:
        """One column per label of each asked row, in the order of `exploded(asked["labels"])`."""
        (row, known), (_, asked) = exploded(self.known["labels"]), exploded(self.asked["labels"])
        if self.transfers is not None and len(self.transfers):
            known, asked = (current_numbers(each, self.transfers) for each in (known, asked))
        label, names = codes(asked)
        return _among(positions(known, names), self.in_train[:, row], label)

    @property
    def any_label(self) -> Mask:
        """At least one of the row's labels was trained on."""
        return self._any_per_row(self.labels, exploded(self.asked["labels"])[0])

    @property
    def unseen_label(self) -> Mask:
        """At least one of the row's labels was not trained on."""
        return self._any_per_row(~self.labels, exploded(self.asked["labels"])[0])

    def _number_sequences(self) -> tuple[Ints, Ints]:
        asked = comparable(self.asked["sequence"], self.molecule)
        if self.known is self.asked:
            numbers = ranks(asked)
            return numbers, numbers
        known = comparable(self.known["sequence"], self.molecule)
        numbers = ranks(pa.chunked_array(known.cast(asked.type).chunks + asked.chunks, asked.type))
        return numbers[: len(known)], numbers[len(known) :]

    def _any_per_row(self, marks: Mask, row: Ints) -> Mask:
        return np.array([flags(row[fold], len(self.asked)) for fold in marks])


def in_same_group(marks: Mask, group: Ints) -> Mask:
    """Fold by fold, the rows whose group has a marked row."""
    return _among(group, marks, group)


def _among(known: Ints, marks: Mask, asked: Ints) -> Mask:
    """Fold by fold, the asked keys that a marked known row has. A known key of -1 matches none."""
    size = int(max(known.max(initial=0), asked.max(initial=0))) + 1
    return np.array([flags(known[fold & (known >= 0)], size)[asked] for fold in marks])
