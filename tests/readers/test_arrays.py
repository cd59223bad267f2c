import tracemalloc

import h5py
import numpy as np
import pytest

import fastacsf as fa

from .texts import BOHR

R = np.arange(36.0).reshape(4, 3, 3)
TILTED = np.array([[5.0, 0, 0], [1, 6, 0], [2, -1, 7]])


@pytest.fixture
def npz(tmp_path):
    def save_and_read(arrays, **keywords):
        np.savez(tmp_path / "a.npz", **({"R": R, "z": [8, 1, 1]} | arrays))
        return fa.read(tmp_path / "a.npz", **keywords)

    return save_and_read


@pytest.mark.parametrize(
    ("arrays", "cell"),
    [
        ({"lattice": TILTED.T}, TILTED),
        ({"cells": [TILTED] * 4}, TILTED),
        ({"unit_cell": TILTED}, TILTED),
        ({"cell_lengths": [[5, 6, 7]] * 4, "cell_angles": [90, 90, 90]}, np.diag([5, 6, 7])),
        ({"box": [TILTED.ravel()] * 4}, TILTED),
        ({"box": [5, 6, 7], "r_unit": "nm"}, np.diag([50, 60, 70])),
    ],
)
def test_stated_cells(npz, arrays, cell):
    structures = npz(arrays)
    assert np.array_equal(structures.cells, [cell] * 4) and structures.pbc.all()


def test_padding_is_dropped(npz):
    padded = {"z": [[8, 1, 1], [8, 1, 0], [1, 0, 0], [6, 1, 1]], "F": -R}
    structures = npz(padded | {"N": [3, 2, 1, 3]}, keep="F")
    assert structures.numbers.tolist() == [8, 1, 1, 8, 1, 1, 6, 1, 1]
    assert np.array_equal(structures.atom_properties["F"], -structures.positions)
    with pytest.raises(fa.InputError, match="padding"):
        npz(padded)
    with pytest.raises(fa.InputError, match="end to end"):
        npz({"R": R[0], "N": [1, 2]})


def test_labels_are_neither_joined_nor_copied(npz):
    assert npz({"s": list("ttvt")}, keep="s").properties["s"].tolist() == list("ttvt")
    assert npz({"theory": "mp2"}, keep="theory").properties["theory"].tolist() == ["mp2"] * 4
    with pytest.raises(fa.InputError, match="fits neither 4 conformers"):
        npz({"E": np.arange(5.0)}, keep="E")
    with pytest.raises(fa.InputError, match="more digits"):
        npz({"id": 10**18 + np.arange(4)}, keep="id")


@pytest.mark.parametrize(
    ("save", "order"), [(np.savez, "C"), (np.savez_compressed, "C"), (np.savez, "F")]
)
def test_a_big_npz_is_read_in_bounded_memory(tmp_path, monkeypatch, save, order):
    monkeypatch.setattr("fastacsf.readers.arrays.conformers.ATOMS_AT_ONCE", 5000)
    positions = np.array(np.arange(3e6).reshape(-1, 10, 3) % 97, order=order)
    save(tmp_path / "a.npz", R=positions, z=[1] * 10)
    chosen = fa.read(tmp_path / "a.npz", frames="70000::9000")
    assert np.array_equal(chosen.positions, positions[70000::9000].reshape(-1, 3))
    tracemalloc.start()
    assert sum(map(len, fa.iread(tmp_path / "a.npz"))) == len(positions)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < positions.nbytes / 4


def test_hdf5_layouts(tmp_path, caplog):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_group("1/qm7x").update(atXYZ=R[0], atNUM=[8, 1, 1], q=np.ones((3, 1)))
        spice = {"conformations": R[:1], "atomic_numbers": [8, 1, 1], "dft_total_energy": [1.0]}
        file.create_group("2").update(spice, q=np.empty(0))
        file.create_group("3").update(coordinates=R[:1], coordinatesHE=R, species=[8, 1, 1])
        file.create_group("4").update(geometry=R)
    with h5py.File(tmp_path / "a.h5"):  # as a user who is looking at it would
        structures = fa.read(tmp_path / "a.h5", keep="q", missing="nan")
    assert structures.ids.tolist() == ["a.h5:1/qm7x/0", "a.h5:2/0", "a.h5:3/0"]
    assert structures.positions[::3, 1] == pytest.approx([1, BOHR, 1])
    np.testing.assert_equal(structures.atom_properties["q"], [1] * 3 + [np.nan] * 6)
    assert "2 arrays that may hold positions are not read, such as /3/coordinatesHE" in caplog.text


def test_deepmd_systems(tmp_path):
    (system := tmp_path / "data/water").mkdir(parents=True)
    (system / "type.raw").write_text("1\n0\n0\n")
    arrays = {"coord": R.reshape(4, 9), "force": -R.reshape(4, 9), "energy": np.arange(4.0)}
    for name, values in (arrays | {"box": np.tile(TILTED.ravel(), (4, 1))}).items():
        np.savetxt(system / f"{name}.raw", values)
    with pytest.raises(fa.InputError, match="--types 0="):
        fa.read(system)
    raw = fa.read(system, "energy,forces", types="0=H,1=O")
    assert np.array_equal(raw.cells[3], TILTED) and raw.properties["energy"].tolist() == [
        0,
        1,
        2,
        3,
    ]
    (system / "type_map.raw").write_text("H\nO\n")
    (system / "nopbc").touch()
    for index, rows in enumerate([slice(3), slice(3, 4)]):
        (system / f"set.00{index}").mkdir()
        for name, values in arrays.items():
            np.save(system / f"set.00{index}/{name}.npy", values[rows])
    sets = fa.read(tmp_path / "data", "energy,force")
    assert sets.ids[3] == "data/water:set.001/0" and not sets.pbc.any()
    assert sets.numbers.tolist() == raw.numbers.tolist() == [8, 1, 1] * 4
    assert np.array_equal(sets.atom_properties["force"], -raw.positions)


@pytest.mark.parametrize(("name", "sizes"), [("mTPOL", (9, 5)), ("unheard_of", (5, 9))])
def test_nine_numbers_are_not_those_of_nine_atoms(tmp_path, name, sizes):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for index, size in enumerate(sizes):
            arrays = {"atXYZ": R.reshape(-1, 3)[:size], "atNUM": [6] * size, name: np.arange(9)}
            file.create_group(f"{index}/opt").update(arrays)
    assert fa.read(tmp_path / "a.h5", name).properties[name].tolist() == [list(range(9))] * 2


def test_physnets_dipole_of_three_atoms(npz):
    assert np.array_equal(npz({"D": R[:, 0]}, keep="D").properties["D"], R[:, 0])


def test_deepmd_labels_of_only_some_atoms_are_not_spread_over_all(tmp_path):
    arrays = {"type": [0, 1, 1], "coord": R.reshape(4, 9), "atomic_dipole": R[:, 0]}
    for name, values in (arrays | {"aparam": np.eye(4)}).items():
        np.savetxt(tmp_path / f"{name}.raw", values, "%g")
    (tmp_path / "nopbc").touch()
    assert len(fa.read(tmp_path, types="0=O,1=H")) == 4
    with pytest.raises(fa.InputError, match="atomic_dipole has 3 numbers a frame, for 3 atoms"):
        fa.read(tmp_path, "atomic_dipole", types="0=O,1=H")


def test_a_unit_anywhere_in_hdf5_is_honoured(tmp_path):
    def read(state):
        with h5py.File(tmp_path / "a.h5", "w") as file:
            file["m/coordinates"], file["m/atomic_numbers"], file["m/cell"] = R, [8, 1, 1], TILTED
            state(file)
        return fa.read(tmp_path / "a.h5")

    for state in (
        lambda file: file.attrs.update(units="bohr"),
        lambda file: file["m"].attrs.update(unit="Bohr"),
        lambda file: file.update(r_unit="bohr"),
    ):
        assert read(state).cells[0] == pytest.approx(TILTED * BOHR)
    assert np.array_equal(read(lambda file: file.attrs.update(units="eV")).cells[0], TILTED)
    with pytest.raises(fa.InputError, match="--length-unit"):
        read(lambda file: file.attrs.update(units="au"))
    with pytest.raises(fa.InputError, match="cell is in nm"):
        read(lambda file: file["m/cell"].attrs.update(units="nm"))


def test_lengths_for_each_conformer(npz):
    lengths = np.tile([5.0, 6, 7], (4, 1))
    cells = npz({"cell": lengths, "cell_angles": np.tile([90, 90, 120], (4, 1))}).cells
    assert cells[3, 1, 0] == pytest.approx(-3)
    with pytest.raises(fa.InputError, match="one cell, or the lengths of three"):
        npz({"R": R[:3], "box": lengths[:3]})
