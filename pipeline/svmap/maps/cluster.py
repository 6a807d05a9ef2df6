"""Run tiles on a dask.distributed cluster. Results come back in order, to the one writer."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from typing import Any

from svmap.errors import InputError
from svmap.parallel import prefetch

_CONNECT_SECONDS = 10
_SECONDS_WITHOUT_WORKERS = 60  # once there have been some; a nanny replaces one far sooner


class Cluster:
    """A client whose tasks all get `shared`, which travels to each worker once."""

    def __init__(self, client: Any, shared: Any) -> None:
        self._client, self._had_workers = client, bool(client.nthreads())
        # As a task's result, unlike scattered data, it survives the loss of every worker.
        self._shared = client.submit(_same, shared, pure=False)

    def map(self, work: Callable[[Any, Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        """Yield `work(shared, item)` for each item."""
        from distributed import KilledWorker

        futures = (self._client.submit(work, self._shared, item, pure=False) for item in items)
        depth = 4 + 2 * sum(self._client.nthreads().values())
        try:
            yield from map(self._result, prefetch(futures, depth))
        except (KilledWorker, CancelledError, ImportError, OSError) as error:
            raise ClusterError(
                f"The dask cluster could not do the work ({error!r}). Check that the scheduler is "
                "up, and that the workers have this svmap and enough memory."
            ) from None

    def _result(self, future: Any) -> Any:
        address, idle = self._client.scheduler.address, 0
        while not (self._had_workers and idle > _SECONDS_WITHOUT_WORKERS):
            with contextlib.suppress(TimeoutError):
                result, self._had_workers = future.result(timeout=1), True
                return result
            if (idle := 0 if self._client.nthreads() else idle + 1) == 1:
                print(f"Waiting for a worker to join {address}.", file=sys.stderr)
        raise ClusterError(
            f"The dask cluster at {address} has lost all its workers. Start some, and try again."
        )


class ClusterError(InputError):
    """The cluster has failed, which is no fault of the scene at hand."""


def _same(shared: Any) -> Any:
    return shared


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
