"""One contract for every engine, held against a plain Smith-Waterman."""

import csv
import gzip
import math
import random
import shutil
from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyopal
import pytest
from scoring_matrices import ScoringMatrix

from grimm.base.errors import GrimmError
from grimm.similarity import (
    ENGINES,
    Search,
    build_index,
    crossing_links,
    engines,
    exhaustive_seconds,
    molecule_named,
    nearest,
    related_pairs,
    single_linkage,
)
from grimm.similarity.goals import Goal, Shard
from grimm.similarity.kernels import seeds
from grimm.similarity.kernels.align import align
from grimm.similarity.kernels.ceilings import most_identical
from grimm.similarity.kernels.spelling import sides
from grimm.similarity.pairs import ends, pack, renumbered_candidates
from grimm.similarity.sequences import distinct_sequences

AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
MATRIX = ScoringMatrix.from_name("BLOSUM62")
BLOSUM62 = {(x, y): int(MATRIX[x, y]) for x in MATRIX.alphabet for y in MATRIX.alphabet}
BLASTN = {(x, y): -1 if "N" in x + y else 2 if x == y else -3 for x in "ACGTN" for y in "ACGTN"}


def protein(rng, length):
    return "".join(rng.choices(AMINO_ACIDS, k=length))


def mutant(rng, sequence, rate):
    """Substitutions at this rate, and a twentieth as many gaps."""
    letters = []
    for letter in sequence:
        if rng.random() < rate / 20:
            letters.append(rng.choice(["", letter + protein(rng, rng.randint(1, 9))]))
        else:
            letters.append(protein(rng, 1) if rng.random() < rate else letter)
    return "".join(letters)


def families(seed, count, size, lengths=(60, 120), rates=(0.03, 0.15, 0.3)):
    """Trees of mutants, so that some members are linked only through others."""
    rng, sequences = random.Random(seed), []
    for _ in range(count):
        family = [protein(rng, rng.randint(*lengths))]
        while len(family) < size:
            family.append(mutant(rng, rng.choice(family), rng.choice(rates)))
        sequences += family
    return sequences


def partition(component, names):
    return {frozenset(np.array(names)[component == number]) for number in set(component)}


@cache
def plain_alignment(a, b, is_dna=False):
    """Score, identical positions and length of the best local alignment."""

    def gap(cell, cost):
        return cell[0] - cost, cell[1], cell[2] - 1

    a, b = (sequence.translate(str.maketrans("JOU", "XXX")) for sequence in (a, b))
    scores, opening, extension = (BLASTN, 7, 2) if is_dna else (BLOSUM62, 12, 1)
    best, never = (0, 0, 0), (-99, 0, 0)
    above, down = [best] * (len(b) + 1), [never] * len(b)
    for x in a:
        row, across = [(0, 0, 0)], never
        for j, y in enumerate(b):
            across = max(gap(across, extension), gap(row[j], opening))
            down[j] = max(gap(down[j], extension), gap(above[j + 1], opening))
            match = above[j][0] + scores[x, y], above[j][1] + (x == y), above[j][2] - 1
            row.append(max((0, 0, 0), match, across, down[j]))
        best, above = max(best, *row), row
    return best[0], best[1], -best[2]


def core(sequence):
    return sequence.strip("X") or "X"


def plain_relation(a, b, rule=3):
    """Identity and bits, if the pair is related."""
    if rule == 3:
        a, b = core(a), core(b)
    score, identical, _ = plain_alignment(*sorted((a, b)))
    (m, n), bits = sorted((len(a), len(b))), (0.267 * score - math.log(0.041)) / math.log(2)
    identity, above_chance = 1 if a == b else identical / m, bits - math.log2(m * n)
    added_by_rule = [
        a == b or bits >= 50 or (10 <= m < 50 and identity >= 0.9),
        2 * identical > n or (m < 50 and above_chance >= 20) or (8 <= m < 50 and identity >= 0.9),
        (m < 150 and above_chance >= 24) or (12 <= m < 50 and identity > 0.8),
    ]
    return (identity, bits) if any(added_by_rule[:rule]) else None


def plain_clusters(sequences, threshold):
    component = np.arange(len(sequences))
    for (i, a), (j, b) in combinations(enumerate(sequences), 2):
        if core(a) == core(b) or (plain_relation(a, b) or [0])[0] > threshold:
            component[component == component[j]] = component[i]
    return partition(component, range(len(sequences)))


@pytest.fixture(params=ENGINES)
def search(request):
    if request.param in ("mmseqs", "diamond") and not shutil.which(request.param):
        pytest.skip(f"{request.param} is not installed")
    return Search(request.param)


@pytest.fixture(scope="module")
def awkward():
    rng = random.Random(1)
    sequences = families(1, 3, 5, (70, 90))
    whole, other = sequences[0], sequences[5]
    return [
        *sequences,
        *(whole, whole[10:60], whole[5:17], whole[5:13], whole[5:13], "MK", "MK"),
        other[20:24] + "W" + other[25:30],  # ten residues, nine of them identical
        other[:20] + "UOJBZX" + other[26:],
        *("GLFDIVKKV", "GLFDIIKKV", "KWKLFKKIGAVLKVL", "KWKLFKKIGAVLKVLTTG", "RRWWRF", "RRWWRW"),
        whole[30:36] + "P" + whole[37:52],  # related by a peptide's bits alone
        *("Q" * 60, "Q" * 55 + protein(rng, 10), "X" * 20, "X" * 20, "XXX"),
        *("X" * 90 + whole[30:70] + "X", "GLFDIVKKV" + "X" * 40, "MKXX", "NNNNNMKNNNNN"),
        other[40:44] + "P" + other[45:48] + "P" + other[49:52],  # ten of twelve
        *(protein(rng, 40) + "WCHYWFMCPHW" + protein(rng, 50) for _ in range(2)),  # under 50 bits
        *["".join(rng.choices("ACGT", k=60))] * 2,
    ]


def test_clusters_are_those_of_the_definition(search, awkward):
    for threshold in (0.5, 0.9, 0.3, 0.7, 1):
        linkage = single_linkage(pa.array(awkward), threshold, search)
        clusters = partition(linkage.component, range(len(awkward)))
        assert clusters == plain_clusters(awkward, threshold)
        assert len(linkage.links) == len(awkward) - len(clusters)
        for link in linkage.links.to_pylist():
            assert linkage.component[link["a"]] == linkage.component[link["b"]]
            assert link["identity"] == plain_relation(awkward[link["a"]], awkward[link["b"]])[0]
    assert linkage.engine.name == search.engine
    assert linkage.engine.exhaustive == (search.engine == "builtin")


def test_nearest_is_that_of_the_definition(search, awkward):
    roles = np.random.default_rng(0).integers(0, 3, (4, len(awkward)))
    expected = []
    for fold, query in np.argwhere(roles == 0).tolist():
        ranked = [
            (*relation, -target)
            for target in np.flatnonzero(roles[fold] == 1).tolist()
            if (relation := plain_relation(awkward[query], awkward[target]))
        ]
        if ranked:
            identity, bits, target = max(ranked)
            expected.append((fold, query, -target, identity, pytest.approx(bits)))
    table, _ = nearest(pa.array(awkward), roles == 0, roles == 1, search)
    assert [tuple(row.values()) for row in table.to_pylist()] == expected
    assert len(expected) > 20


def test_a_large_family_loses_no_hit(search):
    rng = random.Random(2)
    parent = protein(rng, 80)
    targets = [mutant(rng, parent, 0.1) for _ in range(330)]  # MMseqs2 would stop at 300
    pairs, _ = related_pairs(pa.array([protein(rng, 80), parent]), pa.array(targets), search)
    assert pairs["query"].to_pylist() == [1] * 330
    assert pairs["target"].to_pylist() == list(range(330))
    for row in pairs.to_pylist()[:5]:
        _, identical, columns = plain_alignment(parent, targets[row["target"]])
        shorter = min(80, len(targets[row["target"]]))
        margin = 0.02 if search.engine == "mmseqs" else 0  # its own alignments
        assert row["local_identity"] == pytest.approx(identical / columns, abs=margin)
        assert row["identity"] == pytest.approx(identical / shorter, abs=margin)


def test_no_sequences_and_no_targets(search):
    none, one = pa.array([], pa.string()), pa.array(["MKVLAAGIVG"])
    assert len(single_linkage(none, 0.5, search).component) == 0
    assert len(nearest(one, np.ones((1, 1), bool), np.zeros((1, 1), bool), search)[0]) == 0
    assert len(related_pairs(one, none, search)[0]) == 0


def test_proteins_are_scored_by_blosum62():
    kind = molecule_named("protein")
    assert kind.scores.tolist() == [[BLOSUM62[x, y] for y in kind.alphabet] for x in kind.alphabet]


def test_the_aligner_agrees_with_the_plain_one():
    rng, texts = random.Random(3), []
    for letters in [AMINO_ACIDS, "AW", "LIVXUB"] * 25:
        a = "".join(rng.choices(letters, k=rng.choice([1, 2, 15, 16, 17, 33, 63, 64, 65, 130])))
        cut = rng.randrange(len(a))
        # One long gap, which crosses several lanes of the striped profile.
        texts += [a, mutant(rng, a[:cut] + a[cut + rng.randrange(40) :], 0.3) or "A"]
    sequences, index = distinct_sequences(pa.array(texts), molecule_named("protein"))
    expected = [plain_alignment(a, b) for a, b in zip(texts[::2], texts[1::2], strict=True)]
    for a, b in ((index[::2], index[1::2]), (index[1::2], index[::2])):
        wide = align(sequences, pack(a, b), columns=True)
        assert wide[["score", "identical", "columns"]].tolist() == expected
        assert align(sequences, pack(a, b))[["score", "identical"]].tolist() == [
            e[:2] for e in expected
        ]


def test_the_bound_is_the_longest_common_subsequence():
    texts = families(4, 1, 12, (190, 200)) + families(5, 8, 1, (1, 130))
    sequences, index = distinct_sequences(pa.array(texts), molecule_named("protein"))
    expected = []
    for other in texts:
        row = np.zeros(len(other) + 1, int)
        for letter in texts[0]:
            same = np.array(list(other)) == letter
            row[1:] = np.maximum.accumulate(np.maximum(row[1:], row[:-1] + same))
        expected.append(row[-1])
    assert most_identical(sequences, np.full(len(texts), index[0]), index).tolist() == expected


@pytest.mark.parametrize("engine", ["builtin", "seeded"])
def test_giants_do_not_overflow(engine):
    rng = random.Random(5)
    giant, rich = protein(rng, 100_000), "".join(rng.choices("WWWWWWWWCH", k=15_000))
    sequences = pa.array([giant[70_000:70_300], giant, "MK", rich[100:], rich])
    queries = np.array([[True, False, True, False, False]])
    table, _ = nearest(sequences[:3], queries[:, :3], ~queries[:, :3], Search(engine))
    assert table.select(["query", "target", "identity"]).to_pylist() == [
        {"query": 0, "target": 1, "identity": 1}
    ]
    unique, index = distinct_sequences(sequences, molecule_named("protein"))
    score = sum(BLOSUM62[letter, letter] for letter in rich[100:])
    assert align(unique, pack(index[4:], index[3:4]))[["score", "identical"]].tolist() == [
        (score, 14_900)
    ]


def test_identity_at_the_threshold_is_no_link():
    a = protein(random.Random(6), 100).replace("P", "A")
    sequences = pa.array([a, "".join("P" if i % 10 == 5 else x for i, x in enumerate(a))])
    assert len(single_linkage(sequences, 0.9, Search()).links) == 0
    assert single_linkage(sequences, 0.89, Search()).links["identity"].to_pylist() == [0.9]


@pytest.mark.parametrize(("period", "threshold"), [(2, 0.3), (3, 0.6), (4, 0.7), (5, 0.7)])
def test_evenly_spread_changes_do_not_hide_a_pair_from_the_seeds(period, threshold):
    sequences = []
    for length in (80, 150, 300):
        a = "".join(random.Random(length).choices("CFHWYKEM", k=length))
        sequences += [a, "".join(x if i % period else "S" for i, x in enumerate(a))]
    component = single_linkage(pa.array(sequences), threshold, Search("seeded")).component
    assert (component[::2] == component[1::2]).all()


def gapped(rng, sequence, period, changed):
    """A relative with one more residue after every `period`, and this share of changes."""
    letters = [protein(rng, 1) if rng.random() < changed else letter for letter in sequence]
    runs = ("".join(letters[i : i + period]) for i in range(0, len(letters), period))
    return "".join(run + protein(rng, 1) for run in runs)


@pytest.mark.parametrize("flank", [0, 400])
def test_gaps_do_not_hide_a_close_pair_from_the_seeds(flank):
    rng, sequences = random.Random(8), []
    for length in (30, 60, 110, 180, 300):
        for period in (3, 4, 5, 7, 9, 14):
            for changed in (0, 0.1, 0.25):
                a = protein(rng, length)
                sequences += [a, gapped(rng, a, period, changed) + protein(rng, flank)]
    exact, found = (
        single_linkage(pa.array(sequences), 0.7, Search(engine)).component
        for engine in ("builtin", "seeded")
    )
    assert (exact[::2] == exact[1::2]).sum() > 60
    assert (found == exact).all()


@pytest.mark.parametrize(
    ("pattern", "threshold"),
    [("===++", 0.7), ("==x==++", 0.7), ("===x+", 0.7), ("=x==x=x==x" * 3 + "+" * 30, 0.5)],
)
def test_regular_changes_and_insertions_do_not_hide_a_link(pattern, threshold):
    """In a pattern, = keeps a residue, x changes it, and + inserts one."""
    rng, sequences = random.Random(13), []
    for _ in range(15):
        a = protein(rng, 240)
        repeats = len(a) // len(pattern.replace("+", ""))
        residues, b = iter(a), ""
        for step in pattern * repeats:
            own = None if step == "+" else next(residues)
            b += own if step == "=" else protein(rng, 1)
        sequences += [a, b]
    exact, found = (
        single_linkage(pa.array(sequences), threshold, Search(engine)).component
        for engine in ("builtin", "seeded")
    )
    assert (exact[::2] == exact[1::2]).any()
    assert (found == exact).all()


SEEDED = engines.Seeded(molecule_named("protein").patterns)


@pytest.mark.parametrize("period", [2, 7])
def test_seeded_proposes_the_same_pairs_however_its_work_is_cut(monkeypatch, period):
    """One block skips relatives and is indexed in portions here, which two blocks are not."""
    sequences = pa.array(families(9, 6, 25, (60, 450), (0.1, 0.4, 0.6, 0.7)))
    with monkeypatch.context() as patch:
        patch.setattr(seeds, "MOST_ENTRIES", 9000)
        whole = build_index(sequences, Search("seeded", threads=1)).candidates
    unique, _ = distinct_sequences(sequences, molecule_named("protein"))
    in_second = np.arange(len(unique)) % period == 0
    order = np.argsort(in_second, kind="stable")
    goal = Goal(unique.lengths[order], np.arange(len(order)))
    shard = Shard(unique.take(order), int(np.sum(~in_second)), goal, 1)
    across = renumbered_candidates(np.concatenate([*SEEDED.candidates(shard)]), order)
    assert len(across) > 50
    assert sorted(across) == sorted(whole[np.not_equal(*in_second[[*ends(whole)]])])


@pytest.mark.parametrize("period", [1, 7])
@pytest.mark.parametrize("molecule", ["protein", "nucleotide"])
def test_looking_up_few_holders_proposes_the_same_pairs_as_sorting(monkeypatch, period, molecule):
    texts, kind = families(11, 8, 20, (20, 450), (0.1, 0.2, 0.4, 0.7)), molecule_named(molecule)
    if molecule == "nucleotide":
        texts = [
            each.translate(str.maketrans("ACDEFGHIKLMNPQRSTVWY", "ACGT" * 5)) for each in texts
        ]
    unique, _ = distinct_sequences(pa.array(texts), kind)
    in_second = np.arange(len(unique)) % period == 0
    own, second = unique.take(np.argsort(in_second, kind="stable")), int(np.sum(~in_second))
    shard = Shard(own, second, Goal(own.lengths, np.arange(len(own)) % 9), 1)
    only_seeds, found = engines.Seeded(replace(kind.patterns, words=())), []
    for few in (0, 10**6):
        monkeypatch.setattr(seeds, "FEW", few)
        found.append(sorted(np.concatenate([*only_seeds.candidates(shard)])))
    assert len(found[0]) > 50
    assert found[0] == found[1]


@pytest.mark.parametrize("second", [0, 11])
def test_the_sides_of_a_pattern_meet_each_of_its_pairs_once(second):
    rng = np.random.default_rng(0)
    for _ in range(100):
        lengths = np.concatenate([np.sort(rng.integers(1, 20, n)) for n in (second, 25 - second)])
        shortest, below, screened = *np.sort(rng.integers(1, 21, 2)), rng.integers(1, 21)
        met = [
            tuple(sorted((side.rows[i], side.rows[j])))
            for side in sides(lengths, second, shortest, below, screened)
            for i in range(side.first_asking, len(side.rows))
            for j in range(min(i, side.holding))
        ]
        assert sorted(met) == [
            (a, b)
            for a, b in combinations(range(25), 2)
            if (not second or a < second <= b)
            and shortest <= min(lengths[[a, b]]) < below
            and max(lengths[[a, b]]) >= screened
        ]


@pytest.mark.parametrize("second", [0, 70])
def test_seeded_loses_no_pair_beside_a_group_that_fills_the_shard(second):
    texts = pa.array(families(10, 2, 60, (120, 300), (0.05, 0.2)))
    unique, _ = distinct_sequences(texts, molecule_named("protein"))
    rows = np.arange(len(unique))
    groups = np.where(rows % 13 == 5, rows, 0)

    def proposed(groups):
        shard = Shard(unique, second, Goal(unique.lengths, groups), 1)
        return np.sort(np.concatenate([*SEEDED.candidates(shard)]))

    everything = proposed(rows)
    a, b = ends(everything)
    assert proposed(groups).tolist() == everything[groups[a] != groups[b]].tolist() != []


def test_a_fragment_of_a_much_longer_protein_is_linked_despite_its_gaps():
    rng, sequences = random.Random(14), []
    for period in (3, 4, 6, 9) * 3:
        a = protein(rng, 120)
        sequences += [a, protein(rng, 700) + gapped(rng, a, period, 0.1) + protein(rng, 400)]
    component = single_linkage(pa.array(sequences), 0.7, Search("seeded")).component
    assert (component[::2] == component[1::2]).all()
    assert len(set(component)) == 12


def test_seeded_links_distant_proteins_that_are_just_long_enough_for_heavy_seeds():
    """P13449 and P29379 of Swiss-Prot 2014_01, with a gap every 20 residues or so."""
    first = (
        "MDGVHDLAGVQGFGKVPHTVNADIGPTFHAEWEHLPYSLMFAGVAELGAFSVDEVRYVVERMEPRHYMMTPYYERYVIGVATLMVEKG"
        "ILTQDELESLAGGPFPLSRPSESEGRPAPVETTTFEVGQRVRVRDEYVPGHIRMPAYCRGRVGTISHRTTEKWPFPDAIGHGRNDAGE"
        "EPTYHVKFAAEELFGSDTDGGSVVVDLFEGYLEPAA"
    )
    second = (
        "MDGIHDLGGRAGLGPIKPESDEPVFHSDWERSVLTMFPAMALAGAFNLDQFRGAMEQIPPHDYLTSQYYEHWMHAMIHHGIEAGIFDS"
        "DELDRRTQYYMDHPDDTTPTRQDPQLVETISQLITHGADYRRPTDTEAAFAVGDKVIVRSDASPNTHTRRAGYVRGRVGEVVATHGAY"
        "VFPDTNALGAGESPEHLYTVRFSATELWGEPAAPNVVNHIDVFEPYLLPA"
    )
    links = single_linkage(pa.array([first, second]), 0.3, Search("seeded")).links
    assert links["identity"].to_pylist() == [78 / 212]


def test_a_repeated_domain_does_not_hide_a_link_from_the_seeded_engine():
    rng, sequences = random.Random(12), []
    for _ in range(12):
        first = protein(rng, 200)
        second = mutant(rng, first, 0.3)
        # The first half of one is most like the second half of the other.
        sequences += [first + second, mutant(rng, first, 0.55) + mutant(rng, first, 0.2)]
    for threshold in (0.5, 0.55):
        exact, found = (
            single_linkage(pa.array(sequences), threshold, Search(engine)).component
            for engine in ("builtin", "seeded")
        )
        assert (exact[::2] == exact[1::2]).any()
        assert (found == exact).all()


def least_bits(m, n):
    return math.log2(m * n) + 24 if m < 150 else 50


def variants_near_the_least_bits():
    """Variants of two proteins whose shared part falls just short. Some changes tip it over."""
    rng = random.Random(15)
    part = protein(rng, 40)
    while sum(BLOSUM62[letter, letter] for letter in part) > 70:
        part = part[1:]
    sequences = []
    for filler, length in (("G", 149), ("D", 170)):
        for _ in range(70):
            after = "".join("W" if rng.random() < 0.4 else filler for _ in range(5))
            sequences.append((protein(random.Random(length), length) + part + after)[-length:])
    return sequences


@pytest.mark.parametrize(
    "sequences", [families(9, 20, 7, (130, 400), (0.4, 0.6)), variants_near_the_least_bits()]
)
def test_the_exhaustive_engine_relates_what_opal_scores_high_enough(sequences):
    sequences = list(dict.fromkeys(sequences))
    aligner, database = pyopal.Aligner("BLOSUM62", 12, 1), pyopal.Database(sequences)
    expected = {
        (query, hit.target_index): bits
        for query, sequence in enumerate(sequences)
        for hit in aligner.align(sequence, database)
        if (bits := (0.267 * hit.score - math.log(0.041)) / math.log(2))
        >= least_bits(*sorted((len(sequence), len(sequences[hit.target_index]))))
    }
    pairs = related_pairs(pa.array(sequences), pa.array(sequences), Search("builtin"))[0]
    assert {(p["query"], p["target"]): p["bits"] for p in pairs.to_pylist()} == pytest.approx(
        expected
    )
    assert sum(bits < 55 for bits in expected.values()) > 10


@pytest.mark.parametrize("rule", [1, 2, 3])
@pytest.mark.parametrize("exhaustive", [True, False])
def test_crossing_links_are_those_of_the_definition(awkward, exhaustive, rule):
    rng = np.random.default_rng(1)
    groups, queries = rng.integers(-1, 2, (2, len(awkward))), rng.random(len(awkward)) < 0.7
    expected = []
    for (i, a), (j, b) in combinations(enumerate(awkward), 2):
        apart = any({fold[i], fold[j]} == {0, 1} for fold in groups)
        identity, _ = plain_relation(a, b, rule) or (0, 0)
        if apart and identity > 0.6 and (queries[i] or queries[j]):
            expected.append((i, j, identity))
    table, engine = crossing_links(
        pa.array(awkward), groups, 0.6, Search(), exhaustive=exhaustive, queries=queries, rule=rule
    )
    assert [tuple(row.values()) for row in table.to_pylist()] == expected
    assert (engine.exhaustive, engine.rule) == (exhaustive, rule)
    everything = exhaustive_seconds(pa.array(awkward), groups)
    assert 0 < exhaustive_seconds(pa.array(awkward), groups, queries=queries) < everything


def test_many_copies_in_one_group_are_not_paired_with_each_other():
    copies = pa.array(["MKVLAAGIVG"] * 50_000 + ["WWHHCCPPDD"] * 2)
    groups = np.array([0] * 50_001 + [1])
    table, _ = crossing_links(copies, groups, 0.5, Search(), exhaustive=True)
    assert table.select(["a", "b"]).to_pylist() == [{"a": 50_000, "b": 50_001}]


def other_strand(dna):
    return dna[::-1].translate(str.maketrans("ACGT", "TGCA"))


@pytest.mark.parametrize("engine", ["builtin", "seeded"])
def test_nucleotides_are_related_by_the_definition_on_both_strands(engine):
    rng, texts = random.Random(10), []
    for length in (20, 45, 70, 110):
        parent = rng.choices("ACGT", k=length)
        for rate in (0, 0.05, 0.15, 0.2):
            changes = ["A", "C", "G", "T", "N", "", "GT"]
            text = "".join(rng.choice(changes) if rng.random() < rate else x for x in parent)
            texts.append("N" * (len(texts) % 3 * 40) + rng.choice([text, other_strand(text)]))
    expected = {}
    for (i, a), (j, b) in combinations(enumerate(text.strip("N") for text in texts), 2):
        score, identical, _ = max(plain_alignment(a, y, True) for y in (b, other_strand(b)))
        bits = (0.625 * score - math.log(0.41)) / math.log(2)
        m, n = sorted((len(a), len(b)))
        near_copy = identical >= 0.85 * n or (30 <= m < 60 and identical / m > 0.8)
        if bits >= math.log2(m * n) + 24 or near_copy:
            expected[i, j] = identical / min(len(a), len(b))
    dna, rna = pa.array(texts), pa.array([text.replace("T", "U") for text in texts])
    pairs = related_pairs(dna, rna, Search(engine), molecule="nucleotide")[0].to_pylist()
    found = {(p["query"], p["target"]): p["identity"] for p in pairs if p["query"] < p["target"]}
    assert found == expected
    assert len(expected) > 15


def test_frequent_insertions_do_not_hide_close_nucleotides_from_the_seeds():
    rng, sequences = random.Random(15), []
    for length in (70, 150, 400):
        for period in (4, 5, 6, 7, 9):
            a = "".join(rng.choices("ACGT", k=length))
            runs = (a[i : i + period] for i in range(0, length, period))
            sequences += [a, "".join(run + rng.choice("ACGT") for run in runs)]
    exact, found = (
        single_linkage(pa.array(sequences), 0.9, Search(engine), molecule="nucleotide").component
        for engine in ("builtin", "seeded")
    )
    assert (exact[::2] == exact[1::2]).sum() > 10
    assert (found == exact).all()


@pytest.mark.parametrize("strand", [str, other_strand])
def test_scattered_unknown_bases_do_not_hide_a_close_pair_from_the_seeds(strand):
    rng, sequences = random.Random(16), []
    for length in (100, 150, 400):
        for period in (2, 3, 5, 6):
            a = ["N" if i % period == 1 else rng.choice("ACGT") for i in range(length - 1)]
            b = [rng.choice("ACGT") if rng.random() < 0.03 else x for x in a]
            sequences += ["".join(a) + "A", strand("".join(b) + "C")]
    found = single_linkage(pa.array(sequences), 0.9, Search("seeded"), molecule="nucleotide")
    assert list(found.component[::2]) == list(found.component[1::2])
    assert len(set(found.component)) == len(sequences) // 2


def test_under_1_percent_of_shuffled_nucleotides_get_a_link():
    rng = random.Random(11)
    texts = ["".join(rng.choices("AATTGC", k=rng.randint(25, 150))) for _ in range(600)]
    linkage = single_linkage(pa.array(texts), 0.5, Search(), molecule="nucleotide")
    assert 2 * len(linkage.links) < 6


def test_a_sequence_and_its_other_strand_are_one_at_any_threshold():
    texts = pa.array(["NNACGGT", "ACCGUNN", "ACGGA"])
    component = single_linkage(texts, 1, Search(), molecule="nucleotide").component
    assert component[0] == component[1] != component[2]
    with pytest.raises(GrimmError, match="the engine diamond is for proteins"):
        single_linkage(texts, 1, Search("diamond"), molecule="nucleotide")


def test_the_default_engine_follows_the_size_of_the_input(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert single_linkage(pa.array(families(7, 3, 1)), 0.9, Search()).engine.name == "builtin"
    monkeypatch.setattr(engines, "BUILTIN_WORK", 1e8)
    large = pa.array(families(7, 15, 1, (1000, 1000)))
    assert single_linkage(large, 0.9, Search()).engine.name == "seeded"


def test_seeded_finds_the_exact_pairs_of_real_enzymes(shared):
    with gzip.open(shared / "archaea/2025_04.tsv.gz", "rt") as file:
        proteins = {row["Entry"]: row["Sequence"] for row in csv.DictReader(file, delimiter="\t")}
    with (shared / "archaea/2025_04.pairs.tsv").open() as file:
        pairs = [row for row in csv.DictReader(file, delimiter="\t") if float(row["bits"]) >= 50]
    for threshold in (0.9, 0.7, 0.5, 0.3):
        linkage = single_linkage(pa.array(list(proteins.values())), threshold, Search("seeded"))
        cluster = dict(zip(proteins, linkage.component, strict=True))
        margin = 0.02 if threshold == 0.3 else 0
        close = [row for row in pairs if float(row["identity"]) > threshold + margin]
        assert close
        assert [row for row in close if cluster[row["a"]] != cluster[row["b"]]] == []


@pytest.mark.parametrize(
    ("sequences", "threshold", "message"),
    [
        (["MKV"], 30, "fraction from 0 to 1"),
        (["MKV"], math.nan, "fraction from 0 to 1"),
        (["MKV", ""], 0.5, "sequence 2 has 0 residues"),
        (["A" * 200_001], 0.5, "sequence 1 has 200,001 residues"),
    ],
)
def test_bad_input_is_refused(sequences, threshold, message):
    with pytest.raises(GrimmError, match=message):
        single_linkage(pa.array(sequences), threshold, Search())
