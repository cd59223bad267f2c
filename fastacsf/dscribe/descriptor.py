"""A stand-in for `dscribe.descriptors.ACSF`."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..acsf import descriptor
from ..data.elements import atomic_number
from ..data.structures import Structures, is_atoms
from ..errors import InputError, check_choice, float_dtype, require
from ..runtime.threads import default_threads

if TYPE_CHECKING:
    from ase import Atoms

Systems: TypeAlias = "Atoms | Sequence[Atoms]"
Indices: TypeAlias = Any
"""None, a list of atom indices, or one of those two for each system."""
Shaped: TypeAlias = Any
"""A dense or sparse array, or a list of them: DScribe chooses by the shapes."""

_PARAMETERS = {"g2_params": (0, 2), "g3_params": (0,), "g4_params": (0, 3), "g5_params": (0, 3)}


def _threads(n_jobs: int) -> int:
    threads = n_jobs if n_jobs >= 0 else default_threads()[0] + n_jobs + 1
    if threads < 1:
        raise InputError(f"n_jobs={n_jobs} leaves no core to run on")
    return threads


def _from_the_end_too(indices: Indices, size: int) -> Indices:
    """Indices as Python takes them, where −1 is the last."""
    if indices is None or not np.size(indices):
        return indices
    return np.where(np.less(indices, 0), np.add(indices, size), indices)


def _included(size: int, include: Indices, exclude: Indices) -> np.ndarray:
    if include is not None and exclude is not None:
        raise InputError("give either include or exclude, not both")
    atoms = np.arange(size)
    if not all(given is None or np.isin(given, atoms).all() for given in (include, exclude)):
        raise InputError(f"include and exclude must be indices from 0 of the {size} atoms")
    if include is not None:
        atoms = np.asarray(include, np.int64)
    elif exclude is not None:
        atoms = np.setdiff1d(atoms, exclude)
    if not len(atoms):
        raise InputError("include at least one atom")
    return atoms


def _for_each(indices: Indices, count: int) -> list[Indices]:
    """`include` or `exclude`, which is one list for all systems or a list for each."""
    if indices is None or not len(indices) or not (indices[0] is None or np.ndim(indices[0])):
        return [indices] * count
    if len(indices) != count:
        raise InputError(f"there are {len(indices)} lists of atoms for {count} systems")
    return list(indices)


class ACSF:
    """Behler's G1 to G5. Every constructor argument is also an attribute that can be set."""

    average = "off"  # DScribe's ACSF never averages

    r_cut: float
    g2_params: ArrayLike | None
    g3_params: ArrayLike | None
    g4_params: ArrayLike | None
    g5_params: ArrayLike | None

    def __init__(
        self,
        r_cut: float,
        g2_params: ArrayLike | None = None,
        g3_params: ArrayLike | None = None,
        g4_params: ArrayLike | None = None,
        g5_params: ArrayLike | None = None,
        species: Collection[str | int] | None = None,
        periodic: bool = False,
        sparse: bool = False,
        dtype: str = "float64",
    ) -> None:
        self.r_cut, self.species = r_cut, species
        self.g2_params, self.g3_params = g2_params, g3_params
        self.g4_params, self.g5_params = g4_params, g5_params
        self.periodic, self.sparse, self.dtype = periodic, sparse, dtype
        self._acsf = self._build()

    def __setattr__(self, name: str, value: object) -> None:
        if name == "average" and value != "off":
            raise InputError('average must be "off" for ACSF')
        if name in _PARAMETERS:
            value = np.empty(_PARAMETERS[name]) if value is None else np.array(value, float)
            value.setflags(write=False)  # a change in place would go unnoticed
        before = vars(self).copy()
        super().__setattr__(name, value)
        if "_acsf" in before and name in ("r_cut", "species", "dtype", *_PARAMETERS):
            try:
                vars(self)["_acsf"] = self._build()
            except InputError:
                vars(self).update(before)
                raise

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        for name in _PARAMETERS:  # a copied array is writable again
            getattr(self, name).setflags(write=False)

    def _build(self) -> descriptor.ACSF:
        if self.species is None or isinstance(self.species, str):
            raise InputError("species must be a list of symbols or atomic numbers")
        if len({isinstance(element, str) for element in self.species}) > 1:
            raise InputError("species must be all symbols or all atomic numbers")
        numbers = {atomic_number(element) for element in self.species}
        tables = {name.removesuffix("_params"): getattr(self, name) for name in _PARAMETERS}
        return descriptor.ACSF.behler(numbers, self.r_cut, **tables, dtype=float_dtype(self.dtype))

    @property
    def _atomic_numbers(self) -> np.ndarray:
        """Programs written for DScribe read the sorted species here."""
        return np.array([atomic_number(element) for element in self._acsf.species])

    def get_number_of_features(self) -> int:
        return self._acsf.n_features

    def _prepare(self, system: Systems, centers: Indices) -> tuple[Structures, Indices]:
        structures = Structures.from_ase(system, periodic=bool(self.periodic))
        if centers is None:
            return structures, None
        lists = [centers] if is_atoms(system) else list(centers)
        if len(lists) != len(structures) or not all(c is None or np.ndim(c) == 1 for c in lists):
            raise InputError(
                f"centers must be a list of atom indices for each of {len(structures)} systems"
            )
        return structures, list(map(_from_the_end_too, lists, structures.sizes))

    def _shaped(self, arrays: np.ndarray | list[np.ndarray]) -> Shaped:
        """One system's array, a stack if all have one shape, or else a list."""
        convert = require("sparse", "dscribe").COO.from_numpy if self.sparse else np.asarray
        if len(arrays) == 1:
            return convert(arrays[0])
        if len({array.shape for array in arrays}) == 1:
            return convert(np.asarray(arrays))
        return list(map(convert, arrays))

    def _values(self, structures: Structures, centers: Indices, threads: int) -> Shaped:
        features = self._acsf.compute(structures, centers, threads=threads)
        cuts = features.offsets.tolist()
        if len(cuts) > 1 and cuts == [cuts[1] * index for index in range(len(cuts))]:
            shape = len(features), cuts[1], features.n_features
            return self._shaped(features.values.reshape(shape))
        return self._shaped([features.values[start:stop] for start, stop in pairwise(cuts)])

    def create(
        self,
        system: Systems,
        centers: Indices = None,
        n_jobs: int = 1,
        only_physical_cores: bool = False,
        verbose: bool = False,
    ) -> Shaped:
        """The features of one `ase.Atoms` or a list of them. `n_jobs` is the number of threads."""
        return self._values(*self._prepare(system, centers), _threads(n_jobs))

    def create_single(self, system: Systems, centers: Indices = None) -> np.ndarray:
        return self._acsf.compute(*self._prepare(system, centers), threads=1).values

    def derivatives(
        self,
        system: Systems,
        centers: Indices = None,
        include: Indices = None,
        exclude: Indices = None,
        method: str = "auto",
        return_descriptor: bool = True,
        attach: bool = False,
        n_jobs: int = 1,
        only_physical_cores: bool = False,
        verbose: bool = False,
    ) -> Shaped:
        """Analytic derivatives of shape (centres, atoms, 3, F), whatever `method` says.

        A centre always moves with its atom, which is the only case that DScribe's ACSF offers.
        """
        check_choice("method", method, ("auto", "numerical", "analytical"))
        (structures, rows), threads = self._prepare(system, centers), _threads(n_jobs)
        choices = (_for_each(indices, len(structures)) for indices in (include, exclude))
        atoms = list(map(_included, structures.sizes, *choices))
        jacobian = self._acsf.jacobian(structures, rows, threads=threads)
        slopes = self._shaped([jacobian.dense(index, chosen) for index, chosen in enumerate(atoms)])
        if not return_descriptor:
            return slopes
        values = self._values(structures, rows, threads)
        return slopes, list(values) if isinstance(slopes, list) else values
