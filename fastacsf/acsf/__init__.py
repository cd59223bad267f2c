"""Atom-centred symmetry functions: terms, formulas and the kernels that sum them. Knows no file."""
