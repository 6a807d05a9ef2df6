"""Run one job: `python -m svmap.workflow OUTPUT/logs/JOB.log THREADS`."""

import logging
import sys
import time
from pathlib import Path

from svmap.errors import InputError, describe_os_error
from svmap.files import scratch
from svmap.output import layout
from svmap.parallel import collect_seldom
from svmap.progress import show_progress
from svmap.project.project import Project
from svmap.project.steps import Steps
from svmap.report.text import closing_lines
from svmap.workflow.jobs import ERRORS, PROJECT
from svmap.workflow.locks import join_run


def main(log: Path, threads: int) -> int:
    job, output, started = log.stem, log.absolute().parents[1], time.perf_counter()
    logging.basicConfig(
        filename=log, filemode="w", encoding="utf-8", format="%(asctime)s %(message)s"
    )
    logging.captureWarnings(True)
    logging.raiseExceptions = False  # A full disk is reported below, once.
    logger = logging.getLogger("svmap")
    logger.setLevel(logging.INFO)
    logger.info("%s, with %s threads", job, threads)
    try:
        with join_run(output / layout.WORK):
            Steps(Project.read(output / PROJECT), threads, show_progress).run(job)
        if job == "report" and not (output / ERRORS).exists():  # Imported rules have no handlers.
            print(*closing_lines(output), sep="\n", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    except InputError as error:
        message = str(error)
    except OSError as error:
        message = describe_os_error(error)
    except Exception as error:
        logger.exception("Unexpected failure")
        message = f"svmap failed while in '{job}' ({error!r}). The details are in {log.absolute()}."
    else:
        logger.info("Done in %.2f s", time.perf_counter() - started)
        return 0
    logger.error(message)
    try:
        with scratch(output / layout.WORK) as partial:
            partial.write_text(message, "utf-8")
            partial.replace(output / ERRORS / job)
    except OSError:  # The disk is full, or no one is waiting to print it last.
        print(message, file=sys.stderr)
    return 1


if __name__ == "__main__":
    collect_seldom()
    sys.exit(main(Path(sys.argv[1]), int(sys.argv[2])))
