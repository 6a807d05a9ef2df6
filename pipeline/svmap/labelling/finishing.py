"""Run the project's workflow in another process, and follow its progress."""

import os
import re
import subprocess
import sys
import threading
from collections.abc import Callable

from svmap.progress import LINE_SECONDS
from svmap.project.project import Project
from svmap.project.state import Done, record_of, state_of

_PROGRESS = re.compile(r".*: (\d+)%, about [\d:]+ left")


class FullRun:
    """It is `svmap run` itself, so a later one finds nothing left to do."""

    def __init__(self, project: Project, threads: int, changed: Callable[[], None]) -> None:
        self._project, self._changed = project, changed
        stages = {
            "Read the labels": ["sample"],
            "Search and train": ["train"],
            "Classify": list(project.batches),
            "Write the report": ["report"],
        }
        self._states = {
            title: {job: state_of(project, job) for job in jobs} for title, jobs in stages.items()
        }
        self.stages = dict.fromkeys(stages, False)  # whether each is done
        self.latest = ""  # line of progress
        self.share: float | None = None
        self.lines: list[str] = []
        self.is_running, self.failed, self.stopped = True, False, False
        self._process = subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-m",
                "svmap.cli",
                "run",
                str(project.file),
                f"--cores={threads}",
            ],
            cwd=project.file.parent,
            env=os.environ | {LINE_SECONDS: "0.5"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
        threading.Thread(target=self._follow, daemon=True).start()

    def stop(self) -> None:
        self.stopped = self.is_running
        self._process.terminate()

    def _follow(self) -> None:
        (listener := threading.Thread(target=self._listen, daemon=True)).start()
        while listener.is_alive():
            listener.join(0.3)
            stages = {title: self._is_done(jobs) for title, jobs in self._states.items()}
            if stages != self.stages:
                self.stages, self.latest, self.share = stages, "", None
                self._changed()
        self.failed, self.is_running = bool(self._process.wait()), False
        self._changed()

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            for line in map(str.rstrip, output):
                if progress := _PROGRESS.fullmatch(line):
                    self.latest, self.share = line, int(progress[1]) / 100
                    self._changed()
                elif line:
                    self.lines.append(line)

    def _is_done(self, states: dict[str, str]) -> bool:
        records = {job: Done.read_if_whole(record_of(self._project, job)) for job in states}
        return all(done and done.state == states[job] for job, done in records.items())
