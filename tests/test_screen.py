"""The screen and the likely ceiling of genes, held against exact alignments."""

import random

import numba
import numpy as np
import pyarrow as pa
import pytest

from grimm.similarity import Search, single_linkage
from grimm.similarity.goals import AllLinks, Goal, Shard
from grimm.similarity.kernels import lanes
from grimm.similarity.kernels.align import align
from grimm.similarity.kernels.ceilings import with_ceilings
from grimm.similarity.kernels.screen import screened
from grimm.similarity.molecules import molecule_named
from grimm.similarity.pairs import FULL, SLACK, ceiling_of, identity, pack
from grimm.similarity.sequences import distinct_sequences

ALPHABETS = {
    "protein": ["ARNDCQEGHILKMFPSTWYV", "LIVMKRDEX", "WWWWWC"],
    "nucleotide": ["ACGT", "ACGTN", "AAT"],
}


def flipped(bases):
    return bases[::-1].translate(str.maketrans("ACGT", "TGCA"))


def relatives(rng, letters, length):
    """Copies with changes, gaps and lost ends, many of them close to the edge of being related."""
    parent = rng.choices(letters, k=length)
    for rate in (0, 0.02, 0.1, 0.3, 0.5, 0.7):
        copy = [rng.choice(letters) if rng.random() < rate else x for x in parent]
        cut = rng.randrange(length)
        copy[cut : cut + rng.choice([0, 0, 2])] = rng.choices(letters, k=rng.choice([0, 0, 1]))
        text = "".join(copy[rng.choice([0, 0, 1, length // 2, max(length - 12, 0)]) :]) or "A"
        is_flipped = letters.startswith("ACGT") and rng.random() < 0.5
        yield flipped(text) if is_flipped else text


@pytest.fixture(scope="module", params=ALPHABETS)
def aligned(request):
    rng = random.Random(1)
    texts = [
        text
        for letters in ALPHABETS[request.param]
        for length in (3, 8, 9, 10, 12, 15, 16, 22, 30, 31, 45, 49, 50, 64, 99, 127, 128, 200)
        for text in relatives(rng, letters, length)
    ]
    sequences, _ = distinct_sequences(pa.array(texts), molecule_named(request.param))
    return sequences, align(sequences, pack(*np.tril_indices(len(sequences), -1)))


@pytest.mark.parametrize("threshold", [None, 0, 0.5, 0.7])
@pytest.mark.parametrize("groups", [1000, 3])
def test_no_related_pair_is_ruled_out_and_most_others_are(aligned, threshold, groups):
    sequences, pairs = aligned
    members = sequences.lengths, np.arange(len(sequences)) % groups
    goal = Goal(*members) if threshold is None else AllLinks(*members, threshold, 0)
    found = np.sort(np.concatenate([*screened(Shard(sequences, 0, goal, 1))]))
    related = pairs[sequences.molecule.related(pairs, sequences.lengths)]
    wanted = goal.add(related[goal.wants(pack(related["a"], related["b"]))])

    assert len(wanted) > 100
    assert len(np.unique(found | FULL)) == len(found) < len(related) + len(pairs) / 20
    places = np.searchsorted(found | FULL, pack(wanted["a"], wanted["b"]))
    assert (found[places] | FULL == pack(wanted["a"], wanted["b"])).all()
    assert (ceiling_of(found[places]) / FULL >= identity(wanted, sequences.lengths)).all()


def test_two_blocks_give_the_related_pairs_between_them(aligned):
    sequences, pairs = aligned
    in_second = np.arange(len(sequences)) % 3 == 0
    order = np.argsort(in_second, kind="stable")
    goal = Goal(sequences.lengths[order], np.arange(len(order)))
    shard = Shard(sequences.take(order), int(np.sum(~in_second)), goal, 1)
    found = align(shard.sequences, np.concatenate([*screened(shard)]))
    found = found[sequences.molecule.related(found, goal.lengths)]
    pairs = pairs[in_second[pairs["a"]] != in_second[pairs["b"]]]
    pairs = pairs[sequences.molecule.related(pairs, sequences.lengths)]
    assert sorted(sorted(order[[a, b]]) for a, b in found[["a", "b"]]) == sorted(
        [b, a] for a, b in pairs[["a", "b"]]
    )


@pytest.fixture(scope="module")
def genes():
    """Pairs on either strand, from copies to barely related, some with gaps or shifted ends."""
    rng, texts = random.Random(2), []
    for number in range(240):
        gene = rng.choices("ACGT", k=rng.randint(300, 700))
        rate, gaps = rng.uniform(0, 0.6), rng.choice([0, 0.01, 0.1])
        copy = [rng.choice("ACGT") if rng.random() < rate else x for x in gene]
        copy = [rng.choice(["", x + "C"]) if rng.random() < gaps else x for x in copy]
        shift = 0 if gaps == 0.1 else rng.choice([0, 100])
        copy = "".join(copy[shift:] + rng.choices("ACGT", k=shift + 1))
        texts += ["".join(gene), flipped(copy) if number % 2 else copy]
    sequences, rows = distinct_sequences(pa.array(texts), molecule_named("nucleotide"))
    return texts, sequences, rows[::2], rows[1::2]


def test_the_likely_ceiling_of_genes_holds_and_rules_out_distant_ones(genes):
    _, sequences, a, b = genes
    found = align(sequences, with_ceilings(sequences, pack(a, b, 3)))
    identities, ceilings = identity(found, sequences.lengths), found["ceiling"] / FULL
    every = align(sequences, pack(a, b))
    assert (identities > 0.3).sum() == (identity(every, sequences.lengths) > 0.3).sum() > 100
    assert (ceilings + SLACK >= identities)[identities > 0.3].all()
    assert (ceilings[identities < 0.3] < 0.5).mean() > 0.5


def test_seeded_sketches_genes_on_the_strand_that_links_them(genes):
    texts, sequences, a, b = genes
    clusters = single_linkage(pa.array(texts), 0.7, Search("seeded"), molecule="nucleotide")
    linked = identity(align(sequences, pack(a, b)), sequences.lengths) > 0.7
    assert 50 < linked.sum() < 200
    assert (clusters.component[::2] == clusters.component[1::2]).tolist() == linked.tolist()


def test_compiling_is_announced_once_and_loading_stored_code_is_not(monkeypatch):
    def nothing():
        pass

    nothing.__module__ = "grimm.similarity.kernels.lanes"
    lanes.kernel(nothing)()  # stores it
    monkeypatch.setattr(lanes._CompilingNotice, "said", False)
    messages = []
    monkeypatch.setattr(lanes.log, "info", messages.append)
    stored = numba.njit(nothing, cache=True)
    stored()
    assert stored.stats.cache_hits
    assert not messages
    for _ in range(2):
        numba.njit(nothing)()
    assert ["Compiling" in message for message in messages] == [True]
