"""A fit whose sums are made in parts, so that it resumes, shards and runs on an executor."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from ..data.checksums import checksum
from ..pipeline.inputs import Part
from ..pipeline.progress import Progress
from ..pipeline.scheduling import Schedule, checked_part_atoms
from ..store.claims import check_space
from ..store.manifest import Json, Run
from ..store.parts import StoredOutput
from ..store.writer import writing
from . import storage
from .equations import Sums
from .job import Job, Setup
from .model import Model

# A part's size on disk follows the basis, so there are few, each worth its writing.
_MOST_PARTS = 64
_FEWEST_ATOMS, _FEWEST_ATOMS_WITH_FORCES = 1 << 20, 1 << 14
_COLUMNS_TOGETHER = 256
_ANY_SETUP = f"basis-{'[0-9a-f]' * 8}.h5"


def _part_atoms(job: Job, given: int | None) -> int:
    if given is None:
        fewest = _FEWEST_ATOMS if job.targets.forces is None else _FEWEST_ATOMS_WITH_FORCES
        return max(fewest, sum(job.source.atoms_by_source) // _MOST_PARTS)
    return checked_part_atoms(given)


def _write_setup(setup: Setup, folder: Path) -> str:
    """Shards that start together may each write one. The manifest names the one that counts."""
    attributes, arrays = storage.problem_fields(setup.problem)
    attributes |= {
        "content": "basis",
        "regularization": setup.regularization,
        "held_from": setup.held_from,
    }
    running = checksum(np.array([setup.problem.basis.kernel.gamma, setup.regularization]))
    for values in arrays.values():
        running = checksum(values, running)
    folder.mkdir(parents=True, exist_ok=True)
    with writing(path := folder / f"basis-{running:08x}.h5", attributes) as writer:
        writer.append(arrays)
    return path.name


def _read_setup(run: Run) -> Setup:
    with storage.opened(run.folder / Path(run.plan[0]["basis"]).name, "basis") as part:
        numbers = (float(part.attributes[name]) for name in ("regularization", "held_from"))
        return Setup(storage.read_problem(part), *numbers)


def _triangle(sums: Sums) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some columns of the sums at a time, as rows, with a mask of the entries that are in use."""
    places = np.arange(len(sums.gram))
    for start in range(0, len(places), _COLUMNS_TOGETHER):
        span = slice(start, start + _COLUMNS_TOGETHER)
        yield sums.gram.T[span], places >= places[span, None]


@dataclass
class _MakeParts:
    job: Job
    run: Run

    def __call__(self, indices: Sequence[int], progress: Progress) -> None:
        setup, plan = _read_setup(self.run), self.run.plan
        read = self.job.source.read_parts([Part(*plan[index]["part"]) for index in indices])
        for index, items in zip(indices, read, strict=True):
            sums = self.job.sums(setup, items, plan[index]["first"], progress)
            attributes = {**self.run.stamp(index), "content": "sums", "count": sums.count}
            with writing(self.run.part_path(index), attributes) as writer:
                for columns, in_use in _triangle(sums):
                    writer.append({"sums": columns[in_use]})


def _total(folder: Path, functions: int) -> Sums:
    total = Sums(functions)
    with closing(StoredOutput(folder, "sums")) as output:
        for part in output.parts:
            total.count += part.count
            done = 0
            for columns, in_use in _triangle(total):
                start, done = done, done + int(in_use.sum())
                columns[in_use] += part.read("sums", slice(start, done))
    return total


def fit_in_parts(job: Job, schedule: Schedule, part_atoms: int | None) -> Model | None:
    """None from a shard, which only makes its own parts. `job` has this process's threads."""
    size = _part_atoms(job, part_atoms)
    settings = {
        "content": "sums",
        "descriptor": job.acsf.to_json(),
        "skip_bad": job.skip_bad,
        "part_atoms": size,
        **asdict(job.targets),
        **asdict(job.choices),
        **job.source.describe(),
    }

    def plan() -> list[Json]:
        parts = job.source.plan(size)
        setup, firsts = job.set_up(job.source.read_parts(parts))
        name = _write_setup(setup, schedule.path)
        return [
            {"part": part, "first": first, "basis": name}
            for part, first in zip(parts, firsts, strict=True)
        ]

    run = schedule.begin(settings, plan)
    for path in run.folder.glob(_ANY_SETUP):  # an overwritten run's, or that of a slower shard
        if path.name != run.plan[0]["basis"]:
            path.unlink(missing_ok=True)
    setup = _read_setup(run)
    functions = len(setup.problem.basis)
    sizes = {index: Part(*run.plan[index]["part"]).atoms for index in schedule.remaining(run)}
    check_space(schedule.path, len(sizes) * 4 * functions**2)
    task = _MakeParts(replace(job, threads=schedule.threads), run)
    schedule.make(run, task, sizes, "atoms", _MOST_PARTS)
    if schedule.is_sharded:
        return None
    return job.finish(setup, _total(schedule.path, functions))
