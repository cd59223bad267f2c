"""A bounded random sample of each element's atoms, in which a rare element is never missed."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ...data import ragged
from ...data.elements import SYMBOLS
from ...data.streams import as_batches
from ...data.structures import Structures, StructuresLike
from ...errors import InputError

MAX_CENTERS = 2000
"""Of one element."""

_MAX_ATOMS = 100_000  # in the structures that they are drawn from


class Sample(NamedTuple):
    structures: Structures
    centers: np.ndarray  # atoms of the batch


class _Reservoir:
    """The structures with the smallest random keys, as many as fit, and at least one."""

    def __init__(self) -> None:
        self.held: list[Structures] = []
        self.keys, self.threshold = np.empty(0), 1.0

    def offer(self, batch: Structures, keys: np.ndarray) -> None:
        """A key of 1 keeps a structure out."""
        if not (enters := keys < self.threshold).any():
            return
        joined = Structures.concatenate([*self.held, batch[enters]])
        keys = np.append(self.keys, keys[enters])
        order = np.argsort(keys)
        n_kept = max(1, int((np.cumsum(joined.sizes[order]) <= _MAX_ATOMS).sum()))
        if n_kept < len(order):
            self.threshold = keys[order[n_kept]]
        self.held, self.keys = [joined[order[:n_kept]]], keys[order[:n_kept]]

    def sample(self, number: int) -> Sample:
        (structures,) = self.held
        atoms = np.flatnonzero(structures.numbers == number)
        return Sample(
            structures, np.sort(np.random.default_rng(0).permutation(atoms)[:MAX_CENTERS])
        )


def sample_by_element(structures: StructuresLike) -> dict[str, Sample]:
    """By symbol, in the order of atomic numbers. It does not depend on the cuts between batches."""
    random, reservoirs = np.random.default_rng(0), defaultdict[int, _Reservoir](_Reservoir)
    for labelled in as_batches(structures):
        batch = labelled.replace(properties={}, atom_properties={})
        keys = random.random(len(batch))
        for number in np.unique(batch.numbers).tolist():
            holders = ragged.owner_of(batch.offsets, np.flatnonzero(batch.numbers == number))
            own_keys = np.ones(len(batch))
            own_keys[holders] = keys[holders]
            reservoirs[number].offer(batch, own_keys)
    if not reservoirs:
        raise InputError("there are no atoms to choose functions for")
    return {SYMBOLS[number]: reservoirs[number].sample(number) for number in sorted(reservoirs)}
