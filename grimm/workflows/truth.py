"""Read the files of true labels: a truth file, and the external test sets."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow.compute as pc

from grimm.base.arrays import positions
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.evaluation.truth import Truth, truth_of
from grimm.model.version import PARTITIONS, Version
from grimm.project.layout import Project
from grimm.sources.table import read_table


def read_truth(path: Path, *, sequences: bool = False) -> Truth:
    table = read_table(path, ("accession", "sequence") if sequences else ("accession",))
    return truth_of(path, table, sequences=sequences)


def external_files(
    project: Project | None, given: Mapping[str, str | Path] | None = None
) -> dict[str, Path]:
    """The project's external test sets, and those given besides."""
    listed = {n: project.root / f for n, f in project.params.external.items()} if project else {}
    return listed | {name: Path(file) for name, file in (given or {}).items()}


def read_externals(files: Mapping[str, Path], version: Version) -> dict[str, Truth]:
    """The test sets that have the version's kind of label."""
    sets: dict[str, Truth] = {}
    for name, path in files.items():
        if name in PARTITIONS:
            raise GrimmError(f"the external set '{name}' has a partition's name; rename it")
        truth = read_truth(path, sequences=True)
        if truth.ec != (version.record.label_kind == "ec"):
            log.warning("%s: left out, for %s has another kind of label", path, version.name)
            continue
        for other in sets.values():
            _refuse_clashing_ids(truth, other)
        sets[name] = truth
    return sets


def _refuse_clashing_ids(a: Truth, b: Truth) -> None:
    in_b = positions(a.proteins["accession"], b.proteins["accession"])
    both = a.proteins.filter(in_b >= 0)
    clashes = both.filter(
        pc.not_equal(both["sequence"], b.proteins["sequence"].take(in_b[in_b >= 0]))
    )
    if len(clashes):
        raise GrimmError(
            f"{a.path}: {clashes['accession'][0]} has another sequence in {b.path}. Predictions "
            "are joined by id, so rename one"
        )
