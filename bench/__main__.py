"""Time fastacsf beside its peers, and print the table of docs/benchmarks.md."""

import argparse
import json
import os
import re
import subprocess
import sys
from dataclasses import replace

# One thread for every library, before any of them is imported. Rows that use two ask for them.
os.environ |= {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TORCHANI_NO_WARN_EXTENSIONS": "1",
}

from . import features, files, kernels, reading  # noqa: F401 (they register their cases)
from .harness import CASES, Row, processor
from .inputs import ROOT

# Tells glibc never to give memory back, which spares the peers' temporaries their page faults.
RETAINED_HEAP = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 34)}
HEAP_SENSITIVE = ("ani_qm9", "ani_molecules", "ani_periodic", "other_families", "derivatives")

CHARTED = (
    "ANI-2x, QM9",
    "ANI-2x, water, 8",
    "QML",
    "Behler set, QM9",
    "FCHL19",
    "n2p2's",
    "ANI-2x values",
    "REMatch, α = 0.1, Q",
    "Best match, Q",
    "Average, G",
    "Extended XYZ, Q",
)


def chart(rows, path):
    from matplotlib.figure import Figure

    shown = sorted(
        (row for row in rows if row.job.startswith(CHARTED)), key=lambda row: row.speed_up
    )
    figure = Figure((8, 4.2), dpi=130, layout="constrained")
    axes = figure.subplots()
    bars = axes.barh([row.job for row in shown], [row.speed_up for row in shown], color="#31688e")
    labels = [f" {row.speed_up:.{int(row.speed_up < 10)}f}× {row.peer[0]}" for row in shown]
    axes.bar_label(bars, labels)
    axes.set(xscale="log", xlim=(1, 1000), xlabel="speed-up on one thread")
    axes.set_xticks([1, 10, 100, 1000], ["1×", "10×", "100×", "1000×"])
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path)


def in_own_process(name, environment=()):
    """A peer's speed depends on the state of the heap, so no case may inherit another's."""
    command = [sys.executable, "-W", "ignore", "-m", "bench", "--json", name]
    output = subprocess.check_output(command, env=os.environ | dict(environment), cwd=ROOT)
    return [Row(**fields) for fields in json.loads(output.splitlines()[-1])]


def measure(names):
    for name in names:
        yield from in_own_process(name)
    for name in (name for name in names if name in HEAP_SENSITIVE):
        for row in in_own_process(name, RETAINED_HEAP):
            if row.floor not in ("", "5×") or row.job.startswith("FCHL19"):
                yield replace(row, job=f"Retained heap: {row.job}")


def main():
    cases = {
        case.__name__: case for case in sorted(CASES, key=lambda c: c.__module__ == files.__name__)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"by default all: {', '.join(cases)}")
    parser.add_argument("--write", action="store_true", help="update the docs' table and chart")
    parser.add_argument("--json", choices=cases, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.json:
        return print(json.dumps([vars(row) for row in cases[arguments.json]()]))
    if set(arguments.cases) - set(cases) or (arguments.write and arguments.cases):
        parser.error("name known cases, or none with --write")
    print(f"{processor()}\n\n{Row.HEADER}")
    rows = []
    for row in measure(arguments.cases or list(cases)):
        rows.append(row)
        print(row, flush=True)
    if arguments.write:
        page, table = ROOT / "docs/benchmarks.md", "\n".join([Row.HEADER, *map(str, rows), ""])
        page.write_text(re.sub(r"(?m)^\| Job \| Interface.*\n(\|.*\n)+", table, page.read_text()))
        chart(rows, ROOT / "docs/images/speed.png")


main()
