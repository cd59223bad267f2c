"""Whole jobs from XYZ to HDF5."""

import os
import shutil
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import ase.io
import h5py
import numpy as np

import fastacsf as fa

from . import inputs, peers
from .features import ANI2X
from .harness import Row, case, command, seconds


@contextmanager
def scratch():
    inputs.DATA.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=inputs.DATA) as folder:
        yield Path(folder)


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
