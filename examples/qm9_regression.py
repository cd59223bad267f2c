"""Fit QM9's energies, and test on a tenth that is set aside: python qm9_regression.py qm9.xyz"""

import sys

import numpy as np

import fastacsf as fa

qm9 = fa.read(sys.argv[1], keep="U0")
is_test = np.random.default_rng(0).permutation(len(qm9)) < len(qm9) // 10
model = fa.fit(fa.ACSF.fchl19(["H", "C", "N", "O", "F"]), qm9[~is_test], energy="U0")
print(f"{627.509 * model.errors(qm9[is_test])['energy'].mae:.2f} kcal/mol")
