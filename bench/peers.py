"""The other libraries, each with its fastest settings. Inputs are converted beforehand.

Each function returns `(run, rows)`: `run()` is what gets timed, and `rows(run())` is its result in
our layout.
"""

import numpy as np


def _torchani_computer(acsf, neighborlist):
    import torch
    from torchani.aev import AEVComputer

    radial, angular = acsf.terms
    computer = AEVComputer.from_constants(
        *(radial.cutoff, angular.cutoff, radial.eta[0], radial.shifts),
        *(angular.eta, angular.zeta, angular.shifts, angular.angles, len(acsf.species)),
        neighborlist=neighborlist,
    )
    return computer.to(getattr(torch, acsf.dtype.name))


def _torchani_batches(acsf, images, size):
    import torch

    dtype = getattr(torch, acsf.dtype.name)
    for start in range(0, len(images), size):
        batch = images[start : start + size]
        species = torch.full((len(batch), max(map(len, batch))), -1)
        positions = torch.zeros(*species.shape, 3, dtype=dtype)
        for i, atoms in enumerate(batch):
            species[i, : len(atoms)] = torch.tensor([acsf.species.index(s) for s in atoms.symbols])
            positions[i, : len(atoms)] = torch.tensor(atoms.positions)
        box = ()
        if batch[0].pbc.any():
            box = torch.tensor(batch[0].cell.array, dtype=dtype), torch.tensor(batch[0].pbc)
        yield species, positions, box


def torchani(acsf, images, batch=128, neighborlist="all_pairs", cotangent=None):
    """The values, or with a cotangent row the gradient of their weighted sum."""
    import torch

    computer = _torchani_computer(acsf, neighborlist)
    batches = list(_torchani_batches(acsf, images, batch))

    def one(species, positions, box):
        if cotangent is None:
            with torch.no_grad():
                return computer(species, positions, *box)
        values = computer(species, positions.requires_grad_(), *box)
        return torch.autograd.grad(values, positions, torch.tensor(cotangent).expand_as(values))[0]

    def rows(results):
        return np.concatenate([r[b[0] >= 0] for r, b in zip(results, batches, strict=True)])

    return lambda: [one(*each) for each in batches], rows


def _elements(acsf):
    from ase.data import atomic_numbers

    return [atomic_numbers[symbol] for symbol in acsf.species]


def qmllib(acsf, images, function="generate_acsf", **keywords):
    from qmllib import representations

    generate, elements = getattr(representations, function), _elements(acsf)
    return (
        lambda: [generate(a.numbers, a.positions, elements, **keywords) for a in images],
        np.concatenate,
    )


def kernelforge(acsf, images):
    from kernelforge.fchl19_repr import generate_fchl_acsf

    elements = _elements(acsf)
    inputs = [(atoms.positions, atoms.numbers.astype(np.int32)) for atoms in images]
    return lambda: [generate_fchl_acsf(*each, elements=elements) for each in inputs], np.concatenate


def dscribe(acsf, images, g2=None, g4=None, g5=None):
    from dscribe.descriptors import ACSF

    periodic = bool(images[0].pbc.any())
    descriptor = ACSF(acsf.cutoff, g2, None, g4, g5, species=_elements(acsf), periodic=periodic)
    return lambda: [descriptor.create(atoms) for atoms in images], np.concatenate


def batched_sinkhorn(features, alpha, tolerance=1e-6):
    """REMatch in PyTorch: a row of the matrix at a time, padded and masked."""
    import torch

    padded = features.padded()
    rows, masses = (
        torch.tensor(padded.values),
        torch.tensor(padded.mask / padded.mask.sum(1, keepdims=True)),
    )

    def against_the_rest(i):
        own, b = rows[i, padded.mask[i]], masses[i:]
        similarity = rows[i:] @ own.T
        kernel, v = (
            torch.exp((similarity - 1) / alpha),
            torch.ones(len(b), len(own), 1, dtype=rows.dtype),
        )
        while True:
            u = b[:, :, None] / (kernel @ v)
            sums = kernel.mT @ u
            if (sums * v - 1 / len(own)).abs().sum(1).max() < tolerance:
                return (u * kernel * v.mT * similarity).sum((1, 2))
            v = 1 / (len(own) * sums)

    def run():
        matrix = np.zeros((len(rows), len(rows)))
        for i in range(len(rows)):
            matrix[i, i:] = matrix[i:, i] = against_the_rest(i)
        return matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))

    return run


def pot(X, Y, alpha=0):
    import ot

    def one(x, y):
        cost = 1 - x @ y.T
        if not alpha:
            return 1 - ot.emd2([], [], cost, numItermax=10**8)
        return 1 - ot.sinkhorn2(
            ot.unif(len(x)), ot.unif(len(y)), cost, alpha, numItermax=10**6, stopThr=1e-8
        )

    return lambda: np.array([[one(x, y) for y in Y] for x in X])
