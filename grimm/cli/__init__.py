"""The command line. A command parses, calls the API and prints."""

import atexit
import gc
import io
import logging
import sys
from collections.abc import Sequence
from importlib import import_module

from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.cli.command import app

# Each module adds its commands to the application, in the order that `grimm --help` lists them.
for _module in ("splits", "scoring", "projects", "queries"):
    import_module(f"grimm.cli.{_module}")

__all__ = ["app", "main"]


def main(arguments: Sequence[str] | None = None) -> None:
    # Imports make many objects and no garbage. Collecting it would add a third to a small command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Results have the encoding and the line ends of GRIMM's files, whatever the platform's are.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors, newline="\n")
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        # On Windows, Click would expand %NAME%, $NAME and $$ in a user's text.
        app(arguments, prog_name="grimm", windows_expand_args=False)
    except GrimmError as error:
        _fail(str(error), error.exit_code)
    except OSError as error:
        _fail(": ".join(str(part) for part in (error.filename, error.strerror or error) if part), 2)
    except MemoryError:
        _fail("out of memory", 2)


def _fail(message: str, exit_code: int) -> None:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(exit_code)
