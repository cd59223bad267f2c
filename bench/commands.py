"""Whole commands, from start to exit, beside the same work in a running Python."""

import os
from functools import partial

import fastacsf as fa

from .features import ANI2X
from .files import scratch
from .harness import Row, command, job_case
from .models import labelled_qm9, timed

ONE_THREAD = os.environ | {"NUMBA_NUM_THREADS": "1"}
PRESET = "--preset", "ani2x"


def _jobs(source, few, model, size):
    """A name, the command's arguments, and the calls that it stands for."""
    count, rematch, table = size // 40, fa.REMatchKernel(), source.with_suffix(".csv")

    def rows(path=source):
        return ANI2X.lazy(fa.read(path), threads=1)

    yield (
        "unique",
        ("unique", source, *PRESET, "-o", table),
        lambda: fa.unique(fa.BestMatchKernel(), rows(), threads=1),
    )
    yield (
        f"select --count {count}",
        ("select", source, *PRESET, "--count", count, "-o", table),
        lambda: fa.farthest_points(rematch, rows(), count, threads=1),
    )
    yield (
        "nearest -k 5",
        ("nearest", few, source, *PRESET, "-k", 5, "-o", table),
        lambda: fa.nearest(rematch, rows(few), rows(), k=5, threads=1),
    )
    yield (
        "check",
        ("check", source, source, *PRESET),
        lambda: fa.check(rows().statistics(), rows()),
    )
    yield (
        "design",
        ("design", source, "-o", source.with_suffix(".json")),
        lambda: fa.ACSF.suggest(fa.iread(source), threads=1),
    )
    yield (
        "predict",
        ("predict", model, source, "-o", table),
        lambda: fa.load_model(model).predict(fa.read(source), threads=1).uncertainty,
    )


@job_case
def commands(sizes=(200, 20_000)):
    qm9 = labelled_qm9()
    with scratch() as folder:
        fa.write(few := folder / "few.xyz", qm9[-20:])
        fa.fit(ANI2X, qm9[:3000], "U0", basis=1000).save(model := folder / "model.h5")
        for size in sizes:
            fa.write(source := folder / f"{size}.xyz", qm9[:size])
            for name, arguments, calls in _jobs(source, few, model, size):
                replacing = ["--overwrite"] if "-o" in arguments else []
                run = partial(command, *arguments, *replacing, environment=ONE_THREAD)
                turns = [(*run(), timed(calls)[1]) for _ in range(2)]
                whole, peak, within = map(min, zip(*turns, strict=True))
                job, note = f"`{name}`, {size:,} molecules", f"{peak / 1e6:.0f} MB of memory"
                yield Row(job, "CLI", "", whole, limit=("Python", within), note=note)
