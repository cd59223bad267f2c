"""Each is compiled differently for each width of vector."""

import numpy as np
import pytest

from fastacsf.runtime.jit import entry
from fastacsf.runtime.scratch import record
from fastacsf.simd.jets import expand_jet, store_jet
from fastacsf.simd.memory import load
from fastacsf.simd.shuffles import add_first, transposed_products
from fastacsf.simd.vectors import width_of


def shuffle(records, bits, rows, products, sums):
    work = records[0]
    store_jet(work.expanded, (0,), expand_jet(work.square, (0, 0), bits))
    transposed_products(products, (work.square[0],), rows, (work.square[1],), rows, 0)
    add_first(sums, 1, load(work.square, (0, 0, 0)), 3)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_expanding_transposing_and_adding_some_lanes(dtype, tmp_path, monkeypatch):
    monkeypatch.setenv("FASTACSF_CACHE_DIR", str(tmp_path))
    n, bits = width_of(dtype), 0b1001_0110_1100_1010
    records = np.zeros(1, record(square=(dtype, (2, n, n)), expanded=(dtype, (2, n))))
    square = records["square"][0]
    square[:] = np.random.default_rng(0).integers(1, 99, square.shape)
    rows, products, sums = (
        np.arange(n, dtype="u4")[::-1],
        np.empty((n, n), dtype),
        np.ones(5, dtype),
    )
    entry(shuffle)(records, bits, rows.copy(), products, sums)

    lanes, expanded = np.flatnonzero(bits >> np.arange(n) & 1), np.zeros((2, n))
    expanded[:, lanes] = square[:, 0, : len(lanes)]
    assert np.array_equal(records["expanded"][0], expanded)
    assert np.array_equal(products, (square[0] * square[1])[rows].T)
    assert np.array_equal(sums, [1, *(1 + square[0, 0, :3]), 1])
