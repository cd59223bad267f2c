"""The definitions of docs/maths.md in plain NumPy: slow, and simple enough to be plainly right."""

import itertools

import numpy as np
from ase.data import atomic_numbers
from numpy.polynomial.chebyshev import chebvander

import fastacsf as fa
from fastacsf.acsf.terms.chebyshev import ChebyshevAngular, ChebyshevRadial

SHAPES = {
    "hard": lambda x: 1 + 0 * x,
    "cosine": lambda x: (np.cos(np.pi * x) + 1) / 2,
    "tanh": lambda x: np.tanh(1 - x) ** 3,
    "tanh_normalized": lambda x: (np.tanh(1 - x) / np.tanh(1)) ** 3,
    "smooth": lambda x: np.exp(1 - 1 / np.maximum(1 - x**2, 1e-10)),
    "poly1": lambda x: 1 - 3 * x**2 + 2 * x**3,
    "poly2": lambda x: 1 - 10 * x**3 + 15 * x**4 - 6 * x**5,
    "poly3": lambda x: 1 - 35 * x**4 + 84 * x**5 - 70 * x**6 + 20 * x**7,
    "poly4": lambda x: 1 - 126 * x**5 + 420 * x**6 - 540 * x**7 + 315 * x**8 - 70 * x**9,
}


def fc(term, r):
    x = np.clip((r - term.inner_cutoff) / (term.cutoff - term.inner_cutoff), 0, 1)
    return np.where(r < term.cutoff, SHAPES[term.cutoff_function](x), 0)


def bump(term, value, low, high, asymmetric):
    x = np.minimum(abs(2 * value - low - high) / (high - low), 1)
    return SHAPES[term.shape](2 * x - x**2 if asymmetric else x)


def two_body(term, r):
    """A row for each neighbour. `r` is a column."""
    match term:
        case fa.Radial():
            return np.exp(-np.array(term.eta) * (r - term.shifts) ** 2) * fc(term, r)
        case fa.CosineRadial():
            return np.cos(r * term.kappa) * fc(term, r)
        case ChebyshevRadial():
            return chebvander(2 * r[:, 0] / term.cutoff - 1, term.order) * fc(term, r)
        case fa.LogNormalRadial():
            shifts, spread = np.array(term.shifts), 1 + term.eta / r**2
            mu, sigma = np.log(r / np.sqrt(spread)), np.sqrt(np.log(spread))
            density = np.exp(-((np.log(shifts) - mu) ** 2) / (2 * sigma**2))
            return density / (sigma * np.sqrt(2 * np.pi) * shifts) * fc(term, r) / r**term.decay
    return bump(term, r, term.start, term.cutoff, term.asymmetric)


def grid(radial, angular):
    return (radial[:, :, None] * angular[:, None, :]).reshape(
        -1, radial.shape[1] * angular.shape[1]
    )


def three_body(term, a, b, c, theta):
    """A row for each pair of neighbours. The sides and the angle are columns."""
    arms = fc(term, a) * fc(term, b)
    match term:
        case fa.SmithAngular():
            if term.cos_scale != 1:
                theta = np.arccos(term.cos_scale * np.cos(theta))
            angular = 2 * abs(np.cos((theta - term.angles) / 2)) ** (2 * term.zeta)
            return grid(np.exp(-term.eta * ((a + b) / 2 - term.shifts) ** 2) * arms, angular)
        case fa.BehlerAngular():
            eta, zeta, shifts = map(np.array, (term.eta, term.zeta, term.shifts))
            values = 2 ** (1 - zeta) * (1 + np.cos(theta) * term.lambdas) ** zeta * arms
            values = values * np.exp(-eta * ((a - shifts) ** 2 + (b - shifts) ** 2))
            return values if term.wide else values * np.exp(-eta * (c - shifts) ** 2) * fc(term, c)
        case ChebyshevAngular():
            return chebvander(np.cos(theta[:, 0]), term.order) * arms
        case fa.FourierAngular():
            others = (a**2 + c**2 - b**2) * (b**2 + c**2 - a**2) / (4 * a * b * c**2)
            weight = (1 + 3 * np.cos(theta) * others) / (a * b * c) ** term.decay * arms
            waves = [
                2 * wave(n * theta) * np.exp(-((term.zeta * n) ** 2) / 2)
                for n in range(1, 2 * term.orders, 2)
                for wave in (np.cos, np.sin)
            ]
            radial = np.exp(-term.eta * ((a + b) / 2 - term.shifts) ** 2) * weight
            return grid(radial, np.hstack(waves))
    sides = [two_body(term, side) for side in ((a, b) if term.wide else (a, b, c))]
    return np.prod(sides, axis=0) * bump(term, theta, *term.angles, False)


def neighbors(atoms, center, cutoff):
    """By trying every image of every atom."""
    cell = atoms.cell.complete().array
    spread = np.ptp(atoms.positions @ np.linalg.inv(cell), axis=0)
    reach = np.ceil(cutoff * np.linalg.norm(np.linalg.inv(cell), axis=0) + spread) * atoms.pbc
    shifts = np.array(list(itertools.product(*(range(-n, n + 1) for n in reach.astype(int)))))
    vectors = (atoms.positions - atoms.positions[center] + (shifts @ cell)[:, None]).reshape(-1, 3)
    lengths = np.linalg.norm(vectors, axis=1)
    near = (lengths > 0) & (lengths < cutoff)
    return vectors[near], np.tile(atoms.numbers, len(shifts))[near]


def weightings(term, numbers):
    """For each weighted copy of a term, the weight of each neighbour."""
    if term.weighted:
        return [numbers]
    given = term.settings()["weights"]
    if not isinstance(given, dict):
        return [np.full(len(numbers), given)]
    table = np.zeros((119, np.size(next(iter(given.values())))))
    for symbol, vector in given.items():
        table[atomic_numbers[symbol]] = vector
    return table[numbers].T


def block(term, vectors, numbers, wanted):
    """A term's sums over the neighbours with the `wanted` elements, or weighted over all."""
    r = np.linalg.norm(vectors, axis=1, keepdims=True)
    if term.n_neighbors == 1:
        weights = weightings(term, numbers) if wanted is None else [numbers == wanted[0]]
        return (term.scale * np.array(weights) @ two_body(term, r)).ravel()
    j, k = np.triu_indices(len(r), 1)
    if wanted is None:
        weights = np.array([each[j] * each[k] for each in weightings(term, numbers)])
    else:
        chosen = (sorted(wanted) == np.sort([numbers[j], numbers[k]], axis=0).T).all(axis=1)
        j, k, weights = j[chosen], k[chosen], np.ones(chosen.sum())
    u, v = vectors[j], vectors[k]
    theta = np.arctan2(np.linalg.norm(np.cross(u, v), axis=1), (u * v).sum(axis=1))[:, None]
    c = np.linalg.norm(u - v, axis=1, keepdims=True)
    return (term.scale * weights @ three_body(term, r[j], r[k], c, theta)).ravel()


def row(acsf, atoms, center):
    vectors, numbers = neighbors(atoms, center, acsf.cutoff)
    z = [atomic_numbers[symbol] for symbol in acsf.species]
    pairs = [(z[i], z[j]) for i in range(len(z)) for j in range(i, len(z))]
    if acsf.pair_order == "columns":
        pairs = [(z[i], z[j]) for j in range(len(z)) for i in range(j + 1)]
    blocks = []
    for owner in (None, atoms.symbols[center]):
        terms = [term for term in acsf.terms if term.center == owner]
        repeated = [term for term in terms if not term.neighbors and not term.is_weighted]
        for wanted in [(number,) for number in z] + pairs:
            blocks += [(term, wanted) for term in repeated if term.n_neighbors == len(wanted)]
        for term in (term for term in terms if term not in repeated):
            blocks.append((term, term.neighbors and [atomic_numbers[s] for s in term.neighbors]))
    values = np.concatenate([block(term, vectors, numbers, wanted) for term, wanted in blocks])
    return np.pad(values, (0, acsf.n_features - len(values)))


def features(acsf, atoms, centers=None):
    return np.array([row(acsf, atoms, i) for i in centers or range(len(atoms))])


def rematch(similarities, alpha):
    """A dense log-domain solver that shares nothing with the package's: SciPy's root finder."""
    from scipy.optimize import root
    from scipy.special import softmax

    n, m = similarities.shape

    def coupling(potential, alpha):
        return softmax((similarities + np.append(0, potential)) / alpha, axis=1) / n

    potential = np.zeros(m - 1)
    for warm in np.geomspace(max(np.ptp(similarities), alpha), alpha, 60):
        for _ in range(30):
            step = warm * np.log(m * coupling(potential, warm).sum(axis=0))
            potential = potential - (step[1:] - step[0])
        imbalance = lambda g, a=warm: coupling(g, a).sum(axis=0)[1:] - 1 / m  # noqa: E731
        potential = root(imbalance, potential, method="lm", tol=1e-15).x
    plan = coupling(potential, alpha)
    assert abs(plan.sum(axis=0) - 1 / m).sum() * np.ptp(similarities) < 1e-7
    return (plan * similarities).sum()


def best_match(similarities):
    """As an assignment between copies of the atoms."""
    from scipy.optimize import linear_sum_assignment

    n, m = similarities.shape
    copies = np.kron(similarities, np.ones((m // np.gcd(n, m), n // np.gcd(n, m))))
    return copies[linear_sum_assignment(copies, maximize=True)].mean()
