"""How alike two elements are, which multiplies the similarity of their atoms' rows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ..data.elements import SYMBOLS, atomic_number, symbols_of
from ..errors import InputError, checked

SpeciesTable: TypeAlias = Mapping[tuple[str | int, str | int], float]
"""The similarity of some pairs of unlike elements. That of any other unlike pair is 0."""


def checked_table(table: SpeciesTable) -> dict[tuple[str | int, str | int], float]:
    """The table with each pair once, by symbol, in the order of atomic numbers."""
    found: dict[tuple[int, int], float] = {}
    for pair, given in table.items():
        if not isinstance(pair, tuple) or len(pair) != 2:
            raise InputError(f"match_species needs pairs such as ('O', 'S') as keys, not {pair!r}")
        low, high = sorted(map(atomic_number, pair))
        name = f"the similarity of {SYMBOLS[low]} and {SYMBOLS[high]}"
        value = float(checked(name, given, ndim=0))
        if not 0 <= value <= 1 or (low == high and value != 1):
            raise InputError(f"{name} must be {1 if low == high else 'from 0 to 1'}, not {given}")
        if found.setdefault((low, high), value) != value:
            raise InputError(f"{name} is given as both {found[low, high]} and {value}")
    return {(SYMBOLS[low], SYMBOLS[high]): found[low, high] for low, high in sorted(found)}


@dataclass(frozen=True, eq=False)
class Species:
    """The kinds of atom in one comparison. Unless species must match, there is one kind."""

    elements: np.ndarray | None
    likeness: np.ndarray  # (kinds, kinds)

    @classmethod
    def ignored(cls) -> "Species":
        return cls(None, np.ones((1, 1)))

    @classmethod
    def matched(cls, numbers: Iterable[np.ndarray], table: SpeciesTable) -> "Species":
        elements = np.unique(np.concatenate([np.unique(each) for each in numbers]))
        kinds = {number: kind for kind, number in enumerate(elements.tolist())}
        likeness = np.eye(len(elements))
        for pair, value in table.items():
            one, other = (kinds.get(atomic_number(element)) for element in pair)
            if one is not None and other is not None:
                likeness[one, other] = likeness[other, one] = value
        return cls(elements, likeness)

    def __len__(self) -> int:
        return len(self.likeness)

    @property
    def mixes(self) -> bool:
        """Whether any unlike elements are similar at all."""
        return bool(np.count_nonzero(self.likeness) > len(self))

    @property
    def definite(self) -> bool:
        return bool((np.linalg.eigvalsh(self.likeness) > -1e-12).all())

    def check_unmixed(self) -> None:
        if self.mixes and self.elements is not None:
            mixed = self.elements[np.count_nonzero(self.likeness, axis=1) > 1]
            raise InputError(
                "this descriptor's columns depend on the central element, so match_species cannot "
                f"compare the rows of {symbols_of(mixed)} with each other"
            )
