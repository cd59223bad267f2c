"""Symmetry functions and their derivatives, through every interface."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial

import numpy as np
from ase.build import bulk, molecule

import fastacsf as fa
from fastacsf.acsf.plan.moments import NONE
from fastacsf.acsf.presets import BEHLER_GRID

from . import inputs, peers
from .harness import Row, agree, case, in_turn, seconds

BEHLER = {name: BEHLER_GRID[name] for name in ("g2", "g4")}
ANI2X = fa.ACSF.ani2x()


def behler(species=inputs.QM9_SPECIES, cutoff=6.0):
    return fa.ACSF.behler(species, cutoff, **BEHLER, dtype="float64")


def beside(compute, expected, candidates, tolerance):
    """Seconds a row: ours on one thread and on two, and the least among a peer's settings."""
    sizes = [len(expected)] * 2
    for run, rows in candidates:
        theirs = rows(run())
        agree(expected[: len(theirs)], theirs, tolerance)
        sizes.append(len(theirs))
    runs = partial(compute, 1), partial(compute, 2), *(run for run, _ in candidates)
    one, two, *others = np.divide(in_turn(*runs), sizes)
    return one, two, min(others, default=None)


def values_row(job, acsf, images, peer=None, candidates=(), floor="5×", tolerance=1e-10):
    structures = images if isinstance(images, fa.Structures) else fa.Structures.from_ase(images)
    out = acsf.compute(structures).values
    one, two, theirs = beside(
        lambda n: acsf.compute(structures, out=out, threads=n), out, candidates, tolerance
    )
    fill = ("fill", seconds(lambda: out.fill(0), 0.3) / len(out))
    return Row(
        job, "Python", "atom", one, peer and (peer, theirs), fill, two, floor if peer else ""
    )


def ani_row(job, images, acsf=ANI2X, floor="5×", sample=640, settings=({"batch": 128},)):
    some = images[:sample].to_ase() if isinstance(images, fa.Structures) else images[:sample]
    candidates = [peers.torchani(acsf, some, **each) for each in settings]
    # TorchANI subtracts float32 coordinates, which costs it digits in large structures.
    return values_row(job, acsf, images, "TorchANI", candidates, floor, 2e-4)


ONE_BY_ONE = ({"batch": 1}, {"batch": 1, "neighborlist": "cell_list"})


@case
def ani_qm9():
    yield ani_row(
        "ANI-2x, QM9",
        inputs.qm9_sample(10_000),
        floor="19×",
        sample=1280,
        settings=({"batch": 64}, {"batch": 128}),
    )


@case
def ani_molecules():
    batches = ({"batch": 8}, {"batch": 32}, {"batch": 128})
    yield ani_row(
        "ANI-2x, drug-sized molecules",
        inputs.drugs(2000),
        floor="20×",
        sample=256,
        settings=batches,
    )
    yield ani_row(
        "ANI-2x, peptides of 55 to 290 atoms",
        inputs.peptides(500),
        sample=40,
        settings=({"batch": 1}, {"batch": 5}),
    )
    mixed = [
        inputs.water(9, 9, 9),
        *inputs.qm9_sample(100).to_ase(),
        *inputs.peptides(10),
        molecule("H2O"),
    ]
    yield ani_row(
        "ANI-2x, 3 to 2,187 atoms in one batch",
        mixed * 10,
        sample=len(mixed),
        settings=ONE_BY_ONE[1:],
    )


@case
def ani_protein():
    protein = fa.read(inputs.public("1hz5.pdb"))
    yield ani_row("ANI-2x, a protein of 973 atoms", protein, settings=ONE_BY_ONE)


@case
def ani_periodic():
    for repeats in ((6, 6, 10), (12, 12, 20)):
        box = inputs.water(*repeats)
        yield ani_row(
            f"ANI-2x, water, {len(box):,} atoms", [box], floor="25×", settings=ONE_BY_ONE[1:]
        )
    yield ani_row(
        "ANI-2x, 5,000 cells of 2 to 4 atoms",
        inputs.tiny_cells(5000),
        sample=100,
        settings=ONE_BY_ONE[:1],
    )


@case
def million_atoms():
    small, large = (values_row("", ANI2X, [inputs.water(n, n, n)]) for n in (15, 70))
    note = f"{large.ours / small.ours:.2f}× that of 10,125 atoms"
    yield replace(large, job="ANI-2x, water, 1,029,000 atoms", note=note, floor="at most 1.3×")


@case
def other_grids():
    radial, angular = ANI2X.terms
    odd = [
        replace(radial, shifts=np.linspace(0.8, 4.8, 13), eta=11),
        replace(angular, shifts=np.linspace(0.8, 3.2, 5), angles=[0.5, 1.6, 2.6], zeta=3.7),
    ]
    sample = inputs.qm9_sample(5000)
    yield ani_row("13 + 5 × 3 grid, ζ = 3.7, QM9", sample, fa.ACSF(inputs.QM9_SPECIES, odd))
    yield ani_row("ANI-2x, float64, QM9", sample, fa.ACSF.ani2x("float64"))
    for count in (1, 4, 20):
        acsf = fa.ACSF(range(21, 21 + count), fa.ACSF.ani1x().terms)
        box = inputs.alloy(acsf.species, 8)
        yield ani_row(
            f"ANI-1x grid, alloy of {count} species", [box], acsf, settings=ONE_BY_ONE[1:]
        )


@case
def other_families():
    sample = inputs.qm9_sample(5000)
    some = sample[:500].to_ase()
    acsf = fa.ACSF.qml(inputs.QM9_SPECIES, dtype="float64")
    yield values_row("QML ACSF, QM9", acsf, sample, "qmllib", [peers.qmllib(acsf, some)], "15×")
    yield values_row(
        "Behler set, QM9",
        behler(),
        sample,
        "DScribe",
        [peers.dscribe(behler(), some, **BEHLER)],
        "50×",
    )
    acsf = fa.ACSF.fchl19(inputs.QM9_SPECIES, dtype="float64")
    yield values_row("FCHL19, QM9", acsf, sample, "kernelforge", [peers.kernelforge(acsf, some)])
    for cutoff in (6, 8):
        acsf, box = behler(["Ni", "Cu"], cutoff), [inputs.alloy(["Ni", "Cu"], 3)]
        yield values_row(
            f"Behler set, dense metal, {cutoff} Å",
            acsf,
            box * 10,
            "DScribe",
            [peers.dscribe(acsf, box, **BEHLER)],
        )


@case
def n2p2():
    folder = inputs.public("n2p2_water")
    if python := os.environ.get("N2P2_PYTHON"):
        acsf = fa.ACSF.from_n2p2(folder / "input.nn", "bohr", dtype="float64")
        box = fa.read(folder / "input.data", length_unit="bohr")[0]
        elapsed, rows = json.loads(
            subprocess.check_output([python, inputs.ROOT / "bench/n2p2_peer.py", folder])
        )
        agree(
            acsf.compute(box).values,
            np.array([np.pad(r, (0, acsf.n_features - len(r))) for r in rows]),
            1e-10,
        )
        yield replace(
            values_row("n2p2's water set-up", acsf, box),
            peer=("n2p2", elapsed / len(rows)),
            floor="12×",
        )


_RELEASED = """
import pickle, sys, timeit, fastacsf as fa
config, images = pickle.load(sys.stdin.buffer)
acsf, structures = fa.ACSF.from_json(config), fa.Structures.from_ase(images)
out = acsf.compute(structures).values
times = timeit.repeat(lambda: acsf.compute(structures, out=out, threads=1), number=1, repeat=20)
pickle.dump((out, min(times)), sys.stdout.buffer)
"""


def released_row(job, acsf, images):
    """Against the checkout that FASTACSF_RELEASED names, if it names one."""
    row = values_row(job, acsf, images)
    if not (released := os.environ.get("FASTACSF_RELEASED")):
        return row
    with tempfile.TemporaryDirectory() as elsewhere:
        printed = subprocess.check_output(
            [sys.executable, "-c", _RELEASED],
            input=pickle.dumps((acsf.to_json(), images)),
            env=os.environ | {"PYTHONPATH": released},
            cwd=elsewhere,
        )
    theirs, elapsed = pickle.loads(printed)
    agree(acsf.compute(images).values, theirs, 1e-5 if acsf.dtype == "float32" else 1e-11)
    return replace(row, peer=("released", elapsed / len(theirs)), floor="1.5×")


@case
def dense_systems(repeats=6):
    metal, folder = [inputs.alloy(["Ni", "Cu"], repeats)], inputs.public("n2p2_water")
    for dtype in ("float32", "float64"):
        for cutoff in (6, 8):
            acsf = fa.ACSF.behler(["Ni", "Cu"], cutoff, **BEHLER, dtype=dtype)
            yield released_row(f"Behler set, metal, {cutoff} Å, {dtype}", acsf, metal)
        acsf = fa.ACSF.from_n2p2(folder / "input.nn", "bohr", dtype=dtype)
        box = fa.read(folder / "input.data", length_unit="bohr")[0].to_ase()
        yield released_row(f"n2p2's water set-up, {dtype}", acsf, box)


def on_triples(acsf):
    """The same descriptor, with no group allowed its moments."""
    other = fa.ACSF(acsf.species, acsf.terms, acsf.dtype, acsf.pair_order)
    other.engine.plan.triple_stages[0].shortcut.groups["degree"] = NONE
    return other


@case
def moments(repeats=5):
    species = ["Ni", "Cu"]
    metal = fa.Structures.from_ase([inputs.alloy(species, repeats)])
    for dtype, tolerance in (("float32", 1e-5), ("float64", 1e-11)):
        descriptors = {
            "G5": fa.ACSF.behler(species, 8, BEHLER["g2"], g5=BEHLER["g4"], dtype=dtype),
            "Chebyshev": fa.ACSF.chebyshev(species, angular_Rc=8, dtype=dtype),
        }
        for name, acsf in descriptors.items():
            slow = on_triples(acsf)
            triples = (lambda slow=slow: slow.compute(metal, threads=1), lambda rows: rows.values)
            job = f"{name}, metal, 8 Å, {dtype}"
            yield values_row(job, acsf, metal, "triples", [triples], "5×", tolerance)


@case
def values_and_gradients():
    import torch

    from fastacsf.torch import SymmetryFunctions

    sample = inputs.qm9_sample(3000)
    atoms, row = len(sample.numbers), np.cos(np.arange(ANI2X.n_features, dtype="f4"))
    cotangent, out = np.tile(row, (atoms, 1)), ANI2X.compute(sample).values
    candidates = [peers.torchani(ANI2X, sample[:640].to_ase(), n, cotangent=row) for n in (64, 128)]

    def both(threads):
        return ANI2X.compute(sample, out=out, threads=threads), ANI2X.vjp(
            sample, cotangent, threads
        )

    one, two, theirs = beside(both, ANI2X.vjp(sample, cotangent).positions, candidates, 5e-4)
    peer = "TorchANI", theirs
    yield Row("ANI-2x values and VJP, QM9", "Python", "atom", one, peer, None, two, "12×")

    batch, module = sample[:128], SymmetryFunctions(ANI2X)
    positions = torch.tensor(batch.positions, dtype=torch.float32, requires_grad=True)
    weights = torch.tensor(cotangent[: len(positions)])
    step = seconds(
        lambda: torch.autograd.grad(
            module(batch.numbers, positions, batch.offsets), positions, weights
        )
    )
    yield Row(
        "The same, 128 molecules a call", "PyTorch", "atom", step / len(positions), peer, floor="5×"
    )


@case
def fronts():
    from dscribe.descriptors import ACSF as Theirs

    from fastacsf.dscribe import ACSF as Ours
    from fastacsf.sklearn import ACSFTransformer

    images = inputs.qm9_sample(500).to_ase()
    atoms, one = sum(map(len, images)), next(image for image in images if len(image) == 18)
    peer = "TorchANI", seconds(peers.torchani(ANI2X, [one])[0])
    yield Row(
        "ANI-2x, one `Atoms` of 18 atoms",
        "Python",
        "call",
        seconds(lambda: ANI2X.compute(one)),
        peer,
        floor="100 µs",
    )

    pair = [
        kind(6.0, BEHLER["g2"], None, BEHLER["g4"], species=inputs.QM9_SPECIES)
        for kind in (Ours, Theirs)
    ]
    for job, call, count, tolerance, floor in [
        ("Behler set, a list of QM9", lambda d: d.create(images), atoms, 1e-10, "30×"),
        (
            "Behler set, one molecule a call",
            lambda d: [d.create(image) for image in images],
            atoms,
            1e-10,
            "10×",
        ),
        (
            "Behler set, derivatives",
            lambda d: d.derivatives(one, attach=True)[0],
            len(one),
            1e-5,
            "5×",
        ),
    ]:
        agree(*(np.concatenate(call(each)) for each in pair), tolerance)
        ours, theirs = np.divide(in_turn(*(partial(call, each) for each in pair)), count)
        yield Row(job, "drop-in", "atom", ours, ("DScribe", theirs), floor=floor)

    def pooled_by_dscribe():
        return np.array([rows.mean(axis=0) for rows in pair[1].create(images)])

    transformer = ACSFTransformer(behler(), threads=1).fit(images)
    agree(transformer.transform(images), pooled_by_dscribe(), 1e-10)
    ours, theirs = in_turn(lambda: transformer.transform(images), pooled_by_dscribe)
    yield Row(
        "Behler set, pooled, QM9",
        "scikit-learn",
        "atom",
        ours / atoms,
        ("DScribe", theirs / atoms),
        floor="5×",
    )


def sparse_row(job, acsf, structures, limit, floor):
    """`limit` is the name of what it is measured against, and a call that runs that."""
    rows, atoms = acsf.compute(structures, sparse=True), len(structures.numbers)
    ours = (lambda n=n: acsf.compute(structures, threads=n, sparse=True) for n in (1, 2))
    one, two, other = (time / atoms for time in in_turn(*ours, limit[1]))
    against = limit[0], other
    note = f"{rows.nbytes / atoms:,.0f} bytes an atom, of {acsf.n_features * 4:,}"
    return Row(job, "Python", "atom", one, None, against, two, floor, note)


@case
def sparse_qm9(count=10_000):
    structures = inputs.qm9_sample(count)
    out = ANI2X.compute(structures).values
    assert np.array_equal(ANI2X.compute(structures, sparse=True).values, out)
    dense = "dense", lambda: ANI2X.compute(structures, out=out, threads=1)
    yield sparse_row("Sparse ANI-2x, QM9", ANI2X, structures, dense, "1× dense")

    some = structures[::20]
    atoms, held = len(some.numbers), ANI2X.jacobian(some, sparse=True)
    whole = ANI2X.jacobian(some)
    assert np.array_equal(held.dense(0), whole.dense(0))
    times = [
        seconds(lambda flag=flag: ANI2X.jacobian(some, threads=1, sparse=flag)) / atoms
        for flag in (True, False)
    ]
    note = f"{held.nbytes / whole.nbytes:.3f} of the dense bytes"
    job = "Sparse Jacobian of ANI-2x, QM9"
    yield Row(job, "Python", "atom", times[0], limit=("dense", times[1]), note=note)


@case
def sparse_elements(count=1000):
    """The same crystals, with 2 to 4 of 89 elements in each, and with 2 to 4 of only 4."""
    rng, few, many = np.random.default_rng(0), [], []
    for _ in range(count):
        atoms = bulk("Cu", cubic=True, a=4.2).repeat((2, 2, 1))
        atoms.rattle(0.1, rng=rng)
        kinds = rng.integers(rng.integers(2, 5), size=len(atoms))
        for images, n_elements in ((few, 4), (many, 89)):
            atoms.numbers = 1 + rng.permutation(n_elements)[kinds]
            images.append(atoms.copy())
    small, batch = fa.ACSF.smith(range(1, 5)), fa.Structures.from_ase(few)
    four = "4 species", lambda: small.compute(batch, threads=1, sparse=True)
    large, crystals = fa.ACSF.smith(range(1, 90)), fa.Structures.from_ase(many)
    yield sparse_row("Sparse Smith, 89 elements", large, crystals, four, "2× 4 species")
