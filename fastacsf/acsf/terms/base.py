"""What all terms share: the cutoff, the choice of atoms, and the checks on their parameters."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, TypeAlias, cast

import numpy as np

from ...data.elements import SYMBOLS, atomic_number
from ...errors import InputError, check_choice, checked
from .contracts import Function
from .cutoffs import SHAPES, Cutoff
from .picks import Pick, Picks, by_number, stored_picks
from .recorded import is_ours
from .weights import Weights, stored_weights, weights_by_species, weights_setting

Numbers: TypeAlias = Any
"""Given as a number or any sequence of numbers, and stored as a tuple: no one type says both."""

Element: TypeAlias = str | int
"""A chemical symbol or an atomic number."""

_STEEPEST_IN_FLOAT32 = 32
"""Steeper functions would miss the promised 1e-5, so they run in float64 and are rounded after."""


def _plain(value: object) -> object:
    """As it comes back from a config file, so that a saved term equals the loaded one."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return tuple(map(_plain, value)) if isinstance(value, list | tuple | range) else value


@dataclass(frozen=True)
class Term:
    """A list of functions that is summed over a centre's neighbours, or pairs of neighbours.

    By default the list is repeated for every neighbour species, or unordered pair of species.

    Parameters
    ----------
    cutoff
        The distance in ångström from which a neighbour adds nothing.
    cutoff_function
        The shape with which the functions fall to zero there.
    inner_cutoff
        The distance up to which that shape is flat.
    scale
        Multiplies the values.
    center
        Limits the term to one central element.
    neighbors
        Limits it to one neighbour species, or one pair.
    weighted
        Sums all species together, each neighbour times its atomic number.
    weights
        Does so with other weights: one number for all elements, or a dict that gives each a number
        or a short vector. The list is repeated for each component.
    picks
        What `ACSF.select` sets: the only functions that are computed, each as its column, its index
        in the list, and its neighbours.
    """

    cutoff: float
    _: KW_ONLY
    cutoff_function: str = "cosine"
    inner_cutoff: float = 0.0
    scale: float = 1.0
    center: Element | None = None
    neighbors: Sequence[Element] | None = None
    weighted: bool = False
    weights: Weights | None = None
    picks: Picks | None = None

    n_neighbors: ClassVar[int] = 0
    """1 for a sum over neighbours, or 2 for a sum over pairs of them."""

    types: ClassVar[dict[str, type["Term"]]] = {}
    """By the name that a config file calls them."""

    def __init_subclass__(cls) -> None:
        if cls.__name__ in Term.types and is_ours(Term.types[cls.__name__]):
            raise InputError(f"config files already use the name {cls.__name__}; choose another")
        Term.types[cls.__name__] = cls

    def __post_init__(self) -> None:
        if self.n_neighbors not in (1, 2):
            raise InputError(f"{type(self).__name__} must set n_neighbors to 1 or 2")
        self._number("cutoff", "positive")
        self._number("inner_cutoff", "zero or positive")
        self._number("scale")
        check_choice("cutoff_function", self.cutoff_function, SHAPES)
        if self.inner_cutoff >= self.cutoff:
            raise InputError(f"inner_cutoff must be below the cutoff, {self.cutoff:g}")
        self._check_elements()
        if not is_ours(type(self)):
            for field in fields(self):
                self._set(field.name, _plain(getattr(self, field.name)))
        self._check_picks()
        self.check()

    def _check_elements(self) -> None:
        self._flag("weighted")
        if self.weights is not None:
            if self.weighted:
                raise InputError("give weights, or weighted=True for atomic numbers, not both")
            self._set("weights", stored_weights(self.weights))
        if self.center is not None:
            self._set("center", SYMBOLS[atomic_number(self.center)])
        if self.neighbors is not None:
            given: Sequence = self.neighbors if np.ndim(self.neighbors) else [self.neighbors]
            if len(given) != self.n_neighbors or self.is_weighted:
                raise InputError(f"neighbors must be {self.n_neighbors} elements, and not weighted")
            self._set("neighbors", tuple(SYMBOLS[atomic_number(element)] for element in given))

    def _check_picks(self) -> None:
        if self.picks is None:
            return
        self._set("picks", stored_picks(self.picks, 0 if self.is_weighted else self.n_neighbors))
        if self.neighbors and {p.neighbors for p in self.picked} != {by_number(self.neighbors)}:
            raise InputError(
                f"its picks must have the neighbors {', '.join(map(str, self.neighbors))}"
            )

    @property
    def picked(self) -> Sequence[Pick]:
        """The `picks` as they are stored, or none."""
        return cast("Sequence[Pick]", self.picks or ())

    def functions(self) -> list[Function]:
        """The columns for one choice of neighbours, in order. A subclass must give these."""
        raise InputError(f"{type(self).__name__} must define functions()")

    def check(self) -> None:
        """A subclass can raise `InputError` here for senseless parameters of its own."""

    def steepness(self) -> float:
        """Roughly, how many times the functions magnify a relative error in their arguments.

        Unless a subclass knows that it is small, the term is computed in float64.
        """
        return math.inf

    @property
    def has_kinked_curvature(self) -> bool:
        """Whether a third derivative is missing at a straight triple, which halves the digits."""
        return False

    @property
    def needs_float64(self) -> bool:
        steepest = max(self.steepness(), self.cutoff / (self.cutoff - self.inner_cutoff))
        return steepest > _STEEPEST_IN_FLOAT32 or self.cutoff_function == "hard"

    @cached_property
    def n_functions(self) -> int:
        """A grid overrides this, so that one too large is refused before it is built."""
        return len(self.functions())

    @property
    def is_weighted(self) -> bool:
        return self.weighted or self.weights is not None

    def weights_of(self, species: Sequence[str]) -> list[tuple[float, ...]]:
        """For each weighted copy of the functions, the weight of each of the `species`."""
        if self.weights is not None:
            return weights_by_species(stored_weights(self.weights), species)
        return [tuple(map(atomic_number, species))] if self.weighted else []

    @property
    def fc(self) -> Cutoff:
        """The cutoff function, as a formula."""
        rate = 1 / (self.cutoff - self.inner_cutoff)
        return Cutoff(self.cutoff, self.inner_cutoff, rate, SHAPES[self.cutoff_function])

    def settings(self) -> dict[str, object]:
        """The keywords that rebuild this term, less those at their default."""
        values = {field: getattr(self, field.name) for field in fields(self)}
        given = {field.name: value for field, value in values.items() if value != field.default}
        if self.weights is not None:
            given["weights"] = weights_setting(stored_weights(self.weights))
        return given

    def _set(self, name: str, value: object) -> None:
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
