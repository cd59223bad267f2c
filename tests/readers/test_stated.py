"""What a file states about its cell, unit, elements and atoms is honoured, or it is refused."""

import io

import ase.io
import numpy as np
import pytest
from ase.build import bulk
from ase.geometry import cellpar_to_cell

import fastacsf as fa

from .. import samples
from .texts import BOHR, POSCAR, WATER, cryst1, dump, gro, lammps_data, pdb_atom, xyz

TILTED = np.array([[5, 0, 0], [1, 6, 0], [2, -1, 7]])
CP2K = " i = {}, time = 0.5, E = -17.1"


@pytest.mark.parametrize(
    ("comment", "cell", "scale"),
    [
        ('cell="5 0 0 1 6 0 2 -1 7" e=1', TILTED, 1),
        ("Cell=[[5,0,0],[1,6,0],[2,-1,7]]", TILTED, 1),
        ("Lattice: 5 0 0 1 6 0 2 -1 7", TILTED, 1),
        ("box 5. 6. 7.", np.diag([5, 6, 7]), 1),
        ("a = 5, b = 6, c = 7, alpha = 80, beta = 95, gamma = 100", (5, 6, 7, 80, 95, 100), 1),
        ("# CELL{H}: 5 1 2 0 6 -1 0 0 7 positions{angstrom} cell{atomic_unit}", TILTED * BOHR, 1),
        ("# CELL{GENH}: 5 0 0 1 6 0 2 -1 7 x_centroid{nanometer} cell{angstrom}", TILTED, 10),
        (
            "# CELL(abcABC): 5 5 5 90 90 90 Step: 0 positions{atomic_unit}",
            np.eye(3) * 5 * BOHR,
            BOHR,
        ),
        ('Lattice="5 0 0 1 6 0 2 -1 7" units=Bohr', TILTED * BOHR, BOHR),
        ("# CELL[H]: 5 1 2 0 6 -1 0 0 7 positions{angstrom} cell{angstrom}", TILTED, 1),
        ("A=5 B=6 C=7 ALPHA=80 BETA=95 GAMMA=100", (5, 6, 7, 80, 95, 100), 1),
        ("unitcell 5 6 7 80 95 100", (5, 6, 7, 80, 95, 100), 1),
        ('unit_cell="5 0 0 1 6 0 2 -1 7" cell_unit=bohr', TILTED * BOHR, 1),
        ('Lattice="5 0 0 1 6 0 2 -1 7" lattice_units=nm', TILTED * 10, 1),
        ('cell_lengths="5 6 7" cell_angles="80 95 100"', (5, 6, 7, 80, 95, 100), 1),
        ('cellpar="5 6 7 80 95 100"', (5, 6, 7, 80, 95, 100), 1),
        ('cell="5.0D+00 0.6D+01 7d0"', np.diag([5, 6, 7]), 1),
        ("a=5d0 b=6 c=7 alpha=80 beta=95 gamma=1D2", (5, 6, 7, 80, 95, 100), 1),
        ("box: 0.5 0.6 0.7 nm", np.diag([5, 6, 7]), 1),
        ("cell [nm]: 0.5 0.6 0.7", np.diag([5, 6, 7]), 1),
        ("cell=5 6 7 pm=1", np.diag([5, 6, 7]), 1),
        ("E=-76.4 geometry in Bohr", np.zeros((3, 3)), BOHR),
        ("coordinates in atomic units", np.zeros((3, 3)), BOHR),
        ('cell_note="coordinates in bohr"', np.zeros((3, 3)), 1),
        ("length_unit=nm", np.zeros((3, 3)), 10),
        ('units="kcal/mol" cell=2 force_unit=hartree/bohr supercell="2 2 2"', np.zeros((3, 3)), 1),
    ],
)
def test_cells_and_units_in_xyz_comments(read, comment, cell, scale):
    structures = read(xyz("plain", comment))
    cell = cellpar_to_cell(cell) if len(cell) == 6 else cell
    assert structures.cells[1] == pytest.approx(cell)
    assert structures.pbc.tolist() == [[False] * 3, [bool(cell.any())] * 3]
    assert structures.positions[[1, 4], 0] == pytest.approx([0.96, 0.96 * scale])


@pytest.mark.parametrize(
    ("count", "rows", "pbc"),
    [(3, "VEC1 5 0 0\nVEC2 1 6 0\nVEC3 2 -1 7\n", 3), (5, " Tv 5 0 0\n Tv 1 6 0\n", 2)],
)
def test_cell_vectors_as_rows(read, count, rows, pbc):
    structures = read(f"{count}\n\n{WATER}{rows}" * 2)
    assert structures.sizes.tolist() == [3, 3] and structures.pbc[1].sum() == pbc
    assert np.array_equal(structures.cells[1, :pbc], TILTED[:pbc])


@pytest.mark.parametrize(
    ("name", "text", "option"),
    [
        ("a.xyz", xyz(CP2K.format(0)), "--cell"),
        ("a.xyz", xyz("units=au"), "--length-unit"),
        ("a.xyz", xyz("frame 1, E=-76.4, in bohr"), "--length-unit"),
        ("a.xyz", xyz("box=12"), "--cell"),
        ("a.xyz", xyz("cell: a=10 b=11 c=12"), "--cell"),
        ("a.xyz", xyz("# CELL(abcABC): 5 5 5 90 90 90"), "--length-unit"),
        ("a.xyz", xyz("", atoms="0 0 0 0\n1 1 0 0\n"), "--types 0=C"),
        ("a.xyz", xyz("", atoms="CA1 0 0 0\n"), "--types"),
        ("a.dump", "ITEM: UNITS\nlj\n" + dump(), "--length-unit"),
        ("a.dump", dump("id type x y z", "1 os 0 0 0\n"), "--types os="),
        ("a.dump", dump("id type mass x y z", "1 1 1 0 0 0\n"), "--types"),
        ("a.lmp", lammps_data(), "--types"),
        ("a.pdb", cryst1(group="P 21") + pdb_atom(" C1"), "--cell crystal"),
        ("a.pdb", pdb_atom(" PT1"), "--types PT1="),
        ("a.gro", gro(["CU1"], "MOF"), "--types CU1="),
        ("a.gro", gro(["CA"], "ION"), "--types CA="),
        ("a.gro", gro(["CE1", "O1"], "CEO2"), "--types CE1="),
        ("a.gro", gro(["HG1"], "MOL"), "--types HG1="),
        ("POSCAR", POSCAR.replace("Na Cl\n", ""), "--types 1=Na"),
    ],
)
def test_ambiguity_names_the_option_and_is_never_skipped(read, name, text, option):
    with pytest.raises(fa.InputError, match=f"{name}.*{option}"):
        read(text, name, skip_bad=True)


@pytest.mark.parametrize(
    ("name", "text", "types", "numbers"),
    [
        ("a.xyz", xyz("", atoms="Pt1 0 0 0\nCU12 1 0 0\nH100000 2 0 0\n"), None, [78, 29, 1]),
        ("a.xyz", xyz("Properties=species:S:1:pos:R:3:Z:I:1", atoms="X 0 0 0 8\n"), None, [8]),
        ("a.xyz", xyz("Properties=numbers:I:1:pos:R:3", atoms="0 0 0 0\n"), "0=C", [6]),
        ("a.dump", dump("id type x y z", "1 OW 0 0 0\n2 H 1 0 0\n"), "OW=O", [8, 1]),
        ("a.dump", dump("id type element x y z", "1 1 C 0 0 0\n"), "1=Cu", [29]),
        ("a.lmp", lammps_data(before="Masses\n\n1 208.98\n2 1.008\n"), None, [83, 1]),
        ("a.lmp", lammps_data(before="Atom Type Labels\n\n1 OW\n2 H\n"), "OW=O", [8, 1]),
        (
            "a.pdb",
            "".join(map(pdb_atom, ["PT1", "NA1", " CA", "HG11", "CL2"])),
            None,
            [78, 11, 6, 1, 17],
        ),
        ("a.gro", gro(["NI1", "C2"], "MOF"), "NI=Ni", [28, 6]),
        ("a.gro", gro(["CA", "CD1", "HG"], "NLEU"), None, [6, 6, 1]),
        ("a.gro", gro(["CA"], "ALA"), "CA=Ca", [6]),
        ("a.pdb", pdb_atom(" CA", element="C"), "CA=Ca", [6]),
        ("POSCAR", POSCAR.replace("Na Cl\n", ""), "1=K,2=Br", [19, 35]),
        ("POSCAR", POSCAR.replace("Na Cl\n", "").replace("a title", "KBr"), None, [19, 35]),
        ("POSCAR", POSCAR, "Na=K", [19, 17]),
    ],
)
def test_elements(read, name, text, types, numbers):
    assert read(text, name, types=types).numbers.tolist() == numbers


def test_type_ids_are_not_elements_because_other_names_are_mapped(read):
    with pytest.raises(fa.InputError, match="type ids"):
        read(dump("id type x y z", "1 1 0 0 0\n2 2 1 0 0\n"), "a.dump", types="OW=O,HW=H")


@pytest.mark.parametrize("columns", ["x y z", "xs ys zs", "xu yu zu"])
@pytest.mark.parametrize("ids", [[1, 2, 3], [3, 1, 2], [70, 5, 9]])
def test_dumps_agree_with_ase(read, columns, ids):
    rows = "".join(f"{i} {s} 0.{i} 0.25 -0.5 {i} 2 3 \n" for i, s in zip(ids, "OHC", strict=True))
    boxes = ["xy xz yz pp pp ff\n-2 8 1\n-1 6 -2\n1 8 -1", "pp fs pp\n-1 5\n0 6\n0 7"]
    text = "".join(dump(f"id element {columns} fx fy fz", rows, box, 5) for box in boxes * 2)
    structures = read(text.replace("\n", "\r\n"), "traj", keep="forces,timestep")
    images = ase.io.read(io.StringIO(text), ":", "lammps-dump-text", parallel=False)
    expected = fa.Structures.from_ase(images)
    for name in ("numbers", "positions", "cells", "pbc"):
        np.testing.assert_allclose(getattr(structures, name), getattr(expected, name), atol=1e-14)
    assert structures.atom_properties["forces"][:3, 0].tolist() == sorted(ids)
    assert structures.properties["timestep"].tolist() == [5] * 4


def test_lammps_units_and_general_boxes(read):
    text = dump(box="abc origin pp pp pp\n5 0 0 1\n1 6 0 1\n2 -1 7 1")
    assert np.array_equal(read(f"ITEM: UNITS\nnano\n{text}{text}", "a").cells[1], 10 * TILTED)
    atoms = "Atoms # full\n\n2 1 2 0.5 1 0 0 1 0 0\n1 1 1 -0.5 0 0 0 0 0 0\n"
    text = lammps_data(atoms, title="LAMMPS data file, units = electron")
    structures = read(text, "input.data", types="1=O,2=H", keep="charges")
    assert structures.positions[:, 0] == pytest.approx([0, 6 * BOHR])
    assert structures.atom_properties["charges"].tolist() == [-0.5, 0.5]


def test_a_dump_that_was_cut_and_restarted_loses_only_that_frame(read):
    for cut in (dump()[:-10], dump().partition("ITEM: BOX")[0]):
        assert read(dump() + cut + dump(), "a", skip_bad=True).ids.tolist() == ["a:0", "a:2"]


@pytest.mark.parametrize(
    ("group", "number", "lengths", "angles"),
    [
        ("F m -3 m", 225, (9, 9, 9), (90, 90, 90)),
        ("P 21 21 21", 19, (7, 8, 9), (90, 90, 90)),
        ("C 1 2 1", 5, (7, 8, 9), (90, 105, 90)),
        ("P 1 21/c 1", 14, (7, 8, 9), (90, 105, 90)),
        ("H 3", 146, (8, 8, 9), (90, 90, 120)),
    ],
)
def test_a_space_group_is_expanded_on_request(read, acsf, group, number, lengths, angles):
    from ase.spacegroup import crystal

    cell = cellpar_to_cell([*lengths, *angles])
    x, y, z = position = ([0.11, 0.23, 0.37] @ cell).round(3)
    text = cryst1(lengths, angles, group) + pdb_atom(" C1", x, y=y, z=z) + pdb_atom(" O1")
    basis = [position @ np.linalg.inv(cell), (0, 0, 0)]
    expected = acsf.compute(crystal("CO", basis, spacegroup=number, cell=cell)).pool("sum")
    samples.assert_close(
        acsf.compute(read(text, "a.pdb", cell="crystal")).pool("sum"), expected, 1e-4
    )
    listed = read(text, "a.pdb", cell="none")
    assert len(listed.numbers) == 2 and not listed.pbc.any()


def test_a_pdbs_own_operators_go_before_its_groups_name(read):
    rows = ["1 0 0 0", "0 1 0 0", "0 0 1 0", "-1 0 0 0", "0 1 0 2.5", "0 0 -1 0"]
    remarks = "".join(f"REMARK 290   SMTRY{i % 3 + 1}   1 {row}\n" for i, row in enumerate(rows))
    structures = read(remarks + cryst1(group="odd") + pdb_atom(" C1", 1), "a.pdb", cell="crystal")
    assert structures.positions == pytest.approx(np.array([[1, 0, 0], [-1, 2.5, 0]]))
    with pytest.raises(fa.InputError, match="two choices of origin"):
        read(cryst1(group="F d -3 m") + pdb_atom(" C1"), "a.pdb", cell="crystal")


@pytest.mark.parametrize("group", ["P1", "P 1 1", "P 1 1 1"])
def test_spellings_of_no_symmetry(read, group):
    assert read(cryst1(group=group) + pdb_atom(" C1"), "a.pdb").pbc.all()


def test_one_location_for_each_atom(read):
    atoms = [pdb_atom(" O1", x, location=at, occupancy=x / 10) for at, x in (("A", 4), ("B", 6))]
    structures = read(cryst1((0, 0, 0)) + pdb_atom(" C1") + "".join(atoms), "a.pdb")
    assert structures.positions[:, 0].tolist() == [0, 6] and not structures.pbc.any()


def test_gro_frames_decimals_and_boxes(read):
    text = gro() + gro(decimals=5, box="0 0 0") + gro(box="0.5 0.6 0.7 0 0 0.1 0 0.2 -0.1") + "\n"
    structures = read(text, "a.gro")
    assert structures.positions[:, 0].tolist() == [0, 1] * 3
    assert structures.pbc.all(axis=1).tolist() == [True, False, True]
    assert structures.cells[2] == pytest.approx(TILTED)


def test_gro_with_an_empty_box_line(read):
    assert read(gro(box="") * 2, "a.gro").pbc.tolist() == [[False] * 3] * 2


def test_forces_and_velocities_are_never_positions(read, tmp_path):
    with pytest.raises(fa.InputError, match="CP2K's forces"):
        read(xyz(CP2K.format(0)), "run/w-frc-1.xyz", cell="none")
    read(xyz(CP2K.format(0)), "run/w-pos-1.xyz", cell="none")
    (tmp_path / "run/w-1.cell").write_text("#   Step   Time [fs]\n0 0 5 0 0 0 5 0 0 0 5 125\n")
    assert fa.read(tmp_path / "run", cell=tmp_path / "run/w-1.cell").ids.tolist() == [
        "run/w-pos-1.xyz:0"
    ]
    with pytest.raises(fa.InputError, match="i-PI's velocities"):
        read(xyz("# CELL(abcABC): 5 5 5 90 90 90 velocities{atomic_unit} cell{angstrom}"))


def test_only_cp2ks_own_names_mark_forces_and_velocities(read, tmp_path):
    with pytest.raises(fa.InputError, match="CP2K's forces"):
        read(pdb_atom(" C1"), "run/w-frc-1.pdb")
    for name in ("w-vel-1_20.xyz", "w-frc-Replica_nr_2-1.xyz", "high-vel-300K.xyz"):
        (tmp_path / "run" / name).write_text(xyz(""))
    assert fa.read(tmp_path / "run").ids.tolist() == ["run/high-vel-300K.xyz:0"]


def test_drawings_and_implicit_hydrogens(read, caplog):
    chem = pytest.importorskip("rdkit.Chem")
    drawing = chem.MolToMolBlock(chem.MolFromSmiles("CCO"))
    with pytest.raises(fa.InputError, match="marked 2D"):
        read(drawing, "a.mol")
    assert (
        len(read(drawing.replace("2D", "3D").replace("M  END", "\nM  END"), "a.mol").numbers) == 3
    )
    assert "6 hydrogens are implicit" in caplog.text


RES = (
    "TITL a 0 27 -8.5 0 0 2 (P1) n - 1\nCELL 1 3 3 3 90 90 90\nLATT -1\n"
    "SFAC C\nC 1 0 0 0 1\nC 1 .5 .5 .5 1\nEND\n"
)
CIF = (
    "data_a\n"
    + "".join(
        f"_cell_length_{a} 5\n_cell_angle_{b} 90\n"
        for a, b in zip("abc", ("alpha", "beta", "gamma"), strict=True)
    )
    + "loop_\n_atom_site_label\n_atom_site_fract_x\n_atom_site_fract_y\n_atom_site_fract_z\n"
    + "C1 0 0 0\n\nC2 0.5 0.5 0.5\n"
)
XDATCAR = POSCAR.replace("Direct", "Direct configuration= 1").replace("0.5\n", "0.5 Cl\n")


@pytest.mark.parametrize(
    ("name", "whole", "cut"),
    [
        ("a.res", RES, RES[:-19]),
        ("a.gro", gro(), gro()[:-12]),
        ("a.cif", CIF, CIF[:-5]),
        ("a.cif", CIF, CIF.replace("C1 0 0 0", "C1 0 0")),
        ("XDATCAR", XDATCAR, XDATCAR + "Direct configuration= 2\n0 0 0\n"),
        ("a.lmp", lammps_data(before="Masses\n1 12.01\n2 12.01\n"), lammps_data()[:-10]),
    ],
)
def test_a_cut_is_reported(read, name, whole, cut):
    assert len(read(whole, name).numbers) == 2
    with pytest.raises(fa.InputError, match=f"{name}.*cut short"):
        read(cut, name)


@pytest.mark.parametrize(
    ("name", "end"), [("OUTCAR", "General timing and accounting"), ("vasprun.xml", "</modeling>")]
)
def test_unfinished_vasp_runs_are_reported(read, monkeypatch, name, end):
    monkeypatch.setattr("fastacsf.readers.ase_calls.read_images", lambda *_: [bulk("Cu")])
    assert len(read(f"steps\n{end}\n", name)) == 1
    with pytest.raises(fa.InputError, match="had not finished"):
        read("steps\n", name)


def test_xdatcar_with_a_changing_cell(read):
    structures = read(XDATCAR + XDATCAR.replace("4 0 0", "6 0 0"), "XDATCAR")
    assert structures.positions[[1, 3], 0].tolist() == [2, 3]


def test_aenet_labels_keep_the_files_values(read):
    text = "# total energy = -14.25 eV\n\nATOMS\nO 0 0 0 0.5 0 0\nH 1 0 0 -0.5 0 0\n"
    structures = read(text, "a.xsf", keep="energy,forces")
    assert structures.properties["energy"].tolist() == [-14.25]
    assert structures.atom_properties["forces"][:, 0].tolist() == [0.5, -0.5]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.mol2", "@<TRIPOS>MOLECULE\n", "mol2"),
        ("a.cif", "data_a\nloop_\n_atom_site.id\n", "mmCIF"),
        ("a.cfg", "BEGIN_CFG\n", "MLIP"),
        ("a.json", '{"@module": "pymatgen.core.structure"}', "pymatgen"),
        ("a.findsym", "a title\n", "cannot read it"),
        ("a.xtc", "\0", "XTC"),
        ("a.xyz", "2\n1 O 0.0 0.0 0.0 1 2\n2 H 1.0 0.0 0.0 2 1\n", "Tinker"),
        ("a.xyz", xyz("").replace("\n", "\r"), "bare CR"),
        ("a.res", RES.replace("LATT -1", "LATT 1"), "LATT or SYMM"),
    ],
)
def test_intact_files_are_refused_with_the_true_cause(read, name, text, cause):
    with pytest.raises(fa.InputError, match=cause) as caught:
        read(text, name)
    assert "damaged" not in str(caught.value)


def test_runner_2_names_its_columns(read):
    atom = "atom 1 2 3 O 9 0.5 4 5 6\nend\n"
    text = f"begin position(3) element hirshfeld_volume charges forces(3)\n{atom}"
    structures = read(text, "input.data", keep="charges,forces", length_unit="angstrom")
    assert structures.atom_properties["charges"].tolist() == [0.5]
    assert structures.atom_properties["forces"].tolist() == [[4, 5, 6]]
    with pytest.raises(fa.InputError, match="should list the columns"):
        read(f"begin element position(3)\n{atom}", "input.data", length_unit="bohr")


@pytest.mark.parametrize(
    ("comment", "length"),
    [
        ("coordinates in nm", 10),
        ("E=1 positions (a.u.)", 0.529177),
        ("coordinates (bohr)", 0.529177),
        ("E=-76.4 coordinates in Bohr", 0.529177),
        ("coords in water", 1),
    ],
)
def test_a_unit_in_words(tmp_path, comment, length):
    (tmp_path / "a.xyz").write_text(f"1\n{comment}\nH 1 0 0\n")
    assert fa.read(tmp_path / "a.xyz").positions[0, 0] == pytest.approx(length)


def test_a_lone_length_may_be_a_cubic_cell(tmp_path):
    (tmp_path / "a.xyz").write_text("1\nstep=1 box=12.4\nH 1 0 0\n")
    with pytest.raises(fa.InputError, match="may state a cell, but not all of it"):
        fa.read(tmp_path / "a.xyz")
    assert fa.read(tmp_path / "a.xyz", cell="12.4,12.4,12.4").pbc.all()


def test_a_numeric_id_stays_a_number_when_written(read, tmp_path):
    fa.write(tmp_path / "b.xyz", read(xyz("mol_id=7"), keep="mol_id"))
    assert fa.read(tmp_path / "b.xyz", "mol_id").properties["mol_id"].tolist() == [7]


def test_a_given_cell_leaves_a_slab_a_slab(read):
    assert read(xyz('pbc="T T F"', 'pbc="F F F"'), cell="9,9,9").pbc.sum(axis=1).tolist() == [2, 3]


def test_periodic_turbomole_is_refused(read):
    text = "$coord\n 0 0 0 mg\n 3 3 3 o\n$periodic 3\n$lattice\n 8 0 0\n 0 8 0\n 0 0 8\n$end\n"
    with pytest.raises(fa.InputError, match="would drop its cell"):
        read(text, "coord")
