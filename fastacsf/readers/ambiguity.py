"""Input that cannot be read until the user says more, and the options that settle it."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import InputError


class NeedsOptionError(InputError):
    """The options leave the input ambiguous, or contradict it. It is never skipped."""


def needs_types(reason: str, example: str) -> NeedsOptionError:
    return NeedsOptionError(
        f"{reason}: say what each one is with --types, as in --types {example} "
        "(in Python, types={...})"
    )


def needs_unit(reason: str) -> NeedsOptionError:
    return NeedsOptionError(
        f"{reason}: give --length-unit bohr or --length-unit angstrom (in Python, length_unit=...)"
    )


def type_ids_error() -> NeedsOptionError:
    reason = "the atoms are given as numbers that look like type ids, not atomic numbers"
    return needs_types(reason, "1=Mg,2=O")


@contextmanager
def asking_about(place: str) -> Iterator[None]:
    """Put the place in front of a `NeedsOptionError`, unless it is named there already."""
    try:
        yield
    except NeedsOptionError as error:
        if str(error).startswith(place):
            raise
        raise NeedsOptionError(f"{place}: {error}") from None
