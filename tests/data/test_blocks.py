import numpy as np
import pytest

from fastacsf.data.blocks import BlockMatrix
from fastacsf.data.ragged import offsets_from


def random_matrix(seed, inner=()):
    """A block-sparse matrix and its dense twin, built with plain NumPy."""
    rng, edges = np.random.default_rng(seed), np.array([0, 3, 4, 9, 16])
    held = rng.random((30, 4)) < 0.4
    in_use = np.repeat(held, np.diff(edges), axis=1)
    mask = np.broadcast_to(in_use.reshape(30, *[1] * len(inner), 16), (30, *inner, 16))
    dense = np.where(mask, rng.normal(size=mask.shape), 0).astype("f4")
    counts = offsets_from(held.sum(axis=1)), offsets_from(mask.reshape(30, -1).sum(axis=1))
    blocks = np.nonzero(held)[1].astype("u4")
    return BlockMatrix(edges, blocks, counts[0], dense[mask], counts[1], inner), dense


@pytest.mark.parametrize("inner", [(), (3,), (3, 3)])
def test_slices_and_joins_equal_the_dense_ones(inner):
    (first, one), (second, other) = random_matrix(0, inner), random_matrix(1, inner)
    for rows in (slice(0, 30), slice(7, 7), slice(4, 20), np.array([29, 3, 3, 0])):
        assert np.array_equal(first[rows].dense(), one[rows])
        assert np.array_equal(BlockMatrix.of_dense(one)[rows].dense(), one[rows])
    for last in (second, BlockMatrix.of_dense(other)):
        joined = BlockMatrix.concatenate([first, last])
        assert np.array_equal(joined.dense(), np.concatenate([one, other]))


def test_scipy():
    matrix, dense = random_matrix(2)
    assert np.array_equal(matrix.to_scipy().toarray(), dense)
