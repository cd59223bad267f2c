"""Write tests/fixtures/peers.npz: what TorchANI, qmllib and DScribe give for small structures.

Run it from the repository root, with the `peers` extra installed.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from dscribe.descriptors import ACSF, SOAP
from qmllib.representations import generate_acsf, generate_fchl19
from torchani.aev import AEVComputer

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from tests import samples  # noqa: E402


def torchani(computer, order, atoms):
    species = torch.tensor([[order.index(symbol) for symbol in atoms.symbols]])
    positions = torch.tensor(atoms.positions[None], requires_grad=True)
    box = (torch.tensor(atoms.cell.array), torch.tensor(atoms.pbc)) if atoms.pbc.any() else ()
    values = computer.double()(species, positions, *box)[0]
    weights = torch.tensor(samples.cotangent(values.shape))
    return values.detach().numpy(), torch.autograd.grad(values, positions, weights)[0][0].numpy()


def main():
    molecule, crystal, stored = samples.molecule(), samples.crystal(), {}
    computers = {
        "ani1x": (AEVComputer.like_1x(), "H C N O"),
        "ani2x": (AEVComputer.like_2x(), "H C N O S F Cl"),
        "ani2x smooth": (AEVComputer.like_2x(cutoff_fn="smooth"), "H C N O S F Cl"),
    }
    for name, (computer, order) in computers.items():
        for kind, atoms in (("molecule", molecule), ("crystal", crystal)):
            values, gradient = torchani(computer, order.split(), atoms)
            stored[f"{name} {kind}"], stored[f"{name} {kind} gradient"] = values, gradient
    for name, (generate, keywords) in {
        "qml": (generate_acsf, {}),
        "qml odd": (generate_acsf, samples.QML_ODD),
        "fchl19": (generate_fchl19, {}),
        "fchl19 odd": (generate_fchl19, samples.FCHL_ODD),
    }.items():
        arguments = molecule.numbers, molecule.positions, [1, 6, 7, 8]
        stored[name] = generate(*arguments, **keywords)
        if not keywords:
            stored[f"{name} jacobian"] = generate(*arguments, gradients=True)[1][:2]
    for kind, atoms in (("molecule", molecule), ("crystal", crystal)):
        tables = {f"{name}_params": rows for name, rows in samples.BEHLER.items()}
        behler = ACSF(4.5, **tables, species=list("HCNO"), periodic=kind == "crystal")
        stored[f"behler {kind}"] = behler.create(atoms)
    soap = SOAP(species=["H", "O"], r_cut=5.0, n_max=2, l_max=2, sigma=0.2)
    for name in ("H2O", "H2O2"):
        stored[f"soap {name}"] = soap.create(samples.named(name))
    np.savez_compressed(ROOT / "tests/fixtures/peers.npz", **stored)


if __name__ == "__main__":
    main()
