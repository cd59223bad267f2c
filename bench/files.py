"""Whole jobs from XYZ to HDF5."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import ase.io
import h5py
import numpy as np

import fastacsf as fa
from fastacsf.pipeline.recipe import Recipe
from fastacsf.pipeline.summary import Summary
from fastacsf.store.writer import writing

from . import inputs, peers
from .features import ANI2X
from .harness import Row, case, command, job_case, seconds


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
    """The time, the peak memory, and the output's size."""
    elapsed, peak = command("featurize", source, "-o", output, "--threads", 2, *options)
    size = sum(path.stat().st_size for path in ([output] if output.is_file() else output.iterdir()))
    output.unlink() if output.is_file() else shutil.rmtree(output)
    return elapsed, peak, size


def job_row(name, source, output, *options, repeats=2):
    """Beside a plain write of as many bytes."""
    runs, writes = [], []
    for _ in range(repeats):
        runs.append(job(source, output, *options))
        writes.append(plain_write(output.with_name("plain"), runs[-1][2]))
    elapsed, peak, size = min(runs)
    note = f"{size / 1e9:.1f} GB written, {peak / 1e6:.0f} MB of memory"
    return Row(name, "CLI", "", elapsed, limit=("write", min(writes)), note=note)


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


@job_case
def million_molecules(count=1_000_000):
    """The dense file takes 73 GB."""
    source = inputs.repeated_qm9_file(count)
    with scratch() as folder:
        each = usual_job(inputs.repeated_qm9_file(5000), folder / "usual.h5", ANI2X, 5000)
        for name, output, *options in [
            ("a dense file", "out.h5"),
            ("a sparse file", "out.h5", "--sparse"),
            ("sparse parts", "out", "--sparse"),
            ("a pooled file", "out.h5", "--pool", "sum"),
        ]:
            name = f"{count:,} molecules, ANI-2x, XYZ to {name}"
            row = job_row(name, source, folder / output, "--preset", "ani2x", *options, repeats=1)
            yield replace(row, peer=("ASE + TorchANI + h5py", each * count))


@job_case
def all_of_qm9():
    with scratch() as folder:
        for options in ((), ("--compress",), ("--sparse",), ("--sparse", "--compress")):
            name = f"The same with `{' '.join(options)}`" if options else "All of QM9, ANI-2x"
            yield job_row(name, inputs.qm9_file(), folder / "out.h5", "--preset", "ani2x", *options)


_LAZILY = """
import sys, time, fastacsf as fa
start = time.perf_counter()
fa.ACSF.ani2x().lazy(fa.read(sys.argv[1]), threads=2).statistics()
print(time.perf_counter() - start, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


@job_case
def lazy_rows(count=1_000_000):
    script = [sys.executable, "-c", _LAZILY, inputs.repeated_qm9_file(count)]
    elapsed, peak = map(float, subprocess.check_output(script).split())
    name = f"{count:,} molecules, ANI-2x, from XYZ to the statistics of lazy rows"
    yield Row(name, "Python", "", elapsed, note=f"{peak / 1e3:.0f} MB of memory", floor="1.5 GB")


def cpu_seconds(run):
    """Of this process, and of its children."""
    before = os.times()
    run()
    used = np.subtract(os.times(), before)
    return used[:2].sum(), used[2:4].sum()


def stage_seconds(source, output, recipe):
    """The CPU time of each stage of a job, which here take turns on one thread."""
    spent, last = Counter(), time.process_time()

    def charge(stage):
        nonlocal last
        now = time.process_time()
        spent[stage], last = spent[stage] + now - last, now

    with writing(output, {}) as writer:
        for read in fa.iread(source):
            charge("reading")
            for batch in recipe.batches(read, 1):
                for arrays in recipe.compute(batch, 1, Summary()):
                    charge("computing")
                    writer.append(arrays)
                    charge("checksums and writing")
    charge("checksums and writing")
    if len(read) == 1:  # one thread sorts a structure's atoms into bins
        recipe.walk(read, 1)
        charge("binning")
        spent["computing"] -= spent["binning"]
    return spent


@job_case
def serial_shares(count=1_000_000):
    """What cannot be shared between cores, as a share of a job's CPU time."""
    molecules = inputs.repeated_qm9_file(count)
    with scratch() as folder:
        fa.write(box := folder / "box.xyz", inputs.water(70, 70, 70))
        for kind, options in (("sparse", {"sparse": True}), ("pooled", {"pool": "sum"})):
            run = partial(fa.featurize, acsf=ANI2X, overwrite=True, **options)
            run(box, folder / "a.h5")  # compiles
            # Eight threads start four workers, however few cores there are.
            parent, workers = cpu_seconds(partial(run, molecules, folder / kind, threads=8))
            shutil.rmtree(folder / kind)
            note = f"{parent / (parent + workers):.1%} of it in the process that hands out parts"
            job = f"CPU time of {count:,} molecules to {kind} parts"
            yield Row(job, "Python", "", parent + workers, note=note, floor="3%")
            sources = {f"{count:,} molecules": molecules, "a box of 1,029,000 atoms": box}
            for name, source in sources.items():
                spent = stage_seconds(source, folder / "a.h5", Recipe.of(ANI2X, **options))
                note = ", ".join(f"{stage} {spent[stage] / spent.total():.0%}" for stage in spent)
                job = f"CPU time of {name} to a {kind} file"
                yield Row(job, "Python", "", spent.total(), note=note, floor="3%")


@job_case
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
            ("a sparse file", "s.h5", {"sparse": True}),
            ("1,000 parts", "c", {"part_atoms": 190}),
        ]:
            fa.featurize(sample, folder / output, ANI2X, **options)
            loader = DataLoader(
                FeatureDataset(folder / output), 64, shuffle=True, collate_fn=collate
            )
            each = seconds(lambda loader=loader: sum(1 for _ in loader)) / len(sample)
            yield Row(f"Shuffled ANI-2x reads, {name}", "PyTorch", "structure", each)
