"""Reading windows on several threads, for a caller that takes them in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

_MOST_THREADS = 8  # Each holds a window, and one thread has to keep up with them all.


def ahead(work: Callable[[Any], Any], items: Iterable[Any], threads: int) -> Iterator[Any]:
    """Like `map`. Unlike an executor's, it holds only a result for each thread."""
    if threads == 1:
        yield from map(work, items)
        return
    running = deque[Future[Any]]()
    with ThreadPoolExecutor(min(threads, _MOST_THREADS)) as pool:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) >= min(threads, _MOST_THREADS):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
