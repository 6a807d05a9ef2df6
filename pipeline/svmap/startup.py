"""Keeping Python's garbage collector out of a short process's start and end."""

import atexit
import gc


def collect_seldom() -> None:
    """By default it walks every imported module again and again, and once more at exit."""
    # Young objects are collected as often as ever, since a cycle among them may hold a whole tile.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)
