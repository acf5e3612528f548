"""Read what predictions are scored against: a truth file, external test sets, terms' weights."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import positions
from grimm.base.cells import Rows, without
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.evaluation.columns import numbers
from grimm.evaluation.truth import Truth, recipe_column, truth_of, usual_column
from grimm.model.targets import Kind, kind_of
from grimm.model.version import PARTITIONS, Version
from grimm.project.layout import Project
from grimm.sources.inputs import Input, Readable, as_input
from grimm.sources.reader import NoHeader, read_rows


def read_by_names(
    source: Input,
    required: Sequence[str],
    headerless: Sequence[str],
    names: Mapping[str, str | None],
) -> Rows:
    """`names` are the user's `id` and `sequence`, which another table may have instead."""
    if not any(names.values()):
        return read_rows(source, required, headerless=headerless)
    try:
        # Otherwise a header that lacks the named column would pass for a row.
        return read_rows(source, required, headerless=(), **names)
    except NoHeader as refusal:
        try:
            rows = read_rows(source, required, headerless=headerless)
        except NoHeader:
            raise refusal from None
    log.info("%s: has no column that --id or --sequence names, so its own are used", source)
    return rows


def read_truth(
    file: Readable, column: str | None = None, kind: Kind | None = None, **names: str | None
) -> Truth:
    required = ["accession", column] if column else ["accession"]
    rows = read_by_names(as_input(file), required, ("Entry", column or "Labels"), names)
    return truth_of(rows, column, kind)


def read_weights(file: Readable) -> pa.Table:
    """A term and its weight on each line, as CAFA publishes information accretion."""
    rows = read_rows(file, ("term", "weight|ia"), headerless=("term", "weight"))
    weights = numbers(rows, "weight" if "weight" in rows.table.column_names else "ia")
    rows.refuse(
        pa.array(~(np.isfinite(weights) & (weights >= 0))),
        lambda _: "the weight must be a finite number, and not negative",
    )
    return pa.table({"term": rows.text("term"), "weight": weights})


def external_files(
    project: Project | None, given: Mapping[str, str | Path] | None = None
) -> dict[str, Path]:
    """The project's external test sets, and those given besides."""
    listed = {n: project.root / f for n, f in project.params.external.items()} if project else {}
    return listed | {name: Path(file) for name, file in (given or {}).items()}


def read_externals(files: Mapping[str, Path], version: Version) -> dict[str, Truth]:
    """The test sets that have the version's kind of target."""
    sets: dict[str, Truth] = {}
    for name, path in files.items():
        if name in PARTITIONS:
            raise GrimmError(f"the external set '{name}' has a partition's name; rename it")
        truth = _of_same_kind(read_rows(path, ("accession", "sequence")), version)
        if truth is None:
            log.warning("%s: left out, for it lacks the target of %s", path, version.name)
            continue
        for other in sets.values():
            _refuse_clashing_ids(truth, other)
        sets[name] = truth
    return sets


def _of_same_kind(rows: Rows, version: Version) -> Truth | None:
    kind = kind_of(version.record)
    if column := recipe_column(rows, version.record.recipe):
        return truth_of(rows, column, kind, sequences=True)
    # In a project, the file's column may be another recipe's target.
    has_other_target = not usual_column(rows) and without(rows.columns, ("accession", "sequence"))
    if kind.has_values or has_other_target:
        return None
    truth = truth_of(rows, sequences=True)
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
            f"{a.rows.path}: {clashes['accession'][0]} has another sequence in {b.rows.path}. "
            "Predictions are joined by id, so rename one"
        )
