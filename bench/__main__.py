"""Time fastacsf beside its peers, and print the tables of docs/benchmarks.md."""

import argparse
import importlib
import json
import os
import subprocess
import sys

# One thread for every library, before any of them is imported. Rows that use two ask for them.
os.environ |= {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TORCHANI_NO_WARN_EXTENSIONS": "1",
}

from . import page
from .harness import CASES, Row, processor
from .inputs import DATA, ROOT, MissingInputError

# Tells glibc never to give memory back. That spares the peers' temporaries their page faults,
# which is their best case.
RETAINED_HEAP = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 34)}
RESULTS = DATA / "results"


def measure(case):
    """In a process of its own, since a peer's speed depends on the state of the heap."""
    command = [sys.executable, "-W", "ignore", "-m", "bench", "--json", case.__name__]
    environment = os.environ | (RETAINED_HEAP if case.retained_heap else {})
    output = subprocess.check_output(command, env=environment, cwd=ROOT).splitlines()[-1]
    RESULTS.mkdir(parents=True, exist_ok=True)
    (RESULTS / f"{case.__name__}.json").write_bytes(output)


def results(case):
    path = RESULTS / f"{case.__name__}.json"
    return [Row(**fields) for fields in json.loads(path.read_text())] if path.exists() else []


def run_here(case):
    try:
        return [vars(row) for row in case()]
    except MissingInputError as error:
        print(f"{case.__name__}: {error}", file=sys.stderr)
        return []


def main():
    for module in page.GROUPS:
        importlib.import_module(f"bench.{module}")
    cases = {case.__name__: case for case in CASES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"by default all: {', '.join(cases)}")
    parser.add_argument(
        "--write", action="store_true", help="only put the last results in the docs"
    )
    parser.add_argument("--json", choices=cases, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.json:
        return print(json.dumps(run_here(cases[arguments.json])))
    if set(arguments.cases) - set(cases) or (arguments.write and arguments.cases):
        parser.error("name known cases, or none with --write")
    if arguments.write:
        groups = {module: [] for module in page.GROUPS}
        for case in CASES:
            groups[case.__module__.removeprefix("bench.")] += results(case)
        return page.write(groups)
    print(f"{processor()}\n\n{Row.HEADER} Target |")
    for name in arguments.cases or cases:
        measure(cases[name])
        for row in results(cases[name]):
            print(f"{row} {row.floor} |", flush=True)


main()
