"""Options that several commands share."""

from collections.abc import Callable
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from grimm.base.errors import GrimmError

if TYPE_CHECKING:
    from grimm.similarity import Search

Output = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The snapshot folder.")]
Format = Annotated[str, typer.Option(help="tsv, parquet or fasta.")]
VersionArgument = Annotated[
    str,
    typer.Argument(
        metavar="VERSION",
        help="A version, a recipe (its newest release), REVISION:version, or a snapshot folder.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
ProjectOption = Annotated[
    str | None,
    typer.Option(
        "--project", metavar="PATH_OR_GIT_URL", help="Default: the project around this folder."
    ),
]
Force = Annotated[bool, typer.Option("--force", help="Replace another snapshot in DIR.")]
External = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=FILE", help="A test set besides those in params.yaml. Repeatable."),
]
TrainedOnOption = Annotated[
    str | None,
    typer.Option(metavar="VERSION", help="An earlier version whose train the model used."),
]


def external_files(given: list[str] | None) -> dict[str, str]:
    files = {}
    for text in given or []:
        name, _, file = text.partition("=")
        if not name or not file or name in files:
            raise GrimmError(f"--external {text}: give NAME=FILE, and each name once")
        files[name] = file
    return files


def _search(
    engine: Annotated[
        str | None,
        typer.Option(help="builtin, seeded, mmseqs or diamond. Default: by the input's size."),
    ] = None,
    threads: Annotated[
        int | None, typer.Option(min=1, help="Cores for alignment. Default: all.")
    ] = None,
    memory_gb: Annotated[
        float | None, typer.Option(min=0.1, help="Memory budget for alignment. Default: 8.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(help="Align on the Dask scheduler at this address.")
    ] = None,
) -> "Search":
    from grimm.similarity import Search

    return Search(engine, threads, memory_gb, scheduler or None)


def aligning(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the alignment options, which reach it as its parameter `search`."""
    options = signature(_search).parameters
    own = [each for each in signature(command).parameters.values() if each.name != "search"]
    parameters = [*own, *(each.replace(kind=each.KEYWORD_ONLY) for each in options.values())]

    @wraps(command)
    def with_search(**given: Any) -> None:
        search = _search(**{name: given.pop(name) for name in options})
        command(**given, search=search)

    # Typer reads a command's options from these two.
    with_search.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    with_search.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_search
