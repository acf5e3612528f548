"""Where shards run: on this machine's threads, or on a Dask cluster."""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    CancelledError,
    Executor,
    Future,
    ThreadPoolExecutor,
    wait,
)
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.similarity.pairs import Array
from grimm.similarity.settings import Search


@dataclass(frozen=True)
class Workers:
    executor: Executor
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
                running[self.executor.submit(function, *arguments)] = number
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
                yield Workers(executor, search.thread_budget(), remote=False)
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
    with client, warnings.catch_warnings():
        # A shard carries its sequences, so that workers need no shared disk and can be lost.
        warnings.filterwarnings("ignore", "Sending large graph")
        available = sum(client.nthreads().values())
        if not available:
            log.info("Waiting for workers to join %s", address)
        try:
            yield Workers(client.get_executor(pure=False), max(available, threads), remote=True)
        except (distributed.KilledWorker, CancelledError) as error:
            raise GrimmError(
                f"the Dask cluster at {address} gave up a shard; run again to resume. {error}"
            ) from None
