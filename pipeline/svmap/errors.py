"""The one error that users are meant to see, and wording shared by messages."""

import difflib
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager


class InputError(ValueError):
    """A mistake in a file or setting. The message says where, what was found and what to do."""


class Problems(list[str]):
    """Mistakes that are gathered, so that they can be reported together."""

    @contextmanager
    def noted(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if str(error) not in self:
                self.append(str(error))


@contextmanager
def exit_on_mistake() -> Iterator[None]:
    """End the process with the message alone, and no traceback."""
    try:
        yield
    except InputError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(describe_os_error(error))


def listing(items: Iterable[object], most: int = 12) -> str:
    """Return 'a, b, c', cut short when there are many."""
    words = [str(item) for item in items]
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def counted(count: int, noun: str) -> str:
    """Return '1 pixel' or '2,000 pixels'."""
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def describe(params: Mapping[str, float | str]) -> str:
    """Return 'C = 8, gamma = 0.5'."""
    return ", ".join(f"{name} = {float(value):g}" for name, value in params.items())


def suggestion(given: str, valid: Iterable[str]) -> str:
    """Return a sentence that offers the nearest valid word, or else all of them."""
    by_lower = {word.lower(): word for word in valid}
    if near := difflib.get_close_matches(given.lower(), by_lower, n=1):
        return f"Did you mean '{by_lower[near[0]]}'?"
    return f"Choose from: {listing(by_lower.values())}."


def describe_os_error(error: OSError) -> str:
    place = f" {error.filename}" if error.filename else " the results"
    return (
        f"Cannot write{place}: {error.strerror or error}. "
        "Check the free space and permissions there, and run the same command again."
    )
