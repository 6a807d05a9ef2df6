"""Keeping Python's garbage collector out of a short process's start and end."""

import atexit
import gc


def collect_seldom() -> None:
    """By default it walks every imported module again and again, and once more at exit."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
