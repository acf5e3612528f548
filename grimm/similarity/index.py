"""One search of a set of sequences, which serves every threshold, subset and fold.

An index lists the engine's candidates, each with a ceiling on its identity. A question then aligns
only the candidates whose ceilings leave its answer open. Since a candidate depends on its two
sequences alone, a subset's index is a part of this one, and a superset's adds to it.
"""

import json
from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from grimm.base.arrays import numpy, whole
from grimm.schemas.engine import Engine
from grimm.similarity import cache
from grimm.similarity.goals import Goal, highest_first, in_rounds
from grimm.similarity.molecules import molecule_named
from grimm.similarity.pairs import (
    ALIGNMENT,
    CEILING_BITS,
    FULL,
    NO_ALIGNMENTS,
    NO_CANDIDATES,
    ROW_BITS,
    Array,
    ceiling_of,
    chunks,
    ends,
    merged,
    pack,
    renumbered,
    renumbered_candidates,
)
from grimm.similarity.sequences import Sequences
from grimm.similarity.shards import align_on_workers, related
from grimm.similarity.tasks import Runner, time_left

INDEX_METHOD = cache.METHOD
INDEX_TABLES = ("sequences", "candidates", "alignments")


@dataclass(frozen=True, eq=False)
class Index:
    sequences: Sequences
    engine: Engine
    # Sorted, with a > b. None if the sequences are so alike that there are too many to list.
    candidates: Array | None
    alignments: Array  # of some candidates, related or not; sorted

    def holds(self, sequences: Sequences) -> bool:
        same_kind = sequences.molecule.name == self.sequences.molecule.name
        return same_kind and bool(np.all(self.sequences.find(sequences.digests) >= 0))

    def moved_to(self, sequences: Sequences) -> Self:
        """What this index knows of other sequences, by their rows."""
        if np.array_equal(sequences.digests, self.sequences.digests):
            return self
        rows, candidates = sequences.find(self.sequences.digests), self.candidates
        if candidates is not None:
            candidates = renumbered_candidates(candidates, rows)
        alignments = renumbered(self.alignments, rows)
        return replace(self, sequences=sequences, candidates=candidates, alignments=alignments)

    def answer(self, goal: Goal, runner: Runner) -> tuple[Array, Array]:
        """The alignments that the goal keeps, and all that were needed to find them.

        A stored alignment saves its work and changes nothing else, so no answer depends on which
        questions came before.
        """
        assert self.candidates is not None
        known = NO_ALIGNMENTS if goal.needs_columns else self.alignments
        keys, needed = np.append(pack(known["a"], known["b"]), -1), [NO_ALIGNMENTS]

        def relate(candidates: Array) -> Array:
            places = np.searchsorted(keys[:-1], candidates)
            is_new = keys[places] != candidates | FULL
            alignments = np.empty(len(candidates), ALIGNMENT)
            alignments[~is_new] = known[places[~is_new]]
            alignments[is_new] = align_on_workers(
                self.sequences, candidates[is_new], goal.needs_columns, runner
            )
            needed.append(alignments)
            return related(self.sequences, alignments)

        batches, kept = highest_first(goal, self.candidates), [NO_ALIGNMENTS]
        with time_left("Aligning", sum(map(len, batches))) as bar:
            for batch in batches:
                kept.append(in_rounds(goal, batch, relate))
                bar.update(len(batch))
        return np.concatenate(kept), np.concatenate(needed)

    def with_alignments(self, more: Array) -> Self:
        return replace(self, alignments=merged(self.alignments, more))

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
        fields = ("a", "b", "ceiling", "score", "identical")
        return {
            "sequences": pa.table(sequences, metadata={"index": json.dumps(about)}),
            "candidates": pa.table(listed),
            "alignments": pa.table({name: self.alignments[name] for name in fields}),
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
        return cls(sequences, engine, candidates if about["lists_candidates"] else None, alignments)
