"""What a featurizing job did, and what that says about its input."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from ..errors import InputError

_SHORTEST_BOND = 0.5  # Å; that of H₂ is 0.74
_LONGEST_BOND_TO_HYDROGEN = 1.6  # Å; C–H, N–H and O–H come to over 1.8 if bohr is read as Å
_HYDROGEN, _ITS_PARTNERS = 1, {6, 7, 8}


@dataclass
class Summary:
    """What one call did.

    `parts` counts the files that it wrote. Of the `rows` that it computed, `isolated` had no
    neighbour within the cutoff. `shortest` is the shortest distance in ångström that any had.
    """

    structures: int = 0
    atoms: int = 0
    skipped: int = 0
    parts: int = 0
    rows: int = 0
    isolated: int = 0
    shortest: float = math.inf
    elements: frozenset[int] = field(default=frozenset(), repr=False)

    def __add__(self, other: Summary) -> Summary:
        counted = "structures", "atoms", "skipped", "parts", "rows", "isolated"
        return Summary(
            *(getattr(self, name) + getattr(other, name) for name in counted),  # type: ignore[misc]
            shortest=min(self.shortest, other.shortest),
            elements=self.elements | other.elements,
        )

    def doubt(self) -> str | None:
        """Why the lengths may not be in the unit that they were read in."""
        has_short_bonds = _HYDROGEN in self.elements and self.elements & _ITS_PARTNERS
        if 2 * self.isolated > self.rows:
            return (
                f"{self.isolated:,} of {self.rows:,} atoms have no neighbour within the cutoff, so "
                "their rows are all zero. Is the cutoff long enough, and the length unit right?"
            )
        if self.shortest < _SHORTEST_BOND:
            return f"two atoms are only {self.shortest:.3g} Å apart. Is the length unit right?"
        if has_short_bonds and _LONGEST_BOND_TO_HYDROGEN < self.shortest < math.inf:
            return (
                f"no two atoms are closer than {self.shortest:.3g} Å, though there is hydrogen. "
                "Is the length unit bohr?"
            )
        return None


def nothing_left(summary: Summary) -> InputError:
    return InputError(f"all {summary.skipped:,} structures were skipped as bad")
