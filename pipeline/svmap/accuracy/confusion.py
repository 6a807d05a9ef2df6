"""Confusion matrices. Rows are the map's classes and columns the reference's."""

from typing import NamedTuple

import numpy as np


def confusion(mapped: np.ndarray, reference: np.ndarray, size: int) -> np.ndarray:
    """(size, size) counts, from two arrays of classes 0 … size-1."""
    cells = mapped.astype(np.int64) * size + reference
    return np.bincount(cells, minlength=size * size).reshape(size, size)


class Scores(NamedTuple):
    """Fractions. By class, they are None where nothing was mapped or labelled as that class."""

    overall: float
    users: list[float | None]  # of what the map calls a class, how much is
    producers: list[float | None]  # of what is a class, how much the map finds


def scores(matrix: np.ndarray) -> Scores:
    def shares(totals: np.ndarray) -> list[float | None]:
        return [
            float(hit / n) if n else None for hit, n in zip(matrix.diagonal(), totals, strict=True)
        ]

    return Scores(
        float(matrix.trace() / matrix.sum()), shares(matrix.sum(axis=1)), shares(matrix.sum(axis=0))
    )
