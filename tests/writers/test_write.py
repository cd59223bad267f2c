import ase.io
import numpy as np
import pytest

import fastacsf as fa

from .. import samples
from ..samples import QM9

TEXTS = ["007", "", " a b ", 'say "x" \\', "two\nlines", "T", "1e5", "Å=ü", "_JSON 1", "[H]", "nan"]


def labelled():
    rng, count = np.random.default_rng(0), len(TEXTS)
    offsets = np.arange(count + 1) * 3
    pbc = rng.random((count, 3)) < 0.5
    return fa.Structures(
        rng.integers(0, 119, 3 * count),
        rng.normal(size=(3 * count, 3)),
        offsets,
        rng.normal(size=(count, 3, 3)) * pbc[:, :, None],
        pbc,
        properties={
            "energy": np.append(rng.normal(size=count - 3), [np.nan, -np.inf, 1e22]),
            "stress": rng.normal(size=(count, 9)),
            "polarizability": rng.normal(size=(count, 3, 3)),
            "note": TEXTS,
        },
        atom_properties={
            "forces": rng.normal(size=(3 * count, 3)),
            "site": ["a", "b1", "7"] * count,
        },
    )


def fields(structures):
    names = "numbers", "positions", "offsets", "cells", "pbc"
    arrays = {name: getattr(structures, name) for name in names}
    return {
        k: v.tolist()
        for k, v in (arrays | structures.properties | structures.atom_properties).items()
    }


@pytest.mark.parametrize("name", ["a.xyz", "a.extxyz.gz", "a.xyz.zst"])
def test_extended_xyz_round_trips(tmp_path, name):
    given = labelled()
    fa.write(tmp_path / name, given)
    again = fa.read(tmp_path / name, keep=[*given.properties, *given.atom_properties])
    np.testing.assert_equal(fields(again), fields(given))
    assert fa.read(tmp_path / name, keep="source_id").properties["source_id"][3] == "3"


def test_ase_reads_what_we_write(tmp_path):
    fa.write(tmp_path / "a.xyz", given := labelled())
    images = ase.io.read(tmp_path / "a.xyz", ":")
    assert np.array_equal(np.concatenate([a.positions for a in images]), given.positions)
    assert np.array_equal([a.cell.array for a in images], given.cells)
    assert np.array_equal(images[0].info["polarizability"], given.properties["polarizability"][0])
    assert [atoms.info["note"] for atoms in images] == TEXTS


def test_numbers_keep_their_bits(tmp_path):
    rng = np.random.default_rng(1)
    any_bits = rng.integers(0, 1 << 63, 20_000).view(float)
    usual = rng.normal(size=20_000) * 10.0 ** rng.integers(-20, 20, 20_000)
    edges = [0.0, -0.0, 5e-324, 1.7976931348623157e308, 1e5, 1e16, 1e17, 0.1, 99999.9999999999]
    values = np.concatenate([any_bits[np.isfinite(any_bits)], usual, usual.round(6), edges])
    atoms = fa.Structures(
        [1] * len(values), np.zeros((len(values), 3)), atom_properties={"v": values}
    )
    fa.write(tmp_path / "a.xyz", atoms)
    words = [line.split()[-1] for line in (tmp_path / "a.xyz").read_text().splitlines()[2:]]
    assert np.array(words, float).tobytes() == values.tobytes()
    assert words[-2:] == ["0.1", "99999.9999999999"]
    ordinary = abs(values) > 1e-280
    again = fa.read(tmp_path / "a.xyz", keep="v").atom_properties["v"]
    assert np.array_equal(again[ordinary], values[ordinary])


def test_batches_are_streamed_and_a_failure_leaves_the_old_file(tmp_path, qm9):
    fa.write(path := tmp_path / "a.xyz", fa.iread(QM9, keep="U0", batch_atoms=100))
    assert np.array_equal(fa.read(path, keep="U0").properties["U0"], qm9.properties["U0"])
    before = path.read_bytes()
    with pytest.raises(fa.InputError, match="overwrite"):
        fa.write(path, qm9)
    with pytest.raises(fa.InputError, match="expected Structures"):
        fa.write(path, [qm9, "no structure"], overwrite=True)
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]
    fa.write(path, [samples.crystal()] * 2, overwrite=True)
    assert fa.read(path, keep="source_id").properties["source_id"].tolist() == ["0", "1"]


@pytest.mark.parametrize(("unit", "tolerance"), [("angstrom", 0), ("bohr", 1e-15)])
def test_input_data_round_trips(tmp_path, unit, tolerance):
    given = fa.Structures.from_ase([samples.molecule(), samples.crystal()])
    given = given.replace(
        properties={"energy": np.array([-1.25, 1 / 3])},
        atom_properties={"forces": given.positions / 7},
    )
    fa.write(tmp_path / "input.data", given, length_unit=unit)
    again = fa.read(tmp_path / "input.data", "energy,forces", unit)
    for name, values in fields(given).items():
        np.testing.assert_allclose(fields(again)[name], values, rtol=tolerance)


@pytest.mark.parametrize(
    ("name", "changes", "options", "message"),
    [
        ("a.cif", {}, {}, "name the file .xyz"),
        ("a.xyz", {}, {"length_unit": "bohr"}, "written in ångström"),
        ("input.data", {"properties": {"gap": np.ones(1)}}, {}, "no place for the label gap"),
        ("input.data", {"pbc": np.array([[True, True, False]])}, {}, "all axes or none"),
        ("a.xyz", {"properties": {"a b": np.ones(1), "a_b": np.ones(1)}}, {}, "under one name"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(tmp_path, name, changes, options, message):
    structures = fa.Structures.from_ase(samples.crystal()).replace(**changes)
    with pytest.raises(fa.InputError, match=message):
        fa.write(tmp_path / name, structures, **options)
    assert not list(tmp_path.iterdir())


def test_no_label_changes_the_geometry_that_is_read_back(tmp_path):
    constants = {name: [60.0] for name in ("A", "B", "C", "alpha", "beta", "gamma")}
    comment = "# CELL(abcABC): 5 5 5 90 90 90 positions{atomic_unit} units=bohr"
    labels = {"comment": [comment], "unit_cell": [[5.0, 5, 5]], "cell_unit": ["bohr"], **constants}
    fa.write(tmp_path / "a.xyz", given := fa.Structures([1, 1], np.eye(2, 3), properties=labels))
    assert fields(fa.read(tmp_path / "a.xyz")) == fields(given.replace(properties={}))
