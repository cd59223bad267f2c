"""What a formula is, and what each kind may read."""

from typing import TypeAlias

Formula: TypeAlias = tuple
"""A named tuple of parameters that can be called. The parameters are numbers, or formulas."""

FormulaTypes: TypeAlias = tuple[type, tuple["FormulaTypes", ...]] | None


def formula_types(formula: object) -> FormulaTypes:
    """A formula less its numbers. Formulas of the same types share compiled code."""
    if not isinstance(formula, tuple):
        return None
    return type(formula), tuple(map(formula_types, formula))
