import pickle

import numpy as np
import pytest
from ase import Atoms

import fastacsf as fa


def test_every_conformer_of_rdkit_molecules():
    chem, geometry = pytest.importorskip("rdkit.Chem"), pytest.importorskip("rdkit.Chem.rdDistGeom")
    water, ammonia = (chem.AddHs(chem.MolFromSmiles(smiles)) for smiles in "ON")
    with pytest.raises(fa.InputError, match="molecule 0 has no 3D conformer"):
        fa.Structures.from_rdkit(water)
    geometry.EmbedMultipleConfs(water, 2, randomSeed=1)
    geometry.EmbedMolecule(ammonia, randomSeed=1)
    structures = fa.Structures.from_rdkit([water, ammonia])
    assert structures.ids.tolist() == ["0/0", "0/1", "1/0"]
    assert structures.numbers.tolist() == [8, 1, 1, 8, 1, 1, 7, 1, 1, 1]
    assert np.array_equal(structures[1].positions, water.GetConformer(1).GetPositions())
    with pytest.raises(fa.InputError, match="molecule 1 is None"):
        fa.Structures.from_rdkit([water, None])


def test_a_replaced_or_pickled_batch_keeps_the_rest(qm9):
    moved = pickle.loads(pickle.dumps(qm9.replace(positions=qm9.positions + 1)))
    assert (
        np.array_equal(moved.positions, qm9.positions + 1) and not moved.positions.flags.writeable
    )
    assert moved.ids.tolist() == qm9.ids.tolist() and moved.label_layout() == qm9.label_layout()


def test_a_label_is_refused_if_a_float_would_change_it():
    with pytest.raises(fa.InputError, match="more digits"):
        fa.Structures([1], [[0, 0, 0]], properties={"id": [10**18 + 1]})


def test_a_generator_that_moves_one_atoms_gives_each_frame(tmp_path, acsf):
    def stretching():
        atoms = Atoms("H2")
        for length in (0.7, 0.8, 0.9):
            atoms.positions[1, 0] = length
            yield atoms

    fa.write(tmp_path / "a.xyz", stretching())
    fa.featurize(stretching(), tmp_path / "a.h5", acsf)
    for frames in (
        fa.Structures.from_ase(stretching()),
        fa.read(tmp_path / "a.xyz"),
        fa.read(tmp_path / "a.h5"),
    ):
        assert frames.positions[1::2, 0].tolist() == [0.7, 0.8, 0.9]


def test_a_bad_image_of_a_long_list_is_named_by_its_place(tmp_path):
    images = [Atoms("H")] * 300 + [Atoms("H", [[np.nan, 0, 0]])]
    with pytest.raises(fa.StructureError, match="structure 300: atom 0"):
        fa.write(tmp_path / "a.xyz", images)
