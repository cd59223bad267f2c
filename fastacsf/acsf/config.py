"""A descriptor as readable JSON."""

import json
from collections.abc import Sequence

from ..errors import InputError, check_choice
from .terms.base import Term


def to_json(species: Sequence[str], terms: Sequence[Term], dtype: str, pair_order: str) -> str:
    """JSON with one line for each setting of each term."""

    def members(settings: dict[str, object], indent: str) -> str:
        return f",\n{indent}".join(f'"{k}": {json.dumps(v)}' for k, v in settings.items())

    head = members({"species": species, "dtype": dtype, "pair_order": pair_order}, "  ")
    listed = ",\n".join(
        f"    {{{members({'type': type(term).__name__} | term.settings(), ' ' * 5)}}}"
        for term in terms
    )
    return f'{{\n  {head},\n  "terms": [\n{listed}\n  ]\n}}\n'


def _term(number: int, settings: dict) -> Term:
    try:
        keywords = dict(settings)
        name = keywords.pop("type", None)
        if name not in Term.types:
            raise InputError(
                f"type must be one of {', '.join(Term.types)}, not {name!r}. "
                "A term of your own is known once its module is imported"
            )
        return Term.types[name](**keywords)
    except (TypeError, ValueError) as error:
        raise InputError(f"term {number}: {error}") from None


def from_json(text: str | bytes) -> dict:
    """The keywords of `ACSF`."""
    try:
        settings = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON: {error}") from None
    if not isinstance(settings, dict) or "species" not in settings:
        raise InputError('expected a JSON object with "species" and "terms"')
    if not isinstance(settings.get("terms"), list):
        raise InputError('"terms" must be a list')
    for name in settings:
        check_choice("a setting", name, ("species", "terms", "dtype", "pair_order"))
    return settings | {"terms": [_term(*each) for each in enumerate(settings["terms"])]}
