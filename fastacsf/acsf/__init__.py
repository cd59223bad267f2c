"""Atom-centred symmetry functions: terms, formulas and the loops that sum them. Knows no file."""
