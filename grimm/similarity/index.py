"""One search of a set of sequences, which serves every threshold, subset and fold.

An index lists the engine's candidates, each with a ceiling on its identity. A question then aligns
only the candidates whose ceilings leave its answer open. Since a candidate depends on its two
sequences alone, a subset's index is a part of this one, and a superset's adds to it.
"""

import json
from dataclasses import asdict, dataclass, field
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
    CHUNK,
    NO_CANDIDATES,
    Array,
    ceiling_of,
    chunks,
    ends,
    from_level,
    pack,
    renumbered_candidates,
)
from grimm.similarity.sequences import Sequences
from grimm.similarity.shards import align_on_workers, related
from grimm.similarity.tasks import Runner, time_left

INDEX_METHOD = cache.METHOD
INDEX_TABLES = ("sequences", "candidates", "alignments")
_CANDIDATES = pa.schema({"step_of_a": pa.int32(), "b": pa.int32(), "ceiling": pa.uint16()})


class Answer(NamedTuple):
    kept: Array  # the alignments that the goal keeps
    recalled: list[Aligned]  # the stored alignments that it needed
    made: list[Aligned]  # and the new ones


@dataclass(frozen=True, eq=False)
class Index:
    sequences: Sequences
    engine: Engine
    # Sorted by level, with a > b. None if the sequences are so alike that there are too many.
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

    def answer(self, goal: Goal, runner: Runner, more: Aligned = NOT_ALIGNED) -> Answer:
        """A stored alignment, here or in `more`, saves its work and changes nothing else. So no
        answer depends on which questions came before."""
        assert self.candidates is not None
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

        total = len(self.candidates) - from_level(self.candidates, goal.lowest_level)
        with time_left("Aligning", total) as bar:
            kept = settle(goal, self.candidates, relate, bar.update)
        return Answer(kept, recalled, made)

    def tables(self) -> dict[str, pa.Table]:
        """Arrow tables under the names INDEX_TABLES. Rows a and b are rows of `sequences`.

        A candidate's a is stored as its step from the one before, which compresses far better.
        """
        candidates = NO_CANDIDATES if self.candidates is None else self.candidates
        about = {
            "molecule": self.sequences.molecule.name,
            "engine": asdict(self.engine),
            "lists_candidates": self.candidates is not None,
        }
        sequences = {"sequence": self.sequences.text, "digest": self.sequences.digests}
        parts, last = [], 0
        for chunk in chunks(candidates):
            a, b = ends(chunk)
            columns = [np.diff(a, prepend=last), b, ceiling_of(chunk)]
            parts.append(pa.table(columns, schema=_CANDIDATES))
            last = a[-1] if len(a) else 0
        fields, alignments = ("a", "b", "ceiling", "score", "identical"), self.aligned.alignments()
        return {
            "sequences": pa.table(sequences, metadata={"index": json.dumps(about)}),
            "candidates": pa.concat_tables(parts),
            "alignments": pa.table({name: alignments[name] for name in fields}),
        }

    @classmethod
    def from_tables(cls, tables: dict[str, pa.Table]) -> Self:
        table, listed, aligned = (tables[name] for name in INDEX_TABLES)
        about = json.loads(table.schema.metadata[b"index"])
        text, digests = whole(table["sequence"]).cast(pa.large_string()), numpy(table["digest"])
        sequences = Sequences(text, digests.astype("S32"), molecule_named(about["molecule"]))
        # In chunks, since this is the largest array of a run.
        candidates, start, last = np.empty(len(listed), np.int64), 0, 0
        for chunk in listed.to_batches(CHUNK):
            if len(chunk):
                steps, b, ceilings = map(numpy, chunk.columns)
                a = last + steps.cumsum()
                candidates[start : start + len(a)] = pack(a, b, ceilings)
                start, last = start + len(a), a[-1]
        alignments = np.zeros(len(aligned), ALIGNMENT)
        for name in aligned.column_names:
            alignments[name] = numpy(aligned[name])
        engine = Engine(**about["engine"])
        known = candidates if about["lists_candidates"] else None
        return cls(sequences, engine, known, Aligned.of(alignments))
