"""Runs one job: `python -m svmap.workflow STAGE SETTINGS THREADS LOG`, in the output folder."""

import importlib
import logging
import sys
import time
from pathlib import Path

from svmap.errors import InputError, describe_os_error
from svmap.files import write_text
from svmap.progress import on_screen
from svmap.project import layout
from svmap.startup import collect_seldom
from svmap.workflow.job import Job


def main(stage: str, settings: str, threads: str, log_path: str) -> int:
    log, started = Path(log_path), time.perf_counter()
    logging.basicConfig(
        filename=log, filemode="w", encoding="utf-8", format="%(asctime)s %(message)s"
    )
    logging.captureWarnings(True)
    logging.raiseExceptions = False  # A full disk is reported below, once.
    logger = logging.getLogger("svmap")
    logger.setLevel(logging.INFO)
    logger.info("%s, with %s threads and %s", stage, threads, settings)
    try:
        with on_screen() as progress:
            importlib.import_module(f"svmap.workflow.{stage}").run(
                Job(Path(settings), int(threads), progress)
            )
    except KeyboardInterrupt:
        return 130
    except InputError as error:
        message = str(error)
    except OSError as error:
        message = describe_os_error(error)
    except Exception as error:
        logger.exception("Unexpected failure")
        message = (
            f"svmap failed while in '{stage}' ({error!r}). The details are in {log.absolute()}."
        )
    else:
        logger.info("Done in %.2f s", time.perf_counter() - started)
        return 0
    logger.error(message)
    try:
        write_text(layout.ERRORS / f"{log.stem}.txt", message)  # for the run's last lines
    except OSError:
        print(message, file=sys.stderr)
    return 1


if __name__ == "__main__":
    collect_seldom()
    sys.exit(main(*sys.argv[1:]))
