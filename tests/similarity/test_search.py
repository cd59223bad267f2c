"""Every search against the plain method on the full matrix."""

import logging

import numpy as np
import pytest
from ase import Atoms

import fastacsf as fa
from fastacsf.similarity import side
from fastacsf.similarity.comparison import Comparison
from fastacsf.similarity.search import exhaustive, index, sieve, unique, updates
from fastacsf.similarity.search.sketches import Landmarks, half_squared_gaps
from fastacsf.similarity.sources import Environments

ALCHEMY = {("N", "O"): 0.6}
KERNELS = {
    "rematch": fa.REMatchKernel(0.02),
    "raw rematch": fa.REMatchKernel(metric="linear", normalize=False),
    "best": fa.BestMatchKernel(),
    "best linear": fa.BestMatchKernel(metric="linear"),
    "best alchemical": fa.BestMatchKernel(match_species=ALCHEMY),
    "average": fa.AverageKernel(),
    "average alchemical": fa.AverageKernel(match_species=ALCHEMY),
    "average rbf": fa.AverageKernel(metric="rbf", gamma=0.2),
    "average polynomial": fa.AverageKernel(metric="polynomial", gamma=0.2),
    "sum": fa.SumKernel(metric="rbf", gamma=0.2, match_species=True),
    "float32": fa.REMatchKernel(0.002, dtype="float32"),
}
each_kernel = pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)


@pytest.fixture(scope="module")
def features(acsf, qm9):
    """60 molecules, and then copies of 30 of them that are rattled more and more."""
    rng, copies = np.random.default_rng(0), qm9[:90:3]
    amplitudes = np.repeat(np.geomspace(1e-4, 0.05, 30), copies.sizes)[:, None]
    positions = copies.positions + amplitudes * rng.normal(size=copies.positions.shape)
    cuts = zip(copies.offsets[:-1], copies.offsets[1:], strict=True)
    rattled = [Atoms(copies.numbers[a:b], positions[a:b]) for a, b in cuts]
    return fa.Features.concatenate([acsf.compute(qm9[:180:3]), acsf.compute(rattled)])


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(side, "BATCH_STRUCTURES", 16)
    monkeypatch.setattr(sieve, "_LEAF", 8)
    monkeypatch.setattr(updates, "_POOL", 20)


@pytest.fixture
def solved(monkeypatch):
    """Collects the number of listed pairs of each call."""
    counts, pairs = [], side.Batch.pairs
    monkeypatch.setattr(side.Batch, "pairs", lambda *a: counts.append(len(a[2])) or pairs(*a))
    return counts


def squared_distances(kernel, X):
    matrix = kernel(X, X)
    selves = np.ones(len(matrix)) if kernel.normalize else np.diag(matrix)
    return np.add.outer(selves, selves) - 2 * matrix


def greedy(squares, chosen, count):
    chosen = list(chosen)
    while len(chosen) < count:
        gaps = squares[chosen].min(axis=0)
        gaps[chosen] = -np.inf
        chosen.append(gaps.argmax())
    return chosen


@pytest.mark.slow
@each_kernel
def test_listed_pairs_are_the_entries_of_the_matrix(features, kernel):
    i, j = np.random.default_rng(0).integers(0, 45, (2, 300))
    tolerance = 1e-14 if kernel in (KERNELS["average"], KERNELS["average alchemical"]) else 0
    for Y, second in ((None, j + 45 * (i == j)), (features[45:], j)):
        values, _ = Comparison(kernel, features, Y, 2).pairs(i, second)
        np.testing.assert_allclose(values, kernel(features, Y)[i, second], rtol=0, atol=tolerance)


@pytest.mark.slow
@each_kernel
def test_farthest_points_are_those_of_the_plain_loop(features, kernel):
    squares = squared_distances(kernel, features)
    found = fa.farthest_points(kernel, features, np.int64(50), start=3)
    assert found.indices.tolist() == greedy(squares, [3], 50)
    assert found.ids[0] == "qm9_sample.xyz:9"
    assert found.distances[1] ** 2 == pytest.approx(squares[3].max(), abs=1e-6)
    more = fa.farthest_points(kernel, features[20:], 15, given=features[:20])
    assert (more.indices + 20).tolist() == greedy(squares, range(20), 35)[20:]


@pytest.mark.parametrize("name", ["best", "average rbf", "average"])
def test_farthest_points_with_ties_and_no_memory_to_spare(features, name, monkeypatch):
    monkeypatch.setattr(updates, "_KEPT_BYTES", 0)
    monkeypatch.setattr(side, "_MEANS_BYTES", 0)
    rows = [np.eye(12)[[at % 12, at % 5]] for at in range(70)]
    for X, count in ((features, 30), (rows, 70)):
        found = fa.farthest_points(KERNELS[name], X, count)
        if name == "average" and X is rows:  # BLAS rounds, and so breaks ties its own way
            assert sorted(found.indices) == list(range(70))
        else:
            assert found.indices.tolist() == greedy(squared_distances(KERNELS[name], X), [0], count)


def test_searches_solve_few_pairs(acsf, qm9, features, solved):
    fa.farthest_points(KERNELS["rematch"], acsf.compute(qm9), 30)
    assert sum(solved) < 0.4 * 30 * len(qm9)
    solved.clear()
    found = fa.near_duplicates(KERNELS["best"], features, threshold=0.9999)
    assert 0 < len(found.indices) <= sum(solved) <= 30


@pytest.mark.slow
@each_kernel
def test_the_bound_holds_for_every_pair(features, kernel):
    comparison = Comparison(kernel, features, None, 1)
    points, reaches = Landmarks(comparison.sides).sketches(comparison.left)
    bounds = np.add.outer(reaches, reaches) - half_squared_gaps(points, points)
    assert (kernel(features, features) <= bounds).all()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_duplicates_of_random_rows_are_those_of_brute_force(seed):
    rng = np.random.default_rng(seed)
    width, scale = rng.integers(1, 9), 10.0 ** rng.integers(-2, 2)
    rows = [scale * rng.normal(size=(rng.integers(1, 6), width)) for _ in range(30)]
    rows += [each[::-1] + rng.normal(size=each.shape) * scale * 0.02 for each in rows]
    for name in ("best linear", "best", "average rbf", "average polynomial"):
        matrix = KERNELS[name](rows)
        for threshold in (0.9, 0.999):
            found = fa.near_duplicates(KERNELS[name], rows, threshold=threshold)
            assert found.indices.tolist() == np.argwhere(np.triu(matrix >= threshold, 1)).tolist()


@pytest.mark.slow
@each_kernel
def test_duplicates_and_neighbors_are_those_of_the_matrix(features, kernel):
    matrix = kernel(features)
    threshold = np.quantile(matrix[np.triu_indices(90, 1)], 0.996)
    pairs = fa.near_duplicates(kernel, features, threshold=threshold)
    slack = 1e-5 if kernel.dtype == "float32" else 0
    assert pairs.indices.tolist() == np.argwhere(np.triu(matrix >= threshold - slack, 1)).tolist()
    assert pairs.similarities == pytest.approx(matrix[*pairs.indices.T], abs=1e-14)
    across = fa.near_duplicates(kernel, features[:60], features[60:], threshold=threshold)
    assert across.indices.tolist() == np.argwhere(matrix[:60, 60:] >= threshold - slack).tolist()

    squares = squared_distances(kernel, features)
    np.fill_diagonal(squares, np.inf)
    found = fa.nearest(kernel, features, k=5)
    assert found.distances**2 == pytest.approx(np.sort(squares)[:, :5].clip(0), abs=1e-5)
    assert found.distances**2 == pytest.approx(
        np.take_along_axis(squares, found.indices, 1).clip(0), abs=1e-5
    )
    assert found.recall is None


def test_a_table_that_is_not_definite_gets_no_bound(features, solved):
    kernel = fa.BestMatchKernel(match_species={("C", "N"): 1, ("N", "O"): 1})
    found = fa.near_duplicates(kernel, features[:30], threshold=0.8)
    assert found.indices.tolist() == np.argwhere(np.triu(kernel(features[:30]) >= 0.8, 1)).tolist()
    assert not solved


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_threshold_of_one_finds_exact_copies(features, dtype):
    twice = features[[*range(40)] * 2]
    found = fa.near_duplicates(fa.AverageKernel(dtype=dtype), twice, threshold=1)
    assert found.indices.tolist() == [[i, i + 40] for i in range(40)]


@pytest.mark.parametrize("shortlist", [None, 2])
@pytest.mark.parametrize("name", ["best", "average", "rematch"])
def test_all_zero_structures_are_never_duplicates(name, shortlist, caplog):
    rows = [np.zeros((2, 3)), np.eye(3), np.zeros((4, 3)), np.eye(3)]
    found = unique(KERNELS[name], rows, shortlist=shortlist)
    assert found.groups.tolist() == [0, 1, 2, 1]
    assert "2 structures have only all-zero rows" in caplog.text
    assert unique(KERNELS[name], rows[::2], shortlist=shortlist).indices.tolist() == [0, 1]


def test_unique_does_not_follow_a_chain():
    angles = 0.1 * np.arange(7)
    rows = np.column_stack([np.cos(angles), np.sin(angles)])
    found = unique(None, rows, threshold=np.cos(0.15))
    assert found.indices.tolist() == [0, 2, 4, 6]
    assert found.groups.tolist() == [0, 0, 2, 2, 4, 4, 6]


def test_unique_finds_leaks(features):
    found = unique(None, features[[70, 5, 61, 50]], features[:20], threshold=0.999)
    assert (found.indices.tolist(), found.groups.tolist()) == ([3], [10, 5, 1, -1])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rematch", "average", "best alchemical"])
def test_a_shortlist_is_ranked_exactly_and_knows_its_recall(features, name, monkeypatch):
    monkeypatch.setattr(
        "fastacsf.similarity.search.shortlist.spread_over", lambda n, _: np.arange(n)
    )
    kernel = KERNELS[name]
    exact = fa.nearest(kernel, features, k=5)
    assert np.array_equal(fa.nearest(kernel, features, k=5, shortlist=999).indices, exact.indices)
    for length, least in ((5, 0.6), (20, 0.97)):
        found = fa.nearest(kernel, features, k=5, shortlist=length)
        recall = (found.indices[:, :, None] == exact.indices[:, None]).any(axis=2).mean()
        assert recall > least and found.recall == pytest.approx(recall, abs=0.01)
        expected = np.take_along_axis(kernel(features), found.indices, 1)
        assert found.similarities == pytest.approx(expected, abs=1e-14)
    assert fa.nearest(kernel, features[[9, 2]], features, shortlist=5).indices.tolist() == [
        [9],
        [2],
    ]
    pairs = fa.near_duplicates(kernel, features, threshold=0.999, shortlist=3)
    assert np.array_equal(pairs.indices, fa.near_duplicates(kernel, features, threshold=0.999)[0])
    assert pairs.recall == 1


def test_a_large_set_goes_through_faiss(features, monkeypatch):
    pytest.importorskip("faiss")
    monkeypatch.setattr(index, "LARGE", 50)
    found = fa.nearest(KERNELS["rematch"], features, shortlist=40)
    assert found.indices[60:80, 0].tolist() == list(range(20))


def test_a_long_exact_search_names_the_shortlist(features, monkeypatch, caplog):
    monkeypatch.setattr(exhaustive, "_SURELY_QUICK", 0)
    with caplog.at_level(logging.WARNING):
        fa.nearest(KERNELS["rematch"], features[:9])
        assert not caplog.text
        monkeypatch.setattr(exhaustive, "LONG_SECONDS", 0)
        fa.nearest(KERNELS["rematch"], features[:9])
    assert "shortlist=200" in caplog.text


@pytest.mark.parametrize("name", ["rematch", "average rbf"])
def test_searches_over_atoms(acsf, qm9, name):
    dense, kernel = acsf.compute(qm9[:60]), KERNELS[name]
    squares = squared_distances(kernel, dense.rows_of("O"))
    for rows in (dense, acsf.compute(qm9[:60], sparse=True)):
        oxygens = Environments(rows, "O")
        found = fa.farthest_points(kernel, oxygens, 12)
        assert found.indices.tolist() == greedy(squares, [0], 12)
        for index_, name_, atom in zip(found.indices, found.ids, found.atoms, strict=True):
            assert np.array_equal(dense[name_][atom], dense.rows_of("O")[index_])
        closest = fa.nearest(kernel, oxygens, Environments(rows))
        assert closest.distances == pytest.approx(0, abs=1e-6)
        assert closest.atoms.shape == (len(oxygens), 1)


@pytest.mark.slow
def test_searches_with_a_function_as_metric(features):
    X, kernel = features[55:65], fa.BestMatchKernel(metric=lambda x, y: x @ y.T)
    for search in (
        lambda each: fa.farthest_points(each, X, 5),
        lambda each: fa.nearest(each, X, shortlist=9),
        lambda each: fa.near_duplicates(each, X, threshold=0.7),
    ):
        assert np.array_equal(search(kernel).indices, search(KERNELS["best linear"]).indices)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda k, X: fa.farthest_points(k, X, 91), "from 1 to 90"),
        (lambda k, X: fa.farthest_points(k, X, 2, start=1, given=X), "either start or given"),
        (lambda k, X: fa.farthest_points(k, X, 2, given=[np.eye(2)]), "but given has 2"),
        (lambda k, X: fa.nearest(k, X, k=5, shortlist=4), "shortlist must be .* at least 5"),
        (lambda k, X: fa.nearest(k, X[:1]), "too few"),
        (lambda k, X: unique(k, X, threshold=np.nan), "threshold must be"),
        (lambda k, X: unique(k, [np.eye(2), [[1, np.inf]]]), "structure 1 of X: atom 0"),
        (lambda k, X: Environments(X, "Au"), "no row is that of a Au atom"),
    ],
)
def test_clear_errors(features, call, message):
    with pytest.raises(fa.InputError, match=message):
        call(KERNELS["best"], features)
