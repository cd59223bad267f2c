"""Each reading option is applied or refused, and gives the same whole or in parts."""

import gzip
import pickle
import shutil
import tarfile

import ase.db
import ase.io
import numpy as np
import pytest

import fastacsf as fa
from fastacsf.pipeline.inputs import open_inputs
from fastacsf.readers.options import Options
from fastacsf.readers.scanning import scanner

from .. import samples
from ..samples import QM9
from .texts import BOHR, POSCAR, cryst1, dump, gro, pdb_atom, xyz

FRAMES = 23
NAMES = ["a.xyz", "a.xyz.gz", "a.dump", "a.npz", "a.db", "a.aselmdb", "a.traj", "a.gro", "a.tar"]


def trajectory(path):
    """Frame i has its second atom at x = 1 + i, and no cell unless its format needs one."""
    images = [ase.Atoms("OH", [(0, 0, 0), (1 + i, 0, 0)]) for i in range(FRAMES)]
    if path.suffix == ".dump":
        path.write_text("".join(dump(rows=f"2 H {1 + i} 0 0\n1 O 0 0 0\n") for i in range(FRAMES)))
    elif path.suffix == ".gro":
        frames = (gro(box="0 0 0").replace("0.100", f"{0.1 * (1 + i):.3f}") for i in range(FRAMES))
        path.write_text("".join(frames))
    elif path.suffix == ".npz":
        np.savez(path, z=[8, 1], R=[atoms.positions for atoms in images])
    elif path.suffix == ".tar":
        with tarfile.open(path, "w") as archive:
            archive.add(trajectory(path.with_name("b.xyz")), "b.xyz")
    elif path.suffix == ".aselmdb":
        with pytest.importorskip("ase_db_backends.aselmdb").LMDBDatabase(str(path)) as database:
            for atoms in images:
                database.write(atoms)
    else:
        ase.io.write(path, images)
    return path


def in_parts(path, part_atoms, together, **options):
    """Each part's items, from one worker or from a worker each."""
    plan = open_inputs(path, Options.of(**options)).plan(part_atoms)
    for parts in [plan] if together else [[part] for part in plan]:
        source = pickle.loads(pickle.dumps(open_inputs(path, Options.of(**options))))
        yield from map(list, source.read_parts(parts))


@pytest.mark.parametrize("name", NAMES)
def test_frames_whole_and_in_parts(tmp_path, monkeypatch, name):
    monkeypatch.setattr(scanner, "STRETCH_BYTES", 700)
    monkeypatch.setattr("fastacsf.readers.databases._ROWS_AT_ONCE", 4)
    monkeypatch.setattr("fastacsf.readers.cutting._BYTES_PER_ATOM", 5)
    path = trajectory(tmp_path / name)
    for frames in (slice(3, None, 4), slice(2, 17), slice(-7, -1, 2)):
        chosen, whole = list(range(FRAMES))[frames], fa.read(path, frames=frames)
        assert whole.positions[1::2, 0] == pytest.approx(np.add(chosen, 1))
        assert [int(each.rpartition(":")[2]) for each in whole.ids] == chosen
        for together in (True, False):
            parts = list(in_parts(path, 4, together, frames=frames))
            joined = fa.Structures.concatenate(item for items in parts for item in items)
            assert len(parts) > 1 and joined.ids.tolist() == whole.ids.tolist()
            assert np.array_equal(joined.positions, whole.positions)
    assert fa.read(path, frames="-1").ids[0].endswith(f":{FRAMES - 1}")
    with pytest.raises(fa.InputError, match="selects no structure"):
        fa.read(path, frames="99:")


def test_frames_that_are_left_out_are_not_converted(read):
    assert len(read(xyz("") + xyz("", atoms="H x y z\n") + xyz(""), frames="::2")) == 2


@pytest.mark.parametrize("frames", [None, "1::2"])
def test_a_shard_of_a_dump_reads_only_its_share(tmp_path, acsf, monkeypatch, frames):
    path = trajectory(tmp_path / "a.dump")
    path.write_text(path.read_text().replace(" 0 0\n1 O", " 1 0\n1 O") * 8)
    job = {"acsf": acsf, "part_atoms": 10, "frames": frames}
    fa.featurize(path, tmp_path / "out", shard="0/8", **job)
    scanned, frames_in = [], scanner.frames_in
    monkeypatch.setattr(
        scanner, "frames_in", lambda t, e, f: scanned.append(e[0]) or frames_in(t, e, f)
    )
    fa.featurize(path, tmp_path / "out", shard="7/8", **job)
    assert 0 < sum(scanned) < path.stat().st_size / 5
    fa.featurize(path, tmp_path / "out", **job)
    with fa.open(tmp_path / "out") as data:
        assert data.ids.tolist() == fa.read(path, frames=frames).ids.tolist()


@pytest.mark.parametrize("together", [True, False])
def test_a_label_does_not_depend_on_where_reading_starts(tmp_path, together):
    comments = ["e=1"] * 9 + ['tag=abc v="1 2 3"'] + ["tag=007"] * 9 + ["v=5"] * 9
    (path := tmp_path / "a.xyz").write_text(xyz(*comments))
    parts = list(in_parts(path, 3, together, keep="tag,v", missing="nan"))
    items = [
        item for part in parts for item in part if not isinstance(item, fa.Structures) or len(item)
    ]
    good = fa.Structures.concatenate(item for item in items if isinstance(item, fa.Structures))
    assert len(parts) > 5 and good.properties["v"].shape == (19, 3)
    assert good.properties["tag"].tolist() == [""] * 9 + ["abc"] + ["007"] * 9
    assert sum("v should hold 3 numbers" in str(item) for item in items) == 9


@pytest.mark.parametrize("cell", ["5,6,7", "5 6 7 90 90 90", [5, 6, 7], np.diag([5, 6, 7])])
def test_a_given_cell(read, cell):
    for name, text in (("a.xyz", xyz("")), ("a.pdb", pdb_atom(" C"))):
        structures = read(text, name, cell=cell)
        assert np.array_equal(structures.cells[0], np.diag([5, 6, 7])) and structures.pbc.all()


def test_a_file_of_cells_goes_by_cp2ks_steps_or_else_by_frame(tmp_path):
    rows = "".join(f"{step} 0.5 {5 + step} 0 0 0 5 0 0 0 5 125\n" for step in range(30))
    (cell := tmp_path / "w-1.cell").write_text(f"#   Step   Time [fs]\n{rows}")
    (path := tmp_path / "w.xyz").write_text(xyz(*(f" i = {i}, E = -1" for i in range(0, 30, 3))))
    assert fa.read(path, cell=cell, frames="1:4").cells[:, 0, 0].tolist() == [8, 11, 14]
    for name in ("a.xyz", "a.npz", "a.traj"):
        parts = in_parts(trajectory(tmp_path / name), 4, False, cell=cell)
        joined = fa.Structures.concatenate(item for items in parts for item in items)
        assert joined.cells[:, 0, 0].tolist() == list(range(5, 5 + FRAMES))
    path.write_text(xyz(" i = 99, E = -1"))
    with pytest.raises(fa.InputError, match="no cell for step 99"):
        fa.read(path, cell=cell)


@pytest.mark.parametrize(
    ("name", "text", "options", "message"),
    [
        ("a.pdb", pdb_atom(" C"), {"length_unit": "bohr"}, "contradicts"),
        ("a.gro", gro(), {"length_unit": "angstrom"}, "contradicts"),
        ("POSCAR", POSCAR, {"length_unit": "bohr"}, "contradicts"),
        ("a.xyz", xyz("units=bohr"), {"length_unit": "nm"}, "contradicts"),
        ("a.pdb", cryst1() + pdb_atom(" C"), {"cell": "6,6,6"}, "contradicts"),
        ("a.xyz", xyz(""), {"cell": "crystal"}, "states none"),
        ("POSCAR", POSCAR, {"types": "1=Mg"}, "states its elements"),
        ("a.xyz", xyz(""), {"cell": "5,5"}, "3, 6 or 9"),
        ("a.xyz", xyz(""), {"cell": "no.cell"}, "file of cells that exists"),
        ("a.xyz", xyz(""), {"frames": "::-1"}, "at least 1"),
        ("a.xyz", xyz(""), {"frames": "a:b"}, "must be a slice"),
        ("a.xyz", xyz(""), {"missing": "zero"}, "error, nan"),
        ("a.xyz", xyz(""), {"missing": "nan"}, "needs --keep"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(read, name, text, options, message):
    with pytest.raises(fa.InputError, match=message):
        read(text, name, skip_bad=True, **options)


def test_options_apply_to_structures_in_memory():
    images = [samples.molecule() for _ in range(4)]
    images[3].info["e"] = 2.0
    options = Options.of("e", "bohr", "N=P", cell="9,9,9", frames="1::2", missing="nan")
    (batch,) = open_inputs(images, options).items()
    assert batch.ids.tolist() == ["1", "3"] and 15 in batch.numbers and batch.pbc.all()
    assert batch[0].positions == pytest.approx(BOHR * images[0].positions)
    np.testing.assert_equal(batch.properties["e"], [np.nan, 2])
    with pytest.raises(fa.InputError, match="state their elements"):
        open_inputs(images, Options.of(types="OW=O"))


def test_new_options_are_described_only_when_set():
    plain = open_inputs(QM9, Options.of(frames=":")).describe()
    assert list(plain) == ["number of inputs", "input", "keep", "length_unit", "types"]
    given = {"keep": ("U0",), "cell": "none", "frames": "2::3", "missing": "nan"}
    assert open_inputs(QM9, Options.of(**given)).describe() == plain | given


def test_no_structure_file_is_hidden(tmp_path, acsf):
    names = ["d/300K.md/a.xyz", "d/license_set/b.xyz", "d/readme_set.xyz", "d/run.txt"]
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(xyz(""))
    (tmp_path / "d/manifest.json").write_text('{"files": 4}')
    assert fa.read(tmp_path / "d").ids.tolist() == [f"{name}:0" for name in names]
    fa.featurize(tmp_path / "d", tmp_path / "out", acsf)
    (tmp_path / "out/slurm-1.out").write_text("done\n")
    assert len(fa.read(tmp_path / "out")) == 4
    (tmp_path / "out/b.xyz.gz").write_bytes(gzip.compress(xyz("").encode()))
    with pytest.raises(fa.InputError, match="parts of a fastacsf job, and also out/b.xyz.gz"):
        fa.read(tmp_path / "out")


def test_the_ids_of_our_own_files_stay_distinct(tmp_path, acsf):
    for name, frames in (("a.h5", ":2"), ("b.h5", "2:3")):
        fa.featurize(QM9, tmp_path / name, acsf, frames=frames)
    assert fa.read(tmp_path).ids.tolist() == [f"{QM9.name}:{i}" for i in range(3)]
    shutil.copy(tmp_path / "b.h5", tmp_path / "c.h5")
    ids = fa.read([tmp_path / "b.h5", tmp_path / "c.h5"]).ids.tolist()
    assert ids == [f"b.h5/{QM9.name}:2", f"c.h5/{QM9.name}:2"]
