"""The Typer application, and the options that several commands share."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import typer
from typer.core import TyperCommand

from grimm.base.errors import GrimmError

Command = TypeVar("Command", bound=Callable[..., Any])


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Click would keep the last of an option's values, and drop the others."""
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option in given:
            if given.count(option) > 1 and not option.multiple:
                raise GrimmError(f"{option.opts[0]} is given twice, but takes one value")
        return super().parse_args(ctx, args)


class _Application(typer.Typer):
    def command(self, *arguments: Any, **options: Any) -> Callable[[Command], Command]:
        return super().command(*arguments, cls=_Command, **options)


app = _Application(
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
