"""Where shards run: on this machine's threads, or on a Dask cluster."""

import pickle
import pkgutil
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    CancelledError,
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
from grimm.similarity.source import DIGEST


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
        if pkgutil.resolve_name("grimm.similarity.source:DIGEST") != DIGEST:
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
