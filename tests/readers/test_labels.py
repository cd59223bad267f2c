"""A label has the file's value, in one type and shape whatever the format, or gives an error."""

import ase.io
import numpy as np
import pytest
from ase.calculators.singlepoint import SinglePointCalculator

import fastacsf as fa
from fastacsf.readers.front import labels_in

from .. import samples
from .texts import dump, xyz


@pytest.mark.parametrize("joint", [": ", " ", "="])
def test_a_failed_number_is_not_a_flag(read, joint):
    def energies(*words):
        return read(xyz(*(f"step=2 energy{joint}{w}" for w in words)), keep="energy").properties[
            "energy"
        ]

    np.testing.assert_equal(energies(-1, "nan", "-inf"), [-1, np.nan, -np.inf])
    assert energies("-76.3eV").tolist() == ["-76.3eV"]
    for word in ("********", "-76.3eV"):
        with pytest.raises(fa.InputError, match="energy should hold a number"):
            energies(-1, word)


@pytest.mark.parametrize(
    ("name", "word"), [("id", "2d3"), ("id", "2e3"), ("tag", "2d3"), ("tag", "1" * 20)]
)
def test_words_that_a_float_would_change(read, name, word):
    assert read(xyz(f"{name}={word}", f"{name}=1"), keep=name).properties[name].tolist() == [
        word,
        "1",
    ]
    with pytest.raises(fa.InputError, match=f"a.xyz:1: .*{word}"):
        read(xyz(f"{name}=1", f"{name}={word}"), keep=name)


def test_nested_lists_keep_their_shape(read):
    structures = read(xyz('m="_JSON [[1, 2], [3, 4]]"', "m=[[5,6],[7,8]]"), keep="m")
    assert structures.properties["m"].tolist() == [[[1, 2], [3, 4]], [[5, 6], [7, 8]]]


def test_stress_is_nine_numbers_in_every_format(tmp_path):
    atoms, nine = samples.crystal(), [1, 6, 5, 6, 2, 4, 5, 4, 3]
    atoms.calc = SinglePointCalculator(atoms, stress=np.arange(1.0, 7))
    for name in ("a.traj", "a.db", "a.xyz"):
        ase.io.write(tmp_path / name, atoms)
    (tmp_path / "b.xyz").write_text(xyz('stress="1 2 3 4 5 6"'))
    np.savez(tmp_path / "a.npz", z=[1], R=np.zeros((1, 1, 3)), stress=np.reshape(nine, (1, 3, 3)))
    assert fa.read(tmp_path, keep="stress").properties["stress"].tolist() == [nine] * 5


def test_missing_labels_become_nan(tmp_path):
    ase.io.write(tmp_path / "a.traj", samples.molecule()[:3])
    forces = xyz("Properties=species:S:1:pos:R:3:forces:R:3", atoms="H 0 0 0 1 2 3\n")
    (tmp_path / "b.xyz").write_text(xyz("v=", 'v="1 2" tag=abc') + forces + xyz("tag=007"))
    structures = fa.read(tmp_path, keep="v,tag,forces", missing="nan")
    assert np.isnan(structures.properties["v"]).all(axis=1).tolist() == [1, 1, 0, 1, 1]
    assert structures.properties["tag"].tolist() == ["", "", "abc", "", "007"]
    assert np.isfinite(structures.atom_properties["forces"]).all(axis=1).nonzero()[0].tolist() == [
        9
    ]
    with pytest.raises(fa.InputError, match="no label 'typo'.*some structure must have"):
        fa.read(tmp_path, keep="typo", missing="nan")


def test_text_stays_text_from_one_format_to_the_next(tmp_path):
    (tmp_path / "a.xyz").write_text(xyz("tag=abc"))
    ase.io.write(tmp_path / "b.traj", ase.Atoms("H", info={"tag": "007"}))
    assert fa.read(tmp_path, keep="tag").properties["tag"].tolist() == ["abc", "007"]


def test_the_labels_on_offer(tmp_path):
    (tmp_path / "a.xyz").write_text(xyz("e=1 q=2", "other=1"))
    (tmp_path / "a.dump").write_text(dump("type x y z q", "H 0 0 0 1\n"))
    np.savez(tmp_path / "a.npz", z=[1], R=np.zeros((1, 1, 3)), E=[1.0])
    assert labels_in(tmp_path / "a.xyz") == ("e", "q")
    assert labels_in(tmp_path / "a.npz") == ("E",)
    assert {"timestep", "charges"} <= set(labels_in(tmp_path / "a.dump"))
