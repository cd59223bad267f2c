"""A network for copper, trained on the forces and stresses of strained cells from ASE's EMT.

python examples/train_stress.py
"""

import argparse

import numpy as np
import torch
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.units import GPa
from torch import nn

import fastacsf as fa
from fastacsf.torch import SymmetryFunctions, forces_and_stress

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=300)
options = parser.parse_args()

torch.manual_seed(0)
rng = np.random.default_rng(0)


def labelled_cells(count):
    """Strained and rattled cells, their forces, and their stresses."""
    images = [bulk("Cu", cubic=True) for _ in range(count)]
    for atoms in images:
        atoms.set_cell(atoms.cell @ (np.eye(3) + rng.normal(0, 0.02, (3, 3))), scale_atoms=True)
        atoms.rattle(0.05, rng=rng)
        atoms.calc = EMT()
    forces = np.concatenate([atoms.get_forces() for atoms in images])
    stresses = np.array([atoms.get_stress(voigt=False) for atoms in images])
    return fa.Structures.from_ase(images), torch.tensor(forces), torch.tensor(stresses)


train, test = labelled_cells(32), labelled_cells(32)
acsf = fa.ACSF.preset("ani2x", ["Cu"])
describe = SymmetryFunctions(acsf)
mean_row = torch.tensor(acsf.compute(train[0]).values.mean(axis=0))
network = nn.Sequential(nn.Linear(acsf.n_features, 32), nn.SiLU(), nn.Linear(32, 1))


def errors(batch, true_forces, true_stresses):
    positions = torch.tensor(batch.positions, dtype=torch.float32, requires_grad=True)
    cells = torch.tensor(batch.cells, dtype=torch.float32, requires_grad=True)
    energies = network(describe(batch.numbers, positions, batch.offsets, cells) - mean_row)
    forces, stresses = forces_and_stress(
        energies, positions, cells, batch.offsets, create_graph=True
    )
    return forces - true_forces, (stresses - true_stresses) / GPa


optimizer = torch.optim.Adam(network.parameters(), 2e-2)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, options.steps)
print("step, held-out mean absolute error of the forces in eV/Å and of the stresses in GPa")
for step in range(options.steps + 1):
    if step % max(options.steps // 5, 1) == 0:
        print(step, *(f"{error.abs().mean():.3f}" for error in errors(*test)), sep=", ")
    of_forces, of_stresses = errors(*train)
    optimizer.zero_grad()
    loss = of_forces.square().mean() + 0.01 * of_stresses.square().mean()
    loss.backward(inputs=list(network.parameters()))
    optimizer.step()
    schedule.step()
