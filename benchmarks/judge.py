"""The links of docs/identity.md, found without any of GRIMM's code.

Opal aligns, RapidFuzz gives longest common subsequences, and DIAMOND can propose pairs. Ties
between alignments need no margin: each score is multiplied by a weight and an identical position
adds 1, so Opal itself picks the best alignment with the most identical positions, as the rule says.
"""

import io
import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyopal
from rapidfuzz.distance import LCSseq
from rapidfuzz.process import cdist
from scoring_matrices import ScoringMatrix
from tables import write_fasta

LINK = np.dtype([("query", np.int64), ("target", np.int64), ("identity", np.float64)])


class Protein:
    alphabet = "ARNDCQEGHILKMFPSTWYVBZX"
    scores = np.array(ScoringMatrix.from_name("BLOSUM62").shuffle(alphabet), int)
    gap = np.array([12, 1])  # Opal charges the first figure for a gap's first residue
    scale, k = 0.267, 0.041  # Karlin and Altschul's lambda and K, as BLASTP has them

    def strands(self, text: str) -> list[str]:
        return [re.sub("[JOU]", "X", text.strip("X") or "X")]

    def by_bits(self, bits: np.ndarray, m: np.ndarray, n: np.ndarray) -> np.ndarray:
        return (bits >= 50) | (m < 150) & (bits >= np.log2(m * n) + np.where(m < 50, 20, 24))

    def by_count(self, same: np.ndarray, m: np.ndarray, n: np.ndarray) -> np.ndarray:
        near_copy = (m >= 8) & (10 * same >= 9 * m) | (m >= 12) & (10 * same > 8 * m)
        return (2 * same > n) | (m < 50) & near_copy


class Nucleotide:
    alphabet = "ACGTN"
    scores = np.pad(np.where(np.eye(4), 2, -3), (0, 1), constant_values=-1)
    gap = np.array([7, 2])
    scale, k = 0.625, 0.41  # as BLASTN has them

    def strands(self, text: str) -> list[str]:
        forward = re.sub("[^ACGT]", "N", text.replace("U", "T").strip("N") or "N")
        return [forward, forward[::-1].translate(str.maketrans("ACGT", "TGCA"))]

    def by_bits(self, bits: np.ndarray, m: np.ndarray, n: np.ndarray) -> np.ndarray:
        return (bits >= 50) | (bits >= np.log2(m * n) + 24)

    def by_count(self, same: np.ndarray, m: np.ndarray, n: np.ndarray) -> np.ndarray:
        return (100 * same >= 85 * n) | (m >= 30) & (m < 60) & (10 * same > 8 * m)


class Targets:
    """Sequences that one query after another is aligned to."""

    def __init__(self, texts: Sequence[str], rule: Protein | Nucleotide) -> None:
        self.rule = rule
        self.texts = np.array([rule.strands(text)[0] for text in texts], object)
        self.database = pyopal.Database(self.texts, rule.alphabet)
        self.lengths = np.array(self.database.lengths)
        self.plain = self.aligner(rule.scores, rule.gap)

    def aligner(self, scores: np.ndarray, gap: np.ndarray) -> pyopal.Aligner:
        return pyopal.Aligner(ScoringMatrix(scores.tolist(), self.rule.alphabet), *gap.tolist())

    def scores(self, aligner: pyopal.Aligner, query: str, rows: np.ndarray) -> np.ndarray:
        chosen = self.database.extract(rows.tolist())
        found = (
            aligner.align(each, chosen, overflow="simple") for each in self.rule.strands(query)
        )
        return np.array([[hit.score for hit in hits] for hits in found], int).max(axis=0)

    def bits(self, score: np.ndarray) -> np.ndarray:
        return (self.rule.scale * score - np.log(self.rule.k)) / np.log(2)

    def sizes(self, query: str, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lengths, own = self.lengths[rows], len(self.rule.strands(query)[0])
        return np.minimum(lengths, own), np.maximum(lengths, own)

    def possible(self, query: str, rows: np.ndarray, threshold: float) -> np.ndarray:
        """The rows that could be linked. No alignment has more identical positions than the
        longest common subsequence, so nothing is lost."""
        m, n = self.sizes(query, rows)
        common = cdist(self.rule.strands(query), self.texts[rows], scorer=LCSseq.similarity)
        common = common.max(axis=0).astype(int)
        keep = common / m > threshold
        unsure = keep & ~self.rule.by_count(common, m, n)
        bits = self.bits(self.scores(self.plain, query, rows[unsure]))
        keep[unsure] = self.rule.by_bits(bits, m[unsure], n[unsure])
        return rows[keep]

    def identities(self, query: str, rows: np.ndarray) -> np.ndarray:
        """The identity to each row, and 0 where the two are not related."""
        rule, weight = self.rule, len(query) + 1
        scores = rule.scores * weight + np.eye(len(rule.alphabet), dtype=int)
        weighted = self.scores(self.aligner(scores, rule.gap * weight), query, rows)
        score, same = np.divmod(weighted, weight)
        m, n = self.sizes(query, rows)
        related = rule.by_bits(self.bits(score), m, n) | rule.by_count(same, m, n)
        identity = np.where(related, same / m, 0)
        for strand in rule.strands(query):
            identity[self.texts[rows] == strand] = 1
        return identity


def diamond_hits(queries: Sequence[str], targets: Sequence[str], threads: int) -> list[np.ndarray]:
    """For each query, the rows of all its hits, down to well under the bits that the rule asks."""
    command = (
        "diamond blastp -q queries.fasta -d targets.fasta --very-sensitive -k 0 --min-score 28 "
        f"--masking 0 --comp-based-stats 0 --outfmt 6 qseqid sseqid --quiet --threads {threads}"
    )
    with tempfile.TemporaryDirectory() as folder:
        for name, texts in (("queries", queries), ("targets", targets)):
            write_fasta(
                list(map(str, range(len(texts)))), list(texts), Path(folder, f"{name}.fasta")
            )
        output = subprocess.check_output(command.split(), cwd=folder)
    hits = np.unique(np.loadtxt(io.BytesIO(output), int).reshape(-1, 2), axis=0)
    return np.split(hits[:, 1], np.searchsorted(hits[:, 0], np.arange(1, len(queries))))


def both_ways(hits: list[np.ndarray]) -> list[np.ndarray]:
    """DIAMOND can report a pair in one direction only."""
    a, b = np.repeat(np.arange(len(hits)), list(map(len, hits))), np.concatenate(hits)
    pairs = np.unique(np.column_stack([np.r_[a, b], np.r_[b, a]]), axis=0)
    return np.split(pairs[:, 1], np.searchsorted(pairs[:, 0], np.arange(1, len(hits))))


def links(
    queries: Sequence[str],
    targets: Sequence[str] | None,
    threshold: float,
    *,
    nucleotide: bool = False,
    exhaustive: bool = True,
    threads: int = os.cpu_count() or 1,
) -> np.ndarray:
    """Every linked pair as `query`, `target` (rows of the two lists) and `identity`.

    Without `targets`, the queries are compared with each other, each pair once. Unless
    `exhaustive`, only the proteins that DIAMOND pairs are aligned.
    """
    rule = Nucleotide() if nucleotide else Protein()
    others = Targets(queries if targets is None else targets, rule)
    hits = None if exhaustive else diamond_hits(queries, others.texts, threads)
    if hits is not None and targets is None:
        hits = both_ways(hits)

    def links_of(row: int) -> np.ndarray:
        first, query = row + 1 if targets is None else 0, queries[row]
        if hits is None:
            rows = others.possible(query, np.arange(first, len(others.texts)), threshold)
        else:
            rows = hits[row][hits[row] >= first]
        found = np.zeros(len(rows), LINK)
        found["query"], found["target"] = row, rows
        found["identity"] = others.identities(query, rows)
        return found[found["identity"] > threshold]

    with ThreadPoolExecutor(threads) as pool:
        return np.concatenate(list(pool.map(links_of, range(len(queries)))))
