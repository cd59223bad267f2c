"""Likely neighbours, found by a vector that stands in for the kernel, and their exact values."""

import logging
import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from threadpoolctl import ThreadpoolController

from ..comparison import Comparison
from .exhaustive import Cell, pair_count
from .index import check_available, index_for
from .results import Advance, checked_count, pair_table
from .sketches import clusters, spread_over
from .vectors import Embedding

logger = logging.getLogger("fastacsf")

_ORDERING = 12  # leading components, by which queries with like shortlists are taken together
_LISTED_PAIRS = 1 << 18  # at a time
_MOST_SAMPLED = 200


def checked_shortlist(comparison: Comparison, shortlist: int, least: int) -> int:
    shortlist = checked_count("shortlist", shortlist, least, math.inf)
    return min(shortlist, comparison.shape[1] - comparison.symmetric)


def shortlisted(comparison: Comparison, length: int, advance: Advance) -> Iterator[np.ndarray]:
    """Tables of pairs, with a row of `length` partners for each of some structures of X."""
    left, right = comparison.sides
    if not len(left) or length < 1:
        return
    check_available(len(right))
    libraries = ThreadpoolController()  # FAISS brings its own BLAS and OpenMP
    with libraries.limit(limits=comparison.setup.threads):
        embedding = Embedding(right)
        index = index_for(len(right), embedding.width, partial(embedding.vectors, right))
        leading = np.empty((len(left), min(_ORDERING, embedding.width)), np.float32)
        for side in dict.fromkeys(comparison.sides):
            for span in side.spans():
                vectors = embedding.vectors(side, np.arange(span.start, span.stop))
                if side is right:
                    index.add(vectors)
                if side is left:
                    leading[span] = vectors[:, :_ORDERING]
    for queries in clusters(leading, np.arange(len(left)), 1 + _LISTED_PAIRS // length):
        queries = np.sort(queries)
        # Making the vectors again costs little beside the pairs, and spares holding them twice.
        with libraries.limit(limits=comparison.setup.threads):
            partners = index.search(embedding.vectors(left, queries), length + comparison.symmetric)
        if comparison.symmetric:
            others_first = np.argsort(partners == queries[:, None], axis=1, kind="stable")
            partners = np.take_along_axis(partners, others_first[:, :length], axis=1)
        first, second = np.repeat(queries, length), partners.ravel()
        yield pair_table(first, second, *comparison.pairs(first, second)).reshape(-1, length)
        if advance:
            advance(pair_count(comparison) * len(queries) // len(left))


def recall_sample(comparison: Comparison, length: int) -> np.ndarray:
    """Queries to search exactly: as many as cost a tenth of the shortlists, but not too few."""
    queries, targets = comparison.shape
    affordable = queries * length // (10 * max(targets, 1))
    return spread_over(queries, min(max(affordable, min(20, 1 + queries // 10)), _MOST_SAMPLED))


def exact_sample(comparison: Comparison, sample: np.ndarray) -> Iterator[Cell]:
    """The sample against all of Y. A structure is infinitely far from itself."""
    for some in comparison.left.cut(sample):
        left = comparison.left.prepare(sample[some], comparison.left.load(sample[some]))
        for span in comparison.right.spans():
            right = comparison.right.batch(span)
            values = left.against(right)
            squares = left.squared_distances(right, values)
            if comparison.symmetric:
                squares[np.equal.outer(left.indices, right.indices)] = np.inf
            yield Cell(left.indices, right.indices, values, squares, False)


def report_recall(found: int, wanted: int, sampled: int) -> float:
    """The share that was found, or NaN if the sample had nothing to find."""
    recall = found / wanted if wanted else math.nan
    message = "recall %.4f: the shortlists held %d of the %d exact results of %d sampled structures"
    logger.info(message, recall, found, wanted, sampled)
    return recall
