"""Input format × executor × output, each against a serial run to one plain file."""

import gzip
import pickle
import shutil

import ase.db
import ase.io
import h5py
import numpy as np
import pytest

import fastacsf as fa

from .. import samples

FORMATS = ("xyz", "xyz.gz", "tar", "npz", "h5", "own", "n2p2", "traj", "db", "poscars", "cifs")
FORMATS += ("xdatcar", "dump")
OUTPUTS = {
    "dense": {},
    "compressed": {"compress": True},
    "sparse": {"sparse": True},
    "sparse and compressed, at carbon": {"sparse": True, "compress": True, "centers": ["C"]},
}
READING = {"n2p2": {"length_unit": "angstrom"}, "dump": {"types": "1=C,2=H,3=O"}}
PART_ATOMS = 12


def frames():
    rng = np.random.default_rng(0)
    images = [samples.cloud(6, seed, spacing=rng.uniform(1.8, 2.2), pbc=True) for seed in range(8)]
    for atoms in images:
        atoms.symbols = "C2H3O"
    return images


def lammps_dump(images):
    for step, atoms in enumerate(images):
        yield f"ITEM: TIMESTEP\n{step}\nITEM: NUMBER OF ATOMS\n6\nITEM: BOX BOUNDS pp pp pp\n"
        yield from (f"0 {length}\n" for length in atoms.cell.lengths())
        yield "ITEM: ATOMS id type x y z\n"
        for i, (kind, (x, y, z)) in enumerate(zip("112223", atoms.positions, strict=True), 1):
            yield f"{i} {kind} {x} {y} {z}\n"


@pytest.fixture(scope="module")
def inputs(tmp_path_factory, acsf):
    folder, images = tmp_path_factory.mktemp("inputs"), frames()
    paths = {kind: folder / f"a.{kind}" for kind in FORMATS}
    paths |= {"own": folder / "own.h5", "n2p2": folder / "input.data"}
    paths |= {"xdatcar": folder / "XDATCAR", "dump": folder / "a.lammpstrj"}
    for kind in ("xyz", "traj", "db", "xdatcar"):
        ase.io.write(paths[kind], images)
    for kind, suffix in (("poscars", "vasp"), ("cifs", "cif")):
        paths[kind].mkdir()
        for index, atoms in enumerate(images):
            ase.io.write(paths[kind] / f"{index}.{suffix}", atoms)
    paths["xyz.gz"].write_bytes(gzip.compress(paths["xyz"].read_bytes()))
    shutil.make_archive(folder / "a", "tar", paths["poscars"])
    positions = np.array([atoms.positions for atoms in images])
    np.savez(paths["npz"], R=positions, z=images[0].numbers)
    with h5py.File(paths["h5"], "w") as file:
        file["g/coordinates"], file["g/atomic_numbers"] = positions, images[0].numbers
    fa.featurize(images, paths["own"], acsf)
    fa.write(paths["n2p2"], fa.Structures.from_ase(images))
    paths["dump"].write_text("".join(lammps_dump(images)))
    return paths


def jobs(inputs, folder, acsf, outputs=OUTPUTS):
    """The keywords of `featurize` for each format and output."""
    if any("compress" in OUTPUTS[name] for name in outputs):
        pytest.importorskip("hdf5plugin"), pytest.importorskip("numcodecs")
    return [
        {
            "inputs": path,
            "output": folder / f"{kind} {name}".replace(".", " "),
            "acsf": acsf,
            **OUTPUTS[name],
        }
        | READING.get(kind, {})
        for kind, path in inputs.items()
        for name in outputs
    ]


def check(job):
    """The folder, its merged file and a single file hold what the plain serial run holds."""
    folder, acsf = job["output"], job["acsf"]
    reading = {name: job[name] for name in ("length_unit", "types") if name in job}
    structures = fa.read(job["inputs"], **reading)
    expected = acsf.compute(structures, job.get("centers"))
    assert len(structures) == 8
    fa.merge(folder, merged := folder.with_name("merged.h5"), overwrite=True)
    fa.featurize(**job | {"output": (single := folder.with_name("single.h5"))}, overwrite=True)
    for path in (folder, merged, single):
        fa.verify(path)
        with fa.open(path) as data:
            for name in ("values", "offsets", "numbers", "centers", "ids"):
                assert np.array_equal(getattr(data[:], name), getattr(expected, name)), (path, name)
            assert np.array_equal(data[5], expected[5])
            assert np.array_equal(data.structures().cells, structures.cells)
    assert fa.open(folder).n_parts > 1 or job["inputs"].suffix == ".tar"


ONE_OUTPUT = pytest.mark.parametrize(
    "outputs", [["sparse"], pytest.param(list(OUTPUTS), marks=pytest.mark.slow)], ids=["one", "all"]
)


@ONE_OUTPUT
@pytest.mark.parametrize("shards", [1, 3])
def test_serial_and_shards(inputs, tmp_path, acsf, outputs, shards):
    for job in jobs(inputs, tmp_path, acsf, outputs):
        for shard in reversed(range(shards)):
            fa.featurize(**job, part_atoms=PART_ATOMS, shard=(shard, shards))
        check(job)


@pytest.mark.slow
def test_dask(inputs, tmp_path, acsf):
    distributed = pytest.importorskip("distributed")
    where = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.Client(n_workers=2, **where) as client:
        for job in jobs(inputs, tmp_path, acsf):
            fa.featurize(**job, part_atoms=PART_ATOMS, executor=client.get_executor(pure=False))
            check(job)


ON_MPI = f"""
import pickle, fastacsf as fa
from mpi4py.futures import MPICommExecutor
with MPICommExecutor() as executor, open("jobs.pickle", "rb") as file:
    for job in pickle.load(file) if executor else ():
        fa.featurize(**job, part_atoms={PART_ATOMS}, executor=executor)
"""


@pytest.mark.slow
def test_mpi(inputs, tmp_path, acsf, mpi):
    listed = jobs(inputs, tmp_path, acsf)
    (tmp_path / "jobs.pickle").write_bytes(pickle.dumps(listed))
    mpi("-c", ON_MPI)
    for job in listed:
        check(job)
