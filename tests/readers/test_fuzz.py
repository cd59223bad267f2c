"""Any bytes give structures or an `InputError` that tells the true cause."""

import resource
from contextlib import suppress

import numpy as np
import pytest

import fastacsf as fa
from fastacsf.readers.scanning import scanner

from ..samples import ROOT
from .texts import N2P2, WATER, cryst1, dump, gro, lammps_data, pdb_atom, xyz

_LABELLED = (
    'Lattice="9 0 0 0 9 0 0 0 9" Properties=species:S:1:pos:R:3:Z:I:1:t:S:1 e="_JSON [[1],[2]]"'
)
SEEDS = {
    "a.xyz": (
        xyz(_LABELLED, atoms="O1 0 0 0 8 a\n")
        + xyz("# CELL(abcABC): 5 5 5 90 90 90 positions{angstrom} cell{atomic_unit} e: nan")
        + f"3\nunits=bohr\n{WATER}VEC1 5 0 0\n>\n",
        {"keep": "e,t", "missing": "nan"},
    ),
    "a.lammpstrj": (
        "ITEM: UNITS\nreal\n"
        + dump(
            "id type xs ys zs q",
            "2 1 0 0 0 1\n1 2 .5 0 0 1\n",
            "xy xz yz pp pp pp\n0 5 1\n0 5 0\n0 5 0",
        )
        * 3,
        {"keep": "q,type,timestep", "types": "1=O,2=H"},
    ),
    "a.lmp": (lammps_data(before="Masses\n\n1 15.999\n2 1.008\n"), {}),
    "a.pdb": (
        cryst1() + pdb_atom(" O1", location="A") + pdb_atom(" H1", 1) + "END\n",
        {"keep": "bfactor"},
    ),
    "a.gro": (gro() * 2, {}),
    "input.data": (N2P2 * 2, {"length_unit": "bohr", "keep": "energy"}),
}
NOISE = [
    *(bytes([b]) for b in b"\n\n  \"'[]{}=:.-e*^019\\\0\xff\r"),
    b"9" * 30,
    b"ITEM:",
    b"nan",
    b"Tv",
]


def fuzz(folder, name, rounds):
    """Gives how many of the mutants were read."""
    (seed, options), rng, readable = SEEDS[name], np.random.default_rng(0), 0
    for _ in range(rounds):
        text = bytearray(seed.encode())
        for at in rng.integers(0, len(text), rng.integers(1, 4)):
            text[at : at + rng.choice([0, 1, 1, 9, 999], p=[0.3, 0.3, 0.2, 0.15, 0.05])] = b"".join(
                NOISE[i] for i in rng.integers(len(NOISE), size=rng.integers(3))
            )
        (folder / name).write_bytes(text)
        errors = []
        with suppress(fa.InputError):
            readable += bool(len(fa.read(folder / name, skip_bad=errors.append, **options)))
        # That word means that some other exception was caught on its way out.
        assert not [error for error in errors if "damaged" in error.reason], bytes(text)
    return readable


@pytest.mark.parametrize("name", SEEDS)
def test_mutants(tmp_path, monkeypatch, name):
    monkeypatch.setattr(scanner, "STRETCH_BYTES", 256)
    assert fuzz(tmp_path, name, 150) > 10


@pytest.mark.slow
def test_mutants_with_bounds_checks_and_capped_memory(tmp_path, python, monkeypatch):
    monkeypatch.setenv("NUMBA_BOUNDSCHECK", "1")
    monkeypatch.setenv("FASTACSF_CACHE_DIR", str(tmp_path / "cache"))
    script = (
        f"import sys, pathlib; sys.path.insert(0, {str(ROOT)!r})\n"
        "from tests.readers.test_fuzz import SEEDS, fuzz, scanner\n"
        "for scanner.STRETCH_BYTES in (128, 1 << 16):\n"
        f"    for name in SEEDS: fuzz(pathlib.Path({str(tmp_path)!r}), name, 2000)\n"
    )

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (300, 300))

    python("-c", script, preexec_fn=cap)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("start", "run"), [("cell ", "1"), ("cell ", " "), ("i ", "a"), ("gamma a=", "1")]
)
def test_a_long_comment_takes_no_quadratic_time(read, start, run):
    assert not read(xyz(f"{start}{run * 1_000_000}x")).pbc.any()
