"""How a command is declared: its examples, and its options under the API's keywords.

A command's function receives only the options that were given, so each default stands once, in
the API.
"""

from collections.abc import Callable
from contextlib import nullcontext
from inspect import Parameter, Signature
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from grimm.base.errors import GrimmError
from grimm.base.progress import signs_of_life

Body = Callable[..., None]

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
_SEARCH = ("engine", "threads", "memory_gb", "scheduler")


def option(kind: Any, help: str, *flags: str, required: bool = False, **more: Any) -> Parameter:
    return _parameter(kind, typer.Option(*flags, help=help, **more), required)


def argument(kind: Any, help: str, *, required: bool = True, **more: Any) -> Parameter:
    return _parameter(kind, typer.Argument(help=help, **more), required)


def _parameter(kind: Any, info: object, required: bool) -> Parameter:
    annotation = Annotated[kind if required else kind | None, info]  # type: ignore[valid-type]
    default = Parameter.empty if required else None
    return Parameter("unnamed", Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def command(*examples: str, **parameters: Parameter) -> Callable[[Body], Body]:
    """Add a function as the command of its name. One without examples is hidden."""

    runs_dvc = "arguments" in parameters

    def register(body: Body) -> Body:
        def run(**values: Any) -> None:
            given = {key: value for key, value in values.items() if value is not None}
            with nullcontext() if runs_dvc else signs_of_life():
                body(**_as_keywords(given))

        # Typer reads a command's options from these two.
        named = [each.replace(name=name) for name, each in parameters.items()]
        run.__signature__ = Signature(named)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in named}
        app.command(
            body.__name__.rstrip("_").replace("_", "-"),
            cls=_Command,
            help=body.__doc__,
            epilog=_epilog(*examples),
            hidden=not examples,
            context_settings={"ignore_unknown_options": runs_dvc},
        )(run)
        return body

    return register


def _as_keywords(given: dict[str, Any]) -> dict[str, Any]:
    """The API takes the options of a search as one object, and external sets by name."""
    if resources := {name: given.pop(name) for name in _SEARCH if name in given}:
        from grimm.similarity import Search

        given["search"] = Search(**resources)
    files: dict[str, str] = {}
    for text in given.pop("external", ()):
        name, _, file = text.partition("=")
        if not name or not file or name in files:
            raise GrimmError(f"--external {text}: give NAME=FILE, and each name once")
        files[name] = file
    return given | {"external": files} if files else given


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Click would keep the last of an option's values, and drop the others."""
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for each in given:
            if given.count(each) > 1 and not each.multiple:
                raise GrimmError(f"{each.opts[0]} is given twice, but takes one value")
        return super().parse_args(ctx, args)


def _epilog(*examples: str) -> str:
    # The \b keeps Click from joining the lines.
    return "\b\nExamples:\n" + "\n".join(f"  {example}" for example in examples)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"grimm {version('grimm-bench')}")
        raise typer.Exit


@app.callback(
    epilog=_epilog(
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
