"""What all terms share: the cutoff, the choice of atoms, and the checks on their parameters."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from ...data.elements import SYMBOLS, atomic_number
from ...errors import InputError, check_choice, checked
from .cutoffs import SHAPES, Cutoff
from .weights import Weights, stored_weights, weights_by_species, weights_setting

Numbers: TypeAlias = Any
"""A number or a sequence of numbers. A term stores it as a tuple."""


class Function(NamedTuple):
    """One column of a block: envelope × radial × angular, the last for three bodies only."""

    label: str
    envelope: Any  # for three bodies, an `OfArms`
    radial: Any
    angular: Any = None
    cos_scale: float = 1.0


@dataclass(frozen=True)
class Term:
    """A list of functions that is summed over a centre's neighbours, or pairs of neighbours.

    By default the list is repeated for every neighbour species, or unordered pair of species.
    `neighbors` limits it to one species or pair. `weighted` sums all species into one block, with
    each neighbour weighted by its atomic number. `center` limits the term to one central element.
    `cutoff_function` is flat out to `inner_cutoff`, and `scale` multiplies the values.
    """

    cutoff: float
    _: KW_ONLY
    cutoff_function: str = "cosine"
    inner_cutoff: float = 0.0
    scale: float = 1.0
    center: str | int | None = None
    neighbors: Any = None
    weighted: bool = False
    weights: Weights | None = None

    n_neighbors: ClassVar[int]
    types: ClassVar[dict[str, type["Term"]]] = {}

    def __init_subclass__(cls) -> None:
        Term.types[cls.__name__] = cls

    def __post_init__(self) -> None:
        self._number("cutoff", "positive")
        self._number("inner_cutoff", "zero or positive")
        self._number("scale")
        check_choice("cutoff_function", self.cutoff_function, SHAPES)
        self._flag("weighted")
        if self.inner_cutoff >= self.cutoff:
            raise InputError(f"inner_cutoff must be below the cutoff, {self.cutoff:g}")
        if self.center is not None:
            self._set("center", SYMBOLS[atomic_number(self.center)])
        if self.weights is not None:
            if self.weighted:
                raise InputError("give weights, or weighted=True for atomic numbers, not both")
            self._set("weights", stored_weights(self.weights))
        if self.neighbors is not None:
            given = self.neighbors if np.ndim(self.neighbors) else [self.neighbors]
            if len(given) != self.n_neighbors or self.is_weighted:
                raise InputError(f"neighbors must be {self.n_neighbors} elements, and not weighted")
            self._set("neighbors", tuple(SYMBOLS[atomic_number(element)] for element in given))
        self._check()

    def _check(self) -> None:
        """Check the subclass's own parameters, and store them in their canonical form."""
        raise NotImplementedError

    def functions(self) -> list[Function]:
        """The columns of one block, in order."""
        raise NotImplementedError

    def _steepness(self) -> float:
        """Roughly, how many times the functions magnify a relative error in their arguments."""
        raise NotImplementedError

    @property
    def steepness(self) -> float:
        return max(self._steepness(), self.cutoff / (self.cutoff - self.inner_cutoff))

    @cached_property
    def n_functions(self) -> int:
        """A grid overrides this, so that one too large is refused before it is built."""
        return len(self.functions())

    @property
    def is_weighted(self) -> bool:
        return self.weighted or self.weights is not None

    def weights_of(self, species: Sequence[str]) -> list[tuple[float, ...]]:
        """For each weighted copy of the functions, the weight of each species."""
        if self.weights is not None:
            return weights_by_species(stored_weights(self.weights), species)
        return [tuple(map(atomic_number, species))] if self.weighted else []

    @property
    def fc(self) -> Cutoff:
        rate = 1 / (self.cutoff - self.inner_cutoff)
        return Cutoff(self.cutoff, self.inner_cutoff, rate, SHAPES[self.cutoff_function])

    def settings(self) -> dict[str, Any]:
        """The keywords that rebuild this term, less those at their default."""
        values = {field: getattr(self, field.name) for field in fields(self)}
        given = {field.name: value for field, value in values.items() if value != field.default}
        if self.weights is not None:
            given["weights"] = weights_setting(stored_weights(self.weights))
        return given

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def _flag(self, name: str) -> None:
        if getattr(self, name) not in (True, False):
            raise InputError(f"{name} must be true or false, not {getattr(self, name)!r}")
        self._set(name, bool(getattr(self, name)))

    def _number(self, name: str, rule: str = "finite") -> None:
        self._set(name, float(checked(name, getattr(self, name), rule, ndim=0)))

    def _numbers(self, name: str, rule: str = "finite") -> None:
        self._set(name, tuple(checked(name, getattr(self, name), rule).ravel().tolist()))

    def _zip(self, *names: str) -> Sequence[Sequence[float]]:
        """Parallel lists of parameters, side by side. A list of one serves for every function."""
        lists = [getattr(self, name) for name in names]
        if len({len(values) for values in lists} - {1}) > 1:
            raise InputError(f"{', '.join(names)} must be single numbers or lists of one length")
        return np.transpose(np.broadcast_arrays(*lists)).tolist()
