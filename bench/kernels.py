"""Structure kernels, on rows of unit length with the linear metric unless a job says otherwise."""

import tempfile
from dataclasses import replace
from functools import partial

import numpy as np
from dscribe import kernels as dscribe

import fastacsf as fa
from fastacsf import dscribe as drop_in

from . import inputs, peers
from .features import ANI2X, behler
from .harness import Row, agree, case, command, in_turn, job_case, seconds

REMATCH, BEST = fa.REMatchKernel(0.1, metric="linear"), fa.BestMatchKernel(metric="linear")


def unit_rows(acsf, structures):
    features = acsf.compute(structures)
    values = features.values.astype(float)
    return fa.Features(values / np.linalg.norm(values, axis=1, keepdims=True), features.offsets)


def triangle(count):
    return count * (count + 1) / 2


def product_limit(features, rows=None):
    """A dense BLAS product, per pair of structures."""
    values = features.values[:2000]
    other = values.copy()
    size = rows or len(features.values) / len(features)
    return "product", seconds(lambda: values @ other.T, 0.3) * (size / len(values)) ** 2


def kernel_row(job, kernel, features, peer, floor="5×"):
    """`peer` is a name, a call, and how many pairs that call solves."""
    name, run, pairs = peer
    *ours, theirs = in_turn(*(lambda n=n: kernel(features, threads=n) for n in (1, 2)), run)
    one, two = (took / triangle(len(features)) for took in ours)
    return Row(
        job, "Python", "pair", one, (name, theirs / pairs), product_limit(features), two, floor
    )


def by_dscribe(theirs, kernel, features, tolerance=1e-3):
    # At its default threshold DScribe stops early, and is only this close.
    rows = list(features[:30])
    agree(kernel(rows), theirs.create(rows), tolerance)
    return "DScribe", lambda: theirs.create(rows), triangle(len(rows))


def by_pot(kernel, X, Y):
    run = peers.pot(X, Y, getattr(kernel, "alpha", 0))
    agree(replace(kernel, normalize=False)(X, Y), run(), 1e-6)
    return "POT", run, len(X) * len(Y)


@case
def molecules():
    features = unit_rows(behler(), inputs.qm9_sample(600))
    peer = by_dscribe(dscribe.REMatchKernel(0.1), REMATCH, features)
    yield kernel_row("REMatch, α = 0.1, QM9", REMATCH, features, peer, "50×")
    agree(REMATCH(features[:200]), (run := peers.batched_sinkhorn(features[:200], 0.1))(), 1e-5)
    yield kernel_row("The same", REMATCH, features, ("batched PyTorch", run, triangle(200)), "4×")
    rows = list(features)
    ours, theirs = in_turn(lambda: drop_in.REMatchKernel(0.1).create(rows), peer[1])
    ours, theirs = ours / triangle(len(rows)), ("DScribe", theirs / peer[2])
    yield Row("The same", "drop-in", "pair", ours, theirs, floor="5×")

    sharp = replace(REMATCH, alpha=0.01)
    peer = by_dscribe(dscribe.REMatchKernel(0.01), sharp, features, 1e-2)
    yield kernel_row("REMatch, α = 0.01, QM9", sharp, features[:300], peer, "20×")
    yield kernel_row(
        "Best match, QM9", BEST, features[:300], by_pot(BEST, features[:20], features[20:50]), "8×"
    )
    gaussian = fa.AverageKernel(metric="rbf", gamma=1.0)
    peer = by_dscribe(dscribe.AverageKernel("rbf", gamma=1.0), gaussian, features, 1e-10)
    yield kernel_row("Average, Gaussian metric, QM9", gaussian, features, peer, "70×")

    many, linear = unit_rows(behler(), inputs.qm9_sample(8000)), fa.AverageKernel(metric="linear")
    row = kernel_row(
        "Average, linear metric, QM9",
        linear,
        many,
        by_dscribe(dscribe.AverageKernel("linear"), linear, many, 1e-10),
    )
    means = many.pool()
    yield replace(
        row,
        limit=("product of means", seconds(lambda: means @ means.T) / triangle(len(many))),
        floor="one product",
    )

    rows, theirs = list(many[:300]), dscribe.REMatchKernel(0.1)
    one, two, peer = in_turn(
        *(lambda n=n: REMATCH(many[:1], many, n) for n in (1, 2)),
        lambda: theirs.create(rows[:1], rows),
    )
    one, two, peer = one / len(many), two / len(many), ("DScribe", peer / len(rows))
    yield Row("REMatch, one against 8,000", "Python", "pair", one, peer, None, two, "5×")


@case
def other_widths():
    narrow = fa.ACSF(inputs.QM9_SPECIES, [fa.Radial(5.0, 1.0, [1, 2, 3])], "float64")
    for acsf in (narrow, ANI2X):
        features = unit_rows(acsf, inputs.qm9_sample(500))
        peer = by_dscribe(dscribe.REMatchKernel(0.1), REMATCH, features)
        yield kernel_row(f"REMatch, {acsf.n_features:,} columns, QM9", REMATCH, features, peer)


@case
def large_structures():
    for repeats, count in (((4, 4, 4), 12), ((7, 7, 7), 4)):
        # Two sizes, since equal ones are an easier problem for some solvers.
        boxes = [
            inputs.water(*repeats, seed=seed)[: -3 * (seed % 2) or None]
            for seed in range(2 * count)
        ]
        features = unit_rows(behler(["H", "O"]), boxes)
        X, Y = features[:count], features[count:]
        for name, kernel in (
            ("Best match", BEST),
            ("REMatch, α = 0.1", REMATCH),
            ("REMatch, α = 0.01", replace(REMATCH, alpha=0.01)),
        ):
            raw = replace(kernel, normalize=False)
            _, run, pairs = by_pot(kernel, X[:2], Y[:2])
            *ours, theirs = in_turn(*(partial(raw, X, Y, n) for n in (1, 2)), run)
            one, two = (took / count**2 for took in ours)
            peer, job = ("POT", theirs / pairs), f"{name}, {len(boxes[0]):,} atoms"
            yield Row(job, "Python", "pair", one, peer, product_limit(features), two, "5×")


@job_case
def large_matrix():
    with tempfile.TemporaryDirectory(dir=inputs.DATA) as folder:
        fa.featurize(inputs.qm9_sample(10_000), f"{folder}/f.h5", behler())
        elapsed, peak = command("kernel", f"{folder}/f.h5", "-o", f"{folder}/k.h5", "--threads", 2)
    yield Row(
        "REMatch, 10,000 × 10,000 of QM9, two threads",
        "CLI",
        "",
        elapsed,
        note=f"{peak / 1e6:.0f} MB",
    )
