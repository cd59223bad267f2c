"""Readers, and whole jobs from XYZ to HDF5."""

import os
import shutil
import tarfile
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import ase.io
import h5py
import numpy as np
from xopen import xopen

import fastacsf as fa

from . import inputs, peers
from .features import ANI2X
from .harness import Row, agree, case, command, seconds


@contextmanager
def scratch():
    inputs.DATA.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=inputs.DATA) as folder:
        yield Path(folder)


def streaming(path, **options):
    return seconds(lambda: sum(len(batch) for batch in fa.iread(path, **options)))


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
            expected, megabytes = fa.read(small).positions, large.stat().st_size / 1e6
            ours, labelled = (streaming(large, keep=names) / megabytes for names in ((), keep))
            for name, run in xyz_peers(small).items():
                agree(np.concatenate(run()), expected, 1e-12)
                peer = name, seconds(run) / (small.stat().st_size / 1e6)
                if name == "ASE":
                    yield Row(job, "Python", "MB", ours, peer, floor="100×")
                yield Row(
                    "The same, keeping every label" if name == "ASE" else "The same",
                    "Python",
                    "MB",
                    labelled,
                    peer,
                )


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
            f"{name[1:]}, through ASE",
            name,
            lambda name=name: ase.io.read(folder / name, ":"),
            {},
        )


@case
def other_formats():
    with scratch() as folder:
        for job, name, by_ase, options in write_other_formats(folder, inputs.qm9_sample(5000)):
            atoms = len(fa.read(folder / name, **options).numbers)
            peer = by_ase and ("ASE", seconds(by_ase) / atoms)
            yield Row(job, "Python", "atom", streaming(folder / name, **options) / atoms, peer)


def plain_write(path, size):
    block, start = np.random.default_rng(0).bytes(1 << 24), time.perf_counter()
    with path.open("wb", buffering=0) as file:
        for at in range(0, size, len(block)):
            file.write(block[: size - at])
        os.fsync(file.fileno())
    elapsed = time.perf_counter() - start
    path.unlink()
    return elapsed


def job(source, output, *options):
    """The better of two runs' time, the peak memory, and the output's size."""
    runs = []
    for _ in range(2):
        elapsed, peak = command("featurize", source, "-o", output, "--threads", 2, *options)
        size = sum(
            path.stat().st_size for path in ([output] if output.is_file() else output.iterdir())
        )
        output.unlink() if output.is_file() else shutil.rmtree(output)
        runs.append((elapsed, peak, size))
    return min(runs)


def job_row(name, acsf, source, output, structures):
    acsf.save(config := output.with_name("acsf.json"))
    elapsed, peak, size = job(source, output, "--config", config)
    sample = inputs.qm9_sample(10_000)
    out = acsf.compute(sample).values
    compute = (
        "compute",
        seconds(lambda: acsf.compute(sample, out=out, threads=2)) * structures / len(sample),
    )
    write = "write", min(plain_write(output.with_name("plain"), size) for _ in range(2))
    note = f"{size / 1e9:.1f} GB written, {peak / 1e6:.0f} MB of memory"
    return Row(
        f"{name}, two threads",
        "CLI",
        "",
        elapsed,
        limit=max(compute, write, key=lambda limit: limit[1]),
        note=note,
    )


def usual_job(source, output, acsf, count):
    """ASE, TorchANI on two threads and h5py, on the first molecules. Gives seconds for each."""
    import torch

    torch.set_num_threads(2)
    start = time.perf_counter()
    run, rows = peers.torchani(
        acsf, [atoms for atoms, _ in zip(ase.io.iread(source), range(count), strict=False)]
    )
    with h5py.File(output, "w") as file:
        file["features"] = rows(run())
    torch.set_num_threads(1)
    return (time.perf_counter() - start) / count


@case
def million_molecules():
    acsf = fa.ACSF(inputs.QM9_SPECIES, fa.ACSF.ani1x().terms)
    with scratch() as folder:
        each = usual_job(inputs.repeated_qm9_file(5000), folder / "usual.h5", acsf, 5000)
        for count, output in ((100_000, "out.h5"), (1_000_000, "out.h5"), (1_000_000, "out")):
            name = (
                f"{count:,} molecules, ANI-1x grid, XYZ to {'a file' if '.' in output else 'parts'}"
            )
            row = job_row(name, acsf, inputs.repeated_qm9_file(count), folder / output, count)
            row.peer, row.floor = (
                ("ASE + TorchANI + h5py", each * count),
                "1.5× the limit; 1 GB" * (count > 1e5),
            )
            yield row


@case
def all_of_qm9():
    with scratch() as folder:
        plain = job_row(
            "All of QM9, ANI-2x", ANI2X, inputs.qm9_file(), folder / "out.h5", len(inputs.qm9())
        )
        plain.floor = "1 GB"
        yield plain
        elapsed, _, size = job(
            inputs.qm9_file(), folder / "out.h5", "--preset", "ani2x", "--compress"
        )
        smaller = len(inputs.qm9().numbers) * 4 * ANI2X.n_features / size
        note = f"{smaller:.2f}× smaller, {plain.ours / elapsed:.2f}× as fast"
        yield Row(
            "The same with `--compress`", "CLI", "", elapsed, note=note, floor="4× smaller; faster"
        )


@case
def start_up():
    with scratch() as folder:
        arguments = (
            "featurize",
            inputs.ROOT / "examples/qm9_sample.xyz",
            "-o",
            folder / "a.h5",
            "--preset",
            "ani2x",
            "--overwrite",
            "--threads",
            2,
        )
        empty_cache = os.environ | {"FASTACSF_CACHE_DIR": str(folder / "cache")}
        times = [command(*arguments, environment=empty_cache)[0] for _ in range(4)]
    yield Row("200 molecules, first ever run", "CLI", "", times[0], floor="30 s")
    yield Row("200 molecules, later runs", "CLI", "", min(times[1:]), floor="2 s")


@case
def shuffled_reads():
    from torch.utils.data import DataLoader

    from fastacsf.torch import FeatureDataset, collate

    sample = inputs.qm9_sample(10_000)
    with scratch() as folder:
        for name, output, options in [
            ("one file", "a.h5", {}),
            ("a compressed file", "b.h5", {"compress": True}),
            ("1,000 parts", "c", {"part_atoms": 190}),
        ]:
            fa.featurize(sample, folder / output, ANI2X, **options)
            loader = DataLoader(
                FeatureDataset(folder / output), 64, shuffle=True, collate_fn=collate
            )
            each = seconds(lambda loader=loader: sum(1 for _ in loader)) / len(sample)
            yield Row(f"Shuffled ANI-2x reads, {name}", "PyTorch", "structure", each)
