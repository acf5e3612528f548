"""Pairs of proteins in which phmmer detects homology, over their whole length or in one domain.

A link depends on the pair alone: the database size is fixed, the longer sequence is the query,
and HMMER's filters and its seeded calibration look at no other sequence. In a large set, phmmer
sees only the pairs that an engine proposes, which depends on the pair alone too.
"""

import hashlib
import math
import threading
from bisect import bisect_left
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib.stride_tricks import sliding_window_view

from grimm.base.arrays import TEXT, Column, Ints, Mask, components, concatenated, distinct, numpy
from grimm.base.errors import GrimmError
from grimm.base.files import lock
from grimm.base.progress import progress
from grimm.schemas.engine import Engine, Homology, Proposals
from grimm.similarity import store
from grimm.similarity.engines import choose
from grimm.similarity.goals import AllLinks
from grimm.similarity.molecules import ProteinKind
from grimm.similarity.pairs import Array
from grimm.similarity.patterns import NEVER, PROTEIN_PATTERNS, Seeds
from grimm.similarity.sequences import Sequences
from grimm.similarity.settings import Search
from grimm.similarity.shards import Scope, search_directly
from grimm.similarity.workers import running

# Ten times the usual 0.001, since a pair scores a little differently with the other as query.
EVALUE, DATABASE_SIZE = 0.01, 10_000
EITHER_WAY_EVALUE = 1  # which a link has with the shorter as query too
# The window and the bits of entropy at which SEG starts a region of low complexity.
WINDOW, LOW_ENTROPY = 12, 2.2
# HMMER's memory grows with the product of two lengths, so long sequences are searched in pieces.
PIECE, OVERLAP = 2_000, 500

# Of one core with AVX2. A query is calibrated first, which takes as long as this many residues.
CELLS_PER_SECOND, CALIBRATION_RESIDUES = 1.2e10, 700_000
ALL_PAIRS_SECONDS = 600  # up to which phmmer sees all pairs: about 7,500 enzymes
# Above log2(m x n). Of the links among enzymes, 1 in 100 has fewer bits than the first.
PROPOSED_BITS, PRESUMED_BITS = 15, 24
SHAPES = ("1111", "11011", "1100101", "1010101", "1001011")
WAVE, LARGEST_STEP = 64, 512  # queries and targets, after which what they have joined is skipped


class _Remote(ProteinKind):
    """Lighter seeds and a lower score than a link by identity needs."""

    patterns = replace(
        PROTEIN_PATTERNS, seeds=(PROTEIN_PATTERNS.seeds[0], Seeds(50, NEVER, SHAPES, (), 10, 46))
    )

    def least_score(self, shorter: Array, longer: Array) -> Array:
        return self.score_for(np.log2(shorter.astype(float) * longer) + PROPOSED_BITS)

    def least_identical(self, shorter: Array, longer: Array) -> Array:
        return np.full(np.broadcast(shorter, longer).shape, NEVER)


def homology(sequences: Column, engine: str | None) -> Homology:
    """What decides a link among these sequences. The engine `builtin` gives phmmer all pairs."""
    tool, proposals = f"phmmer (pyhmmer {_pyhmmer().__version__})", None
    if engine != "builtin" and (engine or all_pairs_seconds(sequences) > ALL_PAIRS_SECONDS):
        record = choose(engine, math.inf, _Remote()).record
        proposals = Proposals(record, SHAPES if record.name == "seeded" else (), PROPOSED_BITS)
    settings = EVALUE, DATABASE_SIZE, WINDOW, LOW_ENTROPY, PIECE, OVERLAP, PRESUMED_BITS
    return Homology(tool, *settings, proposals)


def all_pairs_seconds(sequences: Column) -> float:
    """The CPU seconds that phmmer takes on all pairs, if few of them are homologs."""
    residues = float(numpy(pc.binary_length(sequences)).sum())
    return residues * (residues / 2 + CALIBRATION_RESIDUES) / CELLS_PER_SECOND


def joining_links(sequences: Column, groups: Ints, method: Homology, search: Search) -> pa.Table:
    """Enough links, as rows `a` and `b`, to join the groups that homologs join."""
    groups = np.unique(groups, return_inverse=True)[1]
    return _answer(lambda pieces: pieces.joining(groups, method), sequences, method, search, groups)


def links_to_cut(sequences: Column, method: Homology, search: Search) -> pa.Table:
    """Every link. Close relatives are presumed to be linked, since phmmer is slow on them."""
    return _answer(lambda pieces: pieces.to_cut(method), sequences, method, search, "to cut")


def _answer(
    find: Callable[["Pieces"], pa.Table],
    sequences: Column,
    method: Homology,
    search: Search,
    question: Array | str,
) -> pa.Table:
    text = np.frombuffer(concatenated(sequences), np.uint8), numpy(pc.binary_length(sequences))
    folder = store.folder(Engine("phmmer", "1", not method.proposals), _Remote())
    with lock(path := folder / "answers" / f"{store.key(*text, repr(method), question)}.parquet"):
        if (links := store.read(path)) is None:
            store.write(path, links := find(Pieces(sequences, search)))
            store.trim()
    store.mark_used(path)
    return links


class Pieces:
    """The masked sequences in pieces, from the shortest up. Of two, the later is the query."""

    def __init__(self, sequences: Column, search: Search) -> None:
        pieces = [
            (masked[start : start + PIECE], row)
            for row, masked in enumerate(map(_masked, sequences.to_pylist()))
            for start in range(0, max(len(masked) - OVERLAP, 1), PIECE - OVERLAP)
        ]
        pieces.sort(key=lambda piece: (len(piece[0]), piece[0]))
        texts, self.rows = [text for text, _ in pieces], np.array([row for _, row in pieces])
        digests = np.array([hashlib.sha256(text.encode()).hexdigest() for text in texts], "S32")
        self.sequences, self.search = Sequences(pa.array(texts, TEXT), digests, _Remote()), search
        self._hmmer = hmmer = _pyhmmer()
        self._alphabet, self._of_thread = hmmer.easel.Alphabet.amino(), threading.local()
        self._digital = [
            hmmer.easel.TextSequence(name=str(number), sequence=text).digitize(self._alphabet)
            for number, text in enumerate(texts)
        ]

    def joining(self, groups: Ints, method: Homology) -> pa.Table:
        groups, found = groups[self.rows], []
        proposed = self._proposed(groups, method) if method.proposals else None

        def links_of(query: int) -> Ints:
            # The likeliest first: those of the highest score, or else of the closest length.
            targets = np.arange(query)[::-1] if proposed is None else _of(proposed, query)["b"]
            targets = targets[groups[targets] != groups[query]]
            hits, step = [targets[:0]], 1
            among = self._phmmer(query) if len(targets) else None
            while among and len(targets):
                hits.append(among(targets[:step]))
                targets, step = targets[step:], min(2 * step, LARGEST_STEP)
                targets = targets[~np.isin(groups[targets], groups[hits[-1]])]
            return np.concatenate(hits)

        for a, b in self._in_waves(links_of):
            groups = components(groups.max() + 1, groups[a], groups[b])[groups]
            found.append((a, b))
        return self._table(found)

    def to_cut(self, method: Homology) -> pa.Table:
        proposed, lengths = self._proposed(self.rows, method), self.sequences.lengths
        chance = np.log2(lengths[proposed["a"]] * lengths[proposed["b"]])
        is_close = self.sequences.molecule.bits(proposed["score"]) >= chance + PRESUMED_BITS
        close, distant = proposed[is_close], proposed[~is_close]

        def links_of(query: int) -> Ints:
            if method.proposals:
                return self._hits(query, _of(distant, query)["b"])
            return self._hits(query, np.delete(np.arange(query), _of(close, query)["b"]))

        return self._table([(close["a"], close["b"]), *self._in_waves(links_of)])

    def across(self, groups: Ints, asked: Mask) -> pa.Table:
        """The links of the `asked` rows that some fold has in two groups. Negative is no group."""
        groups, asked = groups[:, self.rows], asked[self.rows]

        def links_of(query: int) -> Ints:
            if not asked[query]:
                return np.arange(0)
            own = groups[:, [query]]
            apart = np.flatnonzero(((groups != own) & (groups >= 0) & (own >= 0)).any(axis=0))
            # A longer piece is the query, but calibrating each would cost more than the search.
            longer = self._hits(query, apart[(apart > query) & ~asked[apart]], EITHER_WAY_EVALUE)
            longer = longer[[len(self._hits(each, np.array([query]))) > 0 for each in longer]]
            return np.concatenate([self._hits(query, apart[apart < query]), longer])

        return self._table(list(self._in_waves(links_of)))

    def found_by(self, method: Homology) -> pa.Table:
        """The links that a search with these proposals finds."""
        proposed = self._proposed(self.rows, method)
        return self._table(list(self._in_waves(lambda a: self._hits(a, _of(proposed, a)["b"]))))

    def _proposed(self, groups: Ints, method: Homology) -> Array:
        """Alignments across the groups, by their later piece `a`, and then from the best down."""
        name = method.proposals.engine.name if method.proposals else "seeded"
        prefilter = choose(name, math.inf, self.sequences.molecule)
        goal, scope = AllLinks(self.sequences.lengths, groups, 0, 1), Scope.of_all(self.sequences)
        with running(self.search, None) as runner:
            pairs = search_directly(self.sequences, scope, goal, prefilter, runner)
        return np.asarray(pairs[np.lexsort((pairs["b"], -pairs["score"], pairs["a"]))])

    def _phmmer(self, query: int, evalue: float = EVALUE) -> Callable[[Ints], Ints]:
        """A function from targets to the homologs among them. It is calibrated only once."""
        hmmer, alphabet, own = self._hmmer, self._alphabet, self._of_thread
        if not vars(own):  # one for each query would hold its matrices until Python collects it
            own.pipeline = hmmer.plan7.Pipeline(alphabet, E=EITHER_WAY_EVALUE, Z=DATABASE_SIZE)
            own.builder = hmmer.plan7.Builder(alphabet, seed=own.pipeline.seed)
        _, _, profile = own.builder.build(self._digital[query], own.pipeline.background)

        def among(targets: Ints) -> Ints:
            block = map(self._digital.__getitem__, targets.tolist())
            own.pipeline.clear()
            hits = own.pipeline.search_hmm(
                profile, hmmer.easel.DigitalSequenceBlock(alphabet, block)
            )
            return np.array([int(hit.name) for hit in hits if hit.evalue <= evalue], int)

        return among

    def _hits(self, query: int, targets: Ints, evalue: float = EVALUE) -> Ints:
        return self._phmmer(query, evalue)(targets) if len(targets) else targets

    def _in_waves(self, links_of: Callable[[int], Ints]) -> Iterator[tuple[Ints, Ints]]:
        """Each piece's links. A wave starts only when the one before has been taken in."""
        with (
            ThreadPoolExecutor(self.search.thread_budget()) as pool,
            progress("Searching for homologs", len(self.rows), " sequences") as bar,
        ):
            for wave in np.split(np.arange(len(self.rows)), range(WAVE, len(self.rows), WAVE)):
                found = list(pool.map(links_of, wave.tolist()))
                yield np.repeat(wave, list(map(len, found))), np.concatenate(found)
                bar.update(len(wave))

    def _table(self, found: list[tuple[Ints, Ints]]) -> pa.Table:
        x, y = (self.rows[np.concatenate(ends)] for ends in zip(*found, strict=True))
        size = len(self.rows)
        a, b = np.divmod(distinct((np.minimum(x, y) * size + np.maximum(x, y))[x != y]), size)
        return pa.table({"a": a, "b": b})


def _of(proposed: Array, query: int) -> Array:
    return proposed[slice(*(bisect_left(proposed["a"], each) for each in (query, query + 1)))]


def _masked(sequence: str) -> str:
    """With X for low complexity. HMMER's own correction lets long repeats through."""
    if len(sequence) < WINDOW:
        return sequence
    letters = np.frombuffer(sequence.encode(), np.uint8).copy()
    windows = sliding_window_view(letters, WINDOW)
    copies = (windows[:, :, None] == windows[:, None, :]).sum(axis=2)
    is_low = np.log2(WINDOW / copies).mean(axis=1) <= LOW_ENTROPY
    letters[np.convolve(is_low, np.ones(WINDOW)) > 0] = ord("X")
    return letters.tobytes().decode()


def _pyhmmer() -> Any:
    try:
        import pyhmmer
    except ImportError:
        raise GrimmError("homologs needs pyhmmer: pip install 'grimm-bench[homologs]'") from None
    return pyhmmer
