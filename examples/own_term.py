"""Two terms of your own, with their values, derivatives and config file. See docs/extending.md."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from ase.build import molecule

import fastacsf as fa
from fastacsf.extend import Function, OfArms, Term, cos, exp


class Lorentzian(NamedTuple):
    shift: float
    width: float

    def __call__(self, r):
        return 1 / (1 + ((r - self.shift) / self.width) ** 2)


@dataclass(frozen=True)
class LorentzRadial(Term):
    """fc(r) / (1 + ((r − Rs)/width)²)"""

    shifts: tuple[float, ...]
    width: float = 0.3
    n_neighbors = 1

    def check(self):
        if self.width <= 0:
            raise fa.InputError(f"width must be positive, not {self.width}")

    def functions(self):
        return [Function(f"Rs={s:g}", self.fc, Lorentzian(s, self.width)) for s in self.shifts]


class Decay(NamedTuple):
    length: float

    def __call__(self, t):
        return exp(-(t.a + t.b) / self.length)


class Overtone(NamedTuple):
    order: float

    def __call__(self, t):
        return cos(self.order * t.theta)


@dataclass(frozen=True)
class OvertoneAngular(Term):
    """cos(nθ) exp(−(a + b)/length) fc(a) fc(b), for n below `orders`."""

    length: float
    orders: int
    n_neighbors = 2

    def functions(self):
        return [
            Function(f"n={n}", OfArms(self.fc), Decay(self.length), Overtone(n))
            for n in range(self.orders)
        ]


def main():
    terms = [LorentzRadial(5.0, np.linspace(1, 4, 7)), OvertoneAngular(3.5, length=2.0, orders=4)]
    acsf, ethanol = fa.ACSF(["H", "C", "O"], terms), molecule("CH3CH2OH")

    rows = acsf.compute(ethanol).values
    print(f"{acsf.columns[0]}: {rows[0, 0]:.4f}")

    gradient = acsf.vjp(ethanol, np.ones_like(rows)).positions
    print("The gradient of their sum, on the first atom:", gradient[0])

    acsf.save("own_term.json")
    assert fa.ACSF.load("own_term.json") == acsf


if __name__ == "__main__":
    main()
