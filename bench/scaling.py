"""Prints how each kind of job speeds up with threads: `python -m bench.scaling`.

It needs no peer, so it runs on any node that has the package.
"""

import argparse
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import fastacsf as fa
from fastacsf.runtime.threads import default_threads

from . import inputs
from .harness import duration, processor
from .models import ETHANOL_SETTINGS, ethanol

ANI2X, REMATCH = fa.ACSF.ani2x(), fa.REMatchKernel()
_ONCE_IS_ENOUGH = 4  # seconds


def featurize(source, output, threads, **options):
    fa.featurize(source, output, ANI2X, threads=threads, **options)


def in_memory():
    molecules, box = inputs.qm9_sample(20_000), fa.Structures.from_ase(inputs.water(45, 45, 45))
    for name, structures in (("20,000 molecules", molecules), ("a box of 273,375 atoms", box)):
        out = np.ones((len(structures.numbers), ANI2X.n_features), np.float32)
        yield f"Rows of {name}", partial(ANI2X.compute, structures, out=out)
        yield "The same, sparse", partial(ANI2X.compute, structures, sparse=True)
        yield "The same, VJP", partial(ANI2X.vjp, structures, out)
    yield (
        "Sparse Jacobians of 5,000 molecules",
        partial(ANI2X.jacobian, molecules[:5000], sparse=True),
    )


def to_files(folder, count):
    fa.write(box := folder / "box.xyz", inputs.water(70, 70, 70))
    for name, source, outputs in (
        (f"{count:,} molecules", inputs.repeated_qm9_file(count), ("file", "folder")),
        ("A box of 1,029,000 atoms", box, ("file",)),
    ):
        for kind, options in (("pooled", {"pool": "sum"}), ("sparse", {"sparse": True})):
            for output in outputs:
                path = folder / "out" / ("a.h5" if output == "file" else "parts")
                yield f"{name} to a {kind} {output}", partial(featurize, source, path, **options)


def comparing():
    sample = inputs.qm9_sample(20_000)

    def lazily(search, count):
        return lambda threads: search(ANI2X.lazy(sample[:count], threads=threads), threads=threads)

    yield "REMatch of 1,000 molecules", partial(REMATCH, ANI2X.compute(sample[:1000]))
    yield (
        "The duplicates in 20,000",
        lazily(partial(fa.near_duplicates, fa.BestMatchKernel(), threshold=0.9999), 20_000),
    )
    yield (
        "The 500 most diverse of 20,000",
        lazily(partial(fa.farthest_points, REMATCH, count=500), 20_000),
    )
    yield (
        "The 10 nearest in 3,000, by a shortlist",
        lazily(partial(fa.nearest, REMATCH, k=10, shortlist=200), 3000),
    )


def modelling():
    (training, test), acsf = ethanol(1000), fa.ACSF.smith(["H", "C", "O"])
    fit = partial(fa.fit, acsf, training, "E", "F", **ETHANOL_SETTINGS)
    yield "A model of 1,000 frames of ethanol", fit
    yield "Its forces on 10,000 frames", partial(fit().predict, test[np.arange(10_000) % 1000])


def fastest(run, outputs):
    times = []
    while len(times) < 3 and sum(times) < _ONCE_IS_ENOUGH:
        outputs.mkdir()
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
        shutil.rmtree(outputs)
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=["memory", "files", "comparing", "models"])
    parser.add_argument("--folder", default=inputs.DATA, help="where jobs write")
    parser.add_argument("--molecules", type=int, default=1_000_000, help="in the jobs' input")
    parser.add_argument("--threads", type=int, nargs="+", help="by default the powers of two")
    arguments = parser.parse_args()
    counts = arguments.threads or [1 << i for i in range(1, default_threads()[0].bit_length())]
    print(f"{processor()}\n\n| Job | One thread | {' | '.join(map(str, counts))} |")
    print("|---" * (2 + len(counts)) + "|")
    with tempfile.TemporaryDirectory(dir=arguments.folder) as name:
        folder = Path(name)
        groups = {
            "memory": in_memory(),
            "files": to_files(folder, arguments.molecules),
            "comparing": comparing(),
            "models": modelling(),
        }
        for job, run in (each for group in arguments.groups for each in groups[group]):
            # The most threads go first and twice, so that no timed run compiles.
            order = counts[-1], *reversed(counts), 1
            times = {n: fastest(partial(run, threads=n), folder / "out") for n in order}
            gains = " | ".join(f"{times[1] / times[n]:.1f}×" for n in counts)
            print(f"| {job} | {duration(times[1])} | {gains} |", flush=True)


if __name__ == "__main__":
    main()
