"""A bounded sample of a stream of structures."""

from collections.abc import Iterable

from .structures import Structures


def even_sample(batches: Iterable[Structures], atoms: int) -> Structures:
    """Every 2ⁿ-th structure, for the smallest n that leaves at most so many atoms, or just one."""
    sample, seen, step = None, 0, 1
    for batch in batches:
        chosen, seen = batch[-seen % step :: step], seen + len(batch)
        sample = chosen if sample is None else Structures.concatenate([sample, chosen])
        while len(sample.numbers) > atoms and len(sample) > 1:
            sample, step = sample[::2], 2 * step
    return Structures.concatenate([]) if sample is None else sample
