"""The Typer application, and the options that several commands share."""

from typing import Annotated

import typer

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def examples(*commands: str) -> str:
    """An epilog. The \\b keeps Click from joining its lines."""
    return "\b\nExamples:\n" + "\n".join(f"  {command}" for command in commands)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"grimm {version('grimm-bench')}")
        raise typer.Exit


@app.callback(
    epilog=examples(
        "grimm split proteins.tsv -o my_split",
        "grimm init my_benchmark && cd my_benchmark && grimm repro",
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
