"""From the user's paths to the files that get read, in a stable order."""

import logging
import os
import re
import stat
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from ..errors import InputError
from ..store.manifest import MANIFEST
from .arrays import deepmd, own
from .formats import by_content, by_suffix
from .source import Source
from .xyz.statements import holds_no_positions

Inputs: TypeAlias = str | PathLike[str] | Iterable[str | PathLike[str]]

logger = logging.getLogger("fastacsf")

_PAPERWORK = (
    *(".md", ".rst", ".txt", ".pdf", ".png", ".jpg", ".html", ".csv", ".py", ".sh"),
    *(".ener", ".aselmdb-lock", MANIFEST),
)
_LEFT_BY_JOBS = (".out", ".err", ".log", ".json", ".nn", ".npy", ".sbatch")
_CP2K_CELLS = re.compile(rb"#\s+Step\s+Time")


def printable(name: str) -> str:
    return name.encode(errors="backslashreplace").decode()


def is_hidden(name: str) -> bool:
    return name.lower().startswith((".", "__macosx")) and name not in (".", "..")


def _is_paperwork(source: Source) -> bool:
    name = source.name.rpartition("/")[2].lower()
    if name.endswith(".cell"):
        return bool(_CP2K_CELLS.match(source.head()))
    if name.startswith(("readme", "license", "licence")):
        return not by_suffix(source)
    return name.endswith(_PAPERWORK) and not by_content(source)


def is_passed_over(source: Source) -> bool:
    """Whether a file in a folder or archive is known to hold no structures."""
    passed = _is_paperwork(source) or holds_no_positions(source)
    if passed:
        logger.info("passing over %s", source.name)
    return passed


def _is_left_by_a_job(source: Source) -> bool:
    if source.name.lower().endswith(_LEFT_BY_JOBS):
        return not by_content(source)
    return own.is_output(source.path)


def _walk(folder: Path, name: str, above: tuple[Path, ...]) -> Iterator[Source]:
    if folder.resolve() in above:
        raise InputError(f"{folder} is a link to a folder that holds it")
    entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    size = 0
    if is_ours := own.is_output(folder):
        size = sum(entry.stat().st_size for entry in entries if own.belongs(entry.name))
        entries = [entry for entry in entries if not own.belongs(entry.name)]
    elif deepmd.is_system(folder):
        size = sum(path.stat().st_size for path in deepmd.files_of(folder))
        entries = [entry for entry in entries if not deepmd.belongs(entry.name)]
    if size:
        yield Source(printable(f"{name}/"), folder, size=size)
    for source in _sources_among(entries, name, (*above, folder.resolve())):
        if not is_ours:
            yield source
        elif not _is_left_by_a_job(source):
            raise InputError(
                f"{folder} holds the parts of a fastacsf job, and also {source.name}, so it is "
                "not clear which to read. Name the structure files, or move them apart"
            )


def _sources_among(
    entries: Iterable[os.DirEntry[str]], folder_name: str, above: tuple[Path, ...]
) -> Iterator[Source]:
    for entry in entries:
        name = f"{folder_name}/{entry.name}"
        if is_hidden(entry.name):
            continue
        if entry.is_dir():
            yield from _walk(Path(entry.path), name, above)
            continue
        source = Source(printable(name), Path(entry.path), size=entry.stat().st_size)
        if not is_passed_over(source):
            yield source


def paths_of(inputs: Inputs) -> list[Path]:
    given = [inputs] if isinstance(inputs, str | PathLike) else list(inputs)
    if not given or not all(isinstance(path, str | PathLike) for path in given):
        raise InputError("inputs must be a path or a list of paths")
    return [Path(os.path.abspath(path)) for path in given]  # noqa: PTH100 (keeps link names)


def find_sources(inputs: Inputs) -> list[Source]:
    """The inputs in the order given, and each folder's files by name.

    A source is named by its path from the folder that all inputs share, so that ids do not depend
    on the working directory.
    """
    paths, sources = paths_of(inputs), []
    root = os.path.commonpath([path.parent for path in paths])
    for path in paths:
        name = path.relative_to(root).as_posix()
        try:
            status = path.stat()
            if not stat.S_ISDIR(status.st_mode):
                sources.append(Source(printable(name), path, size=status.st_size))
            elif found := list(_walk(path, name, ())):
                sources += found
            else:
                raise InputError(f"{path}: the folder holds no structure file")
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}") from None
    return own.with_distinct_ids(sources)
