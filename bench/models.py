"""Fitting and predicting. Every error is on structures that no fit saw.

The ethanol frames are consecutive steps of one trajectory, and are split at random.
"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

import fastacsf as fa

from .harness import Row, case, command, job_case, seconds
from .inputs import QM9_SPECIES, public, qm9_file

KCAL_PER_HARTREE = 627.509
ETHANOL_SETTINGS = {"basis": 3000, "gamma": 0.002, "regularization": 1e-9}
TWO_THREADS = os.environ | {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}


def timed(run):
    start = time.perf_counter()
    return run(), time.perf_counter() - start


def shuffled(structures):
    return structures[np.random.default_rng(2027).permutation(len(structures))]


def ethanol(count):
    with np.load(public("md17_ethanol_2000.npz")) as file:
        z, positions, energies, forces = (file[name] for name in "zREF")
    frames = fa.Structures(
        np.tile(z, len(positions)),
        positions.reshape(-1, 3),
        np.arange(len(positions) + 1) * len(z),
        properties={"E": energies[:, 0]},
        atom_properties={"F": forces.reshape(-1, 3)},
    )
    return shuffled(frames)[:count], shuffled(frames)[-count:]


def labelled_qm9():
    qm9 = shuffled(fa.read(qm9_file(), keep="U0"))
    return qm9.replace(properties={"U0": KCAL_PER_HARTREE * qm9.properties["U0"]})


def calibration(model, test):
    result = model.predict(test)
    errors, stated = abs(result.energy - test.properties[model.targets.energy]), result.uncertainty
    fifths = np.array_split(errors[np.argsort(stated)], 5)
    means = ", ".join(f"{fifth.mean():.2f}" for fifth in fifths)
    return (
        f"{(errors < stated).mean():.0%} within 1σ, {(errors < 2 * stated).mean():.0%} within 2σ; "
        f"rank correlation {spearmanr(errors, stated)[0]:.2f}; mean error by fifth of σ {means}"
    )


@case
def ethanol_default(count=1000):
    (training, test), acsf = ethanol(count), fa.ACSF.smith(["H", "C", "O"])
    fa.fit(acsf, training[:10], "E", "F", basis=10)  # compiles
    model, took = timed(lambda: fa.fit(acsf, training, "E", "F"))
    note = f"{model.errors(test)['forces'].mae:.3f} kcal/mol/Å"
    job = f"Ethanol, {count:,} frames, default settings"
    yield Row(job, "fit", "", took, floor="0.26 kcal/mol/Å", note=note)


@case
def ethanol_beside_kernelforge(count=1000):
    from kernelforge.models import LocalRFFModel

    def as_lists(frames):
        numbers = frames.numbers.astype(np.int32).reshape(-1, 9)
        return list(frames.positions.reshape(-1, 9, 3).copy()), list(numbers)

    (training, test), acsf = ethanol(count), fa.ACSF.smith(["H", "C", "O"])
    fa.fit(acsf, training[:10], "E", "F", basis=10)  # compiles
    model, ours = timed(lambda: fa.fit(acsf, training, "E", "F", **ETHANOL_SETTINGS))
    peer, forces = LocalRFFModel(elements=[1, 6, 8]), training.atom_properties["F"]
    labels = training.properties["E"], list(forces.reshape(-1, 9, 3))
    _, theirs = timed(lambda: peer.fit(*as_lists(training), *labels))
    (_, predicted), theirs_each = timed(lambda: peer.predict(*as_lists(test)))
    their_error = abs(np.ravel(predicted) - test.atom_properties["F"].ravel()).mean()
    note = f"{model.errors(test)['forces'].mae:.3f} kcal/mol/Å against {their_error:.3f}"
    job = f"Ethanol, {count:,} frames, fixed settings"
    yield Row(job, "fit", "", ours, ("kernelforge", theirs), floor="5×", note=note)
    each, peer_each = seconds(lambda: model.predict(test)) / count, theirs_each / count
    job = "Ethanol, energies and forces"
    yield Row(job, "predict", "frame", each, ("kernelforge", peer_each), floor="40×")


def fit_command(batches):
    """The model that the command fits to a file of these batches, with its time and memory."""
    with tempfile.TemporaryDirectory() as folder:
        data, model = Path(folder, "training.xyz"), Path(folder, "model.h5")
        fa.write(data, batches)
        arguments = data, "-o", model, "--energy", "U0", "--species", ",".join(QM9_SPECIES)
        took, memory = command("fit", *arguments, environment=TWO_THREADS)
        return fa.load_model(model), took, memory


@job_case
def qm9_model(count=110_000, tested=10_000):
    qm9 = labelled_qm9()
    (model, took, memory), test = fit_command(qm9[:count]), qm9[-tested:]
    error = model.errors(test)["energy"].mae
    note = f"{error:.3f} kcal/mol; {memory / 1e9:.1f} GB; {calibration(model, test)}"
    job = f"QM9, {count:,} molecules, default settings, two threads"
    yield Row(job, "command", "", took, floor="0.55 kcal/mol, 600 s, 6 GB", note=note)


@job_case
def million_model(count=1_000_000):
    """QM9 over and over, each copy slightly shaken. It measures time and memory, not accuracy."""
    qm9, rng = labelled_qm9(), np.random.default_rng(0)

    def copies():
        for start in range(0, count, len(qm9)):
            copy = qm9[: count - start]
            yield copy.replace(positions=rng.normal(copy.positions, 1e-3))

    _, took, memory = fit_command(copies())
    job = f"{count:,} molecules, default settings, two threads"
    yield Row(job, "command", "", took, floor="memory as for QM9", note=f"{memory / 1e9:.1f} GB")
