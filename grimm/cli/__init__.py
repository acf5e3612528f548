"""The command line. A command parses, calls the API and prints."""

import atexit
import gc
import logging
import sys
from collections.abc import Sequence

from grimm.cli import projects, queries, scoring, snapshots, stages
from grimm.cli.app import app
from grimm.errors import GrimmError
from grimm.progress import log

__all__ = ["app", "main", "projects", "queries", "scoring", "snapshots", "stages"]


def main(arguments: Sequence[str] | None = None) -> None:
    # Imports make many objects and no garbage, so collecting it, at exit too, only costs time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # A thread that reads or writes a file would wait 5 ms for the interpreter after every block.
    sys.setswitchinterval(0.0002)
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        app(arguments, prog_name="grimm")
    except GrimmError as error:
        _fail(str(error), error.exit_code)
    except OSError as error:
        _fail(": ".join(str(part) for part in (error.filename, error.strerror or error) if part), 2)
    except MemoryError:
        _fail("out of memory", 2)


def _fail(message: str, exit_code: int) -> None:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(exit_code)
