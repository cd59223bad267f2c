import dataclasses
import json

import numpy as np
import pytest
from ase.build import bulk
from scipy.spatial.distance import cdist

import fastacsf as fa
from fastacsf.similarity import formulas, side

from .. import reference, samples

KERNELS = [fa.AverageKernel, fa.BestMatchKernel, fa.REMatchKernel]
METRICS = {
    "cosine": lambda x, y: 1 - cdist(x, y, "cosine"),
    "linear": lambda x, y: x @ y.T,
    "rbf": lambda x, y: np.exp(-0.2 * cdist(x, y, "sqeuclidean")),
    "laplacian": lambda x, y: np.exp(-0.2 * cdist(x, y, "cityblock")),
    "polynomial": lambda x, y: (0.2 * x @ y.T + 1) ** 3,
}


@pytest.fixture(scope="module")
def features(acsf, qm9):
    return acsf.compute(qm9[::5])


def random_rows(seed, sizes, width=7):
    rng = np.random.default_rng(seed)
    return [
        rng.random((size, width)) * (rng.random(width) < 0.8) + np.eye(width)[0] for size in sizes
    ]


def named(metric):
    return {"metric": metric} | ({} if metric in ("cosine", "linear") else {"gamma": 0.2})


def each_pair(value, metric, X, Y):
    return np.array([[value(metric(x.astype(float), y.astype(float))) for y in Y] for x in X])


@pytest.mark.slow
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("normalize", [False, True])
def test_average_with_every_metric(metric, normalize):
    X, Y = random_rows(0, [1, 5, 300, 8, 1], 70), random_rows(1, [9, 1, 25], 70)
    expected = each_pair(np.mean, METRICS[metric], X, Y)
    if normalize:
        selves = (np.diag(each_pair(np.mean, METRICS[metric], side, side)) for side in (X, Y))
        expected /= np.sqrt(np.outer(*selves))
    kernel = fa.AverageKernel(**named(metric), normalize=normalize)
    np.testing.assert_allclose(kernel(X, Y), expected, rtol=1e-11)


@pytest.mark.parametrize("seed", range(12))
def test_best_match_is_exact_for_any_sizes(seed):
    rng = np.random.default_rng(seed)
    X, Y = random_rows(seed, rng.integers(1, 30, 4)), random_rows(seed + 99, rng.integers(1, 30, 4))
    if seed % 2:  # few distinct values, so ties everywhere
        X, Y = ([rows.round() for rows in side] for side in (X, Y))
    expected = each_pair(reference.best_match, METRICS["linear"], X, Y)
    values = fa.BestMatchKernel(metric="linear", normalize=False)(X, Y)
    np.testing.assert_allclose(values, expected, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("alpha", [1e-4, 1e-3, 0.01, 0.1, 10])
@pytest.mark.parametrize("metric", ["cosine", "linear"])
def test_rematch_equals_an_independent_solver(features, metric, alpha):
    X, Y = list(features[3:5]), list(features[20:22])
    expected = each_pair(lambda c: reference.rematch(c, alpha), METRICS[metric], X, Y)
    kernel = fa.REMatchKernel(alpha, metric=metric, normalize=False)
    np.testing.assert_allclose(kernel(X, Y), expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize("alpha", [1e-9, 1e-4, 3e-3, 0.1, 1])
@pytest.mark.parametrize("scale", [0.01, 1, 30])
def test_bounds_and_symmetry(features, alpha, scale):
    X = [scale * rows for rows in features] + random_rows(0, [1, 2, 70, 71], 1008)
    settings = {"metric": "linear", "normalize": False}
    average, best = (kind(**settings)(X) for kind in KERNELS[:2])
    rematch, sizes = fa.REMatchKernel(alpha, **settings)(X, X), list(map(len, X))
    assert abs(rematch - rematch.T).max() < 1e-6
    assert (average - 1e-6 <= rematch).all() and (rematch <= best + 1e-6).all()
    assert (best - rematch <= alpha * np.log(np.minimum.outer(sizes, sizes)) + 1e-6).all()


@pytest.mark.slow
def test_limits_of_alpha(features):
    assert np.array_equal(fa.REMatchKernel(0)(features), fa.BestMatchKernel()(features))
    assert np.array_equal(fa.REMatchKernel(np.inf)(features), fa.AverageKernel()(features))
    np.testing.assert_allclose(
        fa.REMatchKernel(1e9)(features), fa.AverageKernel()(features), atol=1e-6
    )


@pytest.mark.parametrize(
    "kernel", [fa.BestMatchKernel(normalize=False), fa.REMatchKernel(1e-4, normalize=False)]
)
def test_ties_end(acsf, kernel):
    diamond = bulk("C", cubic=True)
    images = [samples.named("C6H6"), samples.named("CH4"), diamond * 3, diamond * (2, 2, 1)]
    values = kernel(acsf.compute(images))
    assert np.diag(values) == pytest.approx(1, abs=1e-6)
    assert values[2, 3] == pytest.approx(1, abs=1e-6)


def test_a_pair_that_does_not_converge_is_named(features):
    with pytest.raises(fa.ConvergenceError, match=r"structure qm9_sample.xyz:\d+ against"):
        fa.REMatchKernel(1e-4, max_iterations=3)(features)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KERNELS)
def test_coupling(features, kind):
    kernel, (A, B) = kind(normalize=False), features[7:9]
    coupling = kernel.coupling(A, B)
    assert coupling.min() >= 0
    assert coupling.sum(axis=1) == pytest.approx(1 / len(A), abs=1e-6)
    assert coupling.sum(axis=0) == pytest.approx(1 / len(B), abs=1e-6)
    assert (coupling * METRICS["cosine"](A, B)).sum() == pytest.approx(kernel([A], [B])[0, 0])


@pytest.mark.parametrize("kind", KERNELS)
def test_isolated_atoms_are_identical_under_cosine(kind):
    values = kind()([np.zeros((1, 4)), np.zeros((3, 4)), np.ones((2, 4))])
    np.testing.assert_allclose(values, [[1, 1, 0], [1, 1, 0], [0, 0, 1]], atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (fa.AverageKernel, np.mean),
        (fa.BestMatchKernel, reference.best_match),
        (fa.SumKernel, np.sum),
    ],
)
@pytest.mark.parametrize("metric", ["cosine", METRICS["cosine"]])
@pytest.mark.parametrize("table", [True, {("O", "C"): 0.8, (7, 6): 0.3, ("S", "O"): 1}])
def test_match_species(features, kind, value, metric, table):
    A, B = features[4:5], features[30:31]
    likeness = np.eye(10)
    if table is not True:
        likeness[[6, 8, 6, 7], [8, 6, 7, 6]] = 0.8, 0.8, 0.3, 0.3
    similarities = METRICS["cosine"](A.values, B.values) * likeness[np.ix_(A.numbers, B.numbers)]
    kernel = kind(metric=metric, match_species=table, normalize=False)
    assert kernel.local_similarities(A, B) == pytest.approx(similarities)
    assert kernel(A, B)[0, 0] == pytest.approx(value(similarities))


@pytest.mark.slow
def test_a_metric_object_from_outside_the_package():
    @dataclasses.dataclass(frozen=True)
    class Squared:
        linear, unit_rows, definite = False, True, True

        def formula(self, n_features, rounding):
            return formulas.Formula(formulas.Product(), formulas.WholePower(1.0, 0.0, 2.0), False)

    X = random_rows(0, [3, 4, 2])
    expected = each_pair(np.mean, lambda x, y: METRICS["cosine"](x, y) ** 2, X, X)
    np.testing.assert_allclose(fa.AverageKernel(metric=Squared(), normalize=False)(X), expected)


def test_settings_are_stored_as_the_released_version_did():
    kernel = fa.REMatchKernel(np.float32(0.5), max_iterations=np.int64(9))
    assert json.loads(json.dumps(kernel.settings)) == {
        "kind": "REMatchKernel", "metric": "cosine", "gamma": None, "degree": 3, "coef0": 1,
        "normalize": True, "match_species": False, "dtype": "float64", "alpha": 0.5,
        "tolerance": 1e-6, "max_iterations": 9,
    }  # fmt: skip


@pytest.mark.slow
def test_a_metric_of_two_rows_or_of_two_matrices():
    X = random_rows(0, [3, 4, 2])
    expected = fa.REMatchKernel(metric="linear")(X)
    for metric in (np.dot, METRICS["linear"]):
        np.testing.assert_allclose(fa.REMatchKernel(metric=metric)(X), expected, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KERNELS)
def test_one_row_structures(kind):
    vectors = np.random.default_rng(0).normal(size=(9, 5)) + 1e5  # far out, so |x|² − 2xy cancels
    np.testing.assert_allclose(
        kind(metric="gaussian", gamma=0.2)(vectors), METRICS["rbf"](vectors, vectors)
    )


@pytest.mark.slow
def test_float32_on_request(features):
    values = fa.REMatchKernel(dtype="float32")(features)
    assert values.dtype == np.float32
    np.testing.assert_allclose(values, fa.REMatchKernel()(features), atol=1e-5)


def test_same_bits_however_the_work_is_cut(features, monkeypatch):
    whole = fa.REMatchKernel()(features, threads=1)
    monkeypatch.setattr(side, "BATCH_STRUCTURES", 7)
    assert np.array_equal(fa.REMatchKernel()(features, threads=3), whole)
    assert np.array_equal(whole, whole.T)


@pytest.mark.parametrize("symmetric", [True, False])
def test_products_of_means_shared_among_threads(features, monkeypatch, symmetric):
    other = None if symmetric else features[3:]
    whole = fa.AverageKernel()(features, other, threads=1)
    monkeypatch.setattr(side, "BATCH_STRUCTURES", 7)
    np.testing.assert_allclose(fa.AverageKernel()(features, other, threads=3), whole, atol=1e-14)


@pytest.mark.slow
@pytest.mark.parametrize("alpha", [1, 0.03, 1e-5])
def test_single_precision_weights_cost_no_promised_digit(alpha):
    rows = random_rows(4, [2, 3, 17, 40, 300])
    kernel = fa.REMatchKernel(alpha, metric="linear", normalize=False)
    exact = dataclasses.replace(kernel, tolerance=1e-10)
    assert (kernel.solver.weight_dtype, exact.solver.weight_dtype) == (np.float32, np.float64)
    np.testing.assert_allclose(kernel(rows), exact(rows), atol=3e-7, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fa.REMatchKernel(-1), "alpha must be"),
        (lambda: fa.REMatchKernel(np.nan), "alpha must be"),
        (lambda: fa.AverageKernel(metric="euclid"), "metric must be one of"),
        (lambda: fa.AverageKernel(metric="rbf", gamma=-1), "gamma must be"),
        (lambda: fa.AverageKernel(gamma=1), "gamma has no meaning for the cosine metric"),
        (lambda: fa.AverageKernel(metric="rbf", degree=2), "degree has no meaning"),
        (lambda: fa.AverageKernel(metric=np.dot, gamma=1), "only with a metric that is given by"),
        (lambda: fa.AverageKernel(normalize="no"), "normalize must be True or False"),
        (lambda: fa.AverageKernel(match_species="O-S"), "must be True or False"),
        (lambda: fa.AverageKernel(match_species={"OS": 1}), "needs pairs such as"),
        (lambda: fa.AverageKernel(match_species={("O", "S"): 2}), "from 0 to 1"),
        (lambda: fa.AverageKernel(match_species={("O", "S"): 1, (16, 8): 0}), "given as both"),
        (lambda: fa.REMatchKernel(max_iterations=2.5), "whole number"),
        (
            lambda: fa.AverageKernel()([np.eye(2), [[0, 1], [np.nan, 1]]]),
            "structure 1 of X: atom 1",
        ),
        (lambda: fa.REMatchKernel()([np.eye(2)], [[[np.inf, 1]]]), "structure 0 of Y: atom 0"),
        (lambda: fa.AverageKernel()([np.eye(2), np.eye(3)]), "structure 1 of X has 3 features"),
        (
            lambda: fa.AverageKernel()([np.eye(2)], [np.eye(3)]),
            "X has 2 features in a row, but Y has 3",
        ),
        (
            lambda: fa.BestMatchKernel()([np.eye(2), np.empty((0, 2))]),
            "structure 1 of X has no atoms",
        ),
        (lambda: fa.BestMatchKernel()([np.ones((20_000, 1))]), "more than the limit"),
        (lambda: fa.AverageKernel(metric="linear")([np.zeros((2, 2))]), "cannot be normalised"),
        (lambda: fa.AverageKernel(match_species=True)([np.eye(2)]), "needs the atomic numbers"),
        (lambda: fa.REMatchKernel(metric=lambda x, y: np.nan)([np.eye(2)]), "metric is not finite"),
    ],
)
def test_clear_errors(call, message):
    with pytest.raises(fa.InputError, match=message):
        call()


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["linear", "rbf"])
def test_soap_of_water_against_peroxide(metric):
    A, B = (samples.stored(f"soap {name}") for name in ("H2O", "H2O2"))
    A, B = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (A, B))
    for kernel, value in [
        (fa.AverageKernel, np.mean),
        (fa.BestMatchKernel, reference.best_match),
        (fa.REMatchKernel, lambda c: reference.rematch(c, 0.1)),
    ]:
        raw = each_pair(value, METRICS[metric], [A, B], [A, B])
        expected = raw[0, 1] / np.sqrt(raw[0, 0] * raw[1, 1])
        assert kernel(**named(metric))([A, B])[0, 1] == pytest.approx(expected, abs=1e-6)
