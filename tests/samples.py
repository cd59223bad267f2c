"""Small seeded structures and parameter sets that the tests share."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule as named

import fastacsf as fa

ROOT = Path(__file__).resolve().parents[1]
QM9 = ROOT / "examples/qm9_sample.xyz"
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the public sample files")

BEHLER = {
    "g2": [(1.0, 0.0), (0.4, 1.5)],
    "g3": [0.7, 2.0],
    "g4": [(0.05, 1, 1), (0.05, 2, -1), (0.2, 4, 0.5)],
    "g5": [(0.1, 1, -1), (0.3, 3, 2)],
}
QML_ODD = {"nRs2": 5, "nRs3": 4, "nTs": 5, "eta2": 2.0, "eta3": 0.7, "zeta": 3, "acut": 4.0}
FCHL_ODD = {"nRs2": 7, "nRs3": 5, "nFourier": 2, "zeta": 0.5, "rcut": 5.0, "acut": 4.0}


def molecule():
    atoms = named("CH3CONH2")
    atoms.rattle(0.05, seed=1)
    return atoms


def crystal():
    """Triclinic and smaller than the cutoffs, so that each atom neighbours its own images."""
    cell = [[3.1, 0, 0], [0.7, 3.3, 0], [-0.5, 0.9, 3.6]]
    fractions = [[0.05, 0.1, 0.08], [0.4, 0.2, 0.15], [0.55, 0.6, 0.6], [0.15, 0.7, 0.45]]
    return Atoms("OHCN", scaled_positions=fractions, cell=cell, pbc=True)


def cloud(count, seed=0, elements="HCNO", spacing=1.6, pbc=False):
    """Atoms scattered around the sites of a cubic grid, at about a liquid's density."""
    rng, side = np.random.default_rng(seed), int(np.ceil(count ** (1 / 3)))
    sites = rng.permutation(np.indices([side] * 3).reshape(3, -1).T)[:count]
    positions = spacing * (sites + rng.uniform(-0.25, 0.25, (count, 3)))
    return Atoms(rng.choice(list(elements), count), positions, cell=[side * spacing] * 3, pbc=pbc)


def cotangent(shape):
    return np.cos(np.arange(np.prod(shape))).reshape(shape)


def stored(name):
    with np.load(ROOT / "tests/fixtures/peers.npz") as peers:
        return peers[name]


def assert_close(values, expected, tolerance=None):
    """To the promised accuracy: relative to max(1, the row's largest value)."""
    tolerance = tolerance or (1e-5 if values.dtype == np.float32 else 1e-11)
    assert values.shape == expected.shape
    scale = np.maximum(abs(expected).max(axis=-1, keepdims=True, initial=0), 1)
    assert (abs(values - expected) / scale).max(initial=0) <= tolerance


def contents(path):
    """Every dataset of an HDF5 file, through plain h5py."""
    found = {}

    def note(name, node):
        if isinstance(node, h5py.Dataset):
            found[name] = (node.asstr() if node.dtype.kind == "O" else node)[...]

    with h5py.File(path) as file:
        file.visititems(note)
    return found


def assert_same_output(folder, file):
    fa.merge(folder, merged := file.with_name("merged.h5"), overwrite=True)
    np.testing.assert_equal(contents(merged), contents(file))
