"""Nearest neighbours: exact, or ranked exactly within a shortlist."""

from collections.abc import Iterable

import numpy as np

from ..comparison import ALL, Comparison
from ..kernels import Kernel
from ..sources import Collection
from .exhaustive import announce_if_long, cells
from .results import PAIR, Advance, Neighbors, checked_count, distances_from, pair_table
from .shortlist import checked_shortlist, exact_sample, recall_sample, report_recall, shortlisted


class Best:
    """For each query, the `k` nearest that it has been offered. Ties go by index.

    The `queries` are rising indices into X, by default all.
    """

    def __init__(self, comparison: Comparison, k: int, queries: np.ndarray | None = None) -> None:
        self._queries = np.arange(comparison.shape[0]) if queries is None else queries
        self.comparison = comparison
        self.k = checked_count("k", k, 1, comparison.shape[1] - comparison.symmetric)
        self.table = np.zeros((len(self._queries), self.k), PAIR)
        self.table["first"], self.table["square"] = self._queries[:, None], np.inf
        self.settings = {"k": self.k}

    def announce_if_long(self) -> None:
        announce_if_long(self.comparison)

    def offer(self, table: np.ndarray) -> None:
        """Take a table with a row for each of some distinct queries."""
        places = np.searchsorted(self._queries, table["first"][:, 0].astype(np.int64))
        merged = np.concatenate([self.table[places], table], axis=1)
        order = np.lexsort((merged["second"], merged["square"]))[:, : self.k]
        self.table[places] = np.take_along_axis(merged, order, axis=1)

    def offer_matrix(
        self, first: np.ndarray, second: np.ndarray, values: np.ndarray, squares: np.ndarray
    ) -> None:
        k = min(self.k, len(second))
        picks = np.argpartition(squares, k - 1, axis=1)[:, :k]
        picked = np.take_along_axis(squares, picks, axis=1)
        tied = np.count_nonzero(squares <= picked.max(axis=1, keepdims=True), axis=1) > k
        picks[tied] = np.argsort(squares[tied], axis=1, kind="stable")[:, :k]
        found = (np.take_along_axis(each, picks, axis=1) for each in (values, squares))
        self.offer(pair_table(first[:, None], second[picks], *found))

    def search(self, rows: slice, columns: slice, advance: Advance) -> None:
        """Offer all pairs in a region of the matrix, and in its mirror image if it has one."""
        for cell in cells(self.comparison, rows, columns, advance):
            if cell.diagonal:
                np.fill_diagonal(cell.squares, np.inf)
            elif self.comparison.symmetric:
                self.offer_matrix(cell.second, cell.first, cell.values.T, cell.squares.T)
            self.offer_matrix(cell.first, cell.second, cell.values, cell.squares)

    def within(self, rows: slice, columns: slice, advance: Advance) -> np.ndarray:
        """What one region alone gives: `k` pairs for each of its queries, padded with far ones."""
        queries = np.r_[rows, columns] if self.comparison.symmetric else np.r_[rows]
        own = Best(self.comparison, self.k, np.unique(queries))
        own.search(rows, columns, advance)
        return own.table.ravel()

    def from_tables(self, tables: Iterable[np.ndarray]) -> Neighbors:
        """From those of `within`."""
        for table in tables:
            self.offer(table.reshape(-1, self.k))
        return self.result()

    def result(self, recall: float | None = None) -> Neighbors:
        side, indices = self.comparison.right, self.table["second"].astype(np.int64)
        measures = distances_from(self.table["square"]), self.table["value"].copy()
        return Neighbors(indices, side.ids(indices), *measures).noting(side.atoms(indices), recall)


def _recall(best: Best, shortlist: int) -> float:
    sample = recall_sample(best.comparison, shortlist)
    exact = Best(best.comparison, best.k, sample)
    for cell in exact_sample(best.comparison, sample):
        exact.offer_matrix(cell.first, cell.second, cell.values, cell.squares)
    # By distance, since any of several tied neighbours is as good as another.
    limits = exact.table["square"][:, -1:]
    slack = (
        4 * best.comparison.setup.solver.tolerance + 64 * np.finfo(best.comparison.setup.dtype).eps
    )
    found = best.table["square"][sample] <= limits + slack * np.maximum(limits, 1)
    return report_recall(int(found.sum()), found.size, len(sample))


def nearest(
    kernel: Kernel,
    X: Collection,
    Y: Collection | None = None,
    k: int = 1,
    threads: int | None = None,
    advance: Advance = None,
    *,
    shortlist: int | None = None,
) -> Neighbors:
    """For each structure of X, the `k` nearest in Y, or the `k` nearest others in X.

    Parameters
    ----------
    kernel
        Gives the distance.
    X, Y
        Any rows, `Environments`, or lists of arrays.
    k
        How many neighbours to list.
    threads
        By default, all that the job is allowed.
    advance
        Called with each number of pairs that has been dealt with.
    shortlist
        Rank only this many likely neighbours of each. The result may then miss some, and its
        `recall` is the share that it found for a sample of X.
    """
    comparison = Comparison(kernel, X, Y, threads)
    best = Best(comparison, k)
    if shortlist is None:
        best.announce_if_long()
        best.search(ALL, ALL, advance)
        return best.result()
    shortlist = checked_shortlist(comparison, shortlist, best.k)
    for table in shortlisted(comparison, shortlist, advance):
        best.offer(table)
    return best.result(_recall(best, shortlist))
