"""Writes measured rows into docs/benchmarks.md, and draws its chart."""

import re
from itertools import compress

from .harness import Row, duration
from .inputs import ROOT

GROUPS = {
    "features": "Features",
    "files": "Whole jobs",
    "commands": "Commands",
    "reading": "Reading and writing",
    "derivatives": "Derivatives",
    "pytorch": "PyTorch",
    "kernels": "Kernels",
    "search": "Search",
    "models": "Models",
    "design": "Choosing functions",
}

QM9_ATOMS = 18  # in a molecule

MILLION = "1,000,000 molecules, ANI-2x, XYZ to "

# A job, its cores, the start of the row that measures it, and how many of that row's units it has.
TYPICAL_JOBS = [
    ("One small molecule, in Python", 1, "ANI-2x, one `Atoms`", 1),
    ("100,000 small molecules, in memory", 1, "ANI-2x, QM9", 100_000 * QM9_ATOMS),
    ("A box of a million atoms of water", 1, "ANI-2x, water, 1,029,000", 1_000_000),
    ("A million small molecules, XYZ to a sparse file", 2, f"{MILLION}a sparse", 1),
    ("The same, pooled to one row each", 2, f"{MILLION}a pooled", 1),
    ("Sparse Jacobians of 10,000 small molecules", 1, "ANI-2x, QM9: sparse", 10_000 * QM9_ATOMS),
    ("REMatch of 1,000 × 1,000 small molecules, 305 columns", 1, "REMatch, α = 0.1, QM9", 10**6),
    ("The duplicates in QM9's 130,831 molecules", 1, "Best-match duplicates at 0.9999, in 130", 1),
    ("Its 5,000 most diverse molecules", 1, "5,000 farthest points by REMatch, of 130", 1),
    (
        "The 10 nearest of each, by a shortlist",
        1,
        "10 nearest by REMatch, shortlist 200, in 130",
        1,
    ),
    (
        "A model of 1,000 frames of ethanol with forces, Smith form",
        1,
        "Ethanol, 1,000 frames, d",
        1,
    ),
    ("A model of 110,000 small molecules, Smith form", 2, "QM9, 110,000", 1),
]

CHARTED = (
    "ANI-2x, QM9",
    "Ethanol, energies",
    "ANI-2x, water, 8",
    "QML",
    "Behler set, QM9",
    "FCHL19, QM9",
    "n2p2's",
    "ANI-2x values",
    "REMatch, α = 0.1, Q",
    "Best match, Q",
    "Average, G",
    "Extended XYZ, Q",
)


def typical_jobs(rows):
    yield "| Job | Cores | Time |\n|---|---|---|"
    for job, cores, start, count in TYPICAL_JOBS:
        if row := next((row for row in rows if row.job.startswith(start)), None):
            yield f"| {job} | {cores} | {duration(row.ours * count)} |"


def table(rows):
    """Without the columns that are empty in all of its rows."""
    lines = [Row.TITLES, *(row.cells() for row in rows)]
    used = [any(column[1:]) for column in zip(*lines, strict=True)]
    lines.insert(1, ["---"] * len(used))
    for cells in lines:
        yield f"| {' | '.join(compress(cells, used))} |"


def chart(rows, path):
    from matplotlib.figure import Figure

    with_peers = (row for row in rows if row.peer and row.peer[0] != "released")
    charted = (row for row in with_peers if row.job.startswith(CHARTED))
    shown = sorted(charted, key=lambda row: row.speed_up)
    figure = Figure((8, 4.2), dpi=130, layout="constrained")
    axes = figure.subplots()
    bars = axes.barh([row.job for row in shown], [row.speed_up for row in shown], color="#31688e")
    labels = [f" {row.speed_up:.{int(row.speed_up < 10)}f}× {row.peer[0]}" for row in shown]
    axes.bar_label(bars, labels)
    axes.set(xscale="log", xlim=(1, 1000), xlabel="speed-up on one thread")
    axes.set_xticks([1, 10, 100, 1000], ["1×", "10×", "100×", "1000×"])
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path)


def write(groups):
    """Replaces the first table under each heading."""
    path, everything = ROOT / "docs/benchmarks.md", [r for rows in groups.values() for r in rows]
    tables = {"How long will my job take?": typical_jobs(everything)}
    tables |= {GROUPS[name]: table(rows) for name, rows in groups.items() if rows}
    text = path.read_text()
    for heading, lines in tables.items():
        start = text.index(f"# {heading}\n")
        old = re.compile(r"(?m)(^\|.*\n)+").search(text, start)
        text = text[: old.start()] + "\n".join(lines) + "\n" + text[old.end() :]
    path.write_text(text)
    chart(everything, ROOT / "docs/images/speed.png")
