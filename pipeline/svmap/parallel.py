"""Reading windows on several threads, for a caller that takes them in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

_MOST_THREADS = 8  # Each holds a window, and one thread has to keep up with them all.


def prefetch_map(work: Callable[[Any], Any], items: Iterable[Any], threads: int) -> Iterator[Any]:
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


def in_chunks(count: int, threads: int, work: Callable[[np.ndarray], None]) -> None:
    """Call `work` on runs of the rows 0 … count-1, an equal number of them for each thread."""
    rounds = max(1, -(-count // (CHUNK * threads)))
    size = max(256, -(-count // (rounds * threads)))
    starts = iter(range(0, count, size))

    def drain() -> None:
        for start in starts:
            work(np.arange(start, min(start + size, count)))

    with ThreadPoolExecutor(threads) as pool:
        helpers = [pool.submit(drain) for _ in range(min(threads, -(-count // size)) - 1)]
        try:
            drain()  # This thread is awake already.
        finally:
            deque(starts, maxlen=0)  # After an error or Ctrl-C, the helpers find nothing left.
        for helper in helpers:
            helper.result()


CHUNK = 1 << 16  # samples; enough for each class's share to outweigh the calls that it takes
