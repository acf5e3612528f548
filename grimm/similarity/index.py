"""One search of a set of sequences, which serves every threshold, subset and fold.

An index lists the engine's candidates, each with a ceiling on its identity. A question then aligns
only the candidates whose ceilings leave its answer open. Since a candidate depends on its two
sequences alone, a subset's index is a part of this one, and a superset's adds to it.
"""

import json
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from grimm.base.arrays import numpy, whole
from grimm.schemas.engine import Engine
from grimm.similarity.molecules import molecule_named
from grimm.similarity.pairs import (
    ALIGNMENT,
    CHUNK,
    NO_CANDIDATES,
    Array,
    alignments_from,
    ceiling_of,
    chunks,
    ends,
    from_level,
    pack,
    renumbered_candidates,
)
from grimm.similarity.sequences import Sequences

_SCORE_SHIFT = 32


@dataclass(frozen=True, eq=False)
class Aligned:
    """Alignments that were made before, looked up by their candidates."""

    candidates: Array  # sorted, each once
    results: Array  # the score in the high 32 bits, and the identical positions in the low

    @classmethod
    def of(cls, alignments: Array) -> Self:
        candidates = pack(alignments["a"], alignments["b"], alignments["ceiling"])
        results = alignments["score"].astype(np.int64) << _SCORE_SHIFT | alignments["identical"]
        return cls._sorted(candidates, results)

    @classmethod
    def _sorted(cls, candidates: Array, results: Array) -> Self:
        order = np.argsort(candidates, kind="stable")  # quick on parts that are sorted already
        order = order[np.diff(candidates[order], prepend=-1) > 0]
        return cls(candidates[order], results[order])

    def __len__(self) -> int:
        return len(self.candidates)

    def union(self, *others: Self) -> Self:
        parts = [part for part in (self, *others) if len(part)] or [self]
        if len(parts) == 1:
            return parts[0]
        candidates = np.concatenate([part.candidates for part in parts])
        return self._sorted(candidates, np.concatenate([part.results for part in parts]))

    def renumbered(self, rows: Array) -> Self:
        """With `rows` for their numbers. A negative row drops its pairs."""
        if np.array_equal(rows, np.arange(len(rows))):
            return self
        a, b = ends(self.candidates)
        results = self.results[(rows[a] >= 0) & (rows[b] >= 0)]
        return self._sorted(renumbered_candidates(self.candidates, rows), results)

    def among(self, candidates: Array) -> tuple[Self, Array]:
        """The alignments of these sorted candidates, and the candidates that have none."""
        if not len(self):
            return self, candidates
        places = np.minimum(np.searchsorted(self.candidates, candidates), len(self) - 1)
        found = self.candidates[places] == candidates
        return type(self)(candidates[found], self.results[places[found]]), candidates[~found]

    def alignments(self) -> Array:
        alignments = np.zeros(len(self), ALIGNMENT)
        alignments["a"], alignments["b"] = ends(self.candidates)
        alignments["ceiling"] = ceiling_of(self.candidates)
        alignments["score"], alignments["identical"] = divmod(self.results, 2**_SCORE_SHIFT)
        return alignments

    def table(self) -> pa.Table:
        names, alignments = ("a", "b", "ceiling", "score", "identical"), self.alignments()
        return pa.table({name: alignments[name] for name in names})


NOT_ALIGNED = Aligned(NO_CANDIDATES, np.empty(0, np.int64))


INDEX_TABLES = ("sequences", "candidates", "alignments")
_CANDIDATES = pa.schema({"step_of_a": pa.int32(), "b": pa.int32(), "ceiling": pa.uint16()})


@dataclass(frozen=True, eq=False)
class Index:
    sequences: Sequences
    engine: Engine
    # Sorted by level, with a > b. None if the sequences are so alike that there are too many.
    candidates: Array | None
    aligned: Aligned = NOT_ALIGNED  # some of the candidates, related or not

    @property
    def listed(self) -> Array:
        return NO_CANDIDATES if self.candidates is None else self.candidates

    def candidates_among(self, chosen: Array) -> int:
        """How many have both ends in this mask."""
        return sum(int((chosen[a] & chosen[b]).sum()) for a, b in map(ends, chunks(self.listed)))

    def moved_to(self, sequences: Sequences, lowest_level: int = 0) -> Self:
        """What this index knows of other sequences, by their rows, at least from this level up."""
        if np.array_equal(sequences.digests, self.sequences.digests):
            return self
        rows, candidates = sequences.find(self.sequences.digests), self.candidates
        if candidates is not None:
            start = from_level(candidates, lowest_level)
            candidates = renumbered_candidates(candidates[start:], rows)
        return type(self)(sequences, self.engine, candidates, self.aligned.renumbered(rows))

    def tables(self) -> dict[str, pa.Table]:
        """Arrow tables under the names INDEX_TABLES. Rows a and b are rows of `sequences`.

        A candidate's a is stored as its step from the one before, which compresses far better.
        """
        about = {
            "molecule": self.sequences.molecule.name,
            "engine": asdict(self.engine),
            "lists_candidates": self.candidates is not None,
        }
        sequences = {"sequence": self.sequences.text, "digest": self.sequences.digests}
        parts, last = [], 0
        for chunk in chunks(self.listed):
            a, b = ends(chunk)
            columns = [np.diff(a, prepend=last), b, ceiling_of(chunk)]
            parts.append(pa.table(columns, schema=_CANDIDATES))
            last = a[-1] if len(a) else 0
        return {
            "sequences": pa.table(sequences, metadata={"index": json.dumps(about)}),
            "candidates": pa.concat_tables(parts),
            "alignments": self.aligned.table(),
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
        engine = Engine(**about["engine"])
        known = candidates if about["lists_candidates"] else None
        return cls(sequences, engine, known, Aligned.of(alignments_from(aligned)))
