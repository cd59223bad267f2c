"""`featurize`: from input files to one feature file, or to a folder of parts."""

import json
import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import chain
from os import PathLike
from pathlib import Path

from ..acsf.descriptor import ACSF
from ..data.structures import Structures, StructuresLike, snapshots
from ..errors import InputError, StructureError
from ..readers.cells import CellLike
from ..readers.finding import Inputs
from ..readers.items import Item
from ..readers.options import Frames, Keep, Options, Types
from ..store.dataset import Dataset
from ..store.manifest import MANIFEST, Run, Settings, differences, is_manifest, parts_in, read_runs
from .inputs import Input, Part, open_inputs
from .own_inputs import Inherited, as_in_folder, check_read_alike, label_layouts, origins
from .progress import Progress
from .recipe import JobCenters, Recipe
from .scheduling import Schedule, Shard, checked_part_atoms
from .sizing import check_fits
from .stream import Output, good_items, stream
from .summary import Summary, nothing_left

logger = logging.getLogger("fastacsf")

_WANTED_PARTS = 1024  # enough to share out evenly between a hundred array tasks
_SMALLEST_PART, _LARGEST_PART = 1 << 26, 1 << 32  # bytes
_ATOMS_IN_SMALL_PART = 1 << 17
_JACOBIAN_ROWS = 60  # of a typical atom
_ATOMS_WORTH_WORKERS = 1 << 22  # a worker takes a second to start
_MOST_STREAM_TASKS = 64  # each has to read its way to its first part


def _default_part_atoms(recipe: Recipe, total_atoms: int) -> int:
    per_atom = recipe.typical_row_bytes * (_JACOBIAN_ROWS if recipe.derivatives else 1)
    is_light = recipe.computes_sparse and not recipe.derivatives  # so a file's own cost would show
    smallest = _ATOMS_IN_SMALL_PART
    if not is_light:
        smallest = min(smallest, _SMALLEST_PART // per_atom)
    return max(1, min(max(smallest, total_atoms // _WANTED_PARTS), _LARGEST_PART // per_atom))


@dataclass
class _MakeParts:
    source: Input
    recipe: Recipe
    run: Run
    threads: int

    def _outputs(self, indices: Sequence[int]) -> Iterator[Output]:
        parts = [Part(*self.run.plan[index]) for index in indices]
        for index, part, items in zip(indices, parts, self.source.read_parts(parts), strict=True):
            stamp = {**self.run.stamp(index), **({"continues": 1} if part.continues else {})}
            yield Output(self.run.part_path(index), True, stamp, items)

    def __call__(self, indices: Sequence[int], progress: Progress) -> Summary:
        try:
            return stream(self._outputs(indices), self.recipe, self.threads, progress)
        except StructureError as error:
            name = self.source.full_id(error.name)
            raise StructureError(error.index, name, error.reason) from None


def _first_batch(source: Input, recipe: Recipe) -> Structures | None:
    """A trial of the job's start, which raises what the job itself would raise there."""
    skipped = Summary()
    for item in good_items(source.items(), recipe, 1):
        if isinstance(item, Structures):
            recipe.walk(item[:1], 1).count_neighbors()
            return item
        skipped.skipped += 1
    if skipped.skipped:
        raise nothing_left(skipped)
    return None


def _check_appendable(schedule: Schedule, source: Input, recipe: Recipe, given: Settings) -> None:
    runs, folder = read_runs(schedule.path), schedule.path
    own = recipe.describe()
    stored = {name: runs[0].settings.get(name) for name in (*own, *recipe.NEWER_SETTINGS)}
    for name in ("compress", "skip_bad"):  # these do not change what a part's rows are
        stored[name] = own[name]
    if change := next(differences(stored, json.loads(json.dumps(own))), None):
        raise InputError(f"cannot append to {folder} with other settings: {change}")
    alike = (run.settings for run in runs if run.settings.get("frames") == given.get("frames"))
    earlier = [each for settings in alike for each in settings.get("input", ())]
    if again := [each["name"] for each in given.get("input", ()) if each in earlier]:
        raise InputError(f"{folder} already holds {again[0]}; give only the new inputs")
    with Dataset(folder) as data:
        batch, layout = _first_batch(source, recipe), data.structures([]).label_layout()
        if batch is not None and len(data) and batch.label_layout() != layout:
            raise InputError(
                f"{folder} has the labels {layout or 'none'}, but the new input gives "
                f"{batch.label_layout() or 'none'}"
            )


def _to_file(schedule: Schedule, source: Input, recipe: Recipe) -> Summary:
    if (suffix := schedule.path.suffix.lower()) in (".npy", ".npz", ".xyz", ".csv", ".json"):
        raise InputError(f"features are written as HDF5, so name the output .h5, not {suffix}")
    schedule.claim()
    atoms = sum(source.atoms_by_source)
    if source.rereadable:
        check_fits(schedule.path, recipe, atoms, source.items())
    with schedule.progress(atoms or None, "atoms") as bar:
        whole = Output(schedule.path, schedule.overwrite, {}, source.items())
        return stream([whole], recipe, schedule.threads, bar)


def _to_folder(
    schedule: Schedule, source: Input, recipe: Recipe, part_atoms: int | None, append: bool
) -> Summary:
    if not source.rereadable:
        raise InputError("a pipe cannot be resumed, so it needs a single output file")
    folder, atoms = schedule.path, sum(source.atoms_by_source)
    if part_atoms is None and not (append or schedule.overwrite) and is_manifest(folder):
        part_atoms = read_runs(folder)[0].settings.get("part_atoms")
    size = checked_part_atoms(
        _default_part_atoms(recipe, atoms) if part_atoms is None else part_atoms
    )
    settings = recipe.describe() | source.describe() | {"part_atoms": size}

    def plan() -> list[Part]:
        if append and (folder / MANIFEST).exists():
            _check_appendable(schedule, source, recipe, settings)
        elif not schedule.is_sharded:  # a shard reads only its own share, and removes nothing
            _first_batch(source, recipe)
            if schedule.overwrite:
                old = sum((folder / name).stat().st_size for name in parts_in(folder))
                check_fits(folder, recipe, atoms, source.items(), old)
        return source.plan(size)

    def reread(index: int) -> Iterator[Item]:
        return good_items(next(source.read_parts([Part(*run.plan[index])])), recipe, 1)

    run = schedule.begin(settings, plan, append)
    check_read_alike(run, reread)
    todo = {index: Part(*run.plan[index]) for index in schedule.remaining(run)}
    sizes = {index: part.atoms for index, part in todo.items()}
    items = chain.from_iterable(source.read_parts(todo.values()))
    check_fits(folder, recipe, sum(sizes.values()), items)
    streamed = any(part.unit == "items" for part in todo.values())
    # Each worker would need its own copy of structures in memory, or its own way through a stream.
    if source.paths and not streamed and sum(sizes.values()) >= _ATOMS_WORTH_WORKERS:
        schedule.share_node(len(todo))
    task = _MakeParts(source, recipe, run, schedule.threads)
    most_tasks = _MOST_STREAM_TASKS if streamed else _WANTED_PARTS
    done = sum(schedule.make(run, task, sizes, "atoms", most_tasks), Summary())
    if done.skipped and not done.structures and done.parts == len(run):
        raise nothing_left(done)
    return done


def featurize(
    inputs: Inputs | StructuresLike,
    output: str | PathLike[str],
    acsf: ACSF | None = None,
    *,
    keep: Keep | None = None,
    length_unit: str | None = None,
    types: Types | None = None,
    cell: CellLike | None = None,
    frames: Frames | None = None,
    missing: str = "error",
    skip_bad: bool = False,
    centers: JobCenters = None,
    sparse: bool = False,
    pool: str | None = None,
    by_element: bool | None = None,
    derivatives: bool = False,
    strain: bool = False,
    compress: bool = False,
    overwrite: bool = False,
    append: bool = False,
    threads: int | None = None,
    shard: Shard | None = None,
    executor: Executor | None = None,
    part_atoms: int | None = None,
    progress: bool = False,
) -> Summary:
    """Stream the features of files, or of structures in memory, to HDF5.

    Parameters
    ----------
    inputs
        Paths of files, folders and archives, or `Structures`, or `ase.Atoms`.
    output
        A file such as `name.h5` appears whole or not at all. A `folder/` gets sealed parts of
        about `part_atoms` atoms, and calling again resumes it.
    acsf, keep
        The descriptor, and the labels to carry along. Both are by default those of the folder that
        is appended to, or of the inputs if all are feature files.
    length_unit, types, cell, frames, missing
        As in `read`.
    skip_bad
        Go on past a bad structure, and list it in the output.
    centers
        The atoms that get a row: element symbols, or a function from a batch of `Structures` to a
        mask over its atoms. A structure must get the same centres whatever batch it is in, and
        several threads may call the function at once.
    sparse
        Store only the blocks that each atom has.
    pool, by_element
        Store one row for each structure, as `Features.pool` gives it.
    derivatives, strain
        Also store the Jacobian, and with `strain` the derivative by the strain too.
    compress
        Write Blosc chunks.
    overwrite
        Replace an existing output. With `append`, drop only an append that never finished.
    append
        Add the inputs to a folder, as new parts. What is stored is by default as in its others.
    threads, shard, executor
        The threads of each worker; `(i, n)` to make one share of a folder; and any
        `concurrent.futures` executor to make its parts.
    progress
        Show a bar on a terminal.
    """
    if isinstance(inputs, Iterator):
        inputs = list(snapshots(inputs))
    inherited = Inherited()
    if acsf is None or keep is None:
        inherited = Inherited.of(origins(inputs, output, append))
    kinds: Settings = {"pool": pool, "by_element": by_element, "sparse": sparse, "centers": centers}
    kinds |= {"derivatives": derivatives, "strain": strain}
    if append:
        kinds = as_in_folder(Path(output), kinds)
    recipe = Recipe.of(acsf or inherited.acsf, **kinds, compress=compress, skip_bad=skip_bad)
    labels = inherited.labels if keep is None else keep
    options = Options.of(labels, length_unit, types, cell=cell, frames=frames, missing=missing)
    if append:
        options.layouts.update(label_layouts(Path(output)))
    source = open_inputs(inputs, options)
    schedule = Schedule(
        output,
        source.paths,
        overwrite=overwrite,
        threads=threads,
        shard=shard,
        executor=executor,
        progress=progress,
    )
    if schedule.in_parts:
        done = _to_folder(schedule, source, recipe, part_atoms, append)
    elif append or part_atoms is not None:
        raise InputError(f"append and part_atoms are about parts, so {output} must be a folder/")
    else:
        done = _to_file(schedule, source, recipe)
    if doubt := done.doubt():
        logger.warning("%s", doubt)
    return done
