"""`ACSF.select`: the terms that fill only some of a descriptor's columns."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..data.elements import SYMBOLS, atomic_number
from ..errors import InputError, check_choice
from .terms.base import Term
from .terms.layout import Layout
from .terms.picks import Pick

_Listed: TypeAlias = ArrayLike | slice

Columns: TypeAlias = _Listed | Mapping[str, _Listed]
"""Indices, a mask or a slice; or one of those for each central element."""


def _indices(columns: _Listed, n_features: int) -> np.ndarray:
    if isinstance(columns, slice):
        return np.arange(n_features)[columns]
    given = np.atleast_1d(columns)
    if given.dtype == bool and given.shape == (n_features,):
        return np.flatnonzero(given)
    if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
        raise InputError(
            f"columns must be indices, a slice or a mask of {n_features}, not {columns!r:.200}"
        )
    outside = (given < -n_features) | (given >= n_features)
    if outside.any():
        raise InputError(f"column {given[outside][0]} is not one of the {n_features}")
    return given.astype(np.int64) % n_features


def _picked(
    layout: Layout, terms: Sequence[Term], columns: _Listed, center: str | None
) -> Iterator[Term]:
    """With a `center`, the terms are those that it has, and are limited to it."""
    moved_to = defaultdict(list)
    for new, old in enumerate(_indices(columns, layout.n_features).tolist()):
        moved_to[old].append(new)
    picks: dict[int, list[Pick]] = defaultdict(list)  # by identity: a term is slow to hash
    for term, pick in layout.contents(list(moved_to)):
        if center is None or term.center in (None, center):
            picks[id(term)] += [pick._replace(column=new) for new in moved_to[pick.column]]
    for term in terms:
        if own := picks.pop(id(term), None):
            yield replace(term, picks=own, center=center or term.center)


def selected_terms(layout: Layout, terms: Sequence[Term], columns: Columns) -> list[Term]:
    """`layout` is that of `terms`."""
    if isinstance(columns, Mapping):
        by_center = {SYMBOLS[atomic_number(center)]: own for center, own in columns.items()}
        for center in by_center:
            check_choice("a central element", center, layout.species)
        centers = [center for center in layout.species if center in by_center]
        selected = [t for c in centers for t in _picked(layout, terms, by_center[c], c)]
    else:
        selected = list(_picked(layout, terms, columns, None))
    if not selected:
        raise InputError("select at least one column")
    return selected
