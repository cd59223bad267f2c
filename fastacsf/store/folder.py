"""Beginning, resuming, replacing and extending the runs of a folder of parts."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import h5py

from ..errors import InputError
from .claims import is_foreign_hdf5
from .manifest import (
    MANIFEST,
    PENDING,
    Json,
    Run,
    Settings,
    check_complete,
    differences,
    is_manifest,
    parts_in,
    pending_run,
    read_runs,
    write_runs,
)
from .parts import open_stamped
from .sealing import clear_dead_drafts, sync

Planner = Callable[[], list[Json]]
"""Lists the parts of a new run. It raises if the job could not start, and then nothing changes."""


def _changes(run: Run, settings: Settings) -> Iterator[str]:
    return differences(run.settings, Run(run.folder, settings, []).settings)


def _matching(runs: Iterable[Run], settings: Settings) -> Run | None:
    return next((run for run in runs if not any(_changes(run, settings))), None)


def _resumed(runs: list[Run], settings: Settings, remedy: str) -> Run:
    if (run := _matching(runs, settings)) is None:
        change = next(_changes(runs[-1], settings))
        raise InputError(f"{runs[-1].folder} belongs to another run: {change}. {remedy}")
    return run


def _check_all_ours(folder: Path) -> None:
    """Of the files that a new run would remove or replace."""
    parts = [folder / name for name in sorted(parts_in(folder))]
    # In this order, since another shard may write the manifest between the two looks.
    has_manifest, listed = (folder / MANIFEST).exists(), is_manifest(folder)
    foreign = [p for p in parts if is_foreign_hdf5(p) or not (listed or h5py.is_hdf5(p))]
    if has_manifest and not listed and not parts:
        foreign.append(folder / MANIFEST)
    if foreign:
        raise InputError(f"{foreign[0]} was not written by fastacsf; choose another folder")


def _remove(folder: Path, paths: Iterable[Path]) -> None:
    if live := clear_dead_drafts(folder):
        raise InputError(f"another job is still writing {live[0]}; let it end, or stop it first")
    for path in paths:
        path.unlink(missing_ok=True)


def begin_run(folder: Path, settings: Settings, plan: Planner, overwrite: bool) -> Run:
    """Resume the run with these settings, or begin the folder's first."""
    if overwrite or not is_manifest(folder):
        _check_all_ours(folder)
    if overwrite or not (folder / MANIFEST).exists():
        # The manifest comes before any part, so a shard that sees a part then sees it too.
        if not overwrite and parts_in(folder) and not (folder / MANIFEST).exists():
            raise InputError(f"{folder} holds parts but no {MANIFEST}; clear it with --overwrite")
        run = Run(folder, settings, plan())
        folder.mkdir(parents=True, exist_ok=True)
        if overwrite:
            _remove(folder, (folder / name for name in (*parts_in(folder), PENDING, MANIFEST)))
        write_runs([run], MANIFEST)
    remedy = "Restore that, choose another folder, or start again with --overwrite"
    return _resumed(read_runs(folder), settings, remedy)


def append_run(folder: Path, settings: Settings, plan: Planner, overwrite: bool) -> Run:
    """Resume the run with these settings, or begin one after the others.

    Until `end_run` finds all its parts, the folder opens as it was. `overwrite` drops an earlier
    append that never finished.
    """
    pending, runs = pending_run(folder), read_runs(folder)
    if (done := _matching(runs, settings)) is not None:
        return done
    if pending is None or overwrite:
        check_complete(runs)
        run = Run(folder, settings, plan(), sum(map(len, runs)))
        if pending is not None:
            _remove(folder, [*map(pending.part_path, range(len(pending))), folder / PENDING])
        write_runs([*runs, run], PENDING)
    remedy = "Finish that append first, or drop it with --append --overwrite"
    return _resumed([pending_run(folder) or read_runs(folder)[-1]], settings, remedy)


def end_run(run: Run) -> None:
    """Clear what killed workers left, and let an append that is now whole join the folder."""
    clear_dead_drafts(run.folder)
    pending = pending_run(run.folder)
    if pending is not None and not pending.missing():
        with suppress(FileNotFoundError):  # another shard ended at the same moment
            (run.folder / PENDING).replace(run.folder / MANIFEST)
        with suppress(OSError):
            sync(run.folder)


def unfinished(run: Run, indices: range) -> list[int]:
    """Those of the parts that are missing or do not open."""
    clear_dead_drafts(run.folder)
    todo = []
    for index in indices:
        try:
            open_stamped(run.part_path(index), run.stamp(index)).close()
        except InputError:
            todo.append(index)
    return todo
