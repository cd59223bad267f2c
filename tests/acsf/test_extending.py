"""Terms from outside the package are right, or refused when the descriptor is built."""

import math
import runpy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from ase import Atoms

import fastacsf as fa
from fastacsf.acsf.terms.checks import check_function
from fastacsf.extend import Function, OfArms, One, Term, exp, sin, sqrt, where

from .. import reference, samples
from ..families import FAMILIES
from ..samples import ROOT, assert_close
from .test_derivatives import finite_differences


def formula(body):
    class Own(NamedTuple):
        k: float

        def __call__(self, x):
            return body(x, self.k)

    return Own(2.0)


def descriptor(n_neighbors, factors, dtype="float64"):
    @dataclass(frozen=True)
    class OwnTerm(Term):
        def functions(self):
            return [Function("own", *factors(self.fc))]

    OwnTerm.n_neighbors = n_neighbors
    return fa.ACSF(["H"], [OwnTerm(3.0, cutoff_function="hard")], dtype)


@pytest.mark.slow
def test_the_example_gives_values_derivatives_and_a_config_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples/own_term.py"))["main"]()
    terms = fa.ACSF.load("own_term.json").terms
    acsf, atoms = fa.ACSF(["H", "C", "N", "O"], terms, "float64"), samples.crystal()
    monkeypatch.setattr(
        reference,
        "two_body",
        lambda term, r: reference.fc(term, r) / (1 + ((r - term.shifts) / 0.3) ** 2),
    )
    monkeypatch.setattr(
        reference,
        "three_body",
        lambda term, a, b, c, theta: (
            np.cos(np.arange(4) * theta)
            * np.exp(-(a + b) / 2)
            * reference.fc(term, a)
            * reference.fc(term, b)
        ),
    )
    rows = acsf.compute(atoms).values
    assert_close(rows, reference.features(acsf, atoms))
    by_position, _ = finite_differences(acsf, atoms)
    weights = samples.cotangent(rows.shape)
    expected = np.einsum("caxf,cf->ax", by_position, weights)
    assert_close(acsf.vjp(atoms, weights).positions, expected, 2e-5)


@pytest.mark.slow
def test_an_edit_to_a_helper_gives_new_numbers_in_the_same_process():
    settings, dimer = {"power": 0.5}, Atoms("H2", [[0, 0, 0], [1.5, 0, 0]])

    def body(r, k):
        steps = where((r >= 1) | (k < r), 1, 0) + 1 / (1 + exp(900 * r))
        return r ** settings["power"] + (r - 2) ** (k + 1) + k**r + abs(sin(3 * r)) + steps

    own = formula(body)
    first = descriptor(1, lambda fc: (fc, own))
    settings["power"] = -1.5
    second = descriptor(1, lambda fc: (fc, own))
    rest = -0.125 + 2**1.5 - math.sin(4.5) + 1
    assert first.compute(dimer)[0][0, 0] == pytest.approx(1.5**0.5 + rest, 1e-11)
    assert second.compute(dimer)[0][0, 0] == pytest.approx(1.5**-1.5 + rest, 1e-11)
    slope = -1.5 * 1.5**-2.5 + 0.75 + math.log(2) * 2**1.5 - 3 * math.cos(4.5)
    assert second.jvp(dimer, [[0, 0, 0], [1, 0, 0]])[0, 0] == pytest.approx(slope, 1e-10)


@pytest.mark.parametrize(
    ("n_neighbors", "factors", "message"),
    [
        (1, lambda fc: (fc, formula(lambda r, k: r if r < k else k)), "cannot use if"),
        (1, lambda fc: (fc, formula(lambda r, k: r if k else 1)), "cannot use if"),
        (1, lambda fc: (fc, formula(lambda r, k: where(r == k, r, 0))), "not with =="),
        (1, lambda fc: (fc, formula(lambda r, k: math.exp(r))), "from fastacsf.extend"),
        (1, lambda fc: (fc, formula(lambda r, k: np.exp(r))), "ufunc"),
        (1, lambda fc: (fc, formula(lambda r, k: r.a)), "attribute 'a'"),
        (1, lambda fc: (fc, formula(lambda r, k: sqrt(3 - r))), "finite"),
        (1, lambda fc: (fc, formula(lambda r, k: r)._replace(k="2")), "parameters are numbers"),
        (1, lambda fc: (fc, lambda r: r), "a formula is a NamedTuple"),
        (1, lambda fc: (One(), formula(lambda r, k: exp(-r))), "zero from the cutoff"),
        (1, lambda fc: (fc, One(), One()), "no angular factor"),
        (2, lambda fc: (OfArms(fc), One()), "needs an angular factor"),
        (2, lambda fc: (fc, One(), One()), "must be an OfArms"),
        (2, lambda fc: (OfArms(fc), One(), formula(lambda t, k: t.cos * t.a * t.b)), "no side"),
        (2, lambda fc: (OfArms(fc), One(), formula(lambda t, k: t.c)), "no side"),
        (2, lambda fc: (OfArms(fc), One(), formula(lambda t, k: t.phi)), "no phi"),
        (2, lambda fc: (OfArms(fc), formula(lambda t, k: t.a), One()), "swapping"),
        (2, lambda fc: (OfArms(One()), One(), One()), "zero from the cutoff"),
        (3, lambda fc: (fc, One()), "n_neighbors"),
    ],
)
def test_a_breach_of_contract_is_refused(n_neighbors, factors, message):
    with pytest.raises(fa.InputError, match=message):
        descriptor(n_neighbors, factors)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_built_in_terms_keep_the_contracts(family):
    for term in FAMILIES[family]("float64").terms:
        functions = term.functions()
        assert len(functions) == term.n_functions
        assert [check_function(function, term) for function in functions] == functions


def test_a_built_in_name_cannot_be_taken():
    with pytest.raises(fa.InputError, match="already use the name Radial"):
        type("Radial", (Term,), {})
