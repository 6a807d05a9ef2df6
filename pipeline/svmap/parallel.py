"""Use the machine well: share work among threads, with a bound on how much is in memory."""

import atexit
import ctypes
import gc
import os
import platform
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

CHUNK = 1 << 16  # samples; enough for each class's share to outweigh the calls that it takes
_MOST_READERS = 8  # Each holds a window, and one thread has to keep up with them all.
_M_ARENA_MAX = -8


def all_cores() -> int:
    """Count the cores that a container or a batch system allows this process."""
    from joblib import cpu_count

    return int(cpu_count())


def prefetch_map(
    work: Callable[[Any], Any], items: Iterable[Any], threads: int, depth: int | None = None
) -> Iterator[Any]:
    """Yield `work(item)` in order, with at most `depth` items started and not yet taken."""
    if threads == 1:
        yield from map(work, items)
        return
    pool, depth = ThreadPoolExecutor(threads), depth or min(threads, _MOST_READERS)
    try:
        for future in prefetch((pool.submit(work, item) for item in items), depth):
            yield future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def prefetch(futures: Iterable[Any], depth: int) -> Iterator[Any]:
    """Yield each of some lazily submitted futures once `depth` of them are under way."""
    running = deque[Any]()
    for future in futures:
        running.append(future)
        if len(running) >= depth:
            yield running.popleft()
    while running:
        yield running.popleft()


def in_chunks(count: int, threads: int, work: Callable[[range], None]) -> None:
    """Call `work` on runs of the rows 0 … count-1, an equal number of them for each thread."""
    rounds = max(1, -(-count // (CHUNK * threads)))
    size = max(256, -(-count // (rounds * threads)))
    starts = iter(range(0, count, size))

    def drain() -> None:
        for start in starts:
            work(range(start, min(start + size, count)))

    with ThreadPoolExecutor(threads) as pool:
        helpers = [pool.submit(drain) for _ in range(min(threads, -(-count // size)) - 1)]
        try:
            drain()  # This thread is awake already.
        finally:
            deque(starts, maxlen=0)  # After an error or Ctrl-C, the helpers find nothing left.
        for helper in helpers:
            helper.result()


def collect_seldom() -> None:
    """Stop the garbage collector from walking every imported module often, and again at exit."""
    # Young objects are collected as often as ever, since a cycle among them may hold a whole tile.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)


def share_heap() -> None:
    """Stop glibc from keeping freed memory for each of the many threads of a long-lived process."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def give_way() -> None:
    """Lower the priority of this thread, and of those that it starts. Only Linux can."""
    if sys.platform == "linux":
        os.nice(10)
