"""Time svmap beside its peers, check that the answers agree, and print the tables.

    python benchmarks/run.py [PART ...] [--cores N] [--chart FILE]

A dagger marks data that played no part in tuning svmap.
"""

import argparse
import importlib
import json
import os
import sys
import warnings

PARTS = (
    "quality",
    "predict",
    "forest",
    "search",
    "family",
    "classics",
    "layers",
    "scenes",
    "product",
    "workflow",
    "wide",
    "page",
)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} (default: all)"
    )
    parser.add_argument("--cores", type=int, default=os.cpu_count())
    parser.add_argument("--chart", help="draw each part's latest ratios in this SVG file")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")

    # Before NumPy loads. These would slow the peers' BLAS and every start-up.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE"):
        os.environ.pop(name, None)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.cores])
    warnings.simplefilter("ignore", FutureWarning)

    print(f"On {arguments.cores} cores.")
    from harness import WORK

    WORK.mkdir(exist_ok=True)
    tables = []
    for part in arguments.parts or PARTS:
        tables.append(importlib.import_module(part).run(arguments.cores))
        (WORK / f"{part}.ratios").write_text(json.dumps(tables[-1].ratios))
    if arguments.chart:
        from chart import draw

        draw([WORK / f"{part}.ratios" for part in PARTS], arguments.chart)
    if not all(table.agreed for table in tables):
        sys.exit("svmap's answer differs from the reference in the rows marked WRONG.")


if __name__ == "__main__":
    main()
