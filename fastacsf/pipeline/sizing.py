"""How large a featurizing job's output will be, and whether it fits."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..acsf import derivatives
from ..data.structures import Structures
from ..errors import StructureError
from ..readers.items import Item
from ..store.claims import free_space, no_space, size_text
from ..store.fields import Arrays
from .recipe import Recipe
from .summary import Summary

_SAMPLE_ROWS = 512
_BYTES_PER_ATOM, _BYTES_PER_STRUCTURE = 32, 120  # of numbers, positions, cells and ids
_MANY_ENTRIES = 400  # in the Jacobian of one row: a metal at 10 Å


def _size(pieces: Iterable[Arrays]) -> int:
    return sum(array.nbytes for arrays in pieces for array in arrays.values())


def stored_bytes(recipe: Recipe, batch: Structures) -> float:
    """Without compression or labels. What depends on the neighbours is measured on a sample."""
    around = _BYTES_PER_ATOM * len(batch.numbers) + _BYTES_PER_STRUCTURE * len(batch)
    if recipe.pooling and not recipe.sparse:
        return around + len(batch) * recipe.pooling.n_slots * recipe.row_bytes
    if recipe.pooling:
        some = batch[:: max(1, len(batch.numbers) // (8 * _SAMPLE_ROWS))]
        return _size(recipe.compute(some, 1, Summary())) * len(batch) / max(len(some), 1)
    engine, whole = recipe.acsf.engine, recipe.walk(batch, 1)
    atoms = np.arange(whole.n_rows) if whole.centers is None else whole.centers
    picks = np.sort(np.random.default_rng(0).permutation(len(atoms))[:_SAMPLE_ROWS])
    walk = engine.walk(batch, atoms[picks], 1)
    if recipe.sparse:
        sample = engine.compute_sparse(walk).nbytes - recipe.acsf.block_edges.nbytes
        sample += _size(recipe.jacobian(walk)) if recipe.derivatives else 0
    else:
        entries = derivatives.entry_offsets(engine, walk)[-1] if recipe.derivatives else 0
        sample = (walk.n_rows * (1 + 9 * recipe.strain) + 3 * entries) * recipe.row_bytes
    return around + sample * whole.n_rows / max(walk.n_rows, 1)


def _upper_estimate(recipe: Recipe, atoms: int) -> int:
    if recipe.pooling:
        return atoms * (recipe.pooling.n_slots * recipe.row_bytes + _BYTES_PER_STRUCTURE)
    lines = 1 + 9 * recipe.strain + 3 * _MANY_ENTRIES * recipe.derivatives
    return atoms * (lines * recipe.row_bytes + _BYTES_PER_STRUCTURE)


def check_fits(
    output: Path, recipe: Recipe, atoms: int, items: Iterable[Item], reclaimed: int = 0
) -> None:
    """Read the input only for as long as it seems that its `atoms` may fill the disk."""
    free = free_space(output) + reclaimed
    if recipe.compress or 2 * _upper_estimate(recipe, atoms) < free:
        return
    needed, seen, largest = 0.0, 0, Structures.concatenate([])
    for batch in (item for item in items if isinstance(item, Structures)):
        try:
            batch.check()
            needed, seen = needed + stored_bytes(recipe, batch), seen + len(batch.numbers)
        except StructureError:
            continue  # the job itself reports it, or skips it
        largest = max(largest, batch, key=lambda each: len(each.numbers))
        if 2 * needed * max(atoms, seen) < free * seen:
            return
    if needed > free:
        advice = ""
        if not recipe.sparse:
            share = stored_bytes(replace(recipe, sparse=True), largest) / stored_bytes(
                recipe, largest
            )
            advice = f". With --sparse it would take about {size_text(needed * share)}"
        raise no_space(output, needed, free, advice)
