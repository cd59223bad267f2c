"""Which parts of a folder this call makes, and where they run. The engines are other people's."""

import logging
import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, as_completed
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from ..errors import InputError
from ..runtime.threads import default_threads, resolve_threads
from ..store.folder import Folder
from .progress import Progress

logger = logging.getLogger("fastacsf")

Result = TypeVar("Result")


def is_folder(output: str | PathLike[str]) -> bool:
    """An output is a folder if it is one already, ends in a slash, or has no suffix."""
    path = Path(output)
    if path.exists() and not path.is_dir() and not os.fspath(output).endswith(os.sep):
        return False
    return os.fspath(output).endswith(os.sep) or path.is_dir() or not path.suffix


def check_apart(output: Path, inputs: Sequence[Path]) -> None:
    target = output.resolve()
    for path in inputs:
        if path.resolve() == target or path.resolve() in target.parents:
            raise InputError(f"the output {output} must lie outside the input {path}")


def parse_shard(
    output: Any, shard: Any, executor: Executor | None, overwrite: bool
) -> tuple[int, int]:
    """`I/N` or `(I, N)` as a pair, after checking that it suits the output."""
    if (shard is not None or executor is not None) and not is_folder(output):
        raise InputError(f"shards and executors write parts, so {output} must be a folder/")
    if shard is None:
        return 0, 1
    if overwrite:
        raise InputError("a shard cannot overwrite, since it would erase the other shards' parts")
    try:
        index, count = map(int, shard.split("/") if isinstance(shard, str) else shard)
    except (TypeError, ValueError):
        index = count = 0
    if not 0 <= index < count:
        raise InputError(f"shard must be I/N with I from 0 to N − 1, not {shard!r}")
    return index, count


def choose_threads(threads: int | None, executor: Executor | None) -> int:
    """Workers of an executor share their node, so each takes one thread unless told otherwise."""
    if threads is not None:
        chosen, reason = resolve_threads(threads), "as asked"
    elif executor is not None:
        chosen, reason = 1, "for each worker"
    else:
        chosen, limit = default_threads()
        reason = f"from {limit}"
    logger.info("using %d thread%s, %s", chosen, "s" * (chosen > 1), reason)
    return chosen


def remaining(folder: Folder, shard: tuple[int, int]) -> list[int]:
    share = folder.share(*shard)
    todo = folder.unfinished(share)
    logger.info(
        "%d of %d parts to make, %d already done", len(todo), len(folder), len(share) - len(todo)
    )
    return todo


def _quietly(task: Callable[[Sequence[int], Progress], Result], indices: Sequence[int]) -> Result:
    return task(indices, Progress(None, "items", show=False))


def run_parts(
    task: Callable[[Sequence[int], Progress], Result],
    sizes: dict[int, int],
    unit: str,
    executor: Executor | None,
    show: bool,
    most_tasks: int,
) -> list[Result]:
    """Make the parts whose sizes are given, here or on an executor. `task` must pickle."""
    indices = list(sizes)
    with Progress(sum(sizes.values()), unit, show) as progress:
        if executor is None or not indices:
            return [task(indices, progress)] if indices else []
        step = math.ceil(len(indices) / most_tasks)
        groups = [indices[at : at + step] for at in range(0, len(indices), step)]
        futures = {executor.submit(partial(_quietly, task), group): group for group in groups}
        try:
            results = []
            for future in as_completed(futures):
                results.append(future.result())
                progress.advance(sum(sizes[index] for index in futures[future]))
            return results
        finally:
            for future in futures:
                future.cancel()
