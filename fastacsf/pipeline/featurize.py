"""`featurize`: from input files to one feature file, or to a folder of parts."""

import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

from ..acsf.descriptor import ACSF
from ..data.structures import Structures
from ..errors import InputError, StructureError
from ..readers.items import Item
from ..readers.options import Options
from ..store.folder import Folder
from ..store.sealing import Draft, check_space, claim
from . import scheduling
from .inputs import Files, InMemory, Part, open_inputs
from .progress import Progress
from .recipe import Recipe
from .stream import Output, Summary, nothing_left, stream

_WANTED_PARTS = 1024  # enough to share out evenly between a hundred array tasks
_SMALLEST_PART, _LARGEST_PART = 1 << 26, 1 << 32  # bytes
_MOST_ATOMS_IN_SMALL_PART = 1 << 17
_ATOMS_PER_STRUCTURE = 10  # few, so that estimates of a pooled output err on the large side
_MOST_STREAM_TASKS = 64  # each has to read its way to its first part


def _part_atoms(recipe: Recipe, total_atoms: int) -> int:
    per_atom = recipe.row_bytes * (60 if recipe.derivatives else 1)
    smallest = min(_SMALLEST_PART // per_atom, _MOST_ATOMS_IN_SMALL_PART)
    return max(1, smallest, min(total_atoms // _WANTED_PARTS, _LARGEST_PART // per_atom))


def _check_fits(folder: Path, recipe: Recipe, estimated_atoms: int, items: Iterable[Item]) -> None:
    """Count the input exactly, but only if the estimate comes near the free space."""
    estimate = recipe.stored_bytes(estimated_atoms, estimated_atoms // _ATOMS_PER_STRUCTURE)
    if not recipe.compress and 2 * estimate > shutil.disk_usage(folder).free:
        batches = (item for item in items if isinstance(item, Structures))
        check_space(folder, sum(recipe.stored_bytes(len(b.numbers), len(b)) for b in batches))


@dataclass
class _MakeParts:
    inputs: Files | InMemory
    recipe: Recipe
    folder: Folder
    threads: int

    def _outputs(self, indices: Sequence[int]) -> Iterator[Output]:
        parts = [Part(*self.folder.plan[index]) for index in indices]
        for index, part, items in zip(indices, parts, self.inputs.read_parts(parts), strict=True):
            stamp = self.folder.stamp(index) | ({"continues": 1} if part.continues else {})
            yield Output(Draft(self.folder.part_path(index)), stamp, items)

    def __call__(self, indices: Sequence[int], progress: Progress) -> Summary:
        try:
            return stream(self._outputs(indices), self.recipe, self.threads, progress)
        except StructureError as error:
            name = self.inputs.full_id(error.name)
            raise StructureError(error.index, name, error.reason) from None


def featurize(
    inputs: Any,
    output: str | PathLike[str],
    acsf: ACSF,
    *,
    keep: str | Iterable[str] = (),
    length_unit: str | None = None,
    types: str | Mapping[Any, str | int] | None = None,
    skip_bad: bool = False,
    pool: str | None = None,
    derivatives: bool = False,
    strain: bool = False,
    compress: bool = False,
    overwrite: bool = False,
    threads: int | None = None,
    shard: str | tuple[int, int] | None = None,
    executor: Executor | None = None,
    part_atoms: int | None = None,
    progress: bool = False,
) -> Summary:
    """Stream the features of files, or of structures in memory, to HDF5.

    An `output` such as `name.h5` appears whole or not at all. An output such as `folder/` gets
    sealed parts of about `part_atoms` atoms: calling again resumes it, `shard=(i, n)` makes one
    share of it, and any `concurrent.futures` executor can make its parts.
    """
    recipe = Recipe(acsf, pool, derivatives or strain, strain, compress, skip_bad)
    share = scheduling.parse_shard(output, shard, executor, overwrite)
    source = open_inputs(inputs, Options.of(keep, length_unit, types))
    target = Path(output).absolute()
    scheduling.check_apart(target, source.paths)
    atoms, threads = sum(source.atoms_by_source), scheduling.choose_threads(threads, executor)

    if not scheduling.is_folder(output):
        if target.suffix.lower() in (".npy", ".npz", ".xyz", ".csv"):
            raise InputError(
                f"features are written as HDF5, so name the output .h5, not {target.suffix}"
            )
        claim(target, overwrite)
        if source.rereadable:
            _check_fits(target.parent, recipe, atoms, source.items())
        with Progress(atoms or None, "atoms", progress) as bar:
            whole = Output(Draft(target, overwrite), {}, source.items())
            return stream([whole], recipe, threads, bar)

    if not source.rereadable:
        raise InputError("a pipe cannot be resumed, so it needs a single output file")
    if part_atoms is not None and part_atoms < 1:
        raise InputError(f"part_atoms must be at least 1, not {part_atoms}")
    size = part_atoms or _part_atoms(recipe, atoms)
    settings = recipe.describe() | source.describe() | {"part_atoms": size}
    folder = Folder.start(target, settings, lambda: source.plan(size), overwrite)
    todo = {index: Part(*folder.plan[index]) for index in scheduling.remaining(folder, share)}
    sizes = {index: part.atoms for index, part in todo.items()}
    items = chain.from_iterable(source.read_parts(todo.values()))
    _check_fits(target, recipe, sum(sizes.values()), items)
    streamed = any(part.unit == "items" for part in todo.values())
    task = _MakeParts(source, recipe, folder, threads)
    most_tasks = _MOST_STREAM_TASKS if streamed else _WANTED_PARTS
    summaries = scheduling.run_parts(task, sizes, "atoms", executor, progress, most_tasks)
    done = sum(summaries, Summary())
    if done.skipped and not done.structures and done.parts == len(folder):
        raise nothing_left(done)
    return done
