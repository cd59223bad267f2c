"""The rows that a command works on: feature files, or structure files and a descriptor."""

from collections.abc import Sequence

import click

from ..data.rows import Rows
from ..errors import InputError
from ..pipeline.own_inputs import Inherited, is_output
from ..readers.front import gathered
from ..store.dataset import Dataset
from .descriptors import DESCRIPTOR, descriptor_without_dtype, take_descriptor
from .options import Given, group, refuse, take, typed
from .reading import READING, read_usable, reading

row_options = group(
    descriptor_without_dtype,
    click.option("--keep", metavar="energy,gap", help="Labels to read from structure files."),
    reading,
)


def centers_by(rule: list[str] | str | None) -> list[str] | None:
    """The centres that new rows need, to be compared with stored ones."""
    if isinstance(rule, str):
        raise InputError("the stored rows' centres came from a function, so featurize all with it")
    return rule


def take_rows(options: Given, *inputs: str | Sequence[str], verify: bool = True) -> list[Rows]:
    """One collection for each path or list of paths, all with one descriptor.

    Feature files are opened, and checked against their checksums. The rows of structure files are
    computed on demand, by the descriptor of the options, or else by that of the feature files
    and at their centres. Beside structure files, `--frames` leaves a feature file whole.
    """
    groups = [[each] if isinstance(each, str) else list(each) for each in inputs]
    stored = [paths for paths in groups if all(map(is_output, paths))]
    keep, own = options.pop("keep"), take(options, *DESCRIPTOR, *READING)
    if typed(DESCRIPTOR) or (typed(["frames"]) and len(stored) == len(groups)):
        recomputed = groups
    else:
        recomputed = [paths for paths in groups if paths not in stored]
    if recomputed:
        inherited = Inherited.of([path for paths in stored for path in paths])
        acsf = take_descriptor(own, [path for paths in recomputed for path in paths], inherited)
    else:
        refuse([*READING, "keep"], "for feature files, whose rows are already made")

    opened = {tuple(paths): Dataset(paths) for paths in stored if not typed(DESCRIPTOR)}
    for paths, data in opened.items():
        if list(paths) not in recomputed and verify:
            data.verify()
        elif list(paths) in recomputed and data.pooling:
            refuse(["frames"], "for pooled rows; featurize those frames")
    rule = next((data.center_rule for data in opened.values() if data.center_rule), None)
    centers = centers_by(rule) if recomputed else None

    def rows_of(paths: list[str]) -> Rows:
        if paths not in recomputed:
            return opened[tuple(paths)]
        labels = Inherited.of(paths).labels if keep is None else keep
        is_whole = paths in stored and len(stored) < len(groups)
        settings = options | own | ({"frames": None} if is_whole else {})
        structures = gathered(read_usable(paths, labels, settings, acsf))
        return acsf.lazy(structures, centers, options.get("threads"))

    return list(map(rows_of, groups))
