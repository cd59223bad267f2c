"""`read` and `iread`: checked structures from any files, in batches of an even size."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from ..data.ragged import spans
from ..data.structures import Structures
from ..errors import InputError, StructureError
from .cells import CellLike
from .finding import Inputs, find_sources
from .formats import read_sources
from .items import Item, MissingLabelError, bad
from .options import Frames, Options

logger = logging.getLogger("fastacsf")

BATCH_ATOMS = 1 << 17
Check: TypeAlias = Callable[[Structures], Any]
SkipBad: TypeAlias = bool | Callable[[StructureError], Any]


def _sift(batch: Structures, check: Check) -> Iterator[Item]:
    """Split a batch, in order, into the runs that pass a check and the errors between them."""
    waiting: list[Item] = [batch]
    while waiting:
        item = waiting.pop()
        if isinstance(item, Structures):
            if not len(item):
                continue
            try:
                check(item)
            except StructureError as error:
                # Halving what is left keeps a batch with many faults from costing their square.
                middle = (error.index + 1 + len(item)) // 2
                waiting += [
                    item[middle:],
                    item[error.index + 1 : middle],
                    error,
                    item[: error.index],
                ]
                continue
        yield item


def _joined(items: Iterable[Item]) -> Iterator[Item]:
    """Join runs of small batches with the same labels, so that they are checked together."""
    waiting: list[Structures] = []
    atoms, layout = 0, None
    for item in items:
        if isinstance(item, Structures) and not len(item):
            continue
        joins = isinstance(item, Structures) and item.label_layout() == layout
        if waiting and (not joins or atoms >= BATCH_ATOMS // 8):
            yield Structures.concatenate(waiting)
            waiting, atoms = [], 0
        if isinstance(item, Structures):
            waiting.append(item)
            atoms, layout = atoms + len(item.numbers) + len(item), item.label_layout()
        else:
            yield item
    if waiting:
        yield Structures.concatenate(waiting)


def checked(items: Iterable[Item], check: Check = Structures.check) -> Iterator[Item]:
    """Batches that pass the check and agree in their labels, and an error for all the rest."""
    layout = None
    for item in _joined(items):
        if not isinstance(item, Structures):
            yield item
        elif item.label_layout() == (layout := layout or item.label_layout()):
            yield from _sift(item, check)
        else:
            reason = f"its labels are {item.label_layout()}, but earlier ones are {layout}"
            yield from (bad(name, reason) for name in item.ids)


def _good(items: Iterable[Item], skip_bad: SkipBad) -> Iterator[Structures]:
    for item in items:
        if isinstance(item, Structures):
            yield item
        elif callable(skip_bad):
            skip_bad(item)
        elif skip_bad:
            logger.warning("skipped %s", item)
        else:
            raise item


def rebatched(batches: Iterable[Structures], atoms: int) -> Iterator[Structures]:
    """Batches of at most so many atoms, or of one larger structure."""
    for batch in batches:
        yield from (batch[span] for span in spans(batch.offsets, atoms))


def iread(
    inputs: Inputs,
    keep: str | Iterable[str] = (),
    length_unit: str | None = None,
    types: str | Mapping[Any, str | int] | None = None,
    *,
    cell: CellLike | None = None,
    frames: Frames | None = None,
    missing: str = "error",
    skip_bad: SkipBad = False,
    batch_atoms: int = BATCH_ATOMS,
) -> Iterator[Structures]:
    """Stream batches of structures from files, folders and archives, in bounded memory.

    `keep` names the labels to carry along. `length_unit` applies to files that do not state
    theirs. `types` maps atom names or type ids to elements. `skip_bad` goes on past a bad
    structure: True logs a warning for it, and a function is called with its error.
    """
    items = read_sources(
        find_sources(inputs),
        Options.of(keep, length_unit, types, cell=cell, frames=frames, missing=missing),
    )
    return rebatched(_good(checked(items), skip_bad), batch_atoms)


def read(
    inputs: Inputs,
    keep: str | Iterable[str] = (),
    length_unit: str | None = None,
    types: str | Mapping[Any, str | int] | None = None,
    *,
    cell: CellLike | None = None,
    frames: Frames | None = None,
    missing: str = "error",
    skip_bad: SkipBad = False,
) -> Structures:
    """All structures of the inputs as one batch. The arguments are those of `iread`."""
    return Structures.concatenate(
        iread(
            inputs,
            keep,
            length_unit,
            types,
            cell=cell,
            frames=frames,
            missing=missing,
            skip_bad=skip_bad,
        )
    )


def labels_in(
    inputs: Inputs, length_unit: str | None = None, types: Any = None, **others: Any
) -> tuple[str, ...]:
    """The labels that the first structure has, as the error for a missing one lists them."""
    if not all(source.rereadable for source in find_sources(inputs)):
        return ("(not listed for a pipe)",)
    for item in read_sources(find_sources(inputs), Options.of(["\n"], length_unit, types)):
        if isinstance(item, MissingLabelError):
            return item.present
    raise InputError("the input holds no readable structure")
