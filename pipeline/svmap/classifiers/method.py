"""Describe what is to be trained, and the parameter values that a search for it starts from."""

import itertools
import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from svmap.classifiers.registry import BASELINES, CLASSIFIERS, FOREST
from svmap.classifiers.svm.machine import Kernel, Machine
from svmap.errors import InputError, listing

Params = dict[str, float]
ParamGrid = dict[str, list[float]]  # each axis ascends

HARD_C = 1e6  # stands in for an infinite C
DEFAULT_CS = tuple(2.0**k for k in range(-5, 16, 2))
DEFAULT_GAMMAS = tuple(2.0**k for k in range(-15, 4, 2))
_NUS = (0.7, 0.5, 0.3, 0.2, *(step / 10**k for k in range(2, 6) for step in (10, 5, 2)))


@dataclass(frozen=True)
class Method:
    classifier: str = "svm"
    kernel: Any = "rbf"
    multiclass: str = "one-vs-one"
    class_weight: Literal["balanced"] | tuple[float, ...] | None = None
    names: Sequence[str] = ()  # of the classes, for messages
    seed: int = 0
    samples_per_tree: int = sys.maxsize  # the most that a tree of a forest draws

    @property
    def is_svm(self) -> bool:
        return self.classifier not in BASELINES

    def by_vote(self, classes: int) -> bool:
        """Tell whether pairs of classes vote. With two classes, both schemes are one machine."""
        return self.is_svm and (self.multiclass == "one-vs-one" or classes == 2)

    def kernel_at(self, params: Params) -> Kernel:
        gamma, coef0 = params.get("gamma", 1.0), params.get("coef0", 0.0)
        return Kernel(self.kernel, gamma, coef0, int(params.get("degree", 1)))

    def weights(self, labels: np.ndarray, against_all: int | None = None) -> np.ndarray:
        """Weigh each sample. A class that stands `against_all` is balanced against them all."""
        if self.class_weight is None:
            return np.ones(len(labels))
        if self.class_weight != "balanced":
            return np.array(self.class_weight, np.float64)[labels]
        sides = labels if against_all is None else (labels == against_all).astype(np.intp)
        counts = np.bincount(sides)
        return len(sides) / (np.count_nonzero(counts) * counts[sides])

    def restricted_to(self, classes: np.ndarray) -> Self:
        """Return the same method for some of the classes, numbered again from 0."""
        weights, names = self.class_weight, self.names and [self.names[k] for k in classes]
        if isinstance(weights, tuple):
            weights = tuple(weights[k] for k in classes)
        return replace(self, class_weight=weights, names=names)

    def name_of(self, label: int | None) -> str:
        if label is None:
            return "the rest"
        return f"'{self.names[label]}'" if self.names else str(label)

    def largest_nu(self, labels: np.ndarray) -> float:
        """Return the nu above which some machine's smaller side cannot supply its share."""
        counts = np.bincount(labels)
        counts = counts[counts > 0]
        other = counts.max() if self.by_vote(len(counts)) else counts.sum() - counts.min()
        return float(2 * counts.min() / (counts.min() + other)) if len(counts) > 1 else 1.0

    def grid(
        self, given: Mapping[str, Sequence[float]], features: int, largest_nu: float = 1.0
    ) -> ParamGrid:
        """Return the given axes and the default ones, in scikit-learn's order."""
        Cs = given.get("C", ())
        if math.inf in Cs and any(HARD_C <= C < math.inf for C in Cs):
            raise InputError(f"Beside an infinite C, the other values must be under {HARD_C:g}.")
        axes: dict[str, Sequence[float]] = {}
        if default_cs := CLASSIFIERS[self.classifier].Cs:
            axes = {"C": default_cs}
        elif self.classifier == FOREST:
            axes = {"trees": (100,)}
        elif self.is_svm:
            axes = _kernel_axes(self.kernel, features)
            if self.kernel == "rbf" and self.multiclass == "one-vs-all":
                # Below these, the machines' values differ by less than the solver's tolerance.
                axes["gamma"] = DEFAULT_GAMMAS[5:]
            if "gamma" in given and "coef0" in axes:
                axes["coef0"] = (0.0,)  # So that C and gamma alone mean what they do in SVC.
        if "C" in axes and isinstance(self.class_weight, tuple):
            # A sample's cost is C times its weight, and the default range is meant for that cost.
            scale = 4.0 ** math.floor(math.log2(max(self.class_weight)) / 2)
            axes["C"] = [C / scale for C in axes["C"]]
        if self.classifier == "nu-svm":
            del axes["C"]
            axes["nu"] = [nu for nu in _NUS if nu < largest_nu][:6] or [largest_nu / 2]
        return {name: sorted(set(given.get(name, axes[name]))) for name in sorted(axes)}


def _kernel_axes(kernel: str, features: int) -> dict[str, Sequence[float]]:
    """Scaled features have products of up to about `features`, so gamma is relative to that."""
    if kernel == "rbf":
        return {"C": DEFAULT_CS, "gamma": DEFAULT_GAMMAS}
    if kernel == "linear":
        return {"C": DEFAULT_CS[:7]}
    if kernel == "polynomial":
        gammas = [factor / features for factor in (0.25, 1, 4)]
        return {"C": DEFAULT_CS[:6], "gamma": gammas, "coef0": (0.0, 1.0), "degree": (3,)}
    gammas = [factor / features for factor in (0.0625, 0.25, 1)]
    return {"C": DEFAULT_CS[1:8], "gamma": gammas, "coef0": (-1.0, 0.0)}


def candidates_of(grid: ParamGrid, without: Sequence[str] = ()) -> list[Params]:
    axes = {name: axis for name, axis in grid.items() if name not in without}
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def finite(C: float) -> float:
    return HARD_C if math.isinf(C) else C


def infeasible(method: Method, labels: np.ndarray, largest_nu: float) -> str:
    return (
        f"Class {method.name_of(int(np.bincount(labels).argmin()))} is too small for a nu over "
        f"{largest_nu:.3g}. Lower nu, or even out the classes."
    )


def inseparable(method: Method, machines: Sequence[Machine]) -> str:
    names = (f"{method.name_of(one)} from {method.name_of(other)}" for one, other in machines)
    return (
        "C = inf asks for a hard margin, and the kernel does not separate "
        f"{listing(names, 4)}. Give C a finite value."
    )
