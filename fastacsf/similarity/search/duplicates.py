"""Pairs that reach a threshold, and the structures that are left once copies are dropped."""

import logging
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from ...errors import InputError, checked
from ...runtime.jit import entry
from ..comparison import ALL, Comparison
from ..kernels import BestMatchKernel, Kernel
from ..sources import Collection
from .exhaustive import Cell, announce_if_long, cells
from .results import Advance, Duplicates, Unique, distances_from, joined, pair_table
from .shortlist import checked_shortlist, exact_sample, recall_sample, report_recall, shortlisted
from .sieve import Sieve

logger = logging.getLogger("fastacsf")

MAX_DUPLICATES = 50_000_000
COPIES = 0.9999
"""The default threshold of `unique`. docs/search.md shows what it separates."""

_WEAK_BOUND = 0.5  # the share of pairs left, from which a whole matrix is quicker than a list


class ClosePairs:
    """Finds the pairs of a comparison that reach a threshold."""

    def __init__(self, comparison: Comparison, threshold: float) -> None:
        self.comparison = comparison
        self.threshold = float(checked("threshold", threshold, ndim=0))
        self.settings = {"threshold": self.threshold}
        # A little lower, so that a threshold of 1 finds exact copies.
        self._least = self.threshold - max(1e-12, 64 * np.finfo(comparison.setup.dtype).eps)

    @cached_property
    def _sieve(self) -> Sieve | None:
        """None if there is no bound, or only one that leaves most pairs."""
        if not self.comparison.setup.definite or not all(self.comparison.shape):
            return None
        sieve = Sieve(self.comparison, self._least)
        return sieve if sieve.share_left < _WEAK_BOUND else None

    def announce_if_long(self) -> None:
        announce_if_long(self.comparison, 1 if self._sieve is None else self._sieve.share_left)

    def _among(self, table: np.ndarray) -> np.ndarray:
        # Rows are all zero where no atom has a neighbour, which says nothing about the structure.
        left, right = self.comparison.sides
        table = table[table["value"] >= self._least]
        return table[~left.blank[table["first"]] & ~right.blank[table["second"]]]

    def _in(self, cell: Cell) -> np.ndarray:
        close = (cell.values >= self._least) & (cell.squares < np.inf)
        close[self.comparison.left.blank[cell.first]] = False
        i, j = np.nonzero(np.triu(close, 1) if cell.diagonal else close)
        found = pair_table(cell.first[i], cell.second[j], cell.values[i, j], cell.squares[i, j])
        return self._among(found)

    def _ordered(self, table: np.ndarray) -> np.ndarray:
        if self.comparison.symmetric:
            table["first"], table["second"] = np.sort([table["first"], table["second"]], axis=0)
        return table

    def search(self, rows: slice, columns: slice, advance: Advance) -> Iterator[np.ndarray]:
        """Tables of all such pairs in a region of the matrix."""
        if self._sieve is None:
            yield from map(self._in, cells(self.comparison, rows, columns, advance))
            return
        for first, second in self._sieve.candidates(rows, columns, advance):
            table = pair_table(first, second, *self.comparison.pairs(first, second))
            yield self._ordered(self._among(table))

    def gather(self, tables: Iterable[np.ndarray]) -> np.ndarray:
        """One table, sorted, with each pair once."""
        found, count = [], 0
        for table in tables:
            if (count := count + len(table)) > MAX_DUPLICATES:
                many = f"more than {MAX_DUPLICATES:,} pairs"
                raise InputError(f"{many} reach {self.threshold}; raise the threshold")
            found.append(table)
        table = joined(found)
        return table[np.unique(self._keys(table), return_index=True)[1]]

    def within(self, rows: slice, columns: slice, advance: Advance) -> np.ndarray:
        return self.gather(self.search(rows, columns, advance))

    def from_tables(self, tables: Iterable[np.ndarray]) -> Duplicates:
        return self.result(self.gather(tables))

    def _keys(self, table: np.ndarray) -> np.ndarray:
        return table["first"].astype(np.int64) * self.comparison.shape[1] + table["second"]

    def find(self, shortlist: int | None, advance: Advance) -> Duplicates:
        if shortlist is None:
            self.announce_if_long()
            found = self.from_tables(self.search(ALL, ALL, advance))
        else:
            length = checked_shortlist(self.comparison, shortlist, 1)
            lists = shortlisted(self.comparison, length, advance)
            table = self.gather(self._ordered(self._among(each.ravel())) for each in lists)
            found = self.result(table, self._recall(table, length))
        if blank := sum(np.count_nonzero(side.blank) for side in set(self.comparison.sides)):
            logger.warning("%d structures have only all-zero rows, and count as distinct", blank)
        return found

    def _recall(self, table: np.ndarray, length: int) -> float:
        sample = recall_sample(self.comparison, length)
        exact = self._ordered(joined(map(self._in, exact_sample(self.comparison, sample))))
        found = np.isin(self._keys(exact), self._keys(table))
        return report_recall(int(found.sum()), len(found), len(sample))

    def result(self, table: np.ndarray, recall: float | None = None) -> Duplicates:
        left, right = self.comparison.sides
        first, second = (table[name].astype(np.int64) for name in ("first", "second"))
        ids = np.stack([left.ids(first), right.ids(second)], axis=1)
        measures = distances_from(table["square"]), table["value"].copy()
        atoms = [each for each in (left.atoms(first), right.atoms(second)) if each is not None]
        found = Duplicates(np.stack([first, second], axis=1), ids, *measures)
        return found.noting(np.stack(atoms, axis=1) if len(atoms) == 2 else None, recall)


def near_duplicates(
    kernel: Kernel,
    X: Collection,
    Y: Collection | None = None,
    *,
    threshold: float,
    shortlist: int | None = None,
    threads: int | None = None,
    advance: Advance = None,
) -> Duplicates:
    """Every pair whose similarity is at least `threshold`. Within X, each pair comes once.

    A structure whose rows are all zero is never a duplicate.

    Parameters
    ----------
    kernel
        Best match and the average are quickest, since a bound rules out nearly all pairs.
    X, Y
        Any rows, `Environments`, or lists of arrays.
    threshold
        On the kernel's value.
    shortlist
        Try only this many likely partners of each. The result may then miss some pairs, and its
        `recall` is the share that it found for a sample of X.
    threads
        By default, all that the job is allowed.
    advance
        Called with each number of pairs that has been dealt with.
    """
    return ClosePairs(Comparison(kernel, X, Y, threads), threshold).find(shortlist, advance)


@entry
def _follow_first(pairs: np.ndarray, groups: np.ndarray) -> None:
    """Each structure joins the earliest kept one that it copies. The pairs are sorted."""
    for at in range(len(pairs)):
        first, second = pairs[at, 0], pairs[at, 1]
        if groups[first] == first and groups[second] == second:
            groups[second] = first


def groups_of(
    pairs: np.ndarray, similarities: np.ndarray, count: int, symmetric: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The `indices` and `groups` of a `Unique`, from the duplicates of `count` structures."""
    if symmetric:
        groups = np.arange(count)
        _follow_first(pairs, groups)
        return np.flatnonzero(groups == np.arange(count)), groups
    groups = np.full(count, -1)
    first, second = pairs[np.argsort(-similarities, kind="stable")].T
    copies, closest = np.unique(first, return_index=True)
    groups[copies] = second[closest]
    return np.flatnonzero(groups < 0), groups


def copy_threshold(kernel: Kernel, given: float | None) -> float:
    if given is None and not kernel.normalize:
        raise InputError("a kernel that is not normalised needs a threshold of its own")
    if given is not None and given > 1 and kernel.normalize:
        raise InputError(f"a normalised kernel is at most 1, so nothing would reach {given:g}")
    return COPIES if given is None else given


def unique(
    kernel: Kernel | None,
    X: Collection,
    Y: Collection | None = None,
    *,
    threshold: float | None = None,
    shortlist: int | None = None,
    threads: int | None = None,
    advance: Advance = None,
) -> Unique:
    """Go through X in order, and keep each structure unless it copies one that was kept.

    No two kept structures reach `threshold`, and each dropped one does with the one that stands for
    it. So a chain of small steps, as in a trajectory, does not collapse to one structure.

    With Y, keep instead those structures of X that copy none of Y: a test set without its leaks.
    A `kernel` of None is best match, and a normalised kernel's `threshold` is by default 0.9999.
    The other parameters are those of `near_duplicates`.
    """
    comparison = Comparison(BestMatchKernel() if kernel is None else kernel, X, Y, threads)
    threshold = copy_threshold(comparison.kernel, threshold)
    side, pairs = comparison.left, ClosePairs(comparison, threshold).find(shortlist, advance)
    kept, groups = groups_of(pairs.indices, pairs.similarities, len(side), comparison.symmetric)
    return Unique(kept, side.ids(kept), groups).noting(side.atoms(kept), pairs.recall)
