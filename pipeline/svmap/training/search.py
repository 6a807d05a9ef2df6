"""Score a grid of parameters, choose the best candidate, and extend the grid past an edge."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from svmap.classifiers.fit import Impossible
from svmap.classifiers.method import Method, ParamGrid, Params, candidates_of
from svmap.errors import InputError
from svmap.progress import ProgressFactory, no_progress
from svmap.training.cv import MAX_SAMPLES, CVData, CVResult, largest_nu, score
from svmap.training.validators import PathValidator, RefitValidator

MAX_EXTENSIONS = 3
_STEP = 4.0
_LARGEST_KERNEL_VALUE = 1e30  # LIBSVM and svmap both keep kernel values in float32.


@dataclass(frozen=True)
class Candidate:
    result: CVResult
    score: float
    fold_scores: np.ndarray

    @property
    def params(self) -> Params:
        return self.result.params


@dataclass
class Search:
    """A score is over all held-out samples if `pooled`, and else the mean of the folds' scores."""

    method: Method
    data: CVData
    threads: int = 1
    metric: str = "accuracy"
    pooled: bool = True
    progress: ProgressFactory = no_progress
    left_out: list[CVResult] = field(default_factory=list)
    _validator: PathValidator | RefitValidator | None = None

    def run(self, given: Mapping[str, Sequence[float]]) -> list[Candidate]:
        """Score every possible candidate, and return them in scikit-learn's order.

        With the RBF kernel, a default C or gamma grows past an edge that holds the best one, for
        as long as that raises the score.
        """
        method, features = self.method, self.data.samples.shape[1]
        grid = method.grid(given, features, largest_nu(method, self.data))
        candidates = self._scored(grid, "Cross-validating")
        if not candidates:
            raise Impossible(self.left_out[0].impossible)
        growing = [name for name in ("gamma", "C") if name in grid and name not in given]
        for _ in range(MAX_EXTENSIONS if method.is_svm and method.kernel == "rbf" else 0):
            best = best_candidate(candidates)
            for name in growing if best.score < 1 else ():
                if beyond := _beyond(grid[name], best.params[name]):
                    candidates += self._scored(grid | {name: beyond}, f"Extending {name}")
                    grid[name] = sorted(grid[name] + beyond)
            if best_candidate(candidates).score <= best.score:
                break
        return sorted(candidates, key=lambda candidate: tuple(candidate.params.values()))

    def alone(self, params: Params) -> Candidate:
        """Score one candidate, and keep its `CVResult.decision_values`."""
        grid = {name: [value] for name, value in params.items()}
        if candidates := self._scored(grid, "Validating"):
            return candidates[0]
        raise Impossible(self.left_out.pop().impossible)

    def held_out_values(self, params: Params) -> np.ndarray:
        """Return one candidate's `CVResult.decision_values`."""
        values = self.alone(params).result.decision_values
        assert values is not None
        return values

    def _scored(self, grid: ParamGrid, title: str) -> list[Candidate]:
        self._validator = self._validator or self._choose(grid)
        candidates, truth = [], self.data.truth
        for result in self._validator(grid, self.progress(title)):
            if result.impossible:
                self.left_out.append(result)
                continue
            predicted, spans = result.predicted, self.data.spans
            by_fold = np.array([score(self.metric, predicted[s], truth[s]) for s in spans])
            whole = score(self.metric, predicted, truth) if self.pooled else by_fold.mean()
            candidates.append(Candidate(result, float(whole), by_fold))
        return candidates

    def _choose(self, grid: ParamGrid) -> PathValidator | RefitValidator:
        method, samples = self.method, self.data.samples
        if not method.is_svm:
            return RefitValidator(method, self.data, self.threads)
        if len(samples) > MAX_SAMPLES:
            raise InputError(
                f"A search takes at most {MAX_SAMPLES:,} samples, and got {len(samples):,}. "
                "Search on a subsample, then fit all samples with one value for each parameter."
            )
        kernels = {method.kernel_at(params) for params in candidates_of(grid)}
        longest = samples[[np.square(samples, dtype=np.float64).sum(axis=1).argmax()]].astype(float)
        if not all(abs(k(longest, longest).item()) < _LARGEST_KERNEL_VALUE for k in kernels):
            raise InputError("The kernel's values overflow. Lower gamma or degree, or scale X.")
        own = method.classifier == "svm" and all(kernel.is_inner_product for kernel in kernels)
        return (PathValidator if own else RefitValidator)(method, self.data, self.threads)


def best_candidate(candidates: Sequence[Candidate]) -> Candidate:
    """Choose the highest score. Ties go to the smoother model."""
    return min(candidates, key=lambda own: (-round(own.score, 12), roughness(own)))


def roughness(candidate: Candidate) -> tuple[float, ...]:
    rising = (candidate.params.get(name, 0) for name in ("degree", "gamma", "coef0", "C"))
    return *rising, -candidate.params.get("nu", 0)


def _beyond(axis: list[float], value: float) -> list[float]:
    """Return the next value outward if `value` is at an end of the axis, and else nothing."""
    if value == axis[-1]:
        return [value * _STEP]
    return [value / _STEP] if value == axis[0] else []
