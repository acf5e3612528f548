"""`grimm audit`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import grimm
from grimm.cli.app import app, examples
from grimm.cli.input_options import IdColumn, MoleculeOption, SequenceColumn
from grimm.cli.options import AsJson, ProjectOption, aligning
from grimm.cli.output import grid, say, say_json

if TYPE_CHECKING:
    from grimm.analysis.audit import Audit
    from grimm.similarity import Search


@app.command(
    epilog=examples(
        "grimm audit ec", "grimm audit --train train.csv --test test.fasta --max-identity 0.3"
    )
)
@aligning
def audit(
    version: Annotated[str | None, typer.Argument(help="A version or a snapshot folder.")] = None,
    train: Annotated[Path | None, typer.Option(help="A table or FASTA file; - for stdin.")] = None,
    test: Annotated[Path | None, typer.Option(help="A table or FASTA file; - for stdin.")] = None,
    id: IdColumn = None,
    sequence: SequenceColumn = None,
    molecule: MoleculeOption = None,
    max_identity: Annotated[
        str | None, typer.Option(metavar="T", help="Exit 1 if a test sequence is above this.")
    ] = None,
    project: ProjectOption = None,
    *,
    search: "Search",
    as_json: AsJson = False,
) -> None:
    """Measure what test shares with train, in a version or in anyone's split."""
    from grimm.schemas.manifest import NOUNS

    found = grimm.audit(
        version,
        train=train,
        test=test,
        id=id,
        sequence=sequence,
        molecule=molecule,
        max_identity=max_identity,
        project=project,
        search=search,
    )
    noun = NOUNS[found.molecule]
    if as_json:
        say_json(asdict(found))
    else:
        _say_audit(found, noun, f"held-out (fold, {noun}) pairs" if version else f"test {noun}s")
    if found.breaches:
        raise grimm.CheckFailed(
            f"{found.breaches:,} test {noun}s are above identity {found.max_identity} to train"
        )


def _say_audit(found: "Audit", noun: str, unit: str) -> None:
    facts = [
        f"Of {found.test_proteins:,} {unit}, {found.identical_sequences:,} have an identical "
        f"sequence in train and {found.shared_accessions:,} have their accession there."
    ]
    if found.unseen_labels is not None:
        named = ", ".join(found.unseen_labels[:5]) + (", ..." if found.unseen_labels[5:] else "")
        facts.append(
            f"{found.with_unseen_label:,} have a label that train lacks"
            + (f" ({len(found.unseen_labels):,} labels: {named})." if named else ".")
        )
    searched = f"Engine: {found.engine.name} (exhaustive)."
    if not found.engine.exhaustive:
        searched = (
            f"Engine: {found.engine.name} (heuristic). It can miss a related pair, so the counts "
            "above each identity are lower bounds. --engine builtin compares every pair."
        )
    header = ["partition", f"{noun}s", "identical", *(f"above {limit}" for limit in found.above)]
    worst = [list(pair.values()) for pair in found.worst_pairs]
    say(
        "\n".join(facts),
        grid(header, ([name, *row.values()] for name, row in found.by_partition.items())),
        grid(["fold", f"test {noun}", "nearest in train", "identity", "bits"], worst)
        if worst
        else "",
        searched,
    )
