"""Messages and progress, always on stderr."""

import logging
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tqdm import tqdm

log = logging.getLogger("grimm")


def progress(description: str, total: int | None, unit: str) -> "tqdm[Any]":
    """A bar with the time left, shown once the work has lasted two seconds."""
    from tqdm import tqdm

    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        unit_scale=True,
        delay=2,
        mininterval=0.2 if sys.stderr.isatty() else 20,
        disable=not log.isEnabledFor(logging.INFO),
    )
