"""The protocols' rules, checked on a finished version, apart from the splitter.

Every rule applies to every protocol, unless `_EXEMPT` names the two.
"""

import math
import statistics
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import (
    TEXT,
    Column,
    Ints,
    Mask,
    codes,
    components,
    distinct,
    exploded,
    flags,
    numpy,
    paired,
    positions,
    whole,
)
from grimm.base.errors import CheckFailed
from grimm.base.strands import comparable, sequence_ranks, unpadded_lengths
from grimm.core.members import kinds_in
from grimm.core.members.several import Pool, member_clusters
from grimm.core.renumbering import current_numbers
from grimm.core.version import Version
from grimm.protocols.partitions import (
    EXCLUDED,
    MIXED,
    PARTITIONS,
    TEST,
    TEST1,
    TEST2,
    TRAIN,
    VALIDATION,
    VALIDATION2,
    Partitions,
    held_out,
)
from grimm.schemas.manifest import VersionRecord

# Sequences, and a table of linked pairs of them in columns `a` and `b`.
Links = tuple[Column, pa.Table]
Breaches = Iterator[tuple[str, Mask]]


def enforce_rules(
    version: Version,
    links: Links | None = None,
    given_links: pa.Table | None = None,
) -> None:
    if faults := broken_rules(version, links, given_links):
        raise CheckFailed("\n  ".join([f"{version.name} breaks its protocol:", *faults]))


def broken_rules(
    version: Version,
    links: Links | None = None,
    given_links: pa.Table | None = None,
) -> list[str]:
    """One line per broken rule and fold, with a count and an example.

    `given_links` are pairs of accessions, in columns `a` and `b`.
    """
    checks = _Checks(version, links, given_links)
    exempt = _EXEMPT.get(version.record.recipe.protocol, set())
    if version.is_coding:  # no protocol lets a coding sequence lie in two partitions
        exempt = exempt - {_Checks.sequences_together}
    if version.record.several_members:  # a row that lies between two sides is in no test
        exempt = exempt | {_Checks.all_tested, _Checks.sizes}
    breaches = [("", check(checks)) for check in _ACROSS_FOLDS if check not in exempt]
    breaches += [
        (f"fold {number}: ", check(checks, number, fold))
        for number, fold in enumerate(version.partitions, 1)
        for check in _IN_EACH_FOLD
        if check not in exempt
    ]
    accessions, noun = version.proteins["accession"], version.record.noun
    return [
        f"{place}{rule} ({rows.sum():,} {noun}s, such as {accessions[int(rows.argmax())]})"
        for place, found in breaches
        for rule, rows in found
        if rows.any()
    ]


def _straddles(key: Ints, fold: Partitions) -> Mask:
    """The proteins whose key occurs in more than one partition."""
    placed = fold != EXCLUDED
    one_of_them = np.zeros(key.max() + 1, np.int8)
    one_of_them[key[placed]] = fold[placed]
    return placed & flags(key[placed & (fold != one_of_them[key])], len(one_of_them))[key]


def _found_in(sequences: Column, among: Column, molecule: str) -> Ints:
    return positions(comparable(sequences, molecule), comparable(among, molecule))


class _Checks:
    def __init__(self, version: Version, links: Links | None, given_links: pa.Table | None) -> None:
        self.version, self.recipe, self.proteins = version, version.record.recipe, version.proteins
        self.links, self.given_links, self.noun = links, given_links, version.record.noun
        self.fresh = version.record.parent is None
        self.within_labels = self.recipe.scheme.within_labels
        self.compared_as = version.record.compared_as
        self.cluster, _ = codes(self.proteins["cluster"])
        self.protein, self.label_names = exploded(self.proteins["labels"])
        self.label_set, _ = codes(pc.binary_join(self.proteins["labels"], ";"))
        if self.within_labels:
            self.label = self.label_set
            self.labelled: Ints = np.arange(len(self.proteins))
        else:
            self.label, self.labelled = codes(self.label_names)[0], self.protein

    @cached_property
    def sequence(self) -> Ints:
        return sequence_ranks(self.proteins["sequence"], self.compared_as)

    @cached_property
    def sequence_and_labels(self) -> Ints:
        return paired(self.sequence, self.label_set)

    @cached_property
    def linked(self) -> Ints | None:
        """A number per protein, the same wherever a chain of links joins two."""
        if self.links is None:
            return None
        sequences, links = self.links
        group = components(len(sequences), numpy(links["a"]), numpy(links["b"]))
        return group[_found_in(self.proteins["sequence"], sequences, self.compared_as)]

    @cached_property
    def linked_by_user(self) -> Ints | None:
        """The same for given links. One that an excluded protein has joins nothing."""
        if self.given_links is None:
            return None
        placed = (self.version.partitions != EXCLUDED).any(axis=0)
        a, b = (positions(self.given_links[end], self.proteins["accession"]) for end in "ab")
        holds = (a >= 0) & (b >= 0) & placed[a] & placed[b]
        return components(len(placed), a[holds], b[holds])

    @cached_property
    def fragment(self) -> Mask:
        lengths = unpadded_lengths(self.proteins["sequence"], self.version.record.molecule)
        placed = (self.version.partitions != EXCLUDED).any(axis=0)[self.labelled]
        protein, label = self.labelled[placed], self.label[placed]
        return fragments(lengths, self.cluster, protein, label, self.version.record)

    def implied_by(self, labels: Column) -> pa.Array:
        """These labels, and their ancestors if they are terms of an ontology."""
        together = pa.array([pc.unique(labels).to_pylist()], pa.list_(pa.string()))
        return self.version.kind.with_ancestors(together, self.version.parents).flatten()

    def labels_of(self, rows: Mask) -> Mask:
        """For each entry of `label`, whether one of these proteins has or implies that label."""
        found = flags(self.label[rows[self.labelled]], len(self.label))[self.label]
        if len(self.version.parents) and not self.within_labels:
            implied = self.implied_by(self.label_names.filter(found))
            return numpy(pc.is_in(self.label_names, implied))
        return found

    def proteins_with(self, entries: Mask) -> Mask:
        return flags(self.labelled[entries], len(self.proteins))

    def own_partitions(self) -> Breaches:
        allowed = [PARTITIONS.index(name) for name in (*self.version.record.partitions, "excluded")]
        _, misplaced = np.nonzero(~np.isin(self.version.partitions, allowed))
        yield "a partition is not the protocol's", flags(misplaced, len(self.proteins))

    def tested_once(self) -> Breaches:
        """Along a chain, a relabelled protein can enter test2 in several folds."""
        partitions = self.version.partitions
        tests = ((partitions == TEST) | ((partitions == TEST2) & self.fresh)).sum(axis=0)
        yield f"a {self.noun} is in test or test2 in several folds", tests > 1

    def all_tested(self) -> Breaches:
        partitions = self.version.partitions
        untested = np.isin(partitions, (TEST, TEST2, EXCLUDED)).sum(axis=0) == 0
        yield f"a {self.noun} is never tested", untested & self.fresh

    def reasons_given(self, number: int, fold: Partitions) -> Breaches:
        reasons = self.version.reasons
        explained = flags(numpy(reasons["row"])[numpy(reasons["fold"]) == number], len(fold))
        yield f"a {self.noun} is excluded without a reason", (fold == EXCLUDED) & ~explained

    def sequences_together(self, number: int, fold: Partitions) -> Breaches:
        yield "a sequence lies in two partitions", _straddles(self.sequence, fold)

    def no_copy_in_train(self, number: int, fold: Partitions) -> Breaches:
        copy = self.sequence_and_labels
        yield (
            "a held-out sequence is in train with the same label",
            held_out(fold) & flags(copy[fold == TRAIN], len(fold))[copy],
        )

    def clusters_together(self, number: int, fold: Partitions) -> Breaches:
        groups = {
            "a cluster lies": self.cluster,
            f"linked {self.noun}s lie": self.linked,
            "a given link lies": self.linked_by_user,
        }
        for what, key in groups.items():
            if key is not None:
                within = paired(key, self.label) if self.within_labels else key
                yield f"{what} in two partitions", _straddles(within, fold)

    @cached_property
    def mentions(self) -> list[tuple[Pool, Mask]]:
        """Of the rows' members and then the history's, with those that must be new."""
        record = self.version.record
        if not record.several_members:
            return []
        tables = (self.proteins, self.version.history)
        cells = pa.chunked_array([whole(table["sequence"]).cast(TEXT) for table in tables])
        pools = Pool.all_of(cells, kinds_in(record.molecule))
        return [(pool, pool.must_be_new(record.members)) for pool in pools]

    def members_apart(self, number: int, fold: Partitions) -> Breaches:
        """By the members' values, and by their clusters."""
        if not self.mentions:
            return
        history, size = self.version.history, len(fold)
        before = positions(history["partition"], pa.array(PARTITIONS))
        placed = np.concatenate(
            [fold, np.where(numpy(history["fold"]) == number, before, EXCLUDED)]
        )
        tested = np.isin(fold, (TEST1, TEST))
        keyed = [(pool.row, pool.member, is_new) for pool, is_new in self.mentions]
        listed, cluster = member_clusters(self.proteins["cluster"])
        tunes = placed == VALIDATION
        groups, has_new = (placed == TRAIN, tunes, tunes & (np.arange(len(placed)) < size)), []
        for row, key, is_new in [*keyed, (listed, cluster, np.ones(len(listed), bool))]:
            trained, tuned, tuned_here = (flags(key[rows[row]], len(key))[key] for rows in groups)
            own = is_new & (row < size)
            seen = flags(row[own & trained], size)
            yield "a held-out member is in train", seen & (tested | (fold == VALIDATION))
            # The cluster of a mixed row's old member may have gone from validation to train.
            yield (
                "a test member is in validation",
                (flags(row[own & tuned & ~trained], size) & tested)
                | (flags(row[own & tuned_here & ~trained], size) & (fold == MIXED)),
            )
            has_new.append(flags(row[own & ~trained & ~tuned], size))
        *by_value, by_cluster = has_new
        by_both = np.any(by_value, axis=0) & by_cluster
        yield "a mixed row has no new member", (fold == MIXED) & ~by_both

    def closed_and_open_sets(self, number: int, fold: Partitions) -> Breaches:
        closed_set = (fold == VALIDATION) | (fold == TEST1)
        yield (
            "a validation or test1 label is missing from train",
            closed_set & self.proteins_with(~self.labels_of(fold == TRAIN)),
        )
        for name in ("test2", "validation2"):
            if not (inside := fold == PARTITIONS.index(name)).any():
                continue
            yield (
                f"a {name} label occurs in another partition",
                inside & self.proteins_with(self.labels_of(~inside & (fold != EXCLUDED))),
            )
            if not self.version.kind.has_labels:
                yield f"a target without an open set has a {name}", inside

    def sizes(self, number: int, fold: Partitions) -> Breaches:
        """A continued split puts its promises first, and method 1 counted clusters."""
        record = self.version.record
        if self.fresh and not self.version.is_coding and record.method >= 2:
            yield from size_breaches(
                fold, self.cluster, self.labelled, self.label, self.fragment, record
            )

    def against_history(self, number: int, fold: Partitions) -> Breaches:
        """What stayed in its partition is covered by the rules within the fold."""
        history, secondaries = self.version.history, self.version.secondaries
        if not len(history):
            return
        in_fold = numpy(history["fold"]) == number
        trained, validated, validated2 = (
            in_fold & numpy(pc.equal(history["partition"], name))
            for name in ("train", "validation", "validation2")
        )

        def among(earlier: Mask) -> Mask:
            names = whole(history["accession"].filter(earlier))
            current = secondaries["accession"].filter(pc.is_in(secondaries["secondary"], names))
            names = pa.concat_arrays([names, whole(current)])
            of_protein, of_history = self.sequence_in_history
            same_sequence = np.isin(of_protein, of_history[earlier])
            return numpy(pc.is_in(self.proteins["accession"], names)) | same_sequence

        was_trained_on = flags(self.cluster[among(trained)], len(fold))[self.cluster]
        yield (
            f"an earlier version trained on a held-out {self.noun}",
            held_out(fold) & was_trained_on,
        )
        yield (
            f"a test {self.noun} served as validation before",
            np.isin(fold, (TEST1, TEST2, TEST)) & among(validated | validated2),
        )
        for rule, earlier, part in (
            ("trained on a test2 label", trained, TEST2),
            ("trained on a validation2 label", trained, VALIDATION2),
            ("had a test2 label in validation2", validated2, TEST2),
        ):
            if not (inside := (fold == part)[self.protein]).any():
                continue
            seen, novel = (
                current_numbers(labels, self.version.transfers)
                for labels in (
                    exploded(history["labels"].filter(earlier))[1],
                    self.label_names.filter(inside),
                )
            )
            was_seen = numpy(pc.is_in(novel, self.implied_by(seen)))
            yield f"an earlier version {rule}", flags(self.protein[inside][was_seen], len(fold))

    @cached_property
    def sequence_in_history(self) -> tuple[Ints, Ints]:
        """For the proteins and for the history's rows, the first such row with their sequence."""
        earlier = self.version.history["sequence"]
        return (
            _found_in(self.proteins["sequence"], earlier, self.compared_as),
            _found_in(earlier, earlier, self.compared_as),
        )


_ACROSS_FOLDS = (_Checks.own_partitions, _Checks.tested_once, _Checks.all_tested)
_IN_EACH_FOLD = (
    _Checks.reasons_given,
    _Checks.sequences_together,
    _Checks.no_copy_in_train,
    _Checks.clusters_together,
    _Checks.members_apart,
    _Checks.closed_and_open_sets,
    _Checks.sizes,
    _Checks.against_history,
)
_SHUFFLED: set[object] = {
    _Checks.tested_once,
    _Checks.all_tested,
    _Checks.sequences_together,
    _Checks.no_copy_in_train,
    _Checks.clusters_together,
    _Checks.members_apart,
    _Checks.closed_and_open_sets,
    _Checks.sizes,
}
# What each protocol does not promise. One that is not listed is held to every rule.
_EXEMPT: dict[str, set[object]] = {
    "strict": {_Checks.all_tested},
    "per-label": {_Checks.all_tested, _Checks.sequences_together, _Checks.sizes},
    "kfold": {_Checks.closed_and_open_sets, _Checks.sizes},
    "rule": {_Checks.all_tested, _Checks.closed_and_open_sets, _Checks.sizes},
    "random": _SHUFFLED,
    "imported": _SHUFFLED | {_Checks.against_history},
}


def fragments(
    length: Ints, cluster: Ints, protein: Ints, label: Ints, record: VersionRecord
) -> Mask:
    """The proteins whose cluster holds only fragments. Methods 1 and 2 knew of none."""
    is_ec, labels = record.label_kind == "ec", distinct(label)
    if record.method < 3 or not (is_ec or len(labels) > 2):
        return np.zeros(len(length), bool)
    # A fragment is shorter than half the median of each of its labels.
    limit, order = np.full(len(length), np.inf), np.argsort(label)
    for members in np.split(protein[order], np.searchsorted(label[order], labels[1:])):
        lengths = length[members]
        median = statistics.median(lengths.tolist())
        typical = is_ec or 3 * (4 * abs(lengths - median) <= median).sum() >= 2 * len(members)
        limit[members] = np.minimum(limit[members], median / 2 if typical else 0)
    return ~flags(cluster[np.isfinite(limit) & (length >= limit)], len(length))[cluster]


def size_breaches(
    fold: Partitions,
    cluster: Ints,
    protein: Ints,
    label: Ints,
    fragment: Mask,
    record: VersionRecord,
) -> Iterator[tuple[str, Mask]]:
    """Each rule with the proteins that break it. `protein` and `label` list their labels."""
    recipe, nouns = record.recipe, f"{record.noun}s"
    placed, size, labels = fold != EXCLUDED, len(fold), int(label.max(initial=0)) + 1
    protein, label = protein[placed[protein]], label[placed[protein]]
    train, test1, validation = (
        np.bincount(label[fold[protein] == part], minlength=labels)
        for part in (TRAIN, TEST1, VALIDATION)
    )
    outnumbered = train < np.maximum(test1, validation)
    yield (
        f"a label has fewer {nouns} in train than in test1 or validation",
        flags(protein[outnumbered[label]], size),
    )
    above_half = (fold == TRAIN).sum() - placed.sum() / 2
    yield f"train holds less than half of the {nouns}", placed & (fold != TRAIN) & (above_half < 0)

    pairs, weight = map(numpy, pc.value_counts(cluster[protein] * labels + label).flatten())
    pair_cluster, pair_label = np.divmod(pairs, labels)
    available = (fold == TRAIN) & ~fragment & (np.bincount(cluster)[cluster] <= above_half)
    for name, held, other in (("test1", test1, validation), ("validation", validation, test1)):
        needed = np.maximum(held[pair_label] + weight, other[pair_label])
        must_stay = flags(pair_cluster[train[pair_label] - weight < needed], size)
        is_wanted = flags(pair_cluster[held[pair_label] == 0], size) & (getattr(recipe, name) > 0)
        yield (
            f"a label is missing from {name}, though train could spare a cluster of it",
            available & (is_wanted & ~must_stay)[cluster],
        )
    yield (
        "a cluster of fragments is in test1 or validation",
        fragment & ((fold == TEST1) | (fold == VALIDATION)),
    )

    shared = np.bincount(pair_label, minlength=labels)[pair_label] > 1
    orphans = len(distinct(pair_cluster)) - len(distinct(pair_cluster[shared]))
    for name, rows in (("test2", fold == TEST2), ("validation2", fold == VALIDATION2)):
        too_many = len(distinct(cluster[rows])) > math.ceil(orphans / 5)
        yield f"{name} holds more than a fifth of the orphans", rows & too_many
