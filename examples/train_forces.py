"""A network for each element, trained on energies and forces.

python examples/train_forces.py md17_ethanol.npz --energy E --forces F
"""

import argparse

import numpy as np
import torch
from ase.data import atomic_numbers
from torch import nn

import fastacsf as fa
from fastacsf.torch import SymmetryFunctions

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("path")
parser.add_argument("--energy", default="energy", help="the name of the label")
parser.add_argument("--forces", default="forces", help="the name of the label")
parser.add_argument("--epochs", type=int, default=100)
options = parser.parse_args()

torch.manual_seed(0)
rng = np.random.default_rng(0)
data = fa.read(options.path, keep=[options.energy, options.forces])
test, train = (data[half] for half in np.array_split(rng.permutation(len(data)), 2))
acsf = fa.ACSF.smith(np.unique(data.numbers), zeta=8.0, radial_eta=8.0, angular_eta=4.0)
statistics = acsf.compute(train).statistics()
energy_per_atom = (train.properties[options.energy] / train.sizes).mean()
force_scale = train.atom_properties[options.forces].std()


class Potential(nn.Module):
    def __init__(self):
        super().__init__()
        self.describe = SymmetryFunctions(acsf)
        self.networks = nn.ModuleDict(
            (
                symbol,
                nn.Sequential(
                    nn.Linear(acsf.n_features, 64),
                    nn.SiLU(),
                    nn.Linear(64, 64),
                    nn.SiLU(),
                    nn.Linear(64, 1),
                ),
            )
            for symbol in statistics.count
        )

    def forward(self, batch):
        """Each structure's energy, less the mean per atom, and each atom's force."""
        positions = torch.tensor(batch.positions, dtype=torch.float32, requires_grad=True)
        rows = self.describe(batch.numbers, positions, batch.offsets, batch.cells, batch.pbc)
        owners = torch.repeat_interleave(torch.tensor(batch.sizes))
        energies = torch.zeros(len(batch))
        for symbol, network in self.networks.items():
            own = torch.tensor(batch.numbers == atomic_numbers[symbol])
            centred = rows[own] - torch.tensor(statistics.mean[symbol], dtype=torch.float32)
            energies = energies.index_add(0, owners[own], force_scale * network(centred)[:, 0])
        return energies, -torch.autograd.grad(energies.sum(), positions, create_graph=True)[0]


def errors(model, batch):
    energies, forces = model(batch)
    true_energies = batch.properties[options.energy] - energy_per_atom * batch.sizes
    true_forces = batch.atom_properties[options.forces]
    return energies - torch.tensor(true_energies), forces - torch.tensor(true_forces)


model = Potential()
optimizer = torch.optim.Adam(model.parameters(), 3e-3)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, options.epochs)
print("epoch, held-out mean absolute error of the energies and of the forces, in the file's units")
for epoch in range(options.epochs + 1):
    if epoch % max(options.epochs // 5, 1) == 0:
        print(epoch, *(f"{error.abs().mean():.3f}" for error in errors(model, test)), sep=", ")
    for indices in np.array_split(rng.permutation(len(train)), max(len(train) // 16, 1)):
        of_energies, of_forces = errors(model, train[indices])
        optimizer.zero_grad()
        loss = 0.1 * of_energies.square().mean() + of_forces.square().mean()
        # Naming the weights spares the second derivatives that a gradient by the positions takes.
        loss.backward(inputs=list(model.parameters()))
        optimizer.step()
    schedule.step()
