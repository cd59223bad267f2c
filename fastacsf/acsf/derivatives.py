"""Sets up and runs the derivative kernels. Nothing here is compiled until it is called."""

from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from ..data.gradients import Gradient, Jacobian
from ..data.ragged import offsets_from
from ..errors import InputError
from ..neighbors.search import Walk
from ..runtime.scratch import frozen
from .engine import Engine
from .loops.jacobian import compute_jacobian, count_entries
from .loops.jvp import compute_rates
from .loops.vjp import Pulls, compute_pulls, sum_pulls


def _argument(name: str, given: Any, dtype: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = np.asarray(getattr(given, "values", given))
    if array.shape != shape or array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be numbers of shape {shape}, not of shape {array.shape}")
    return frozen(array, dtype)


def vjp(engine: Engine, walk: Walk, cotangent: Any) -> Gradient:
    dtype, structures = engine.working_dtype, walk.structures
    weights = _argument("cotangent", cotangent, dtype, (walk.n_rows, engine.n_features))
    offsets = offsets_from(walk.count_neighbors())
    per_pair = np.empty(offsets[-1], np.int64), np.empty((offsets[-1], 3), dtype)
    pulls = Pulls(offsets, *per_pair, np.empty((walk.n_rows, 3, 3), dtype))
    walk.run(compute_pulls, engine.workspace, engine.plan, weights, pulls)

    centers = np.arange(walk.n_rows) if walk.centers is None else walk.centers
    sums = np.zeros(structures.positions.shape), np.zeros(structures.cells.shape)
    job = (pulls, frozen(walk.offsets, np.int64), centers, *sums, np.zeros(1, np.int64))
    sum_pulls(job, max(1, min(walk.threads, len(structures))))
    return Gradient(*(total.astype(engine.dtype, copy=False) for total in sums))


def _motion(name: str, given: Any, shape: tuple[int, ...]) -> np.ndarray:
    return _argument(name, np.zeros(shape) if given is None else given, float, shape)


def jvp(engine: Engine, walk: Walk, velocities: Any, strain_rates: Any) -> np.ndarray:
    velocities = _motion("positions", velocities, walk.structures.positions.shape)
    strain_rates = _motion("strain", strain_rates, walk.structures.cells.shape)
    rates = engine.output(walk, None)
    walk.run(compute_rates, engine.workspace, engine.plan, velocities, strain_rates, rates)
    return rates


def _by_strain(engine: Engine, walk: Walk) -> np.ndarray:
    result = np.empty((walk.n_rows, 3, 3, engine.n_features), engine.dtype)
    # A rotation changes nothing, so the derivative is symmetric in its two axes.
    for a, b in combinations_with_replacement(range(3), 2):
        strain = np.zeros(walk.structures.cells.shape)
        strain[:, a, b] = 1
        result[:, a, b] = result[:, b, a] = jvp(engine, walk, None, strain)
    return result


def entry_offsets(engine: Engine, walk: Walk) -> np.ndarray:
    counts = np.empty(walk.n_rows, np.int64)
    walk.run(count_entries, engine.workspace, counts)
    return offsets_from(counts)


def jacobian(engine: Engine, walk: Walk, entries: np.ndarray, strain: bool) -> Jacobian:
    """`entries` are the walk's `entry_offsets`."""
    atoms = np.empty(entries[-1], np.int64)
    values = np.empty((entries[-1], 3, engine.n_features), engine.dtype)
    walk.run(compute_jacobian, engine.workspace, engine.plan, entries, atoms, values)
    by_strain = _by_strain(engine, walk) if strain else None
    return Jacobian(values, atoms, entries, walk.offsets, walk.structures.sizes, by_strain)
