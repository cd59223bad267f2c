"""`write`: structures to a file that appears whole or not at all."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from os import PathLike
from pathlib import Path
from typing import IO

import numpy as np
from xopen import xopen

from ..data.ragged import spans
from ..data.streams import as_batches
from ..data.structures import TEXT, Structures, StructuresLike
from ..data.units import angstroms_per
from ..errors import InputError
from ..store.claims import claim
from ..store.sealing import sealed
from .n2p2 import as_input_data
from .xyz import as_xyz

_ATOMS_AT_ONCE = 1 << 16
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")


def _encoder(name: str, length_unit: str | None) -> Callable[[Structures], bytes]:
    scale = angstroms_per(length_unit or "angstrom")
    if name.endswith((".xyz", ".extxyz", ".exyz")):
        if scale != 1:
            raise InputError(f"extended XYZ is written in ångström, not in {length_unit}")
        return as_xyz
    if name.endswith(".data") or "input.data" in name:
        return partial(as_input_data, scale=scale)
    raise InputError(f"{name}: name the file .xyz or .extxyz, or input.data for n2p2")


def _batches(structures: StructuresLike) -> Iterator[Structures]:
    written = 0
    for batch in as_batches(structures):
        if batch.given_ids is None:
            batch = batch.replace(given_ids=np.arange(written, written + len(batch)).astype(TEXT))
        written += len(batch)
        yield from (batch[span] for span in spans(batch.offsets, _ATOMS_AT_ONCE))


def write(
    path: str | PathLike[str],
    structures: StructuresLike,
    *,
    length_unit: str | None = None,
    overwrite: bool = False,
) -> None:
    """Write structures with their ids and labels, so that every number reads back exactly.

    Parameters
    ----------
    path
        A name ending in `.xyz` or `.extxyz`, or n2p2's `input.data`. A further `.gz`, `.bz2`, `.xz`
        or `.zst` compresses it.
    structures
        One batch, or any iterable of batches, which is streamed. Of `ase.Atoms`, only the geometry
        is written.
    length_unit
        That of an `input.data`, by default ångström. Labels are never converted.
    overwrite
        Whether an existing file may be replaced.
    """
    target = Path(path)
    suffix = target.suffix.lower() if target.suffix.lower() in _COMPRESSED else ""
    encode = _encoder(target.name.lower().removesuffix(suffix), length_unit)
    claim(target, overwrite)
    with sealed(target, overwrite) as draft, ExitStack() as opened:
        file: IO[bytes] = opened.enter_context(draft.path.open("wb"))
        if suffix:
            file = opened.enter_context(xopen(file, "wb", threads=0, format=suffix[1:]))  # type: ignore[call-overload]
        for content in map(encode, _batches(structures)):
            with draft.writing():
                file.write(content)
        with draft.writing():
            opened.close()
