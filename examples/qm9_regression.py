"""Kernel ridge regression of QM9 atomisation energies, as a learning curve on a held-out set.

python examples/qm9_regression.py qm9.xyz --descriptor fchl19
"""

import argparse

import numpy as np
from scipy.linalg import solve

import fastacsf as fa

KCAL_PER_HARTREE = 627.509
SPECIES = ["H", "C", "N", "O", "F"]
FREE_ATOMS = {1: -0.500273, 6: -37.846772, 7: -54.583861, 8: -75.064579, 9: -99.718730}  # QM9's U0
GAMMAS = {"smith": 0.005, "fchl19": 0.01}  # chosen on 1,400 molecules of the training set

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("xyz", help="made by scripts/build_qm9.py")
parser.add_argument("--descriptor", choices=GAMMAS, default="fchl19")
parser.add_argument("--sizes", type=int, nargs="+", default=[100, 300, 1000, 3000, 10_000])
parser.add_argument("--test", type=int, default=2000, help="the size of the held-out set")
options = parser.parse_args()

qm9 = fa.read(options.xyz, keep="U0")
qm9 = qm9[np.random.default_rng(0).permutation(len(qm9))[: options.test + max(options.sizes)]]
counts = np.array(
    [np.add.reduceat(qm9.numbers == z, qm9.offsets[:-1], dtype=float) for z in FREE_ATOMS]
).T
energies = (qm9.properties["U0"] - counts @ list(FREE_ATOMS.values())) * KCAL_PER_HARTREE

# An energy is a sum over atoms, and so is this kernel.
features = fa.ACSF.preset(options.descriptor, SPECIES, dtype="float64").compute(qm9)
kernel = fa.SumKernel(metric="rbf", gamma=GAMMAS[options.descriptor], match_species=True)
test, train = slice(options.test), slice(options.test, None)
within, across = kernel(features[train]), kernel(features[test], features[train])

print("training molecules, mean absolute error in kcal/mol")
for size in options.sizes:
    baseline = counts @ np.linalg.lstsq(counts[train][:size], energies[train][:size])[0]
    targets = (energies - baseline)[train][:size]
    weights = solve(within[:size, :size] + 1e-6 * np.eye(size), targets, assume_a="sym")
    errors = across[:, :size] @ weights + baseline[test] - energies[test]
    print(f"{size}, {abs(errors).mean():.2f}")
