"""Selection, duplicates and neighbours. `python -m bench.search qm9 --size 20000` runs a part.

The released version solved every pair, so its time is extrapolated from a sample of pairs. It runs
from the checkout that FASTACSF_RELEASED names, or else today's matrix stands in for it.
"""

import argparse
import os
import pickle
import resource
import subprocess
import sys
import tempfile
import time

import numpy as np
from ase import Atoms
from ase.build import bulk
from scipy.spatial.transform import Rotation

import fastacsf as fa

from . import inputs
from .harness import Row, case, in_turn, job_case

ANI2X = fa.ACSF.ani2x()
REMATCH, BEST, AVERAGE = fa.REMatchKernel(), fa.BestMatchKernel(), fa.AverageKernel()

_SAMPLED = """
import pickle, sys, time, fastacsf as fa
rows = fa.Features(*pickle.load(sys.stdin.buffer))
def per_pair(run, pairs):
    run()
    start = time.perf_counter()
    run()
    return (time.perf_counter() - start) / pairs
few, rematch = rows[:400], fa.REMatchKernel()
print(
    per_pair(lambda: fa.farthest_points(rematch, rows, 11, threads=1), 10 * len(rows)),
    per_pair(lambda: fa.BestMatchKernel()(few, threads=1), len(few) * (len(few) + 1) / 2),
    per_pair(lambda: rematch(few, threads=1), len(few) * (len(few) + 1) / 2),
)
"""
# Today's selection solves few pairs, so a row of the matrix stands in for the released one's step.
_STAND_IN = _SAMPLED.replace(
    "fa.farthest_points(rematch, rows, 11, threads=1)", "rematch(rows[:10], rows, 1)"
)


def brute_force(structures):
    """A name, and seconds for a pair in farthest points, best match and REMatch."""
    released = os.environ.get("FASTACSF_RELEASED")
    rows = ANI2X.compute(structures[:: max(1, len(structures) // 5000)])
    with tempfile.TemporaryDirectory() as elsewhere:
        done = subprocess.run(
            [sys.executable, "-c", _SAMPLED if released else _STAND_IN],
            input=pickle.dumps((rows.values, rows.offsets)),
            env=os.environ | {"PYTHONPATH": released or str(inputs.ROOT)},
            cwd=elsewhere,
            stdout=subprocess.PIPE,
            check=True,
        )
    return "released" if released else "all pairs", *map(float, done.stdout.split())


def once(search, rows):
    """After a small run that compiles. Gives the time and the result."""
    search(rows[:60])
    start = time.perf_counter()
    found = search(rows)
    return time.perf_counter() - start, found


def peak():
    return f"peak so far {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB"


def three_searches(name, structures, count=5000, floors=("", "", ""), threads=1):
    rows, size = ANI2X.lazy(structures, threads=threads), len(structures)
    peer, selecting, best, rematch = brute_force(structures)
    name, count, pairs = f"{size:,} {name}", min(count, size // 4), size * (size - 1) / 2
    if threads > 1:
        name, pairs, selecting = f"{name}, {threads} threads", pairs / threads, selecting / threads

    ours, _ = once(
        lambda X: fa.farthest_points(REMATCH, X, min(count, len(X)), threads=threads), rows
    )
    theirs = peer, selecting * count * size
    job = f"{count:,} farthest points by REMatch, of {name}"
    yield Row(job, "Python", "", ours, theirs, floor=floors[0], note=peak())

    ours, found = once(
        lambda X: fa.near_duplicates(BEST, X, threshold=0.9999, threads=threads), rows
    )
    job, note = f"Best-match duplicates at 0.9999, in {name}", f"{len(found.indices):,} pairs"
    yield Row(
        job, "Python", "", ours, (peer, best * pairs), floor=floors[1], note=f"{note}, {peak()}"
    )

    ours, found = once(lambda X: fa.nearest(REMATCH, X, k=10, shortlist=200, threads=threads), rows)
    job, note = f"10 nearest by REMatch, shortlist 200, in {name}", f"recall {found.recall:.3f}"
    yield Row(
        job, "Python", "", ours, (peer, rematch * pairs), floor=floors[2], note=f"{note}, {peak()}"
    )


@job_case
def search_qm9(size=130_831, threads=1):
    yield from three_searches(
        "of QM9", inputs.qm9_sample(size), 5000, ("30×", "500×", "80×"), threads
    )


@job_case
def search_million(size=1_000_000, threads=2):
    structures = fa.read(inputs.repeated_qm9_file(size))
    inputs.qm9.cache_clear()
    yield from three_searches("rattled molecules", structures, threads=threads)


@case
def search_frames(size=2000, threads=1):
    frames = fa.read(inputs.public("md17_ethanol_2000.npz"))[:size]
    yield from three_searches("MD frames", frames, 200, threads=threads)


def numpy_loop(vectors, count):
    units = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
    closest, chosen = np.full(len(units), -np.inf, np.float32), [0]
    while len(chosen) < count:
        np.maximum(closest, units @ units[chosen[-1]], out=closest)
        chosen.append(int(closest.argmin()))
    return chosen


@case
def search_by_vectors(size=20_000, threads=1):
    from skmatter.sample_selection import FPS
    from threadpoolctl import threadpool_limits

    rows, count = ANI2X.compute(inputs.qm9_sample(size)), min(1000, size // 4)
    few, kernel = rows[: size // 18], fa.AverageKernel(metric="linear")
    for job, X, vectors in (
        (f"the average kernel, of {size:,} of QM9", rows, rows.pool()),
        (f"atom, of {len(few.values):,}", fa.Environments(few), few.values),
    ):
        units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        with threadpool_limits(threads):
            ours, loop, theirs = in_turn(
                lambda X=X: fa.farthest_points(kernel, X, count, threads=threads),
                lambda v=vectors: numpy_loop(v, count),
                lambda u=units: FPS(n_to_select=count, initialize=0).fit(u),
                most=2,
            )
        job = f"{count:,} farthest points by {job}"
        yield Row(job, "Python", "", ours, ("float32 NumPy loop", loop), floor="1×")
        yield Row("The same", "Python", "", ours, ("scikit-matter", theirs), floor="2×")


@case
def one_against_many(size=8000, threads=1):
    rows = ANI2X.compute(inputs.qm9_sample(size), sparse=True)
    for name, kernel in (("", REMATCH), (", not normalised", fa.REMatchKernel(normalize=False))):
        left, right = rows[:200], rows[-200:]
        full, ours = in_turn(
            lambda k=kernel, X=left, Y=right: k(X, Y, threads),
            lambda k=kernel: k(rows[:1], rows, threads),
        )
        full, ours = full / len(left) ** 2, ours / size
        job = f"REMatch, one against {size:,} sparse{name}"
        yield Row(job, "Python", "pair", ours, limit=("a full matrix", full))


def hexanes():
    from rdkit import Chem
    from rdkit.Chem import AllChem, rdMolTransforms

    built = Chem.AddHs(Chem.MolFromSmiles("CCCCCC"))
    AllChem.EmbedMolecule(built, randomSeed=1)
    angles = {"t": 180.0, "g": 60.0, "G": -60.0}
    for name in ("ttt", "gtt", "tgt", "ggt", "gtg", "gtG", "ggg"):
        for at, letter in enumerate(name):
            rdMolTransforms.SetDihedralDeg(built.GetConformer(), *range(at, at + 4), angles[letter])
        AllChem.MMFFOptimizeMolecule(built, maxIters=2000)
        yield Atoms(
            [atom.GetAtomicNum() for atom in built.GetAtoms()], built.GetConformer().GetPositions()
        )


def thresholds():
    """Prints 1 − K of best match for copies, polymorphs, conformers and distinct molecules."""
    sample, rng = fa.read(inputs.ROOT / "examples/qm9_sample.xyz"), np.random.default_rng(0)
    turned = Rotation.random(random_state=1).apply(sample.positions.copy())
    copies = {"rounded to 0.001 Å": turned.round(3)}
    copies |= {f"noise of {s} Å": turned + rng.normal(0, s, turned.shape) for s in (0.001, 0.01)}
    sets = {
        "diamond, lonsdaleite": [bulk("CC", "zincblende", 3.567), bulk("CC", "wurtzite", 2.5222)],
        "hexane": list(hexanes()),
        "QM9": sample,
    }

    def report(*names, values):
        print(
            *names,
            "least, median, most:",
            *(f"{x:.1e}" for x in np.quantile(1 - values, [0, 0.5, 1])),
        )

    for name, acsf in (("Smith form", fa.ACSF.smith(inputs.QM9_SPECIES)), ("ANI-2x", ANI2X)):
        for how, positions in copies.items():
            parts = (np.split(each, sample.offsets[1:-1]) for each in (sample.numbers, positions))
            moved = acsf.compute(list(map(Atoms, *parts)))
            report(name, how, values=np.diag(BEST(acsf.compute(sample), moved)))
        for what, structures in sets.items():
            matrix = BEST(acsf.compute(structures))
            report(name, what, values=matrix[np.triu_indices(len(matrix), 1)])
    copper = fa.ACSF.smith(["Cu"]).compute([bulk("Cu", "fcc", 3.615), bulk("Cu", "hcp", 2.556)])
    report("Smith form", "fcc, hcp", values=BEST(copper)[0, 1])


if __name__ == "__main__":
    cases = {
        "qm9": search_qm9,
        "million": search_million,
        "frames": search_frames,
        "vectors": search_by_vectors,
        "one": one_against_many,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=[*cases, "thresholds"])
    parser.add_argument("--size", type=int, default=argparse.SUPPRESS)
    parser.add_argument("--threads", type=int, default=argparse.SUPPRESS)
    given = vars(parser.parse_args())
    if (chosen := given.pop("case")) == "thresholds":
        thresholds()
    else:
        print(Row.HEADER)
        for row in cases[chosen](**given):
            print(row, flush=True)
