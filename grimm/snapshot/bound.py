"""A second opinion on a version's bound on identity. It reads no cache and no index."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import (
    Ints,
    codes,
    distinct_rows,
    first_rows,
    flags,
    lines,
    numpy,
    positions,
    random_keys,
)
from grimm.base.errors import CheckFailed
from grimm.base.grid import counted
from grimm.core.members import kinds_in, member_kind
from grimm.core.members.several import Pool
from grimm.core.targets.kind import no_labels
from grimm.core.version import Version
from grimm.protocols.partitions import (
    EXCLUDED,
    MIXED,
    PARTITIONS,
    TEST,
    TEST1,
    TRAIN,
    VALIDATION,
    held_out,
)
from grimm.schemas.engine import Engine
from grimm.similarity import RULE, Search, crossing_links, exhaustive_seconds

# Up to this many CPU seconds, as estimated from the input, every pair is aligned.
EXHAUSTIVE_SECONDS = 90
# The default sample. If it is clean, leaks in 1% of the held-out sequences are ruled out.
SAMPLE = 300
CONFIDENCE = 0.95


@dataclass(frozen=True)
class Bound:
    """How the bound on identity was checked, and what was found."""

    method: Literal["exhaustive", "heuristic", "none"]
    statement: str
    identity: float | None = None
    engine: Engine | None = None
    pairs_above: int = 0
    """Pairs that break the bound which the version stated."""
    pairs_by_newer_rule: int = 0
    """Further pairs that only a rule newer than the version's links."""
    sample: int = 0
    """The held-out sequences that were aligned with all others, beside a heuristic search."""
    leaks_ruled_out: float | None = None
    """With 95% confidence, less than this share of the held-out sequences breaks the bound."""


def unchecked(reason: str) -> Bound:
    return Bound("none", reason)


def check_bound(
    version: Version, search: Search, sample: int | None
) -> tuple[Bound, list[str], list[str]]:
    """How the bound was checked, the faults found, and notes.

    `search.engine` chooses the method. `sample` asks for a heuristic one with that sample.
    """
    record, identity = version.record, version.record.recipe.identity
    if record.several_members and record.recipe.scheme.keeps_clusters:
        return _check_members(version, search, sample)
    if identity is None or not record.recipe.scheme.keeps_clusters:
        return unchecked(record.recipe.scheme.bound(identity, f"{record.noun}s")), [], []
    if version.is_coding:
        reason = "The bound on identity is the proteins'; verify their snapshot for it."
        return unchecked(reason), [], []
    rows = BoundedSequences(version)

    exhaustive = search.engine == "builtin"
    if search.engine is None and sample is None:
        seconds = exhaustive_seconds(rows.sequences, rows.groups, molecule=record.molecule)
        exhaustive = seconds <= EXHAUSTIVE_SECONDS
    if sample is None:
        sample = SAMPLE
    drawn, population = rows.sample(0 if exhaustive else sample)

    def breaches(rule: int) -> tuple[pa.Table, Engine]:
        links = partial(
            crossing_links,
            *(rows.sequences, rows.groups, identity, search),
            molecule=record.molecule,
            rule=rule,
        )
        found, engine = links(exhaustive=exhaustive)
        if len(drawn):
            sampled, _ = links(exhaustive=True, queries=flags(drawn, len(rows.names)))
            found = distinct_rows(pa.concat_tables([found, sampled]))
        return rows.breaking(found), engine

    stated, engine = breaches(record.engine.rule if record.engine else 1)
    newer = stated[:0]
    if engine.rule != RULE:  # The rules count lengths differently, so each needs its own search.
        newer, _ = breaches(RULE)
        newer = newer.filter(~np.isin(rows.pair_numbers(newer), rows.pair_numbers(stated)))
    ruled_out = _ruled_out(len(drawn), population) if len(drawn) and not len(stated) else None
    statement = _statement(identity, engine, len(stated), len(drawn), ruled_out)
    if record.recipe.scheme.within_labels:
        statement = f"Only pairs with the same label count. {statement}"
    bound = Bound(
        method="exhaustive" if exhaustive else "heuristic",
        statement=statement,
        identity=identity,
        engine=engine,
        pairs_above=len(stated),
        pairs_by_newer_rule=len(newer),
        sample=len(drawn),
        leaks_ruled_out=ruled_out,
    )
    faults, notes = [], []
    if len(stated):
        faults.append(f"linked {record.noun}s lie in two partitions ({rows.described(stated)})")
    if len(newer):
        notes.append(
            "The snapshot states its bound under an older rule for related sequences. Today's "
            f"rule, which relates more of them, would add {rows.described(newer)}. "
            "Split afresh to keep those together."
        )
    return bound, faults, notes


def _check_members(
    version: Version, search: Search, sample: int | None
) -> tuple[Bound, list[str], list[str]]:
    """Each kind of member is checked as a version of its own, whose rows are the members."""
    bounds, faults, notes = [], [], []
    for own in _versions_of_members(version):
        kind = member_kind(own.record.molecule)
        bound, broken, remarks = check_bound(own, search, sample)
        if not kind.is_aligned:
            result = "is broken" if broken else "holds"
            bound = replace(
                bound, statement=f"The bound on {kind.nouns} {result}: all were compared."
            )
        bounds.append(bound)
        faults += broken
        notes += remarks
    if not bounds:
        return unchecked("These members are linked only if they are the same."), [], []
    weakest = max(bounds, key=lambda bound: bound.method == "heuristic")
    statement = " ".join(bound.statement for bound in bounds)
    above = sum(bound.pairs_above for bound in bounds)
    return replace(weakest, statement=statement, pairs_above=above), faults, notes


def _versions_of_members(version: Version) -> Iterator[Version]:
    record, history, size = version.record, version.history, len(version.table)
    rows = pa.concat_tables(
        table.select(["accession", "sequence"]).cast(
            history.select(["accession", "sequence"]).schema
        )
        for table in (version.table, history)
    )
    earlier = np.full((version.folds, len(history)), EXCLUDED, np.int8)
    was_train = numpy(pc.equal(history["partition"], "train"))
    earlier[numpy(history["fold"])[was_train] - 1, was_train] = TRAIN
    # A mixed row tests the members that it calls new.
    members, reasons = record.members, lines(", ", version.reasons["reason"], ", ", separator="")
    is_tested = np.zeros((len(members), version.folds, len(rows)), bool)
    is_tested[:, :, :size] = np.isin(version.partitions, (TEST1, TEST))
    for column, member in enumerate(members):
        names_it = np.append(numpy(pc.match_substring(reasons, f", {member.column}, ")), False)
        is_tested[column, :, :size] |= names_it[version.reason_numbers] & (
            version.partitions == MIXED
        )
    for pool in Pool.all_of(rows["sequence"], kinds_in(record.molecule)):
        is_new, threshold = pool.must_be_new(members), pool.kind.threshold(record.recipe)
        if not (threshold and is_new.any()):
            continue
        sides = np.full((version.folds, len(pool.values)), EXCLUDED, np.int8)
        for number, fold in enumerate(np.hstack([version.partitions, earlier])[:, pool.row]):
            sides[number, pool.member[is_new & is_tested[pool.column, number, pool.row]]] = TEST1
            sides[number, pool.member[is_new & (fold == VALIDATION)]] = VALIDATION
            sides[number, pool.member[fold == TRAIN]] = TRAIN
        names = lines(
            "a member of",
            rows["accession"].take(pool.row[first_rows(pool.member)]),
            separator=" ",
            end="",
        )
        table = {"accession": names.cast(pa.string()), "target": no_labels(len(names))}
        recipe = record.recipe.model_copy(update={"identity": threshold})
        about = {"recipe": recipe, "molecule": pool.kind.name, "label_kind": "none"}
        yield Version(
            record.model_copy(update=about), pa.table(table | {"sequence": pool.values}), sides
        )


class BoundedSequences:
    """The version's proteins, then the sequences that only earlier versions trained on."""

    def __init__(self, version: Version) -> None:
        self.version, proteins = version, version.proteins
        are_letters = pc.all(pc.match_substring_regex(proteins["sequence"], "^[A-Z]+$")).as_py()
        if member_kind(version.record.molecule).is_aligned and not are_letters:
            raise CheckFailed("a sequence holds something other than capital letters")
        trained = version.history.filter(pc.equal(version.history["partition"], "train"))
        placed = proteins["sequence"].filter((version.partitions != EXCLUDED).any(axis=0))
        trained = trained.filter(positions(trained["sequence"], placed) < 0)
        number, texts = codes(trained["sequence"])
        earlier = np.full((version.folds, len(texts)), EXCLUDED, np.int8)
        earlier[numpy(trained["fold"]) - 1, number] = TRAIN
        names = trained["accession"].take(first_rows(number))
        self.names = pa.chunked_array(proteins["accession"].chunks + names.chunks, pa.string())
        self.sequences = pa.chunked_array([*proteins["sequence"].cast(texts.type).chunks, texts])
        partitions = np.hstack([version.partitions, earlier])
        self.groups = np.where(partitions == EXCLUDED, -1, partitions)

    def sample(self, size: int) -> tuple[Ints, int]:
        """Rows of distinct held-out sequences, and the number of those in all.

        The digest decides which, so a verdict can be repeated, but not foreseen by the splitter.
        """
        held = np.flatnonzero(held_out(self.version.partitions).any(axis=0))
        if size:
            held = held[first_rows(codes(self.sequences.take(held))[0])]
        seed = int(self.version.digest[:15], 16)
        return held[np.argsort(random_keys(len(held), seed, draw=0))[:size]], len(held)

    def breaking(self, links: pa.Table) -> pa.Table:
        """The links that the protocol promises not to have, from the highest identity down."""
        if self.version.record.recipe.scheme.within_labels:
            label, _ = codes(pc.binary_join(self.version.proteins["labels"], ";"))
            a, b = numpy(links["a"]), numpy(links["b"])
            same_label = label.take(a, mode="clip") == label.take(b, mode="clip")
            links = links.filter(same_label | (b >= len(label)))
        return links.sort_by([("identity", "descending"), ("a", "ascending"), ("b", "ascending")])

    def pair_numbers(self, links: pa.Table) -> Ints:
        return numpy(links["a"]) * len(self.names) + numpy(links["b"])

    def described(self, links: pa.Table) -> str:
        (worst,) = links[:1].to_pylist()
        a, b = self.groups[:, worst["a"]], self.groups[:, worst["b"]]
        fold = int(((a != b) & (a >= 0) & (b >= 0)).argmax())
        other = PARTITIONS[b[fold]]
        if worst["b"] >= len(self.version.proteins):
            other = "an earlier version's train"
        return (
            f"{counted(len(links), 'pairs')}, such as {self.names[worst['a']]} "
            f"in {PARTITIONS[a[fold]]} and {self.names[worst['b']]} in {other} of fold {fold + 1}"
        ) + (f", at identity {worst['identity']:.3f}" if "identity" in worst else "")


def _ruled_out(sample: int, population: int) -> float:
    """The lowest share of leaks that a clean sample would hardly have missed, rounded up."""
    if sample == population:
        return 0.0
    return math.ceil(10_000 * (1 - (1 - CONFIDENCE) ** (1 / sample))) / 10_000


def _statement(
    identity: float, engine: Engine, breaches: int, sample: int, ruled_out: float | None
) -> str:
    if engine.exhaustive:
        result = "is broken" if breaches else "holds"
        return (
            f"The bound on identity {identity:g} {result}: "
            "every pair across partitions was aligned."
        )
    if breaches:
        return f"The bound on identity {identity:g} is broken, as a heuristic search found."
    sentences = [f"A heuristic search ({engine.name}) found no pair above identity {identity:g}."]
    if ruled_out == 0:
        sentences.append(f"Nor did aligning all {sample:,} held-out sequences with the rest.")
    elif ruled_out:
        sentences.append(
            f"Nor did aligning {sample:,} random held-out sequences with all the rest: with "
            f"{CONFIDENCE:.0%} confidence, under {100 * ruled_out:g}% of all held-out sequences "
            "are in such a pair."
        )
    return " ".join([*sentences, "--engine builtin aligns every pair."])
