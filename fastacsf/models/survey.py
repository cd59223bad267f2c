"""The first pass over the data: what it holds, an energy for each element, and a bounded sample."""

from collections.abc import Iterable, Iterator

import numpy as np

from ..data.elements import SYMBOLS
from ..data.structures import Structures
from ..errors import InputError
from .targets import Labels, Targets

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_HELD_SHARE, _HELD_LABELS = 0.1, 4000
_FEW_HELD, _MOST_HELD_LABELS = 20, 16_000  # large structures may pass `_HELD_LABELS`, up to these
_PILOT_LABELS, _PILOT_ATOMS, _FEWEST_IN_PILOT = 10_000, 300_000, 10
_ELEMENTS_WITH_QUOTA = 5  # more elements than these share their quotas
_MOST_DILUTION = 8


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


def _before(counts: np.ndarray) -> np.ndarray:
    return np.cumsum(counts, axis=0) - counts


def fits_pilot(labels: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """A mask of the first structures, as many as a trial fit can afford."""
    is_cheap = (_before(labels) < _PILOT_LABELS) & (_before(sizes) < _PILOT_ATOMS)
    return is_cheap | (np.arange(len(sizes)) < _FEWEST_IN_PILOT)


def _compositions(batch: Structures) -> tuple[np.ndarray, np.ndarray]:
    """The elements of a batch, and how many atoms of each every structure has."""
    numbers = np.flatnonzero(np.bincount(batch.numbers))
    owners = np.repeat(np.arange(len(batch)), batch.sizes)
    cells = owners * len(numbers) + np.searchsorted(numbers, batch.numbers)
    counts = np.bincount(cells, minlength=len(batch) * len(numbers))
    return numbers, counts.reshape(len(batch), len(numbers))


class Survey:
    """Only structures with a label count.

    `sample` holds those of the lowest keys, in the order of their `sample_keys`: enough for a
    trial fit, and to have a `quota` of atoms of each element.
    """

    def __init__(self, targets: Targets, quota: int) -> None:
        self._targets, self._quota = targets, quota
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
        self._highest_keys = np.sort(np.append(self._highest_keys, batch_keys))[-_HELD_LABELS:]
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
        sizes, atoms = pool.sizes[order], _compositions(pool)[1][order]
        quota = self._quota * min(1, _ELEMENTS_WITH_QUOTA / np.count_nonzero(self.atoms))
        # A dilute element's atoms come with many others, which count against a larger quota.
        is_needed = (atoms > 0) & (_before(atoms) < quota)
        is_needed &= _before((atoms > 0) * sizes[:, None]) < _MOST_DILUTION * quota
        wanted = is_needed.any(axis=1) | fits_pilot(self._targets.counts(pool)[order], sizes)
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
        each = self.labels / self.structures
        affordable = max(_HELD_LABELS / each, min(_FEW_HELD, _MOST_HELD_LABELS / each))
        count = max(1, round(min(_HELD_SHARE * self.structures, affordable)))
        return float(self._highest_keys[-count])
