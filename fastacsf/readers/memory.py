"""The reading options, applied to structures that the caller already holds."""

from functools import partial

from ..data.structures import Structures, StructuresLike, as_structures, is_atoms, listed
from ..errors import InputError, StructureError
from .ambiguity import NeedsOptionError
from .cells import with_cell
from .framewise import item_of
from .items import as_slice, bad
from .labels import conformed
from .options import Options
from .through_ase import frame_of


def _with_labels(images: list, frames: range, options: Options) -> Structures:
    def items() -> list[Structures | StructureError]:
        return [item_of(str(i), partial(frame_of, images[i]), options) for i in frames]

    if options.missing == "nan":
        items()  # fixes the layouts of labels that the first structures lack
    batches = []
    for item in items():
        if isinstance(item, StructureError):
            raise item
        batches.append(item)
    return Structures.concatenate(batches)


def _chosen(given: StructuresLike, options: Options) -> tuple[Structures, range]:
    whole = as_structures(given := listed(given))
    frames = range(len(whole))[options.frames or slice(None)]
    if options.frames and not frames:
        raise options.nothing_chosen()
    images = [given] if is_atoms(given) else given
    if options.keep and isinstance(images, list | tuple) and all(map(is_atoms, images)):
        return _with_labels(list(images), frames, options), frames
    batch = whole.replace(given_ids=whole.ids)[as_slice(frames)]
    try:
        kept = conformed(batch, batch.label_layout(), options)
    except InputError as error:
        raise bad(batch.ids[0] if len(batch) else "0", error) from None
    return batch.replace(properties=batch.properties | kept.properties), frames


def held(given: StructuresLike, options: Options) -> Structures:
    """`Structures` keep all their labels, and `ase.Atoms` those that `keep` names."""
    batch, frames = _chosen(given, options)
    if options.maps_type_ids:
        batch = batch.replace(numbers=options.elements(batch.numbers))
    elif options.types and not options.renames:
        raise NeedsOptionError("the structures state their elements, so types can only rename them")
    else:
        batch = options.renamed(batch)
    if (scale := options.scale()) != 1:
        batch = batch.replace(positions=batch.positions * scale, cells=batch.cells * scale)
    return with_cell(batch, options.cell, frames)
