"""Reading and writing structures."""

import tarfile

import ase.io
import h5py
import numpy as np
from xopen import xopen

import fastacsf as fa

from . import inputs
from .features import ANI2X
from .files import scratch
from .harness import Row, agree, case, in_turn


def streaming(path, **options):
    return lambda: sum(len(batch) for batch in fa.iread(path, **options))


def xyz_peers(path):
    import chemfiles
    import extxyz
    import oxyz

    def by_chemfiles():
        with chemfiles.Trajectory(str(path), format="XYZ") as frames:
            return [frame.positions.copy() for frame in frames]

    return {
        "ASE": lambda: [atoms.positions for atoms in ase.io.iread(path)],
        "oxyz": lambda: [frame.columns["pos"] for frame in oxyz.iter_frames(path)],
        "chemfiles": by_chemfiles,
        "extxyz": lambda: [frame.arrays["pos"] for frame in extxyz.iread_dicts(str(path))],
    }


@case
def xyz():
    with scratch() as folder:
        from scripts.build_qm9 import write_qm9

        write_qm9(folder / "some.xyz", every=8)
        for job, small, large, keep in [
            ("Extended XYZ, QM9", folder / "some.xyz", inputs.qm9_file(), "gdb,U0,gap,mu"),
            (
                "Extended XYZ, cells and forces",
                inputs.with_forces(2000),
                inputs.with_forces(10_000),
                "energy,forces",
            ),
        ]:
            peers, expected = xyz_peers(small), fa.read(small).positions
            for run in peers.values():
                agree(np.concatenate(run()), expected, 1e-12)
            plain, labelled, *times = in_turn(
                streaming(large), streaming(large, keep=keep), *peers.values()
            )
            ours, theirs = (path.stat().st_size / 1e6 for path in (large, small))
            by_ase, *others = [
                (name, took / theirs) for name, took in zip(peers, times, strict=True)
            ]
            yield Row(job, "Python", "MB", plain / ours, by_ase, floor="100×")
            fastest = min(others, key=lambda peer: peer[1])
            yield Row("The same, keeping every label", "Python", "MB", labelled / ours, fastest)


def write_other_formats(folder, sample):
    """Each as (name, path, what ASE or RDKit would run, options)."""
    from rdkit import Chem

    images, boxes = (
        [ase.Atoms(a.numbers, a.positions) for a in sample.to_ase()],
        [inputs.water(4, 4, 4)] * 100,
    )
    (folder / "many").mkdir()
    for index, atoms in enumerate(images):
        ase.io.write(folder / f"many/{index:06}.xyz", atoms)
    yield (
        "A folder of one-molecule XYZ files",
        "many",
        lambda: [ase.io.read(p) for p in (folder / "many").iterdir()],
        {},
    )
    with tarfile.open(folder / "many.tar.bz2", "w:bz2") as archive:
        archive.add(folder / "many", "many")
    yield "The same as a .tar.bz2", "many.tar.bz2", None, {}
    for suffix in ("gz", "bz2", "xz", "zst"):
        with xopen(folder / f"a.xyz.{suffix}", "wt", threads=0) as file:
            ase.io.write(file, images, "extxyz")
        yield f"XYZ, {suffix}", f"a.xyz.{suffix}", None, {}
    conformers = np.array([atoms.positions for atoms in inputs.rattled(images[:1], 20_000)])
    np.savez(folder / "a.npz", z=images[0].numbers, R=conformers)
    yield "MD17 .npz", "a.npz", None, {}
    with h5py.File(folder / "ani.h5", "w") as file:
        for index in range(200):
            file.create_group(f"{index}").update(
                atomic_numbers=images[0].numbers, coordinates=conformers[index::200]
            )
    yield "ANI HDF5, 100 conformers a group", "ani.h5", None, {}
    fa.featurize(sample, folder / "own.h5", ANI2X, pool="sum")
    yield "Our own feature file", "own.h5", None, {}
    lines = "".join(
        f"atom {x} {y} {z} {s} 0 0 0 0 0\n"
        for s, (x, y, z) in zip(boxes[0].symbols, boxes[0].positions, strict=True)
    )
    (folder / "input.data").write_text(f"begin\n{lines}energy 0\nend\n" * 100)
    yield (
        "n2p2 input.data",
        "input.data",
        lambda: ase.io.read(folder / "input.data", ":"),
        {"length_unit": "bohr"},
    )
    blocks = (Chem.MolFromXYZFile(str(path)) for path in sorted((folder / "many").iterdir()))
    (folder / "a.sdf").write_text("".join(f"{Chem.MolToMolBlock(block)}$$$$\n" for block in blocks))
    yield "SDF", "a.sdf", None, {}
    for name, some in (
        ("a.traj", images),
        ("a.db", images[:500]),
        ("a.pdb", boxes),
        ("a.cif", boxes[:2]),
    ):
        ase.io.write(folder / name, some)
        yield (
            f"{name[1:]} file",
            name,
            lambda name=name: ase.io.read(folder / name, ":"),
            {},
        )


@case
def other_formats():
    with scratch() as folder:
        for job, name, by_ase, options in write_other_formats(folder, inputs.qm9_sample(5000)):
            atoms = len(fa.read(folder / name, **options).numbers)
            ours, theirs = in_turn(streaming(folder / name, **options), by_ase or int, budget=0.3)
            yield Row(job, "Python", "atom", ours / atoms, by_ase and ("ASE", theirs / atoms))


def write_dump(path, box, frames, shuffled):
    rng, count = np.random.default_rng(0), len(box)
    bounds = "".join(f"0 {length:.16e}\n" for length in box.cell.lengths())
    with path.open("w") as file:
        for step in range(frames):
            file.write(f"ITEM: TIMESTEP\n{step}\nITEM: NUMBER OF ATOMS\n{count}\n")
            file.write(f"ITEM: BOX BOUNDS pp pp pp\n{bounds}ITEM: ATOMS id type x y z\n")
            positions = box.positions + rng.normal(0, 0.05, (count, 3))
            for i in rng.permutation(count) if shuffled else range(count):
                x, y, z = positions[i]
                file.write(f"{i + 1} {1 if box.numbers[i] == 1 else 2} {x:g} {y:g} {z:g}\n")


@case
def lammps_dumps(frames=200):
    import chemfiles

    def by_chemfiles(path):
        with chemfiles.Trajectory(str(path), format="LAMMPS") as trajectory:
            return [frame.positions.copy() for frame in trajectory]

    box, types = inputs.water(8, 8, 8), "1=H,2=O"
    with scratch() as folder:
        for job, shuffled in (("LAMMPS text dump", False), ("The same, atoms out of order", True)):
            write_dump(path := folder / "a.lammpstrj", box, frames, shuffled)
            agree(fa.read(path, types=types).positions, np.concatenate(by_chemfiles(path)), 1e-12)
            atoms = frames * len(box)
            ours, theirs = in_turn(streaming(path, types=types), lambda p=path: by_chemfiles(p))
            yield Row(
                job, "Python", "atom", ours / atoms, ("chemfiles", theirs / atoms), floor="2×"
            )


@case
def writing(count=5000):
    structures = inputs.qm9_sample(count)
    images, atoms = structures.to_ase(), len(structures.numbers)
    with scratch() as folder:
        ours, theirs = in_turn(
            lambda: fa.write(folder / "a.xyz", structures, overwrite=True),
            lambda: ase.io.write(folder / "b.xyz", images),
        )
        agree(fa.read(folder / "a.xyz").positions, structures.positions, 0)
        yield Row(
            "Writing extended XYZ, QM9", "Python", "atom", ours / atoms, ("ASE", theirs / atoms)
        )
