"""Messages and progress, always on stderr."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

if TYPE_CHECKING:
    from tqdm import tqdm

log = logging.getLogger("grimm")
FIRST_SIGN_SECONDS = 4.0
_bars: "WeakSet[Any]" = WeakSet()


def progress(description: str, total: int | None, unit: str) -> "tqdm[Any]":
    """A bar with the time left, shown once the work has lasted two seconds."""
    from tqdm import tqdm

    bar = tqdm(
        desc=description,
        total=total,
        unit=unit,
        unit_scale=True,
        delay=2,
        mininterval=0.2 if sys.stderr.isatty() else 20,
        disable=not log.isEnabledFor(logging.INFO),
    )
    _bars.add(bar)
    return bar


@contextmanager
def without_repeats() -> Iterator[None]:
    """Say each message once, for work that reads the same files for many versions."""
    said: dict[str, logging.LogRecord] = {}

    def is_new(record: logging.LogRecord) -> bool:
        return said.setdefault(record.getMessage(), record) is record

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)


@contextmanager
def signs_of_life() -> Iterator[None]:
    """Say, less and less often, that the work goes on, unless a bar is showing it."""
    done, start = threading.Event(), time.monotonic()

    def tell() -> None:
        wait = FIRST_SIGN_SECONDS
        while not done.wait(wait):
            seconds = time.monotonic() - start
            if all(bar.disable or bar.last_print_t == bar.start_t for bar in list(_bars)):
                log.info("Still working, after %.0f seconds.", seconds)
            wait = min(seconds, 60)

    # A pipe may lead to a pager, which has the screen.
    if sys.stderr.isatty() and (sys.stdout.isatty() or sys.stdout.seekable()):
        threading.Thread(target=tell, daemon=True).start()
    try:
        yield
    finally:
        done.set()
