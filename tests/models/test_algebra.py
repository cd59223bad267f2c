import numpy as np
import pytest

from fastacsf.models import algebra


@pytest.mark.parametrize("size", [1, 7, 8, 21, 23])
def test_sums_and_factors_in_panels(monkeypatch, size):
    monkeypatch.setattr(algebra, "_PANEL", 7)
    rows = np.random.default_rng(size).normal(size=(40, size + 3))[:, :size]
    gram = np.zeros((size, size), order="F")
    algebra.add_gram(gram, rows[:1])
    algebra.add_gram(gram, rows[1:])
    np.testing.assert_allclose(gram, np.tril(rows.T @ rows), atol=1e-12)
    indefinite = gram.copy(order="F")
    indefinite[-1, -1] = -1
    assert not algebra.factorize(indefinite)
    assert algebra.factorize(gram)
    np.testing.assert_allclose(gram, np.linalg.cholesky(rows.T @ rows), atol=1e-12)
