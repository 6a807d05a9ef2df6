"""Retrain after each edit with the last parameters, and search for better ones in a pause."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from svmap.classifiers.fit import Fit, fit
from svmap.classifiers.method import Params
from svmap.errors import InputError
from svmap.labelling.workspace import Workspace
from svmap.model.model import Model
from svmap.model.train import fit_model
from svmap.parallel import give_way
from svmap.progress import Superseded, no_progress, until
from svmap.project.steps import Steps
from svmap.report.explain import Suspect, find_suspects
from svmap.training.folding import Folding
from svmap.training.incremental import IncrementalExtraction
from svmap.training.record import Tuned
from svmap.training.training_set import TrainingSet
from svmap.training.tune import tune

_PAUSE = 2.0  # seconds without an edit, after which the search starts


@dataclass(frozen=True, eq=False)
class Learnt:
    model: Model
    training: TrainingSet
    tuned: Tuned
    revision: int  # of the labels that it learnt from
    number: int  # counts the models

    @cached_property
    def suspects(self) -> list[Suspect]:
        return find_suspects(self.training, self.tuned)


class Learner:
    """Works in its own threads, and calls `changed` whenever there is something new to show.

    Once the search has finished, `learnt` holds the model that `svmap run` gives.
    """

    def __init__(
        self, threads: int, changed: Callable[[], None], prepare: Callable[[], None]
    ) -> None:
        self.learnt: Learnt | None = None
        self.problem: str | None = None
        self.state = "preparing"  # then waiting, training, pausing, searching or settled
        self._threads, self._changed, self._count = threads, changed, 0
        self._wanted: tuple[int, Workspace] | None = None
        self._params: Params = {}
        self._turn, self._closed = threading.Condition(), False
        self._extraction = IncrementalExtraction(lambda *given: self._workspace.open_labels(*given))
        threading.Thread(target=self._work, args=[prepare], daemon=True).start()

    def learn(self, revision: int, workspace: Workspace) -> None:
        with self._turn:
            self._wanted = revision, workspace
            self.state = "preparing" if self.state == "preparing" else "training"
            self._turn.notify_all()

    def close(self) -> None:
        with self._turn:
            self._closed = True
            self._turn.notify_all()

    def _is_stale(self, revision: int | None) -> bool:
        return self._closed or (self._wanted is not None and self._wanted[0] != revision)

    def _work(self, prepare: Callable[[], None]) -> None:
        self._attempt(None, prepare)
        revision = None
        while True:
            with self._turn:
                self._turn.wait_for(partial(self._is_stale, revision))
                if self._closed or not self._wanted:
                    return
                (revision, self._workspace), self.state = self._wanted, "training"
            self._changed()
            self._attempt(revision, partial(self._train, revision))

    def _attempt(self, revision: int | None, work: Callable[[], None]) -> None:
        try:
            return work()
        except Superseded:
            return
        except InputError as error:
            problem = str(error)
        except Exception as error:
            if self._closed:
                return
            logging.getLogger("svmap").exception("Unexpected failure")
            problem = f"svmap failed while training ({error!r}). The details are in its terminal."
        self._publish(revision, "waiting", None, problem)

    def _train(self, revision: int) -> None:
        workspace, threads = self._workspace, self._threads
        if len(workspace.labelled) < 2:
            return self._publish(revision, "waiting", None)
        steps = Steps(workspace.project, threads, no_progress)
        wanted = steps.extraction()
        samples = self._extraction.run(wanted, workspace.config.drawn, threads)
        folding = steps.folding(TrainingSet.of(samples, wanted.sampling, wanted.holdout))
        grid = folding.grid()
        middle = {name: axis[2 * len(axis) // 3] for name, axis in grid.items()}
        given = folding.model.axes()
        kept = {k: v for k, v in self._params.items() if k in grid and v in given.get(k, [v])}
        if kept.get("nu") not in grid.get("nu", [None]):  # The classes' sizes no longer allow it.
            kept.pop("nu", None)
        threshold = self.learnt.tuned.aoa_threshold if self.learnt and self._params else None
        params, training = middle | kept, folding.training
        data = training.scaled(folding.scaling)[1], training.samples.classes
        with ThreadPoolExecutor(1) as pool:  # Neither keeps all the cores busy.
            fitted = pool.submit(fit, folding.method, params, *data, threads)
            tuned = tune(folding, threads, no_progress, params, threshold)
        self._fit(revision, "pausing", workspace, folding, tuned, fitted.result())
        search = revision, partial(self._search, revision, workspace, folding)
        threading.Thread(target=self._attempt, args=search, daemon=True).start()

    def _search(self, revision: int, workspace: Workspace, folding: Folding) -> None:
        with self._turn:
            if self._turn.wait_for(lambda: self._is_stale(revision), _PAUSE):
                return
            self.state = "searching"
        self._changed()
        give_way()
        tuned = tune(folding, self._threads, until(partial(self._is_stale, revision)))
        self._params = dict(tuned.tuning.params)
        if not self._is_stale(revision):
            self._fit(revision, "settled", workspace, folding, tuned)

    def _fit(
        self,
        revision: int,
        state: str,
        workspace: Workspace,
        folding: Folding,
        tuned: Tuned,
        fitted: Fit | None = None,
    ) -> None:
        model = fit_model(folding.training, tuned, workspace.config.classes, self._threads, fitted)
        self._count += 1
        self._publish(
            revision, state, Learnt(model, folding.training, tuned, revision, self._count)
        )

    def _publish(
        self, revision: int | None, state: str, learnt: Learnt | None, problem: str | None = None
    ) -> None:
        """A model is shown even if another edit has come, so that quick drawing sees progress."""
        with self._turn:
            if not self._is_stale(revision):
                self.learnt, self.problem, self.state = learnt, problem, state
            elif learnt and (not self.learnt or learnt.revision >= self.learnt.revision):
                self.learnt = learnt
        self._changed()


def load_kernels() -> None:
    """Train and map on noise, so that the first edit waits for no import and no compiler."""
    import warnings

    from svmap import api

    rng = np.random.default_rng(0)
    labels = np.kron(rng.integers(0, 6, (8, 8)), np.ones((3, 3), np.uint8))
    scene: Any = rng.normal(labels, 2, (3, *labels.shape)).astype(np.float32)
    with warnings.catch_warnings(action="ignore"):
        for C, gamma in ((1, 1), (1e5, 1e-3)):  # The second needs float64.
            model = api.train(scene, labels, model={"C": C, "gamma": gamma}, cores=1)
            model.confidence(scene).compute()
