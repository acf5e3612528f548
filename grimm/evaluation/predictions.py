"""A model's predictions: labels that it calls, or values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, Ints, Mask, codes, exploded, positions, whole
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.evaluation.resampling import Floats

NO_FOLD = 0
# Of a larger matrix, only each row's highest scores are kept. The rest count as the lowest.
MAX_CELLS = 10_000_000
MIN_KEPT = 20


@dataclass(frozen=True)
class Calls:
    """One entry for each label that is given to a protein."""

    protein: Ints
    """A row of the predictions, or a case once they are joined to the truth."""
    label: Ints
    names: pa.Array
    """Of the labels, by their number."""
    score: Floats
    """Higher is more confident; NaN where the model gives none."""
    rank: Floats | None = None
    """Lower comes first. Without it, the score orders a protein's calls."""

    @classmethod
    def from_lists(cls, labels: Column, score: Floats, rank: Floats | None = None) -> Self:
        """From a list of labels, a score and a rank for each row."""
        row, names = exploded(labels)
        label, names = codes(names)
        return cls(row, label, names, score[row], None if rank is None else rank[row])

    @classmethod
    def from_matrix(cls, source: str, scores: Floats, labels: Sequence[str]) -> Self:
        """From a score for each row and label."""
        if len(set(labels)) < len(labels):
            twice = next(label for label in labels if labels.count(label) > 1)
            raise GrimmError(f"{source}: two columns are for the label '{twice}'")
        kept = ~np.isnan(scores)
        if not kept.any():
            raise GrimmError(f"{source}: every score is missing")
        most = max(MIN_KEPT, MAX_CELLS // len(scores))
        if len(labels) > most:
            log.info("%s: keeping the %s highest scores of each row", source, most)
            for start in range(0, len(scores), 1000):
                part = np.nan_to_num(scores[start : start + 1000], nan=-np.inf)
                highest = np.zeros(part.shape, bool)
                np.put_along_axis(highest, np.argpartition(part, -most)[:, -most:], True, axis=1)
                kept[start : start + 1000] &= highest
        row, label = np.nonzero(kept)
        return cls(row, label, pa.array(labels, pa.string()), scores[kept].astype(np.float64))

    def __len__(self) -> int:
        return len(self.label)

    def where(self, kept: Mask | Ints) -> Self:
        kept = np.flatnonzero(kept) if kept.dtype == bool else kept  # a mask is slow to apply
        return replace(
            self,
            protein=self.protein[kept],
            label=self.label[kept],
            score=self.score[kept],
            rank=None if self.rank is None else self.rank[kept],
        )

    def among(self, other: "Calls") -> Mask:
        """The calls that `other` makes too. Both must number the labels alike."""
        width = max(len(self.names), len(other.names))
        ours, theirs = (each.protein * width + each.label for each in (self, other))
        theirs = np.append(np.sort(theirs), np.iinfo(np.int64).max)
        return theirs[np.searchsorted(theirs, ours)] == ours

    def of(self, proteins: Mask) -> Self:
        return self.where(proteins[self.protein])

    def top(self, proteins: int) -> Mask:
        """Each protein's first call, and those that tie with it."""
        order = -self.score if self.rank is None else self.rank
        order = np.where(np.isnan(order), np.inf, order)
        first = np.full(proteins, np.inf)
        np.minimum.at(first, self.protein, order)
        return order == first[self.protein]

    def confidence(self, proteins: int) -> Floats:
        """Each protein's highest score; minus infinity without one."""
        highest = np.full(proteins, -np.inf)
        np.fmax.at(highest, self.protein, self.score)
        return highest

    @property
    def are_probabilities(self) -> bool:
        return bool(len(self) and self.score.min() >= 0 and self.score.max() <= 1)


@dataclass(frozen=True)
class Predictions:
    """A model's output. Each row names a protein and a fold."""

    source: str
    """What messages call it."""
    ids: pa.Array
    fold: Ints
    calls: Calls | None = None
    label_scores: Calls | None = None
    """Every label's score, given beside the calls. They make no call, and serve only to rank."""
    values: pa.Array | None = None
    """Each row's value, for a target that is not labels."""
    column: str | None = None
    scores: str | None = None
    """The column that scores the calls, as it is described to the user."""
    read: tuple[str, ...] = ()
    """The table's columns of scores and ranks, and `column`."""
    is_matrix: bool = False
    """Whether it scores every label, so that a threshold must make the calls."""
    is_final: bool = False
    """Whether its format lists nothing but the model's calls."""
    skipped_labels: int = 0

    def where(self, kept: Mask) -> Self:
        def own(calls: Calls | None) -> Calls | None:
            if calls is None:
                return None
            calls = calls.of(kept)
            return replace(calls, protein=(np.cumsum(kept) - 1)[calls.protein])

        return replace(
            self,
            ids=self.ids.filter(kept),
            fold=self.fold[kept],
            calls=own(self.calls),
            label_scores=own(self.label_scores),
            values=None if self.values is None else self.values.filter(kept),
        )

    def row_of_case(self, case_of_row: Ints, cases: int) -> Ints:
        """Each case's row of `values`, or -1. Rows of one case must agree."""
        assert self.values is not None
        row, given = np.full(cases, -1), np.flatnonzero(case_of_row >= 0)
        row[case_of_row[given]] = given
        for other in given[row[case_of_row[given]] != given]:
            if self.values[other] != self.values[row[case_of_row[other]]]:
                raise GrimmError(f"{self.source}: {self.ids[other]} has differing rows in one fold")
        return row

    def rows_in(self, accessions: Column) -> Ints:
        """Where each row's protein is among `accessions`, or -1."""
        found = positions(self.ids, accessions)
        if (unknown := found < 0).any():
            loose = _matched_loosely(self.ids.filter(unknown), accessions)
            # Beside a row under the exact id, one that is nearly the same is another record's.
            found[unknown] = np.where(np.isin(loose, found), -1, loose)
        return found


def _matched_loosely(ids: pa.Array, accessions: Column) -> Ints:
    number, ids = codes(ids)
    # Tools copy a FASTA header: `P12345 words` or `P12345|NAME_SPECIES`.
    short = pc.replace_substring_regex(ids, r"(\|\w+_\w+)?(\s.*)?$", "")
    found = positions(short, accessions)
    # Rows without ids are known by their sequences, where that leaves no doubt.
    by_sequence = pc.replace_substring_regex(accessions, r"^(seq_\w{16})_.*", r"\1")
    if len(pc.unique(by_sequence)) == len(accessions):
        found = np.where(found < 0, positions(ids, by_sequence), found)
    plain = _plain(accessions)
    if len(pc.unique(plain)) == len(pc.unique(accessions)):
        found = np.where(found < 0, positions(_plain(short), plain), found)
    return found[number]


def _plain(ids: Column) -> pa.Array:
    """In one case, and as a data frame writes a number."""
    return whole(pc.replace_substring_regex(pc.utf8_upper(ids), r"^0*(\d+)(\.0+)?$", r"\1"))


@dataclass(frozen=True)
class Model:
    name: str
    predictions: Predictions
    sha256: str
