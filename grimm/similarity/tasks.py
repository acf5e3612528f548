"""Runs the tasks of one search, shows their progress, and keeps their results until it ends."""

import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from grimm.base.progress import progress
from grimm.similarity import cache
from grimm.similarity.pairs import Array
from grimm.similarity.settings import Search
from grimm.similarity.workers import Workers, workers

CHECKPOINT_SECONDS = 2  # a search that ends sooner saves nothing


class Task(NamedTuple):
    name: str  # the same in a run that resumes this one
    arguments: Callable[[], tuple[Any, ...]]  # called when a worker is free


class Runner:
    def __init__(self, search: Search, checkpoints: Path | None, stack: ExitStack) -> None:
        self.search, self.checkpoints, self._stack = search, checkpoints, stack
        self._started = time.monotonic()

    @cached_property
    def workers(self) -> Workers:
        return self._stack.enter_context(workers(self.search))

    def saved(self, name: str) -> Array | None:
        return cache.read(self.checkpoints / f"{name}.npz", "result") if self.checkpoints else None

    def save(self, name: str, result: Array) -> None:
        if self.checkpoints:
            cache.write(self.checkpoints / f"{name}.npz", result=result)

    def run(
        self, function: Callable[..., Array], tasks: Sequence[Task], slots: int
    ) -> Iterator[tuple[int, Array]]:
        """Yield each task's number and result, in any order."""
        waiting = []
        for number, task in enumerate(tasks):
            if (result := self.saved(task.name)) is None:
                waiting.append(number)
            else:
                yield number, result
        calls = ((number, tasks[number].arguments()) for number in waiting)
        for number, result in self.workers.run(function, calls, slots):
            if time.monotonic() - self._started >= CHECKPOINT_SECONDS:
                self.save(tasks[number].name, result)
            yield number, result


@contextmanager
def running(search: Search, checkpoints: Path | None) -> Iterator[Runner]:
    """A killed run leaves its finished tasks in `checkpoints`, where the next one finds them."""
    with ExitStack() as stack:
        yield Runner(search, checkpoints, stack)
    if checkpoints:
        shutil.rmtree(checkpoints, ignore_errors=True)


def time_left(description: str, total: float) -> Any:
    # A little more than the total, so that rounding never takes the bar past its end.
    bar = progress(description, int(1.0001 * total) + 1, "")
    bar.bar_format = "{l_bar}{bar}| {elapsed} so far, {remaining} left"
    return bar
