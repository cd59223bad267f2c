import csv
import io
import sqlite3
import tarfile
from contextlib import closing

import ase.db
import ase.io
import h5py
import numpy as np
import pytest
from ase.calculators.singlepoint import SinglePointCalculator
from xopen import xopen

import fastacsf as fa

from .. import samples
from ..samples import QM9, SHARED, needs_shared

BOHR = 0.529177210544
DRAWINGS = {"kinases.sdf": 1, "molv3000.sdf": 3}  # their records that are flat and marked 2D
COORDINATES = np.arange(18.0).reshape(2, 3, 3)


def frame(element):
    return f"1\n\n{element} 0 0 0\n"


def expected_files():
    if not SHARED.is_dir():
        return []
    return list(
        csv.DictReader((SHARED / "files/EXPECTED.tsv").read_text().splitlines(), delimiter="\t")
    )


@needs_shared
@pytest.mark.parametrize("row", [pytest.param(row, id=row["file"]) for row in expected_files()])
def test_public_files(row):
    path = SHARED / "files" / row["file"]
    if path.suffix == ".sdf":
        pytest.importorskip("rdkit")
    if row["structures"] == "refuse":
        with pytest.raises(fa.InputError, match=path.name):
            fa.read(path)
    elif path.name in DRAWINGS:
        skipped = []
        assert len(fa.read(path, skip_bad=skipped.append)) + len(skipped) == int(row["structures"])
        assert ["marked 2D" in error.reason for error in skipped] == [True] * DRAWINGS[path.name]
    else:
        structures = fa.read(path)
        assert (len(structures), len(structures.numbers)) == (
            int(row["structures"]),
            int(row["atoms"]),
        )


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_compression_and_cut_files(tmp_path, qm9, suffix):
    path = tmp_path / f"a.xyz.{suffix}"
    with xopen(path, "wb", threads=0) as file:
        file.write(QM9.read_bytes() * 3)
    assert np.array_equal(fa.read(path).positions, np.tile(qm9.positions, (3, 1)))
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(fa.InputError, match=f"a.xyz.{suffix}.*cut short"):
        fa.read(path)


def test_order_of_inputs_and_folders(tmp_path):
    files = {
        "z.xyz": "H",
        "d/b.xyz": "N",
        "d/a/x.xyz": "C",
        "d/c.xyz": "O",
        "d/.c.xyz": "U",
        "d/README": "U",
    }
    for name, element in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_text(frame(element).rstrip())
    ase.io.write(tmp_path / "d/bb.traj", ase.Atoms("F"))
    structures = fa.read([tmp_path / "z.xyz", tmp_path / "d"])
    assert structures.ids.tolist() == [
        "z.xyz:0",
        "d/a/x.xyz:0",
        "d/b.xyz:0",
        "d/bb.traj:0",
        "d/c.xyz:0",
    ]
    assert structures.numbers.tolist() == [1, 6, 7, 9, 8]
    (tmp_path / "d/b.xyz").write_text("")
    with pytest.raises(fa.InputError, match="d/b.xyz: the file holds no structure"):
        fa.read(tmp_path / "d")
    with pytest.raises(fa.InputError, match="nothing.xyz: No such file"):
        fa.read(tmp_path / "nothing.xyz")


@pytest.mark.parametrize(
    ("name", "mode"), [("a.tar", "w"), ("a.tgz", "w:gz"), ("a.tar.bz2", "w:bz2")]
)
def test_archives(tmp_path, name, mode):
    ase.io.write(tmp_path / "POSCAR", samples.crystal())
    with tarfile.open(tmp_path / name, mode) as archive:
        for member, element in (("b.xyz", "O"), ("a.xyz", "H")):
            header = tarfile.TarInfo(member)
            header.size = len(frame(element))
            archive.addfile(header, io.BytesIO(frame(element).encode()))
        archive.add(tmp_path / "POSCAR", "POSCAR")
    assert fa.read(tmp_path / name).ids.tolist() == [
        f"{name}/{m}:0" for m in ("b.xyz", "a.xyz", "POSCAR")
    ]
    whole = (tmp_path / name).read_bytes()
    for length in (516, 1024, 1100) if mode == "w" else (len(whole) // 2, len(whole) - 4):
        (tmp_path / name).write_bytes(whole[:length])
        with pytest.raises(fa.InputError, match=f"{name}.*cut short"):
            fa.read(tmp_path / name)


def test_ani_and_spice_layouts(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_group("a empty")
        file.create_group("b none").update(conformations=np.empty(0), atomic_numbers=[1])
        ani1 = {"coordinates": COORDINATES, "species": np.array(list("OHH"), "S1")}
        ani2x = {"coordinates": COORDINATES, "species": [[8, 1, 1], [7, 1, 1]]}
        spice = {"conformations": COORDINATES, "atomic_numbers": [16, 1, 1]}
        labels = {"energies": [1, np.nan], "forces": -COORDINATES, "dipole": COORDINATES[:, 0]}
        for name, arrays in (("gdb/m", ani1), ("h", ani2x), ("s", spice)):
            file.create_group(name).update(arrays | labels)
        file["s/conformations"].attrs["units"] = "bohr"
    structures = fa.read(tmp_path / "a.h5", keep=list(labels))
    assert structures.ids[::2].tolist() == ["a.h5:gdb/m/0", "a.h5:h/0", "a.h5:s/0"]
    assert structures.numbers[::3].tolist() == [8, 8, 8, 7, 16, 16]
    assert structures[4:].positions == pytest.approx(BOHR * COORDINATES.reshape(6, 3))
    assert structures.atom_properties["forces"].shape == (18, 3)
    assert structures.properties["dipole"].shape == (6, 3)
    with pytest.raises(fa.InputError, match="no label 'energy'; it has: dipole, energies, forces"):
        fa.read(tmp_path / "a.h5", keep="energy")


@pytest.mark.parametrize("names", ["z R E F", "nuclear_charges coords energies forces"])
def test_md17_is_never_unpickled(tmp_path, names):
    keys = names.split()
    arrays = dict(zip(keys, ([8, 1, 1], COORDINATES, [[1.0], [2.0]], -COORDINATES), strict=True))
    np.savez(tmp_path / "a.npz", **arrays, notes=np.array({"a": 1}))
    structures = fa.read(tmp_path / "a.npz", keep=keys[2:])
    assert structures.properties[keys[2]].tolist() == [1, 2]
    assert np.array_equal(structures.atom_properties[keys[3]], -structures.positions)
    with pytest.raises(fa.InputError, match="without unpickling"):
        fa.read(tmp_path / "a.npz", keep="notes")


def test_n2p2_data(tmp_path):
    lattice = "lattice 9 0 0\nlattice 0 9 0\nlattice 0 0 9\n"
    body = "comment x\natom 1 2 3D0 O -0.5 0 4 5 6\nenergy -7\ncharge 0\nend\n"
    (path := tmp_path / "input.data").write_text(f"begin\n{lattice}{body}begin\n{body}")
    with pytest.raises(fa.InputError, match="--length-unit"):
        fa.read(path, skip_bad=True)
    structures = fa.read(path, "energy,forces", "bohr")
    assert structures.positions[0] == pytest.approx(BOHR * np.array([1, 2, 3]))
    assert structures.cells[0, 0, 0] == pytest.approx(9 * BOHR)
    assert structures.pbc.any(axis=1).tolist() == [True, False]
    assert structures.atom_properties["forces"].tolist() == [[4, 5, 6]] * 2
    path.write_text(f"begin\n{body}begin\n{body[:-4]}")
    with pytest.raises(fa.InputError, match="input.data:1: line 11: the frame is cut short"):
        fa.read(path, length_unit="bohr")


@pytest.mark.parametrize("v3000", [False, True])
def test_every_record_of_an_sdf(tmp_path, v3000):
    chem, geometry = pytest.importorskip("rdkit.Chem"), pytest.importorskip("rdkit.Chem.rdDistGeom")
    records = []
    for smiles in ("O", "CCl", "N"):
        geometry.EmbedMolecule(molecule := chem.AddHs(chem.MolFromSmiles(smiles)), randomSeed=1)
        records.append(chem.MolToMolBlock(molecule, forceV3000=v3000) + "> <e>\n-1.5\n\n$$$$\n")
    (path := tmp_path / "a.sdf").write_text("".join(records), newline="\r\n")
    structures = fa.read(path, keep="e")
    assert structures.numbers.tolist() == [8, 1, 1, 6, 17, 1, 1, 1, 7, 1, 1, 1]
    assert structures.properties["e"].tolist() == [-1.5] * 3
    path.write_text(records[0] + records[1][:200] + "\n$$$$\n" + records[2])
    with pytest.raises(fa.InputError, match=r"a.sdf:1: line \d+"):
        fa.read(path)
    assert fa.read(path, skip_bad=True).ids.tolist() == ["a.sdf:0", "a.sdf:2"]


@pytest.mark.parametrize("name", ["a.traj", "a@1.db", "a.cif", "POSCAR", "a.pdb.gz"])
def test_formats_through_ase(tmp_path, acsf, name):
    atoms, labelled = samples.crystal(), name.endswith((".traj", ".db"))
    atoms.calc = SinglePointCalculator(atoms, energy=-3.0, forces=np.ones((4, 3)))
    ase.io.write(tmp_path / name.replace("@", ""), atoms)
    (tmp_path / name.replace("@", "")).rename(tmp_path / name)
    structures = fa.read(tmp_path / name, keep=["energy", "forces"] * labelled)
    samples.assert_close(acsf.compute(structures).values, acsf.compute(atoms).values, 0.02)
    if labelled:
        assert structures.properties["energy"].tolist() == [-3]
        assert structures.atom_properties["forces"].shape == (4, 3)


def test_pdb_placeholder_cell_and_atom_names(tmp_path):
    line = "ATOM      1 {} ALA A   1       {}.000   0.000   0.000  1.00  0.00\n"
    cell = "CRYST1    1.000    1.000    1.000  90.00  90.00  90.00 P 1           1\n"
    atoms = "".join(line.format(name, x) for x, name in enumerate([" CA ", "HG11", " NE2", "FE  "]))
    (tmp_path / "a.pdb").write_text(f"{cell}{atoms}END\n")
    structures = fa.read(tmp_path / "a.pdb")
    assert structures.numbers.tolist() == [6, 1, 7, 26]
    assert not structures.pbc.any()


def test_lammps_dump(tmp_path):
    dump = (
        "ITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n2\nITEM: BOX BOUNDS pp pp ff\n0 5\n0 5\n0 5\n"
        "ITEM: ATOMS id type x y z\n2 2 2 0 0\n1 1 0 0 0\n"
    )
    (path := tmp_path / "a.lammpstrj").write_text(dump * 2)
    with pytest.raises(fa.InputError, match="--types"):
        fa.read(path)
    structures = fa.read(path, types="1=Mg,2=O")
    assert structures.numbers.tolist() == [12, 8] * 2
    assert structures.pbc[0].tolist() == [True, True, False]
    path.write_text((dump * 2)[:-10])
    with pytest.raises(fa.InputError, match="a.lammpstrj.*cut short"):
        fa.read(path, types="1=Mg,2=O")


@pytest.mark.parametrize("name", ["a.h5", "a.npz", "a.cif", "a.db", "a.traj", "a.what"])
def test_junk_is_refused_by_name(tmp_path, name):
    (tmp_path / name).write_text("junk\n")
    with pytest.raises(fa.InputError, match=name):
        fa.read(tmp_path / name)


@pytest.mark.parametrize("output", ["out.h5", "out"])
def test_our_own_output_is_an_input(tmp_path, acsf, qm9, output):
    parts = {"part_atoms": 900} if output == "out" else {}
    fa.featurize(QM9, tmp_path / output, acsf, keep="U0", pool="sum", **parts)
    again = fa.read(tmp_path / output, keep="U0")
    assert again.ids.tolist() == qm9.ids.tolist()
    assert np.array_equal(again.positions, qm9.positions)
    assert np.array_equal(again.properties["U0"], qm9.properties["U0"])


def test_batches_are_bounded(qm9):
    batches = list(fa.iread(QM9, batch_atoms=100))
    assert max(len(batch.numbers) for batch in batches) <= 100
    assert np.array_equal(fa.Structures.concatenate(batches).positions, qm9.positions)


def test_every_model_of_a_pdb_keeps_the_cell(tmp_path):
    line = "HETATM    1 {} {} A   1       {}.000   0.000   0.000  1.00  0.00\n"
    names = [(" Cl ", "LIG"), (" NA ", " NA"), (" NA ", "HEM"), ("1HB ", "ALA"), ("CA  ", " CA")]
    model = "MODEL\n" + "".join(line.format(*name, x) for x, name in enumerate(names))
    cell = "CRYST1   10.000   10.000   10.000  90.00  90.00  90.00 P 1           1\n"
    (path := tmp_path / "a.pdb").write_text(f"{cell}{model}ENDMDL\n{model}ENDMDL\nEND\n")
    structures = fa.read(path)
    assert structures.numbers.tolist() == [17, 11, 7, 1, 20] * 2
    assert len(structures) == 2 and structures.pbc.all()
    path.write_text(f"{cell}{model}ENDMDL\n{model}")
    with pytest.raises(fa.InputError, match="a.pdb: the model at line 9 is cut short"):
        fa.read(path)


def test_gromacs_names(tmp_path):
    names = [("SOL", "OW"), ("NA", "NA"), ("CL", "CL"), ("SOL", "MW")]
    lines = [
        f"    1{r:<5}{n:>5}    1   0.{i}00   0.000   0.000\n" for i, (r, n) in enumerate(names)
    ]
    (path := tmp_path / "a.gro").write_text(f"ions\n4\n{''.join(lines)}   2.0   2.0   2.0\n")
    with pytest.raises(fa.InputError, match="a.gro:0: the atom name 'MW' is ambiguous"):
        fa.read(path)
    assert fa.read(path, types="MW=X").numbers.tolist() == [8, 11, 17, 0]


def test_lammps_columns_and_data_files(tmp_path):
    def dump(column, *values):
        rows = "".join(f"{i} {i} {value} {i} 0 0 1 2 3\n" for i, value in enumerate(values, 1))
        head = "ITEM: TIME\n0.5\nITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n2\n"
        head += "ITEM: BOX BOUNDS pp pp pp\n"
        frame = f"{head}0 5\n0 5\n0 5\nITEM: ATOMS id type {column} x y z fx fy fz\n{rows}"
        (tmp_path / "a.lammpstrj").write_text(frame * 2)
        return tmp_path / "a.lammpstrj"

    assert fa.read(dump("element", "NA", "CL"), keep="forces").numbers.tolist() == [11, 17] * 2
    assert fa.read(dump("mass", 12.011, 16.0)).numbers.tolist() == [6, 8] * 2
    with pytest.raises(fa.InputError, match="a.lammpstrj.*--types"):
        fa.read(dump("mass", 14.027, 16.0))
    with pytest.raises(fa.InputError, match="no label 'energy'"):
        fa.read(dump("element", "C", "O"), keep="energy")
    ase.io.write(tmp_path / "w.data", samples.crystal(), "lammps-data")
    assert fa.read(tmp_path / "w.data", types="1=C,2=H,3=N,4=O").numbers.tolist() == [8, 1, 6, 7]


@pytest.mark.parametrize("name", ["a.db", "a.json"])
def test_the_labels_of_a_database_row(tmp_path, name):
    database = ase.db.connect(tmp_path / name)
    for atoms in map(samples.named, ("H2O", "CH4")):
        database.write(atoms, gap=2.0, data={"gradient": atoms.positions, "dipole": np.ones(3)})
    before = (tmp_path / name).stat().st_mtime_ns
    structures = fa.read(tmp_path / name, keep="gap,gradient,dipole")
    assert (tmp_path / name).stat().st_mtime_ns == before
    assert np.array_equal(structures.atom_properties["gradient"], structures.positions)
    assert structures.properties["dipole"].shape == (2, 3)


def test_a_strangers_sqlite_file_is_left_as_it_is(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "a.db")) as connection:
        connection.execute("CREATE TABLE notes (text)")
    before = path.read_bytes()
    with pytest.raises(fa.InputError, match="not one of ASE's databases"):
        fa.read(path)
    assert path.read_bytes() == before
