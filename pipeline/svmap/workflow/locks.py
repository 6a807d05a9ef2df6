"""Keep one run to an output folder, and no job beyond the life of its run.

Unlike Snakemake's locks, these end with their process, however that ends.
"""

import contextlib
import fcntl
import os
import socket
import sys
import threading
import time
from pathlib import Path
from typing import IO

from svmap.errors import InputError

_RUN = "SVMAP_RUN"  # names the run in its jobs' environment
_PATIENCE_SECONDS = 2  # for the jobs of a run that has just been killed


def lock_for_run(work: Path) -> IO[str]:
    """Lock a working folder until the returned file is closed."""
    work.mkdir(parents=True, exist_ok=True)
    lock, deadline = (work / "run.lock").open("a"), time.monotonic() + _PATIENCE_SECONDS
    with (work / "jobs.lock").open("a") as jobs:
        while not (_locked(jobs) and _locked(lock)):
            fcntl.flock(jobs, fcntl.LOCK_UN)
            if time.monotonic() > deadline:
                lock.close()
                raise InputError(
                    f"Another run is writing to {work.parent}. Wait for it, or change `output`."
                )
            time.sleep(0.05)
        os.environ[_RUN] = f"{socket.gethostname()} {os.getpid()}"
        lock.truncate(0)
        print(os.environ[_RUN], end="", file=lock, flush=True)
    return lock


def join_run(work: Path) -> IO[str]:
    """Keep other runs out while the returned file is open, and end this process with its run."""
    jobs, run = (work / "jobs.lock").open(), os.environ.get(_RUN, "")
    fcntl.flock(jobs, fcntl.LOCK_SH)
    lock = (work / "run.lock").open()
    if run and lock.read() != run:  # It was killed while this job started, and another has begun.
        sys.exit(1)

    def end_with_run() -> None:
        fcntl.flock(lock, fcntl.LOCK_SH)
        os._exit(1)

    if run.startswith(f"{socket.gethostname()} "):  # A cluster's nodes may not share their locks.
        threading.Thread(target=end_with_run, daemon=True).start()
    return jobs


def _locked(file: IO[str]) -> bool:
    with contextlib.suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False
