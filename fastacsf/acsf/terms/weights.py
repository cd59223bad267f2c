"""The `weights=` of a term: a number, or a short vector of numbers, for each element."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from numpy.typing import ArrayLike

from ...data.elements import SYMBOLS, atomic_number
from ...errors import InputError, checked

StoredWeights: TypeAlias = float | tuple[tuple[str, tuple[float, ...]], ...]
"""One weight for all elements, or each element with its vector, by atomic number."""

Weights: TypeAlias = StoredWeights | Mapping[str, ArrayLike] | Mapping[int, ArrayLike]


def stored_weights(given: Weights) -> StoredWeights:
    if not isinstance(given, Mapping | Sequence):
        return float(checked("weights", given, ndim=0))
    try:
        listed: dict = dict(given)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise InputError(f"weights must be one number, or a dict by element: {given!r}") from None
    vectors = {
        atomic_number(element): tuple(checked(f"the weight of {element}", vector).ravel().tolist())
        for element, vector in listed.items()
    }
    if len(vectors) < len(listed) or len(set(map(len, vectors.values()))) != 1:
        raise InputError("weights must list each element once, and give each as many numbers")
    return tuple((SYMBOLS[number], vectors[number]) for number in sorted(vectors))


def weights_setting(weights: StoredWeights) -> float | dict[str, float | tuple[float, ...]]:
    """As a config file has them."""
    if not isinstance(weights, tuple):
        return weights
    return {symbol: vector if len(vector) > 1 else vector[0] for symbol, vector in weights}


def weights_by_species(weights: StoredWeights, species: Sequence[str]) -> list[tuple[float, ...]]:
    """For each component of the vectors, the weight of each species."""
    if not isinstance(weights, tuple):
        return [(weights,) * len(species)]
    vectors = dict(weights)
    if missing := [symbol for symbol in species if symbol not in vectors]:
        raise InputError(f"a term's weights lack {', '.join(missing)}")
    return list(zip(*(vectors[symbol] for symbol in species), strict=True))
