"""`fit` and `learning_curve`: from labelled structures to a model, and to its errors."""

import os
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias, overload

import numpy as np

from ..acsf.descriptor import ACSF
from ..data.ragged import owner_of
from ..data.rows import Rows
from ..data.structures import Structures, StructuresLike
from ..errors import InputError
from ..pipeline.inputs import open_inputs
from ..pipeline.scheduling import Schedule, Shard
from ..readers.cells import CellLike
from ..readers.finding import Inputs
from ..readers.memory import held
from ..readers.options import Frames, Options, Types
from ..runtime.blas import blas_threads
from ..runtime.threads import resolve_threads
from ..store.dataset import Dataset
from .job import Job
from .model import Error, Model, structures_of
from .parts import fit_in_parts
from .targets import Targets
from .tuning import Choices

Training: TypeAlias = "StructuresLike | Rows | Inputs"

_READING = ("length_unit", "types", "cell", "frames", "missing")


def _targets(
    energy: str | None,
    forces: str | None,
    stress: str | None,
    intensive: bool,
    force_weight: float | None,
    stress_weight: float | None,
) -> Targets:
    if force_weight is not None and forces is None:
        raise InputError("force_weight has no meaning without forces")
    if stress_weight is not None and stress is None:
        raise InputError("stress_weight has no meaning without stress")
    given = {"force_weight": force_weight, "stress_weight": stress_weight}
    weights = {name: weight for name, weight in given.items() if weight is not None}
    return Targets(energy, forces, stress, bool(intensive), **weights)  # type: ignore[arg-type]


def _with_forces_unit(
    targets: Targets, options: Options, forces_per: str | None
) -> tuple[Targets, Options]:
    if not targets.has_slopes:
        if forces_per is not None:
            raise InputError("forces_per has no meaning without forces or stress")
        return targets, options
    if unit := forces_per or options.length_unit:
        return replace(targets, forces_per=unit), options
    return targets, replace(options, assumes_angstrom=True)


def _streamable(structures: Training) -> "StructuresLike | Inputs":
    """Stored rows as their files, so that they are never held whole."""
    if isinstance(structures, Dataset):
        paths = [each.path for each in structures.outputs if isinstance(each.path, Path)]
        if paths:
            for part in structures.parts:
                part.stored.read("offsets", slice(1))  # an error if its file was replaced
            return paths
    return structures.structures() if isinstance(structures, Rows) else structures


@overload
def fit(
    acsf: ACSF, structures: Training, *labels: str | None, shard: None = None, **settings: object
) -> Model: ...
@overload
def fit(
    acsf: ACSF, structures: Training, *labels: str | None, shard: Shard, **settings: object
) -> Model | None: ...


def fit(  # type: ignore[misc]
    acsf: ACSF,
    structures: Training,
    energy: str | None = None,
    forces: str | None = None,
    stress: str | None = None,
    *,
    basis: int | None = None,
    gamma: float | None = None,
    regularization: float | None = None,
    kernel: str = "gaussian",
    intensive: bool = False,
    force_weight: float | None = None,
    stress_weight: float | None = None,
    forces_per: str | None = None,
    length_unit: str | None = None,
    types: Types | None = None,
    cell: CellLike | None = None,
    frames: Frames | None = None,
    missing: str = "nan",
    skip_bad: bool = False,
    parts: str | PathLike[str] | None = None,
    part_atoms: int | None = None,
    overwrite: bool = False,
    shard: Shard | None = None,
    executor: Executor | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> Model | None:
    """Fit a sum of atomic energies, by sparse Gaussian-process regression.

    Parameters
    ----------
    acsf
        The descriptor.
    structures
        `Structures` or `ase.Atoms` with labels, lazy or stored rows, or paths. The last two are
        streamed.
    energy, forces, stress
        The names of the labels to fit, all in one unit of energy. A stress has ASE's sign,
        and is 3 × 3, 9 numbers, or 6 in Voigt's order.
    basis
        The most basis atoms, of all elements together. By default 4,000 to 12,000, rising with the
        number of labels.
    gamma, regularization
        The γ of the kernel exp(−γ|x − z|²), and the variance of the noise over that of an atom's
        energy. By default, they are chosen on held-out structures.
    kernel
        "gaussian", or "linear" for ridge regression on each element's rows.
    intensive
        Fit the label `energy` as a mean over the atoms, as suits a gap.
    force_weight, stress_weight
        The weights of a force, in ångström, and of a virial. Both are 0.1 by default.
    forces_per
        The unit of length in the forces and stresses. By default `length_unit`, or else ångström.
    length_unit, types, cell, frames, missing, skip_bad
        As in `read`, but by default a structure that lacks a label still gives its others.
    parts, part_atoms, overwrite
        A folder that keeps the sums in parts of about so many atoms, so that calling again resumes
        the fit; and whether to start that folder afresh.
    shard, executor, threads
        As in `featurize`. One of several shards returns None; call again without it for the model.
    progress
        Show a bar on a terminal.
    """
    if not isinstance(acsf, ACSF):
        raise InputError(f"the first argument must be an ACSF, not a {type(acsf).__name__}")
    targets = _targets(energy, forces, stress, intensive, force_weight, stress_weight)
    choices = Choices(kernel, basis, gamma, regularization)
    names = list(targets.names.values())
    options = Options.of(names, length_unit, types, cell=cell, frames=frames, missing=missing)
    targets, options = _with_forces_unit(targets, options, forces_per)
    source = open_inputs(_streamable(structures), options)
    if not source.rereadable:
        raise InputError("a fit reads its input more than once, so that cannot be a pipe")

    job = Job(source, acsf, targets, choices, skip_bad, resolve_threads(threads))
    with blas_threads(job.threads):
        if parts is None:
            if overwrite or any(each is not None for each in (part_atoms, shard, executor)):
                raise InputError("part_atoms, overwrite, shard and executor need a folder as parts")
            return job.run(progress)
        schedule = Schedule(
            f"{os.fspath(parts)}{os.sep}",
            source.paths,
            overwrite=overwrite,
            threads=threads,
            shard=shard,
            executor=executor,
            progress=progress,
        )
        return fit_in_parts(job, schedule, part_atoms)


def _first_with_each_element(structures: Structures) -> np.ndarray:
    """A mask of the structures that every training set needs, to know the test set's elements."""
    _, atoms = np.unique(structures.numbers, return_index=True)
    return np.isin(np.arange(len(structures)), owner_of(structures.offsets, atoms))


def learning_curve(
    acsf: ACSF,
    structures: "StructuresLike | Rows",
    sizes: Iterable[int] | None = None,
    test: int | None = None,
    **settings: Any,
) -> dict[int, dict[str, Error]]:
    """For each size of training set, the errors on structures that no fit saw.

    Parameters
    ----------
    acsf, structures, settings
        As in `fit`, with the structures in memory.
    sizes
        Of nested, random training sets. By default all that is left, and its half, quarter and
        eighth.
    test
        The number of structures to set aside. By default a fifth, and at most 10,000.
    """
    targets = Targets(settings.get("energy"), settings.get("forces"), settings.get("stress"))
    reading = {name: settings.pop(name) for name in _READING if name in settings}
    options = Options.of(targets.names.values(), **{"missing": "nan", **reading})
    if targets.has_slopes:
        settings["forces_per"] = settings.get("forces_per") or options.length_unit
    everything = held(structures_of(structures), options)
    test = min(len(everything) // 5, 10_000) if test is None else test
    left = len(everything) - test
    wanted = sorted({left // 8, left // 4, left // 2, left} if sizes is None else set(sizes))
    if test < 1 or not wanted or wanted[0] < 2 or wanted[-1] > left:
        raise InputError(
            f"{len(everything)} structures cannot give a test set of {test} and training sets of "
            f"{wanted}, each of at least 2"
        )
    order = np.random.default_rng(0).permutation(len(everything))
    order = order[np.argsort(~_first_with_each_element(everything[order]), kind="stable")]
    unseen, curve = everything[order[left:]], {}
    for size in wanted:
        model = fit(acsf, everything[order[:size]], **settings)
        curve[size] = model.errors(unseen, settings.get("threads"))
    return curve
