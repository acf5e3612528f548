"""`grimm verify`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import grimm
from grimm.cli.app import app, examples
from grimm.cli.options import AsJson, aligning
from grimm.cli.output import say, say_json

if TYPE_CHECKING:
    from grimm.similarity import Search


@app.command(epilog=examples("grimm verify published", "grimm verify published --engine builtin"))
@aligning
def verify(
    snapshot: Annotated[Path, typer.Argument(metavar="DIR", help="A snapshot folder.")],
    align: Annotated[bool, typer.Option(help="Align again to check the bound on identity.")] = True,
    sample: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=0,
            help="Search heuristically, and align N held-out sequences with all others. "
            "Default: all pairs if that is quick, else 300.",
        ),
    ] = None,
    *,
    search: "Search",
    as_json: AsJson = False,
) -> None:
    """Check a snapshot's checksums, digest and rules. Exits 1 on a fault."""
    verdict = grimm.verify(snapshot, align=align, sample=sample, search=search)
    if as_json:
        say_json({"ok": verdict.ok, **asdict(verdict)})
    else:
        result = (
            f"{verdict.name} is intact: checksums, digest {verdict.digest[:12]} and the protocol's "
            "rules hold."
            if verdict.ok
            else "\n  ".join([f"{snapshot} is not intact:", *verdict.faults])
        )
        say("\n".join([result, verdict.bound.statement, *verdict.notes]))
    raise typer.Exit(0 if verdict.ok else 1)
