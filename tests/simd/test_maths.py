"""The vector versions of the elementary functions, and dual numbers."""

import numpy as np
import pytest

from fastacsf.runtime.jit import entry
from fastacsf.simd import maths
from fastacsf.simd.dual import Dual
from fastacsf.simd.memory import load, store, width
from fastacsf.simd.vectors import traced


@traced
def elementary(x):
    angle = maths.first_quadrant_angle(x, 1 / x)
    return maths.exp(-x), maths.log(x), maths.cos(x), angle, x**0.3, x**-2, (-x) ** (0 * x + 3)


def evaluate(x, out):
    for at in range(0, len(x), width(x)):
        results = elementary(load(x, at))
        for row in range(len(results)):
            store(out, (row, at), results[row])


@pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 2e-6), ("f8", 1e-13)])
def test_vector_functions(dtype, tolerance, tmp_path, monkeypatch):
    monkeypatch.setenv("FASTACSF_CACHE_DIR", str(tmp_path))
    x = np.geomspace(1e-3, 12, 4096).astype(dtype)
    entry(evaluate)(x, out := np.empty((7, len(x)), dtype))
    np.testing.assert_allclose(out, elementary(x.astype(float)), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("exponent", [0, 1, 3, 0.5, -1, -2.5, 2.0, np.int64(4), 2000])
def test_any_power_of_a_dual_number(exponent):
    result = Dual(1.01, r=1.0) ** exponent
    expected = 1.01**exponent, exponent * 1.01 ** (exponent - 1)
    assert (result.value, result.slope("r")) == pytest.approx(expected)


@pytest.mark.parametrize(
    "function",
    [
        *(maths.sqrt, maths.exp, maths.log, maths.cos, maths.quarter_cosine),
        lambda x: 2 / x + x**x + maths.absolute(-x) ** 2.5,
        lambda x: maths.whole_power(x, 1) * maths.whole_power(x, 3),
        lambda x: maths.first_quadrant_angle(x * x, 1 - x),
        lambda x: maths.maximum(x * x, 0.2),
    ],
)
def test_nested_dual_numbers_give_second_derivatives(function):
    x, step = np.array([0.3, 0.8]), 1e-4
    found = function(Dual(Dual(x, inner=1.0), outer=1.0)).slope("outer").slope("inner")
    expected = (function(x + step) - 2 * function(x) + function(x - step)) / step**2
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


@traced
def branching(x):
    return x if x > 0 else -x


def test_a_branch_on_lanes_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTACSF_CACHE_DIR", str(tmp_path))
    with pytest.raises(Exception, match="cannot use if"):
        entry(lambda x: store(x, 0, branching(load(x, 0))))(np.ones(16))
