"""A search of a stream of sequences against a fixed set. Nothing is stored, and little is held."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np
import pyarrow as pa

from grimm.base.arrays import Column, first_rows
from grimm.similarity.engines import Prefilter, choose, sizes, slack
from grimm.similarity.goals import FirstLinks, Goal, Shard
from grimm.similarity.molecules import molecule_named
from grimm.similarity.pairs import Array, both_ways, credited_identity, identity
from grimm.similarity.sequences import Sequences, distinct_sequences
from grimm.similarity.settings import Search
from grimm.similarity.shards import propose_and_settle
from grimm.similarity.workers import workers

# As a size. It is no setting, since the blocks decide which of a sequence's links is reported.
LARGEST_BLOCK = 20_000_000

Batch = TypeVar("Batch")
# `own` is a row of a batch, and `fixed` one of the fixed set.
PAIR = np.dtype([("own", "i8"), ("fixed", "i8"), ("identity", "f8"), ("score", "i4")])


@dataclass
class _Open(Generic[Batch]):
    """A batch whose shards may still be running. `pairs` are of distinct sequences."""

    batch: Batch
    rows: Array
    pairs: list[Array]
    running: deque[tuple[Array, Array, Future[Array]]] = field(default_factory=deque)

    def take_result(self) -> None:
        own, fixed, future = self.running.popleft()
        pairs = future.result().copy()
        pairs["own"], pairs["fixed"] = own[pairs["own"]], fixed[pairs["fixed"]]
        self.pairs.append(pairs)


class StreamSearch:
    """Its answers come in the batches' order. A batch is drawn only when a worker is soon free."""

    def __init__(self, fixed: Column, search: Search, molecule: str, whole: Column | None) -> None:
        """`whole` is all of the stream, if that is known. A longer one counts as large."""
        self._fixed, rows = distinct_sequences(fixed, molecule_named(molecule))
        self._first_rows, self._search = first_rows(rows), search
        cells = math.inf
        if whole is not None:
            others, _ = distinct_sequences(whole, self._fixed.molecule)
            cells = float(_sizes(self._fixed).sum()) * float(sizes(others).sum())
        self._prefilter = choose(search.engine, cells, self._fixed.molecule)
        self._limit = min(self._prefilter.largest_block, LARGEST_BLOCK)
        self.engine = self._prefilter.record

    def links(
        self, batches: Iterable[tuple[Batch, Column]], threshold: float
    ) -> Iterator[tuple[Batch, Array]]:
        """A pair for each row that is linked to the fixed set, in the rows' order."""
        for batch, rows, pairs in self._searched(batches, threshold):
            pairs = pairs[np.argsort(-pairs["identity"], kind="stable")]
            linked, first = np.unique(pairs["own"], return_index=True)
            own = np.flatnonzero(np.isin(rows, linked))
            pairs = pairs[first[np.searchsorted(linked, rows[own])]]
            pairs["own"] = own
            yield batch, pairs

    def nearest(self, batches: Iterable[tuple[Batch, Column]]) -> Iterator[tuple[Batch, Array]]:
        """Pairs that include each fixed sequence's nearest, with the identity that ranks them."""
        for batch, rows, pairs in self._searched(batches, None):
            pairs["own"] = first_rows(rows)[pairs["own"]]
            yield batch, pairs

    def _searched(
        self, batches: Iterable[tuple[Batch, Column]], threshold: float | None
    ) -> Iterator[tuple[Batch, Array, Array]]:
        fixed_blocks = self._blocks(self._fixed, np.arange(len(self._fixed)))
        shard_bytes = 2 * self._limit * self._prefilter.bytes_per_residue
        waiting: deque[_Open[Batch]] = deque()
        with workers(self._search) as pool:
            slots = pool.slots(self._search.memory_budget() / 2 / shard_bytes)  # half is spare
            for batch, sequences in batches:
                unique, rows = distinct_sequences(sequences, self._fixed.molecule)
                same = self._fixed.find(unique.digests)
                # A copy is linked without a search, but it may be the nearest of another too.
                is_copy = (same >= 0) & (threshold is not None)
                copies = np.ones(is_copy.sum(), PAIR)
                copies["own"], copies["fixed"] = np.flatnonzero(is_copy), same[is_copy]
                waiting.append(newest := _Open(batch, rows, [copies]))
                for own, block in self._blocks(unique, np.flatnonzero(~is_copy)):
                    for fixed, fixed_block in fixed_blocks:
                        if sum(len(each.running) for each in waiting) >= slots:
                            next(each for each in waiting if each.running).take_result()
                        task = self._prefilter, block, fixed_block, threshold
                        newest.running.append((own, fixed, pool.submit(search_shard, *task)))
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

    def _finished(self, done: _Open[Batch]) -> tuple[Batch, Array, Array]:
        while done.running:
            done.take_result()
        pairs = np.concatenate(done.pairs)
        pairs["fixed"] = self._first_rows[pairs["fixed"]]
        return done.batch, done.rows, pairs


def _sizes(sequences: Sequences) -> Array:
    return sizes(sequences) * sequences.molecule.strand_count


def search_shard(
    prefilter: Prefilter, own: Sequences, fixed: Sequences, threshold: float | None
) -> Array:
    """A link for each of `own` that has any, or without a threshold the nearest of each `fixed`."""
    from grimm.similarity.kernels.neighbours import NearestTargets

    # The screen scores many of the first block's sequences at once, so it is the larger.
    own_first = len(own) >= len(fixed)
    first, second = (own, fixed) if own_first else (fixed, own)
    text = pa.concat_arrays([first.text, second.text])
    both = Sequences(text, np.concatenate([first.digests, second.digests]), own.molecule)
    rows = np.arange(len(both))
    is_own = (rows < len(first)) == own_first
    goal: Goal
    if threshold is None:
        goal = NearestTargets.of(both.lengths, ~is_own[None], is_own[None], any_will_do=False)
    else:
        margin = slack(prefilter.record, threshold)
        goal = FirstLinks(both.lengths, rows, threshold, margin, ~is_own, is_own.copy())
    pairs = both_ways(propose_and_settle(prefilter, Shard(both, len(first), goal, 1)))
    pairs = pairs[is_own[pairs["a"]]]
    in_block = np.where(rows < len(first), rows, rows - len(first))
    found = np.empty(len(pairs), PAIR)
    found["own"], found["fixed"] = in_block[pairs["a"]], in_block[pairs["b"]]
    height = credited_identity if threshold is None else identity
    found["identity"], found["score"] = height(pairs, both.lengths), pairs["score"]
    return found
