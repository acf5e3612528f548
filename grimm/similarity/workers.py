"""Runs a search's tasks on threads or a Dask cluster, and keeps their results until it ends."""

import pickle
import pkgutil
import shutil
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    CancelledError,
    Future,
    ThreadPoolExecutor,
    wait,
)
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from grimm.base.errors import GrimmError
from grimm.base.progress import log, progress
from grimm.similarity import store
from grimm.similarity.kernels import DIGEST
from grimm.similarity.pairs import Array
from grimm.similarity.settings import Search


@dataclass(frozen=True)
class Workers:
    submit: Callable[..., Future[Array]]
    threads: int
    remote: bool

    def slots(self, fit_in_memory: float) -> int:
        """How many shards run at once."""
        return self.threads if self.remote else max(1, min(self.threads, int(fit_in_memory)))

    def threads_for_each(self, shards: int) -> int:
        return 1 if self.remote else self.threads // shards

    def run(
        self, function: Callable[..., Array], tasks: Iterator[tuple[int, Any]], slots: int
    ) -> Iterator[tuple[int, Array]]:
        """Yield numbered results as they come. A task is drawn only when a slot is free."""
        running: dict[Future[Array], int] = {}
        while True:
            for number, arguments in islice(tasks, slots - len(running)):
                running[self.submit(function, *arguments)] = number
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result()


@contextmanager
def workers(search: Search) -> Iterator[Workers]:
    try:
        if address := search.scheduler_address():
            with _cluster(address, search.thread_budget()) as cluster:
                yield cluster
        else:
            with ThreadPoolExecutor(search.thread_budget()) as executor:
                yield Workers(executor.submit, search.thread_budget(), remote=False)
    except MemoryError:
        raise GrimmError("the search ran out of memory: set a lower GRIMM_MEMORY_GB") from None


@contextmanager
def _cluster(address: str, threads: int) -> Iterator[Workers]:
    """`threads` shards are submitted at least, which is how a cluster that scales learns to."""
    try:
        import distributed
    except ImportError:
        raise GrimmError(
            "a scheduler needs Dask. Install GRIMM's dask extra: pip install '.[dask]' in its clone"
        ) from None
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise GrimmError(f"cannot reach the Dask scheduler at {address}: {error}") from None

    # A local function travels whole, and its task as bytes. So the scheduler needs no GRIMM, and a
    # worker that lacks this one, even if it joins later, gives an error instead of hanging.
    def checked(task: bytes | None = None) -> Any:
        if pkgutil.resolve_name("grimm.similarity.kernels:DIGEST") != DIGEST:
            raise ImportError("its code differs")
        if task:
            function, arguments = pickle.loads(task)
            return function(*arguments)
        return None

    def submit(function: Callable[..., Array], *arguments: Any) -> Any:
        return executor.submit(checked, pickle.dumps((function, arguments)))

    executor = client.get_executor(pure=False)
    with client, warnings.catch_warnings():
        # A shard carries its sequences, so that workers need no shared disk and can be lost.
        warnings.filterwarnings("ignore", "Sending large graph")
        available = sum(client.nthreads().values())
        if not available:
            log.info("Waiting for workers to join %s", address)
        try:
            client.run(checked)
            yield Workers(submit, max(available, threads), remote=True)
        except ImportError as error:
            raise GrimmError(
                f"a worker of the Dask cluster at {address} does not have this GRIMM ({error}): "
                "install the same one on every worker, and restart them"
            ) from None
        except (distributed.KilledWorker, CancelledError) as error:
            raise GrimmError(
                f"the Dask cluster at {address} gave up a shard; run again to resume. {error}"
            ) from None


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
        return store.recall(self.checkpoints / f"{name}.parquet") if self.checkpoints else None

    def save(self, name: str, result: Array) -> None:
        if self.checkpoints:
            store.keep(self.checkpoints / f"{name}.parquet", result)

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
