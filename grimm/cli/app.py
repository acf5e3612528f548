"""The Typer application, and the options that several commands share."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from grimm.similarity import Search

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

VersionArgument = Annotated[
    str,
    typer.Argument(
        metavar="VERSION",
        help="A version, a recipe (its newest release), REVISION:version, or a snapshot folder.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Engine = Annotated[
    str | None,
    typer.Option(help="builtin, seeded, mmseqs or diamond. The default goes by the input's size."),
]
Threads = Annotated[int | None, typer.Option(min=1, help="Cores for alignment. Default: all.")]
MemoryGb = Annotated[float | None, typer.Option(min=0.1, help="Memory budget for alignment.")]
Scheduler = Annotated[str | None, typer.Option(help="Align on the Dask scheduler at this address.")]


def examples(*commands: str) -> str:
    """An epilog. The \\b keeps Click from joining its lines."""
    return "\b\nExamples:\n" + "\n".join(f"  {command}" for command in commands)


def search(
    engine: str | None, threads: int | None, memory_gb: float | None, scheduler: str | None
) -> "Search":
    from grimm.similarity import Search

    given = {"engine": engine, "threads": threads, "memory_gb": memory_gb, "scheduler": scheduler}
    return Search(**{name: value for name, value in given.items() if value})  # type: ignore[arg-type]


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"grimm {version('grimm-bench')}")
        raise typer.Exit


@app.callback(
    epilog=examples(
        "grimm split proteins.tsv -o my_split",
        "grimm init my_benchmark && cd my_benchmark && dvc repro",
        'grimm sql "SELECT fold, count(*) FROM ec.test1 GROUP BY 1"',
    )
)
def grimm(
    version: Annotated[
        bool,
        typer.Option(
            "--version", is_eager=True, callback=_print_version, help="Print the version."
        ),
    ] = False,
) -> None:
    """Versioned, leakage-free benchmarks of protein function prediction."""
