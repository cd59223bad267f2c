"""Choosing functions and checking ranges. Every error is on structures that no fit saw.

`python -m bench.design` prints the force errors that are tabled in docs/design.md.
"""

import numpy as np
from ase.build import bulk
from ase.calculators.emt import EMT

import fastacsf as fa

from .harness import Row, case, seconds
from .inputs import qm9_file
from .models import ethanol

COUNTS = (16, 48)
RANDOM_CHOICES = 5
BASIS = 400


def alloy(count, seed):
    """Shaken and strained fcc cells of 32 atoms, each Cu, Ag or Au at random, labelled by EMT."""
    random, images, forces = np.random.default_rng(seed), [], []
    for _ in range(count):
        atoms = bulk("Cu", a=random.uniform(3.85, 4.05), cubic=True) * 2
        atoms.symbols = random.choice(["Cu", "Ag", "Au"], len(atoms))
        atoms.rattle(0.12, rng=random)
        images.append(atoms)
        forces.append(EMT().get_forces(atoms))
    return fa.Structures.from_ase(images).replace(atom_properties={"F": 1000 * np.vstack(forces)})


def random_choice(grid, count, seed):
    """For each central element, `count` of its functions that are not empty."""
    random, chosen = np.random.default_rng(seed), {}
    for center in grid.species:
        width = sum(term.center == center for term in grid.terms)
        chosen[center] = np.sort(random.permutation(width)[:count])
    return grid.select(chosen).in_n2p2_order()


def force_errors(train, test, cutoff):
    """Rows of a label, the number of columns, and the mean absolute errors of the forces."""

    def error(acsf):
        model = fa.fit(fa.ACSF(acsf.species, acsf.terms, "float64"), train, forces="F", basis=BASIS)
        return model.errors(test)["forces"].mae

    grid = fa.ACSF.suggest(train, cutoff, None)
    yield "whole grid", grid.n_features, [error(grid)]
    for count in COUNTS:
        for method in ("cur", "fps"):
            yield method, count, [error(fa.ACSF.suggest(train, cutoff, count, method=method))]
        chosen = (random_choice(grid, count, seed) for seed in range(RANDOM_CHOICES))
        yield "random", count, sorted(map(error, chosen))


@case
def design_qm9():
    qm9 = fa.read(qm9_file())
    time = seconds(lambda: fa.ACSF.suggest(qm9, threads=1))
    yield Row("48 functions for each element of QM9", "`ACSF.suggest`", "", time)


@case
def check_qm9():
    qm9, acsf = fa.read(qm9_file(), frames="::10"), fa.ACSF.ani2x()
    statistics, rows = acsf.lazy(qm9[::2]).statistics(), acsf.lazy(qm9[1::2], threads=1)
    atoms = rows.offsets[-1]
    computing = seconds(lambda: [batch.matrix() for batch in rows.batches()]) / atoms
    time = seconds(lambda: fa.check(statistics, rows)) / atoms
    yield Row("Range check, ANI-2x, QM9", "`check`", "atom", time, limit=("the rows", computing))


def main():
    sets = {
        "ethanol, kcal/mol/Å": (*ethanol(200), 5.0),
        "CuAgAu, meV/Å": (alloy(30, seed=2), alloy(20, seed=3), 6.0),
    }
    for name, arguments in sets.items():
        for label, count, errors in force_errors(*arguments):
            listed = ", ".join(f"{error:.3g}" for error in errors)
            print(f"| {name} | {label} | {count} | {listed} |", flush=True)


if __name__ == "__main__":
    main()
