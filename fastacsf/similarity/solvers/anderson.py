"""Anderson's acceleration of an iteration x ← x + f(x), from the last three steps.

The next point is the mix of the last three plain updates whose residuals f mix to the smallest.
Sinkhorn's error between large structures lies in a few slow modes, which that removes at once.
"""

import numpy as np

from ...runtime.jit import jit
from ...simd.maths import maximum, minimum
from ...simd.memory import broadcast, load, store
from .pair import LANES, total

# Rows of the history: the residuals and the plain updates, newest first.
RESIDUAL, _RESIDUAL_1, _RESIDUAL_2, UPDATE, _UPDATE_1, _UPDATE_2 = range(6)

_RIDGE = 1e-10  # of the Gram matrix's trace, for two differences that are nearly parallel
_LONGEST_LEAP = 3.0  # beyond the plain update, past which a linear model of ln v means nothing


@jit
def _mixing(history: np.ndarray, length: int, known: int) -> tuple[float, float]:
    """The least-squares weights of the last two differences of residuals, if so many are known."""
    aa = ab = bb = af = bf = broadcast(history, 0)
    for at in range(0, length if known else 0, LANES):
        f, previous = load(history, (RESIDUAL, at)), load(history, (_RESIDUAL_1, at))
        a, b = f - previous, previous - load(history, (_RESIDUAL_2, at))
        aa, ab, bb, af, bf = aa + a * a, ab + a * b, bb + b * b, af + a * f, bf + b * f
    if not total(aa) > 0:
        return 0.0, 0.0
    if known == 1:
        return total(af) / total(aa), 0.0
    ridge = _RIDGE * total(aa + bb)
    first, cross, second = total(aa) + ridge, total(ab), total(bb) + ridge
    determinant = first * second - cross * cross
    return (
        (second * total(af) - cross * total(bf)) / determinant,
        (first * total(bf) - cross * total(af)) / determinant,
    )


@jit
def extrapolate(history: np.ndarray, length: int, known: int) -> None:
    """Replace the row `UPDATE` by the next point. `known` counts the earlier steps to trust.

    `RESIDUAL` and `UPDATE` hold this step, and all rows are finite, with zeros past `length`.
    """
    newer, older = _mixing(history, length, known)
    for at in range(0, length, LANES):
        update, previous = load(history, (UPDATE, at)), load(history, (_UPDATE_1, at))
        leap = newer * (previous - update) + older * (load(history, (_UPDATE_2, at)) - previous)
        store(history, (UPDATE, at), update + minimum(maximum(leap, -_LONGEST_LEAP), _LONGEST_LEAP))
        store(history, (_UPDATE_2, at), previous)
        store(history, (_UPDATE_1, at), update)
        store(history, (_RESIDUAL_2, at), load(history, (_RESIDUAL_1, at)))
        store(history, (_RESIDUAL_1, at), load(history, (RESIDUAL, at)))
