"""Identity as the docs define it, from Opal's alignments. Nothing here comes from GRIMM.

Among alignments of equal score Opal takes any, and GRIMM the most identical. So GRIMM must link
every pair that is linked here, with no margin, and may link a few more.
"""

import math

import pyopal
from scoring_matrices import ScoringMatrix

BASES = ScoringMatrix(
    [[-1 if "N" in x + y else 2 if x == y else -3 for x in "ACGTN"] for y in "ACGTN"], "ACGTN"
)


def other_strand(bases):
    return bases[::-1].translate(str.maketrans("ACGT", "TGCA"))


def proteins_are_related(score, identical, m, n):
    bits = (0.267 * score - math.log(0.041)) / math.log(2)
    return (
        bits >= 50
        or (m < 150 and bits >= math.log2(m * n) + (20 if m < 50 else 24))
        or 2 * identical > n
        or (12 <= m < 50 and identical / m > 0.8)
        or (8 <= m < 50 and identical / m >= 0.9)
    )


def nucleotides_are_related(score, identical, m, n):
    bits = (0.625 * score - math.log(0.41)) / math.log(2)
    return (
        bits >= min(50, math.log2(m * n) + 24)
        or identical / n >= 0.85
        or (30 <= m < 60 and identical / m > 0.8)
    )


def best_alignments(aligner, query, targets):
    """The score and identical positions against each target."""
    hits = aligner.align(query, pyopal.Database(targets, aligner.alphabet), mode="full")
    return [(hit.score, hit.alignment.count("M")) for hit in hits]


def related_pairs(sequences, molecule="protein"):
    """The identity of every related pair of a dict of sequences, under both orders of its keys."""
    names, texts, found = list(sequences), list(sequences.values()), {}
    if molecule == "protein":
        aligner, are_related = pyopal.Aligner("BLOSUM62", 12, 1), proteins_are_related
        texts = [text.strip("X") or "X" for text in texts]
    else:
        aligner, are_related = pyopal.Aligner(BASES, 7, 2), nucleotides_are_related
        texts = [text.replace("U", "T").strip("N") or "N" for text in texts]
    for i, text in list(enumerate(texts))[1:]:
        strands = [text] if molecule == "protein" else [text, other_strand(text)]
        hits = [best_alignments(aligner, strand, texts[:i]) for strand in strands]
        for j, (score, identical) in enumerate(map(max, zip(*hits, strict=True))):
            m, n = sorted((len(text), len(texts[j])))
            if texts[j] in strands:
                found[names[i], names[j]] = 1
            elif are_related(score, identical, m, n):
                found[names[i], names[j]] = identical / m
    return found | {(b, a): identity for (a, b), identity in found.items()}


def count_clusters(names, links):
    cluster = {name: {name} for name in names}
    for a, b in links:
        both = cluster[a] | cluster[b]
        cluster |= dict.fromkeys(both, both)
    return len({min(members) for members in cluster.values()})
