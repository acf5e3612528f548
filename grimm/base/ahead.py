"""Results that other threads prepare while the caller works on the ones before."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def mapped_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result, None, None]:
    """In order. Unlike an executor's `map`, it has at most `threads` results waiting in memory."""
    pool = ThreadPoolExecutor(threads)
    started = (pool.submit(function, item) for item in items)
    try:
        waiting = deque(islice(started, threads))
        while waiting:
            result = waiting.popleft().result()
            waiting.extend(islice(started, 1))
            yield result
    finally:
        # An error is shown at once. A search that is under way then stops at its next task.
        pool.shutdown(wait=False)
