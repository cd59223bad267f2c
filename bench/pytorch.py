"""Whole steps of force training and of molecular dynamics, beside plain TorchANI."""

import copy

import numpy as np
from ase import units
from ase.build import molecule
from ase.md.verlet import VelocityVerlet

import fastacsf as fa

from . import inputs
from .harness import Row, agree, case, in_turn

SYMBOLS = ("H", "C", "N", "O", "S", "F", "Cl")
ANI2X = {"radial_start": 0.8, "angular_start": 0.8, "radial_cutoff": 5.1, "cutoff_fn": "cosine"}
MODELS = {"ANI-2x network": ANI2X | {"repulsion": False}, "simple_ani with repulsion": {}}


def models(options, periodic):
    """An accelerated model, and a plain one with the same weights for each neighbour list."""
    import torch
    from torchani.arch import simple_ani

    from fastacsf.torchani import accelerate

    plain = []
    for neighborlist in ("all_pairs", "cell_list") if periodic else ("all_pairs",):
        torch.manual_seed(0)
        plain.append(simple_ani(SYMBOLS, "wb97x-631gd", neighborlist=neighborlist, **options))
    return accelerate(copy.deepcopy(plain[0])), plain


def training_step(model, images):
    """A function that takes one step of Adam on energies and forces, and returns the forces."""
    import torch

    batch = fa.Structures.from_ase(images)
    mask = np.arange(batch.sizes.max()) < batch.sizes[:, None]
    numbers, positions = np.full(mask.shape, -1), np.zeros((*mask.shape, 3), np.float32)
    numbers[mask], positions[mask] = batch.numbers, batch.positions
    species, coords = torch.tensor(numbers), torch.tensor(positions, requires_grad=True)
    lattice = ()
    if batch.pbc.any():
        lattice = torch.tensor(batch.cells[0], dtype=torch.float32), torch.tensor(batch.pbc[0])
    weights = list(model.parameters())
    optimizer = torch.optim.Adam(weights, 1e-6, fused=True)

    def step():
        energies = model((species, coords), *lattice).energies
        (gradient,) = torch.autograd.grad(energies.sum(), coords, create_graph=True)
        optimizer.zero_grad()
        (1e-6 * energies.square().mean() + gradient.square().mean()).backward(inputs=weights)
        optimizer.step()
        return -gradient.detach().numpy()[mask]

    return step


def dynamics_step(model, images):
    """A function that takes one step of ASE's velocity Verlet, and returns the forces."""
    atoms = images[0].copy()
    atoms.calc = model.requires_grad_(False).ase()
    # Untrained weights would soon tear the structure apart, so the step is very short.
    dynamics = VelocityVerlet(atoms, 1e-3 * units.fs)

    def step():
        return dynamics.step() / units.Hartree

    return step


def rows(job, make_step, images):
    for name, options in MODELS.items():
        fast, plain = models(options, images[0].pbc.any())
        ours, *theirs = (make_step(model, images) for model in (fast, *plain))
        forces = ours()
        for step in theirs:
            agree(forces, step(), 1e-4)
        took, *others = in_turn(ours, *theirs)
        yield Row(f"{job}, {name}", "TorchANI", "step", took, ("TorchANI", min(others)))


@case
def force_training():
    yield from rows("Force training, 128 of QM9", training_step, inputs.qm9_sample(128).to_ase())
    yield from rows("Force training, 648 atoms of water", training_step, [inputs.water(6, 6, 6)])


@case
def molecular_dynamics():
    yield from rows("MD, ethanol", dynamics_step, [molecule("CH3CH2OH")])
    yield from rows("MD, imatinib", dynamics_step, inputs.drugs(1))
    yield from rows("MD, 648 atoms of water", dynamics_step, [inputs.water(6, 6, 6)])
