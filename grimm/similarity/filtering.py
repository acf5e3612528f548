"""Which sequences of a stream are linked to a fixed set. Nothing is stored, and little is held."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from grimm.base.arrays import Column, first_rows
from grimm.similarity.engines import Prefilter, choose, sizes, slack
from grimm.similarity.goals import FirstLinks, Shard
from grimm.similarity.molecules import molecule_named
from grimm.similarity.pairs import Array, both_ways, identity
from grimm.similarity.sequences import Sequences, distinct_sequences
from grimm.similarity.settings import Search
from grimm.similarity.shards import propose_and_settle
from grimm.similarity.workers import workers

# As a size. It is no setting, since the blocks decide which of a sequence's links is reported.
LARGEST_BLOCK = 8_000_000

Batch = TypeVar("Batch")


class Matches(NamedTuple):
    """For each sequence of a batch, a row of the fixed set that it is linked to, or -1."""

    row: Array
    identity: Array


@dataclass
class _Open(Generic[Batch]):
    """A batch whose shards may still be running. `matches` are of its distinct sequences."""

    batch: Batch
    rows: Array
    matches: Matches
    running: deque[tuple[Array, Array, Future[Array]]] = field(default_factory=deque)


class LinkFilter:
    def __init__(
        self, fixed: Column, threshold: float, search: Search, molecule: str, whole: Column | None
    ) -> None:
        """`whole` is all of the stream, if that is known. A longer one counts as large."""
        self._fixed, rows = distinct_sequences(fixed, molecule_named(molecule))
        self._first_rows, self._threshold, self._search = first_rows(rows), threshold, search
        cells = math.inf
        if whole is not None:
            others, _ = distinct_sequences(whole, self._fixed.molecule)
            cells = float(_sizes(self._fixed).sum()) * float(sizes(others).sum())
        self._prefilter = choose(search.engine, cells, self._fixed.molecule)
        self._limit = min(self._prefilter.largest_block, LARGEST_BLOCK)
        self.engine = self._prefilter.record

    def matches(
        self, batches: Iterable[Batch], sequences_of: Callable[[Batch], Column]
    ) -> Iterator[tuple[Batch, Matches]]:
        """In the batches' order. A batch is drawn only when a worker will soon be free."""
        fixed_blocks = self._blocks(self._fixed, np.arange(len(self._fixed)))
        shard_bytes = 2 * self._limit * self._prefilter.bytes_per_residue
        waiting: deque[_Open[Batch]] = deque()
        with workers(self._search) as pool:
            slots = pool.slots(self._search.memory_budget() / 2 / shard_bytes)  # half is spare
            for batch in batches:
                unique, rows = distinct_sequences(sequences_of(batch), self._fixed.molecule)
                same = self._fixed.find(unique.digests).astype(np.int64)
                waiting.append(newest := _Open(batch, rows, Matches(same, 1.0 * (same >= 0))))
                for own, block in self._blocks(unique, np.flatnonzero(same < 0)):
                    for fixed, fixed_block in fixed_blocks:
                        if sum(len(each.running) for each in waiting) >= slots:
                            _take_result(next(each for each in waiting if each.running))
                        task = self._prefilter, block, fixed_block, self._threshold
                        newest.running.append((own, fixed, pool.submit(first_links, *task)))
                while waiting and (len(waiting) > slots or not waiting[0].running):
                    yield self._finished(waiting.popleft())
            while waiting:
                yield self._finished(waiting.popleft())

    def _blocks(self, sequences: Sequences, rows: Array) -> list[tuple[Array, Sequences]]:
        if not len(rows):
            return []
        totals = np.cumsum(_sizes(sequences)[rows])
        number = (totals - 1) * math.ceil(totals[-1] / self._limit) // totals[-1]
        parts = np.split(rows, np.flatnonzero(np.diff(number)) + 1)
        return [(part, sequences.take(part)) for part in parts]

    def _finished(self, done: _Open[Batch]) -> tuple[Batch, Matches]:
        while done.running:
            _take_result(done)
        row, height = (each[done.rows] for each in done.matches)
        return done.batch, Matches(np.where(row >= 0, self._first_rows[row], -1), height)


def _sizes(sequences: Sequences) -> Array:
    return sizes(sequences) * sequences.molecule.strand_count


def _take_result(batch: _Open[Batch]) -> None:
    own, fixed, future = batch.running.popleft()
    links = future.result()
    links = links[links["identity"] > batch.matches.identity[own[links["own"]]]]
    batch.matches.row[own[links["own"]]] = fixed[links["fixed"]]
    batch.matches.identity[own[links["own"]]] = links["identity"]


def first_links(prefilter: Prefilter, own: Sequences, fixed: Sequences, threshold: float) -> Array:
    """One shard: a link for each of `own` that has any, by the rows of the two blocks."""
    # The screen scores many of the first block's sequences at once, so it is the larger.
    own_first = len(own) >= len(fixed)
    first, second = (own, fixed) if own_first else (fixed, own)
    text = pa.concat_arrays([first.text, second.text])
    both = Sequences(text, np.concatenate([first.digests, second.digests]), own.molecule)
    rows = np.arange(len(both))
    is_own = (rows < len(first)) == own_first
    goal = FirstLinks(
        both.lengths, rows, threshold, slack(prefilter.record, threshold), ~is_own, is_own.copy()
    )
    links = both_ways(propose_and_settle(prefilter, Shard(both, len(first), goal, 1)))
    links = links[is_own[links["a"]]]
    in_block = np.where(rows < len(first), rows, rows - len(first))
    found = np.empty(len(links), [("own", "i8"), ("fixed", "i8"), ("identity", "f8")])
    found["own"], found["fixed"] = in_block[links["a"]], in_block[links["b"]]
    found["identity"] = identity(links, both.lengths)
    return found
