"""Running tiles with dask, on local threads or on a cluster.

Results come back to the calling thread one at a time, and only a few are ever waiting. That one
thread writes the map, which is what makes every scheduler safe.
"""

import contextlib
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import dask.local

from svmap.errors import InputError

_CONNECT_SECONDS = 10


class Scheduler(Protocol):
    def each(
        self, work: Callable[[Any, Any], Any], items: Sequence[Any], consume: Callable[[Any], None]
    ) -> None:
        """Call `consume(work(shared, item))` for each item, in any order.

        `work` may run anywhere, and `shared` is what the scheduler was started with.
        """


@dataclass(frozen=True)
class Threads:
    shared: Any
    count: int

    def each(
        self, work: Callable[[Any, Any], Any], items: Sequence[Any], consume: Callable[[Any], None]
    ) -> None:
        # dask keeps the results that it is asked for, so it is asked for a task that drops each.
        graph: dict[Any, Any] = {}
        # dask breaks ties by the keys' text, and tiles share decoded blocks only if done in order.
        indexes = [f"{len(items) - number:012}" for number in range(len(items))]
        for index, item in zip(indexes, items, strict=True):
            graph["work", index] = (partial(work, self.shared, item),)
            graph["drop", index] = (_drop, ("work", index))

        def finished(key: Any, result: Any, *_: Any) -> None:
            if key[0] == "work":
                consume(result)

        # Hooks are (start, start_state, pretask, posttask, finish).
        keys, hooks = [("drop", index) for index in indexes], [(None, None, None, finished, None)]
        if self.count == 1:
            dask.local.get_sync(graph, keys, callbacks=hooks)
            return
        pool = ThreadPoolExecutor(self.count)
        try:  # With tasks in the pool's queue, no thread waits while this one consumes a result.
            dask.local.get_async(pool.submit, 2 * self.count, graph, keys, callbacks=hooks)
        finally:
            pool.shutdown(cancel_futures=True)


def _drop(result: Any) -> None:
    return None


def _same(shared: Any) -> Any:
    return shared


class Cluster:
    def __init__(self, client: Any, shared: Any) -> None:
        self._client = client
        # As a task's result, unlike scattered data, it survives the loss of every worker.
        self._shared = client.submit(_same, shared, pure=False)

    def each(
        self, work: Callable[[Any, Any], Any], items: Sequence[Any], consume: Callable[[Any], None]
    ) -> None:
        from distributed import KilledWorker, as_completed

        client = self._client
        waiting = (client.submit(work, self._shared, item, pure=False) for item in items)
        try:
            first = itertools.islice(waiting, 4 + 2 * sum(client.nthreads().values()))
            running = as_completed(first, loop=client.loop)
            for future in running:
                running.update(itertools.islice(waiting, 1))
                consume(future.result())
                future.release()
        except (KilledWorker, CancelledError, ImportError) as error:
            raise InputError(
                f"The dask cluster could not do the work ({type(error).__name__}). Check that the "
                "scheduler is up, and that the workers have this svmap and enough memory."
            ) from None


@contextlib.contextmanager
def started(shared: Any, threads: int, address: str | None) -> Iterator[Scheduler]:
    """A scheduler whose tasks all get `shared`, which travels to each worker once."""
    if address is None:
        yield Threads(shared, threads)
        return
    with contextlib.closing(connect(address)) as client:
        if not client.nthreads():
            print(f"Waiting for a worker to join {address}.", file=sys.stderr)
        yield Cluster(client, shared)


def connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "`compute.scheduler` needs dask.distributed. Install it: pip install distributed"
        ) from None
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            f"No dask scheduler answers at {address}. Start one with `dask scheduler`, check the "
            "address, or remove `compute.scheduler` to use this machine."
        ) from None
