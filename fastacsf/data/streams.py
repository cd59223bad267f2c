"""Whatever a user gives as structures, as a stream of batches."""

from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from os import PathLike

from ..errors import InputError, StructureError
from .structures import Structures, StructuresLike, as_structures, is_atoms, snapshots

_IMAGES_AT_ONCE = 256


def as_batches(given: StructuresLike) -> Iterator[Structures]:
    """An iterable, of batches or of `ase.Atoms`, is never held whole."""
    if isinstance(given, str | PathLike):
        raise InputError(f"give structures and not a path, such as iread({str(given)!r})")
    if isinstance(given, Structures) or is_atoms(given) or not isinstance(given, Iterable):
        yield as_structures(given)
        return
    earlier = 0
    for are_batches, items in groupby(snapshots(given), lambda item: isinstance(item, Structures)):
        while some := list(islice(items, 1 if are_batches else _IMAGES_AT_ONCE)):
            try:
                batch = as_structures(some)
            except StructureError as error:  # it counts from the first of these
                index = earlier + error.index
                raise StructureError(index, str(index), error.reason) from None
            earlier += len(batch)
            yield batch
