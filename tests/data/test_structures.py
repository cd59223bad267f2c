import pickle

import numpy as np
import pytest
from ase import Atoms
from ase.calculators.lj import LennardJones

import fastacsf as fa
from fastacsf.readers.memory import held
from fastacsf.readers.options import Options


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


class Stretching:
    def __iter__(self):
        atoms = Atoms("H2", calculator=LennardJones())
        for length in (1.0, 1.1, 1.2):
            atoms.positions[1, 0] = length
            atoms.get_potential_energy()
            yield atoms


@pytest.mark.parametrize("stream", [Stretching, lambda: iter(Stretching())])
def test_a_stream_that_moves_one_atoms_gives_each_frame(tmp_path, acsf, stream):
    fa.write(tmp_path / "a.xyz", stream())
    fa.featurize(stream(), tmp_path / "a.h5", acsf, keep="energy")
    stored = fa.read(tmp_path / "a.h5", "energy")
    for frames in (fa.Structures.from_ase(stream()), fa.read(tmp_path / "a.xyz"), stored):
        assert frames.positions[1::2, 0].tolist() == [1.0, 1.1, 1.2]
    energies = [atoms.get_potential_energy() for atoms in stream()]
    assert stored.properties["energy"].tolist() == energies
    assert held(stream(), Options.of("energy")).properties["energy"].tolist() == energies


def test_a_stream_of_batches_is_structures(acsf, qm9):
    assert np.array_equal(acsf.compute(iter([qm9[:2], qm9[2:5]])).offsets, qm9[:5].offsets)


def test_a_bad_image_of_a_long_list_is_named_by_its_place(tmp_path):
    images = [Atoms("H")] * 300 + [Atoms("H", [[np.nan, 0, 0]])]
    with pytest.raises(fa.StructureError, match="structure 300: atom 0"):
        fa.write(tmp_path / "a.xyz", images)
