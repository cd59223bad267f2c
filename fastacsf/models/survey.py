"""The first pass over the data: what it holds, an energy for each element, and a bounded sample."""

from collections.abc import Iterable, Iterator

import numpy as np

from ..data.elements import SYMBOLS
from ..data.structures import Structures
from ..errors import InputError
from .targets import Labels, Targets

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_HELD_SHARE, _MOST_HELD_LABELS, _FEWEST_HELD = 0.1, 4000, 20


def keys(first: int, count: int) -> np.ndarray:
    """A number in [0, 1) for each structure, from its place in the input.

    They are multiples of the golden ratio, so any range of keys is spread evenly over the input.
    """
    places = np.arange(first, first + count, dtype=np.uint64)
    return (places * _GOLDEN >> np.uint64(11)) / 2.0**53


def split(
    batches: Iterable[Structures], held_from: float, held: bool, first: int = 0
) -> Iterator[Structures]:
    """The structures that are held out, or the others. `first` is the place of the first."""
    for batch in batches:
        yield batch[(keys(first, len(batch)) >= held_from) == held]
        first += len(batch)


def _compositions(batch: Structures) -> tuple[np.ndarray, np.ndarray]:
    """The elements of a batch, and how many atoms of each every structure has."""
    numbers = np.flatnonzero(np.bincount(batch.numbers))
    owners = np.repeat(np.arange(len(batch)), batch.sizes)
    cells = owners * len(numbers) + np.searchsorted(numbers, batch.numbers)
    counts = np.bincount(cells, minlength=len(batch) * len(numbers))
    return numbers, counts.reshape(len(batch), len(numbers))


class Survey:
    """Only structures with a label count.

    `sample` holds those of the lowest keys, in the order of their `sample_keys`: enough to have
    `labels` labels, and `atoms` atoms of each element.
    """

    def __init__(self, targets: Targets, atoms: int, labels: int) -> None:
        self._targets, self._wanted_atoms, self._wanted_labels = targets, atoms, labels
        self.seen = self.structures = self.labels = 0
        self.atoms = np.zeros(len(SYMBOLS), np.int64)
        self.sample, self.sample_keys = Structures.concatenate([]), np.empty(0)
        self._highest_keys = np.empty(0)
        self._found: set[str] = set()
        self._products = np.zeros((len(SYMBOLS), len(SYMBOLS)))
        self._moments = np.zeros(len(SYMBOLS))

    def add(self, batch: Structures) -> None:
        counts, batch_keys = self._targets.counts(batch), keys(self.seen, len(batch))
        self.seen += len(batch)
        batch, batch_keys = batch[counts > 0], batch_keys[counts > 0]
        if not len(batch):
            return
        self.structures += len(batch)
        self.labels += int(counts.sum())
        self.atoms += np.bincount(batch.numbers, minlength=len(SYMBOLS))
        self._highest_keys = np.sort(np.append(self._highest_keys, batch_keys))[-_MOST_HELD_LABELS:]
        labels = self._targets.read(batch)
        self._found |= {kind for kind in Labels._fields if np.isfinite(getattr(labels, kind)).any()}
        self._add_energies(batch, labels.energy)
        self._add_to_sample(batch, batch_keys)

    def _add_energies(self, batch: Structures, energy: np.ndarray) -> None:
        numbers, counts = _compositions(batch)
        weights = self._targets.sum_weights(batch) * np.isfinite(energy)
        weighted = counts * weights[:, None]
        totals = np.nan_to_num(energy) * self._targets.divisors(batch)
        self._products[np.ix_(numbers, numbers)] += weighted.T @ weighted
        self._moments[numbers] += weighted.T @ (weights * totals)

    def _add_to_sample(self, batch: Structures, batch_keys: np.ndarray) -> None:
        pool = Structures.concatenate([self.sample, batch]) if len(self.sample) else batch
        pool_keys = np.append(self.sample_keys, batch_keys)
        order = np.argsort(pool_keys)
        labels, atoms = self._targets.counts(pool)[order], _compositions(pool)[1][order]
        wanted = np.cumsum(labels) - labels < self._wanted_labels
        wanted |= ((atoms > 0) & (np.cumsum(atoms, axis=0) - atoms < self._wanted_atoms)).any(
            axis=1
        )
        wanted[:_FEWEST_HELD] = True
        self.sample, self.sample_keys = pool[order[wanted]], pool_keys[order[wanted]]

    def check(self) -> None:
        for kind, name in self._targets.names.items():
            if kind not in self._found:
                raise InputError(f"no structure has a value for the label {name!r}")
        if self.structures < 2:
            raise InputError("a fit needs at least 2 structures with labels, to hold one out")

    @property
    def element_energies(self) -> np.ndarray:
        """By atomic number. Where the compositions leave a choice, the smallest that fit."""
        return np.linalg.lstsq(self._products, self._moments, rcond=1e-12)[0]

    @property
    def held_from(self) -> float:
        """The lowest key of the structures that are held out."""
        affordable = max(_MOST_HELD_LABELS * self.structures // self.labels, _FEWEST_HELD)
        count = max(1, min(round(_HELD_SHARE * self.structures), affordable))
        return float(self._highest_keys[-count])
