"""One project being labelled: the state that all its browser tabs share."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from svmap.analysis.estimates import Assessment
from svmap.errors import InputError, describe_os_error
from svmap.labelling.checking import Check
from svmap.labelling.finishing import FullRun
from svmap.labelling.learner import Learner, Learnt, load_kernels
from svmap.labelling.outlines import outlines
from svmap.labelling.viewer import SceneViewer
from svmap.labelling.workspace import Workspace
from svmap.labels.drawn import LABELS
from svmap.labels.legend import Legend
from svmap.model.suggest import suggest_places
from svmap.output import layout
from svmap.progress import ProgressFactory, until
from svmap.project.state import is_current
from svmap.report.summary import Summary

_VIEWERS = 2  # Each holds an overview.
_SUGGESTIONS = 20


class Place(NamedTuple):
    scene: str
    x: float  # in its pixels
    y: float
    text: str


class Session:
    """`version` rises whenever anything changes, and `revision` when the model has to."""

    def __init__(self, config: Path, threads: int) -> None:
        self.threads, self.version, self.revision = threads, 0, 0
        self.workspace = Workspace(config)
        self.problem: str | None = None  # why the files cannot be read as they are now
        self.run: FullRun | None = None
        self.assessments: dict[str, Assessment] = {}
        self._news, self._editing, self._viewing = (
            threading.Condition(),
            threading.RLock(),
            threading.Lock(),
        )
        self._viewers: dict[str, SceneViewer] = {}
        self._turns: dict[str, int] = {}
        self._closed = False
        self.viewer(self.workspace.project.scene_to_label())
        self.learner = Learner(threads, self.changed, load_kernels)
        self.learner.learn(self.revision, self.workspace)

    def close(self) -> None:
        self._closed = True
        self.learner.close()
        for viewer in list(self._viewers.values()):
            viewer.close()
        if self.run:
            self.run.stop()
        self.changed()

    def changed(self) -> None:
        with self._news:
            self.version += 1
            self._news.notify_all()

    def wait(self, version: int, seconds: float) -> None:
        """Return once there is a later version. Meanwhile, look out for edits by other programs."""
        end = time.monotonic() + seconds
        while True:
            self._refresh()
            with self._news:
                if self._news.wait_for(lambda: self.version != version or self._closed, 1):
                    return
            if time.monotonic() > end:
                return

    @contextmanager
    def editing(self) -> Iterator[Workspace]:
        """Yield the files as they are now, and take up whatever is written to them."""
        with self._editing:
            self._refresh()
            if self.problem:
                raise InputError(self.problem)
            try:
                yield self.workspace
            except OSError as error:
                raise InputError(describe_os_error(error).split(" Check")[0]) from None
            finally:
                self._refresh(force=True)

    def _refresh(self, force: bool = False) -> None:
        with self._editing:
            if not (force or self.problem) and self.workspace.is_current():
                return
            before, problem = self.workspace, self.problem
            try:
                self.workspace, self.problem = Workspace(before.path), None
            except InputError as error:
                self.problem = str(error)
                return None if self.problem == problem else self.changed()
            if _teaching(self.workspace) != _teaching(before):
                self.revision += 1
                self.learner.learn(self.revision, self.workspace)
            if self.workspace.project.drawn != before.project.drawn:
                self.assessments = {}
            self.changed()

    def viewer(self, scene: str) -> SceneViewer:
        workspace = self.workspace
        reader = workspace.reader(scene)
        with self._viewing:
            if not (found := self._viewers.get(scene)) or found.reader is not reader:
                for name in {scene, *list(self._viewers)[: 1 - _VIEWERS]} & {*self._viewers}:
                    self._viewers.pop(name).close()
                found = self._viewers[scene] = SceneViewer(
                    reader, workspace.feature_set, self.threads
                )
                found.start(self.changed)
            return found

    def learnt(self) -> Learnt:
        if not (found := self.learner.learnt):
            raise InputError("There is no model yet. Label at least two classes.")
        return found

    def latest(self) -> Learnt:
        """Wait for the model that knows of every edit so far."""
        with self._news:
            self._news.wait_for(lambda: self.learner.state != "training" or self._closed)
        return self.learnt()

    def while_wanted(self, tab: str, turn: int) -> ProgressFactory:
        """Cut a picture short when its tab asks for a later one, or an edit needs the cores."""
        revision, self._turns[tab] = self.revision, max(turn, self._turns.get(tab, 0))
        return until(lambda: self.revision != revision or self._turns[tab] > turn)

    def outlines(self, scene: str) -> list[tuple[int, Any]]:
        workspace = self.workspace
        opened = zip(workspace.others, workspace.sources, strict=True)
        sources = [source for entry, source in opened if entry.scene == scene]
        return list(outlines(sources, Legend(workspace.classes), workspace.reader(scene).grid))

    def suggestions(self, scene: str) -> list[Place]:
        model = self.latest().model
        filters, names = self.workspace.config.maps.filters, [c.name for c in model.legend.classes]
        # The model may have dropped a band that was constant.
        reader = self.workspace.reader(scene, model.feature_set)
        found = suggest_places(model, reader, filters, _SUGGESTIONS, self.threads)
        return [
            Place(scene, column + 0.5, row + 0.5, f"The model guesses {names[at]}, at {share:.0%}.")
            for (row, column), at, share in zip(*(own.tolist() for own in found), strict=True)
        ]

    def suspects(self) -> list[Place]:
        learnt, places = self.latest(), []
        for own in learnt.suspects:
            grid = self.workspace.reader(own.scene).grid
            (x,), (y,) = grid.to_pixels(np.array([own.x]), np.array([own.y]), learnt.training.crs)
            text = f"Labelled {own.label}, but {own.share:.0%} of it looks like {own.predicted}."
            places.append(Place(own.scene, x, y, text))
        return places

    def finish(self) -> None:
        with self.editing() as workspace:
            if len(workspace.labelled) < 2:
                raise InputError("Label at least two classes first.")
            if not (self.run and self.run.is_running):
                self.assessments = {}
                self.run = FullRun(workspace.project, self.threads, self.changed)

    def results(self) -> tuple[Summary | None, bool, bool]:
        """Return the last run's summary, and whether its maps and its report are up to date."""
        project = self.workspace.project
        summary = Summary.read_if_whole(project.output / layout.SUMMARY)
        has_maps = bool(summary) and all(is_current(project, job) for job in project.batches)
        return summary, has_maps, has_maps and is_current(project, "report")

    def assess(self, scene: str) -> None:
        self.assessments[scene] = Check(self.workspace, scene).assess(self.threads)
        self.changed()


def _teaching(workspace: Workspace) -> Any:
    """Return all that a model depends on. That leaves out the check points."""
    drawn = {name: own for name, own in workspace.project.drawn.items() if name.startswith(LABELS)}
    settings = workspace.config.model_dump(exclude={"test"})
    return settings, workspace.project.scenes, drawn, workspace.sources
