"""No keyword is accepted and then ignored, and NumPy's integers are integers."""

import dataclasses
import inspect
import pickle

import numpy as np
import pytest

import fastacsf as fa

from ..families import FAMILIES

OTHER = {
    "species": ["O", "H"],
    "dtype": "float64",
    "cutoff_function": "tanh",
    "shape": "poly1",
    "center": "H",
    "weights": 2,
    "g2": [(1, 2)],
    "g3": [1],
    "g4": [(1, 2, 1)],
    "g5": [(1, 2, 1)],
}
TERMS = {type(term): term for build in FAMILIES.values() for term in build("float32").terms[::-1]}


def changed(name, value):
    if name in OTHER:
        return OTHER[name]
    if isinstance(value, bool):
        return not value
    return np.int64(value + 2) if isinstance(value, int) else 0.9 * np.array(value) + 0.003


def tables(acsf):
    """All that the loops get to see."""
    return acsf.species, acsf.n_features, pickle.dumps(acsf.engine.plan)


@pytest.mark.parametrize("preset", ["smith", "qml", "fchl19", "behler", "wacsf", "chebyshev"])
def test_every_keyword_of_a_preset_reaches_the_loops(preset):
    build = getattr(fa.ACSF, preset)
    base = {name: p.default for name, p in inspect.signature(build).parameters.items()}
    base |= {"species": ["H"]} | ({"cutoff": 5.0} if preset == "behler" else {})
    for name, value in base.items():
        other = build(**base | {name: changed(name, value)})
        assert tables(other) != tables(build(**base)), name
        assert fa.ACSF.from_json(other.to_json()) == other


@pytest.mark.parametrize("term", TERMS.values(), ids=lambda term: type(term).__name__)
def test_every_keyword_of_a_term_reaches_the_loops_or_is_refused(term):
    refused = set()
    for name in (field.name for field in dataclasses.fields(term)):
        picks = fa.ACSF(["H", "O"], [term]).select([0, 0]).terms[0].picks
        own = {"neighbors": ["O"] * term.n_neighbors, "picks": picks}
        value = own[name] if name in own else changed(name, getattr(term, name))
        try:
            other = dataclasses.replace(term, **{name: value})
        except fa.InputError:
            refused.add(name)
            continue
        assert tables(fa.ACSF(["H", "O"], [other])) != tables(fa.ACSF(["H", "O"], [term])), name
    exclusive = {"cutoff_function", "inner_cutoff"}
    if term.is_weighted:
        exclusive = {"neighbors", "weights" if term.weighted else "weighted"}
    assert refused <= exclusive


def test_numpy_integers(acsf, qm9):
    one = np.int32(1)
    term = fa.Radial(np.int64(3), center=one, neighbors=np.array([8]))
    assert fa.ACSF(np.array([1, 8]), [term]).to_json().count('"H"') == 2
    jacobian = acsf.jacobian(qm9[:2], centers=[[one], None], threads=one)
    assert np.array_equal(jacobian.dense(one), acsf.jacobian(qm9[1]).dense(0))
