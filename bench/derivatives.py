"""What each derivative costs, as a multiple of the values of the same job."""

from functools import partial

import numpy as np

import fastacsf as fa

from . import inputs, peers
from .features import ANI2X, behler
from .harness import Row, agree, case, in_turn, seconds


def _jobs(molecules):
    sample, metal = inputs.qm9_sample(molecules), ["Ni", "Cu"]
    yield "ANI-2x, QM9", ANI2X, sample
    yield "ANI-2x, water", ANI2X, fa.Structures.from_ase([inputs.water(9, 9, 9)])
    yield "FCHL19, QM9", fa.ACSF.fchl19(inputs.QM9_SPECIES, dtype="float64"), sample[::10]
    yield "Behler set, metal", behler(metal), fa.Structures.from_ase([inputs.alloy(metal, 3)] * 5)


def _rows(job, acsf, batch):
    out = acsf.compute(batch).values
    weights = np.cos(np.arange(out.size)).reshape(out.shape).astype(out.dtype)
    moves, first = np.sin(batch.positions), batch[:1]
    centers, some = [0, 1], weights[:2]
    summed = np.einsum("caxf,cf->ax", acsf.jacobian(first, centers, sparse=True).dense(0), some)
    agree(acsf.vjp(first, some, centers=centers).positions, summed, 1e-4)

    calls = {
        "values": lambda n: acsf.compute(batch, out=out, threads=n),
        "VJP": lambda n: acsf.vjp(batch, weights, n),
        "HVP": lambda n: acsf.hvp(batch, weights, moves, threads=n),
        "sparse Jacobian": lambda n: acsf.jacobian(batch, threads=n, sparse=True),
        "with the strain": lambda n: acsf.jacobian(batch, strain=True, threads=n, sparse=True),
    }

    def per_atom(threads):
        times = in_turn(*(partial(call, threads) for call in calls.values()), budget=2)
        return {name: time / len(out) for name, time in zip(calls, times, strict=True)}

    one, two = per_atom(1), per_atom(2)
    for name, base, most in [
        ("VJP", "values", 3.5),
        ("HVP", "VJP", 3),
        ("sparse Jacobian", "values", 10),
        ("with the strain", "sparse Jacobian", 1.25),
    ]:
        limit, floor = (base, one[base]), f"{most}× {base}"
        yield Row(f"{job}: {name}", "Python", "atom", one[name], None, limit, two[name], floor)


@case
def derivative_costs(molecules=1000):
    for job in _jobs(molecules):
        yield from _rows(*job)


@case
def derivative_costs_n2p2():
    settings, frames = (inputs.public("n2p2_water") / name for name in ("input.nn", "input.data"))
    acsf = fa.ACSF.from_n2p2(settings, "bohr", dtype="float64")
    yield from _rows("n2p2's water set-up", acsf, fa.read(frames, length_unit="bohr")[:1])


@case
def qml_jacobian(molecules=500):
    acsf, sample = fa.ACSF.qml(inputs.QM9_SPECIES, dtype="float64"), inputs.qm9_sample(molecules)
    run, _ = peers.qmllib(acsf, sample.to_ase(), gradients=True)
    jacobian, atoms = acsf.jacobian(sample), len(sample.numbers)
    agree(jacobian.dense(0), run()[0][1].transpose(0, 2, 3, 1), 1e-8)
    ours = (partial(acsf.jacobian, sample, threads=n) for n in (1, 2))
    one, two, theirs = np.divide(in_turn(*ours, run), atoms)
    peer = "qmllib", theirs
    fill = "fill", seconds(lambda: np.ones(jacobian.values.size)) / atoms
    yield Row("QML Jacobian, QM9", "Python", "atom", one, peer, fill, two, "15×")
