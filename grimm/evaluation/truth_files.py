"""Read what predictions are scored against: a truth file, external test sets, terms' weights."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import positions
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.core.table import Table
from grimm.core.targets import kind_of
from grimm.core.version import Version
from grimm.evaluation.truth import Truth, recipe_column, truth_of, usual_column
from grimm.protocols.partitions import PARTITIONS
from grimm.sources.header import Need
from grimm.sources.inputs import Readable
from grimm.sources.reader import read_table
from grimm.sources.roles import read_by_id, read_sequences


def read_truth(
    file: Readable, column: str | None, kind: str | None, id: str | None, sequence: str | None
) -> Truth:
    needs = [Need.named(column)] if column else []
    table = read_by_id(file, id, sequence, needs=needs, headerless=("Entry", column or "Labels"))
    return truth_of(table, column, kind)


def read_weights(file: Readable) -> pa.Table:
    """A term and its weight on each line, as CAFA publishes information accretion."""
    needs = [Need(["term"]), Need(["weight", "IA"])]
    table = read_table(file, needs, headerless=("term", "weight"))
    weights = table.numbers(table.find("weight") or table.named("IA", "of weights"))
    table.refuse(
        ~(np.isfinite(weights) & (weights >= 0)),
        lambda _: "the weight must be a finite number, and not negative",
    )
    return pa.table({"term": table.text(table.named("term", "of terms")), "weight": weights})


def read_externals(files: Mapping[str, Path], version: Version) -> dict[str, Truth]:
    """The test sets that have the version's kind of target."""
    sets: dict[str, Truth] = {}
    for name, path in files.items():
        if name in PARTITIONS:
            raise GrimmError(f"the external set '{name}' has a partition's name; rename it")
        truth = _of_same_kind(read_sequences(path), version)
        if truth is None:
            log.warning("%s: left out, for it lacks the target of %s", path, version.name)
            continue
        for other in sets.values():
            _refuse_clashing_ids(truth, other)
        sets[name] = truth
    return sets


def _of_same_kind(table: Table, version: Version) -> Truth | None:
    kind = kind_of(version.record)
    if column := recipe_column(table, version.record.recipe):
        return truth_of(table, column, kind.option, sequences=True)
    # In a project, the file's column may be another recipe's target.
    has_other_target = not usual_column(table) and table.others
    if kind.has_values or has_other_target:
        return None
    truth = truth_of(table, sequences=True)
    if (truth.kind.name == "ec") != (kind.name == "ec"):
        return None
    return truth


def _refuse_clashing_ids(a: Truth, b: Truth) -> None:
    in_b = positions(a.proteins["accession"], b.proteins["accession"])
    both = a.proteins.filter(in_b >= 0)
    clashes = both.filter(
        pc.not_equal(both["sequence"], b.proteins["sequence"].take(in_b[in_b >= 0]))
    )
    if len(clashes):
        raise GrimmError(
            f"{a.table.place}: {clashes['accession'][0]} has another sequence in {b.table.place}. "
            "Predictions are joined by id, so rename one"
        )
