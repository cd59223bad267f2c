"""The structures that are timed. Files are built once, under bench/data."""

from functools import cache
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.build import bulk, molecule
from scipy.spatial.transform import Rotation

import fastacsf as fa
from scripts.build_qm9 import write_qm9

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT / "bench/data"
QM9_SPECIES = ["H", "C", "N", "O", "F"]

DRUGS = (
    "CC1=C(C=C(C=C1)NC(=O)C2=CC=C(C=C2)CN3CCN(CC3)C)NC4=NC=CC(=N4)C5=CN=CC=C5",  # imatinib
    "CCCC1=NN(C2=C1N=C(NC2=O)C3=C(C=CC(=C3)S(=O)(=O)N4CCN(CC4)C)OCC)C",  # sildenafil
    "CNCCC(C1=CC=CC=C1)OC2=CC=C(C=C2)C(F)(F)F",  # fluoxetine
    "CCOC(=O)N1CCC(=C2C3=C(CCC4=C2N=CC=C4)C=C(C=C3)Cl)CC1",  # loratadine
    "CC1(C(N2C(S1)C(C2=O)NC(=O)C(C3=CC=C(C=C3)O)N)C(=O)O)C",  # amoxicillin
    "COC1=C(C=C2C(=C1)N=CN=C2NC3=CC(=C(C=C3)F)Cl)OCCCN4CCOCC4",  # gefitinib
)
PEPTIDES = ("GAVL", "MKTAYI", "ACDEFGHIK", "LMNPQRSTVWYA", "MQIFVKTLTGKTITLEV")


SOURCES = {
    "1hz5.pdb": "dataset/pdb/1hz5.pdb of github.com/aiqm/torchani",
    "md17_ethanol_2000.npz": "tests/test_data/ethanol.npz of github.com/thorben-frank/mlff",
    "n2p2_water": "examples/nnp-predict/H2O_RPBE-D3 of github.com/CompPhysVienna/n2p2",
}


class MissingInputError(Exception):
    pass


def public(name):
    """A file or folder that others published, which whoever runs this has to fetch."""
    if not (DATA / name).exists():
        raise MissingInputError(f"copy {SOURCES[name]} to {DATA / name}")
    return DATA / name


def qm9_file():
    if not (path := DATA / "qm9.xyz").exists():
        DATA.mkdir(exist_ok=True)
        write_qm9(path)
    return path


@cache
def qm9():
    return fa.read(qm9_file())


def qm9_sample(count):
    return qm9()[np.random.default_rng(0).permutation(len(qm9()))[:count]]


def rattled(images, count, amplitude=0.03):
    copies = [images[index % len(images)].copy() for index in range(count)]
    for seed, atoms in enumerate(copies):
        atoms.rattle(amplitude, seed)
    return copies


@cache
def _embedded(text):
    from rdkit import Chem
    from rdkit.Chem.rdDistGeom import EmbedMolecule

    built = Chem.AddHs(Chem.MolFromSequence(text) if text in PEPTIDES else Chem.MolFromSmiles(text))
    EmbedMolecule(built, randomSeed=1, useRandomCoords=True)
    return Atoms(
        [atom.GetAtomicNum() for atom in built.GetAtoms()], built.GetConformer().GetPositions()
    )


def drugs(count):
    return rattled(list(map(_embedded, DRUGS)), count)


def peptides(count):
    return rattled(list(map(_embedded, PEPTIDES)), count)


def water(*repeats, seed=0):
    """Randomly turned molecules on a grid at the density of the liquid, in random order."""
    rng, spacing = np.random.default_rng(seed), 3.104
    sites = rng.permutation(np.indices(repeats).reshape(3, -1).T + 0.5) * spacing
    turns = Rotation.random(len(sites), random_state=seed).as_matrix()
    positions = (
        sites[:, None] + rng.normal(0, 0.15, (len(sites), 1, 3)) + molecule("H2O").positions @ turns
    )
    return Atoms(
        [8, 1, 1] * len(sites), positions.reshape(-1, 3), cell=spacing * np.array(repeats), pbc=True
    )


def alloy(species, repeats=4):
    atoms = rattled([bulk("Cu", cubic=True) * repeats], 1, 0.1)[0]
    atoms.symbols = np.random.default_rng(0).choice(species, len(atoms))
    atoms.wrap()
    return atoms


def tiny_cells(count):
    cells = [
        bulk("C"),
        bulk("CN", "zincblende", 3.9),
        bulk("HCl", "rocksalt", 4.3),
        bulk("OS", "wurtzite", 3.4),
    ]
    images = rattled(cells, count)
    for atoms in images:
        atoms.wrap()
    return images


def with_forces(count):
    """An extended XYZ file as training sets have it: cells, energies and forces."""
    import ase.io
    from ase.calculators.singlepoint import SinglePointCalculator

    if not (path := DATA / f"forces{count}.extxyz").exists():
        rng, images = (
            np.random.default_rng(0),
            [water(2, 2, 3 + i % 3, seed=i) for i in range(count)],
        )
        for atoms in images:
            atoms.calc = SinglePointCalculator(
                atoms, energy=rng.normal(), forces=rng.normal(size=(len(atoms), 3))
            )
        ase.io.write(path, images)
    return path


def repeated_qm9_file(count):
    """QM9, repeated and rattled up to `count` molecules."""
    rng = np.random.default_rng(0)

    def batches():
        for start in range(0, count, 10_000):
            batch = qm9()[np.arange(start, min(start + 10_000, count)) * 7919 % len(qm9())]
            yield fa.Structures(
                batch.numbers, rng.normal(batch.positions, 0.02).round(8), batch.offsets
            )

    if not (path := DATA / f"qm9x{count}.xyz").exists():
        fa.write(path, batches())
    return path
