"""One search of a set of sequences, which serves every threshold, subset and fold.

An index lists the engine's candidates, each with a ceiling on its identity. A question then aligns
only the candidates whose ceilings leave its answer open. Since a candidate depends on its two
sequences alone, a subset's index is a part of this one, and a superset's adds to it.
"""

import json
from dataclasses import asdict, dataclass, field
from functools import cached_property
from threading import Lock
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from grimm.base.arrays import numpy, whole
from grimm.schemas.engine import Engine
from grimm.similarity import cache
from grimm.similarity.aligned import NOT_ALIGNED, Aligned
from grimm.similarity.goals import Goal, settle
from grimm.similarity.molecules import molecule_named
from grimm.similarity.pairs import (
    ALIGNMENT,
    CEILING_BITS,
    NO_CANDIDATES,
    ROW_BITS,
    Array,
    by_level,
    ceiling_of,
    chunks,
    ends,
    renumbered_candidates,
)
from grimm.similarity.sequences import Sequences
from grimm.similarity.shards import align_on_workers, related
from grimm.similarity.tasks import Runner, time_left

INDEX_METHOD = cache.METHOD
INDEX_TABLES = ("sequences", "candidates", "alignments")


class Answer(NamedTuple):
    kept: Array  # the alignments that the goal keeps
    recalled: list[Aligned]  # the stored alignments that it needed
    made: list[Aligned]  # and the new ones


@dataclass(frozen=True, eq=False)
class Index:
    sequences: Sequences
    engine: Engine
    # Sorted, with a > b. None if the sequences are so alike that there are too many to list.
    candidates: Array | None
    aligned: Aligned = NOT_ALIGNED  # some of the candidates, related or not
    # The last result of `moved_to`, since a release's recipes mostly ask about the same sequences.
    _moved: list[Self] = field(default_factory=list, init=False, repr=False)
    _lock: Lock = field(default_factory=Lock, init=False, repr=False)

    def holds(self, sequences: Sequences) -> bool:
        same_kind = sequences.molecule.name == self.sequences.molecule.name
        return same_kind and bool(np.all(self.sequences.find(sequences.digests) >= 0))

    def moved_to(self, sequences: Sequences) -> Self:
        """What this index knows of other sequences, by their rows."""
        with self._lock:
            for index in (self, *self._moved):
                if np.array_equal(sequences.digests, index.sequences.digests):
                    return index
            self._moved.clear()
            rows, candidates = sequences.find(self.sequences.digests), self.candidates
            if candidates is not None:
                candidates = renumbered_candidates(candidates, rows)
            moved = type(self)(sequences, self.engine, candidates, self.aligned.renumbered(rows))
            self._moved.append(moved)
            return moved

    @cached_property
    def _levels(self) -> list[Array]:
        assert self.candidates is not None
        return by_level(self.candidates)

    def answer(self, goal: Goal, runner: Runner, more: Aligned = NOT_ALIGNED) -> Answer:
        """A stored alignment, here or in `more`, saves its work and changes nothing else. So no
        answer depends on which questions came before."""
        sequences = self.sequences
        recalled: list[Aligned] = []
        made: list[Aligned] = []

        def relate(candidates: Array) -> Array:
            if goal.needs_columns:  # which are not stored
                return related(sequences, align_on_workers(sequences, candidates, True, runner))
            own, missing = self.aligned.among(candidates)
            others, missing = more.among(missing)
            new = Aligned.of(align_on_workers(sequences, missing, False, runner))
            recalled.extend((own, others))
            made.append(new)
            return related(sequences, own.union(others, new).alignments())

        with time_left("Aligning", sum(map(len, self._levels[goal.lowest_level :]))) as bar:
            kept = settle(goal, self._levels, relate, bar.update)
        return Answer(kept, recalled, made)

    def tables(self) -> dict[str, pa.Table]:
        """Arrow tables under the names INDEX_TABLES. Rows a and b are rows of `sequences`."""
        candidates = NO_CANDIDATES if self.candidates is None else self.candidates
        firsts = np.arange(len(self.sequences) + 1) << ROW_BITS + CEILING_BITS
        about = {
            "molecule": self.sequences.molecule.name,
            "engine": asdict(self.engine),
            "lists_candidates": self.candidates is not None,
        }
        sequences = {
            "sequence": self.sequences.text,
            "digest": self.sequences.digests,
            "candidates": np.diff(np.searchsorted(candidates, firsts)),  # of which it is the a
        }
        listed = {
            "b": np.concatenate([ends(chunk)[1].astype(np.int32) for chunk in chunks(candidates)]),
            "ceiling": np.concatenate(
                [ceiling_of(chunk).astype(np.uint16) for chunk in chunks(candidates)]
            ),
        }
        fields, alignments = ("a", "b", "ceiling", "score", "identical"), self.aligned.alignments()
        return {
            "sequences": pa.table(sequences, metadata={"index": json.dumps(about)}),
            "candidates": pa.table(listed),
            "alignments": pa.table({name: alignments[name] for name in fields}),
        }

    @classmethod
    def from_tables(cls, tables: dict[str, pa.Table]) -> Self:
        table, listed, aligned = (tables[name] for name in INDEX_TABLES)
        about = json.loads(table.schema.metadata[b"index"])
        text, digests = whole(table["sequence"]).cast(pa.large_string()), numpy(table["digest"])
        sequences = Sequences(text, digests.astype("S32"), molecule_named(about["molecule"]))
        # In place, since this is the largest array of a run.
        candidates = np.repeat(np.arange(len(table)) << ROW_BITS, numpy(table["candidates"]))
        candidates |= numpy(listed["b"])
        candidates <<= CEILING_BITS
        candidates |= numpy(listed["ceiling"])
        alignments = np.zeros(len(aligned), ALIGNMENT)
        for name in aligned.column_names:
            alignments[name] = numpy(aligned[name])
        engine = Engine(**about["engine"])
        listed = candidates if about["lists_candidates"] else None
        return cls(sequences, engine, listed, Aligned.of(alignments))
