"""`grimm audit`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import grimm
from grimm.cli.app import app, examples
from grimm.cli.options import (
    AsJson,
    aligning,
)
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
    train: Annotated[Path | None, typer.Option(help="A table or FASTA file.")] = None,
    test: Annotated[Path | None, typer.Option(help="A table or FASTA file.")] = None,
    max_identity: Annotated[
        str | None, typer.Option(metavar="T", help="Exit 1 if a test protein is above this.")
    ] = None,
    *,
    search: "Search",
    as_json: AsJson = False,
) -> None:
    """Measure what test shares with train, in a version or in anyone's split."""
    found = grimm.audit(
        version,
        train=train,
        test=test,
        max_identity=max_identity,
        search=search,
    )
    if as_json:
        say_json(asdict(found))
    else:
        _say_audit(found, "held-out (fold, protein) pairs" if version else "test proteins")
    if found.breaches:
        raise grimm.CheckFailed(
            f"{found.breaches:,} test proteins are above identity {found.max_identity} to train"
        )


def _say_audit(found: "Audit", unit: str) -> None:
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
    how = "exhaustive" if found.engine.exhaustive else "heuristic"
    header = ["partition", "proteins", "identical", *(f"above {limit}" for limit in found.above)]
    worst = [list(pair.values()) for pair in found.worst_pairs]
    say(
        "\n".join(facts),
        grid(header, ([name, *row.values()] for name, row in found.by_partition.items())),
        grid(["fold", "test protein", "nearest in train", "identity", "bits"], worst)
        if worst
        else "",
        f"Engine: {found.engine.name} ({how}).",
    )
