"""Time fastacsf beside its peers, and print the table of docs/benchmarks.md."""

import argparse
import os
import re

# One thread for every library, before any of them is imported. Rows that use two ask for them.
os.environ |= {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TORCHANI_NO_WARN_EXTENSIONS": "1",
}

from . import features, files, kernels  # noqa: F401 (they register their cases)
from .harness import CASES, Row, processor
from .inputs import ROOT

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
    axes.bar_label(bars, [f" {row.speed_up:.0f}× {row.peer[0]}" for row in shown])
    axes.set(xscale="log", xlim=(1, 1000), xlabel="speed-up on one thread")
    axes.set_xticks([1, 10, 100, 1000], ["1×", "10×", "100×", "1000×"])
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="*", help=f"by default all: {', '.join(c.__name__ for c in CASES)}"
    )
    parser.add_argument("--write", action="store_true", help="update the docs' table and chart")
    arguments = parser.parse_args()
    if set(arguments.cases) - {case.__name__ for case in CASES} or (
        arguments.write and arguments.cases
    ):
        parser.error("name known cases, or none with --write")
    print(f"{processor()}\n\n{Row.HEADER}")
    rows = []
    for case in sorted(CASES, key=lambda case: case.__module__ == files.__name__):
        for row in case() if case.__name__ in arguments.cases or not arguments.cases else ():
            rows.append(row)
            print(row, flush=True)
    if arguments.write:
        page, table = ROOT / "docs/benchmarks.md", "\n".join([Row.HEADER, *map(str, rows), ""])
        page.write_text(re.sub(r"(?m)^\| Job \| Interface.*\n(\|.*\n)+", table, page.read_text()))
        chart(rows, ROOT / "docs/images/speed.png")


main()
