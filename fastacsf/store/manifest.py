"""A folder's manifest: the runs that made it, and what each of their parts must be."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from ..errors import InputError
from .file import FORMAT_VERSION, Attributes
from .sealing import sealed

MANIFEST = "manifest.json"
PENDING = "manifest.next.json"
"""The manifest as it will be once an append has made all its parts."""

PART_NAME = re.compile(r"part-\d{6,}\.h5")

Json: TypeAlias = Any
Settings: TypeAlias = dict[str, Json]


def differences(before: Json, now: Json, place: str = "") -> Iterator[str]:
    """In words. A setting that is absent counts as None."""
    alike = isinstance(before, list) and isinstance(now, list) and len(before) == len(now)
    if isinstance(before, dict) and isinstance(now, dict):
        for key in before | now:
            yield from differences(before.get(key), now.get(key), f"{place} {key}".strip())
    elif alike and any(isinstance(item, dict) for item in before):
        for index, (old, new) in enumerate(zip(before, now, strict=True)):
            name = old.get("name", index) if isinstance(old, dict) else index
            yield from differences(old, new, f"{place} {name}")
    elif before != now:
        yield f"{place} was {json.dumps(before)[:200]} and is now {json.dumps(now)[:200]}"


def ranges_text(numbers: Iterable[int]) -> str:
    """`0-2,7`, as SLURM's --array takes it."""
    runs: list[list[int]] = []
    for number in sorted(set(numbers)):
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ",".join(f"{low}-{high}" if high > low else str(low) for low, high in runs)


class Run:
    """One job's parts. `settings` is all that they depend on, and `plan` has an entry for each.

    A part's index counts within its run. Its number, from `first` on, counts within the folder.
    """

    def __init__(self, folder: Path, settings: Settings, plan: list[Json], first: int = 0) -> None:
        self.folder, self.first = folder, first
        self.settings, self.plan = json.loads(json.dumps([settings, plan]))
        text = json.dumps([self.settings, self.plan], sort_keys=True)
        self._hash = hashlib.sha256(text.encode()).hexdigest()

    def __len__(self) -> int:
        return len(self.plan)

    def part_path(self, index: int) -> Path:
        return self.folder / f"part-{self.first + index:06}.h5"

    def stamp(self, index: int) -> Attributes:
        """The attributes that tie a part to its place in this run."""
        return {"run": self._hash, "part": self.first + index}

    def share(self, shard: int, shards: int) -> range:
        """The parts of one shard."""
        return range(shard * len(self) // shards, (shard + 1) * len(self) // shards)

    def missing(self) -> list[int]:
        present = parts_in(self.folder)
        return [index for index in range(len(self)) if self.part_path(index).name not in present]


def parts_in(folder: Path) -> set[str]:
    return {path.name for path in folder.glob("part-*.h5") if PART_NAME.fullmatch(path.name)}


def is_manifest(folder: Path) -> bool:
    """Whether the folder has a manifest that we wrote, as many other programs use that name."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        return False
    return isinstance(manifest, dict) and {"format_version", "settings", "plan"} <= set(manifest)


def read_runs(folder: Path, name: str = MANIFEST) -> list[Run]:
    try:
        manifest = json.loads((folder / name).read_bytes())
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(f"{folder}: its format version needs a newer fastacsf")
        runs: list[Run] = []
        for each in (manifest, *manifest.get("appended", ())):
            runs.append(
                Run(folder, dict(each["settings"]), list(each["plan"]), sum(map(len, runs)))
            )
    except FileNotFoundError:
        raise InputError(f"{folder}: there is no {name}, so this is no folder of parts") from None
    except (KeyError, TypeError, json.JSONDecodeError, UnicodeError) as error:
        raise InputError(f"{folder / name} is damaged, or not fastacsf's ({error!r})") from None
    return runs


def pending_run(folder: Path) -> Run | None:
    """The append that has begun but is not finished."""
    try:
        return read_runs(folder, PENDING)[-1]
    except InputError:
        if (folder / PENDING).exists():
            raise
        return None


def write_runs(runs: Sequence[Run], name: str) -> None:
    """Unless that file is there: shards that start together all try, and any one may win."""
    first, *appended = ({"settings": run.settings, "plan": run.plan} for run in runs)
    manifest = {"format_version": 1, **first}
    if appended:
        manifest |= {"format_version": 2, "appended": appended}
    path = runs[0].folder / name
    try:
        with sealed(path, overwrite=False) as draft, draft.writing():
            draft.path.write_text(json.dumps(manifest) + "\n")
    except InputError:
        if not path.exists():
            raise


def strays(runs: Sequence[Run]) -> list[Path]:
    """The files that are named as parts, but belong to no run."""
    folder = runs[0].folder
    everyone = [*runs, pending] if (pending := pending_run(folder)) else runs
    planned = {run.part_path(index).name for run in everyone for index in range(len(run))}
    return [folder / name for name in sorted(parts_in(folder) - planned)]


def check_complete(runs: Sequence[Run]) -> None:
    if foreign := strays(runs):
        raise InputError(f"{foreign[0]} is not a part of this run")
    for run in runs:
        if missing := run.missing():
            raise InputError(
                f"{run.folder} is incomplete: {len(missing)} of {len(run)} parts are missing, the "
                f"first being {run.part_path(missing[0]).name}. Run the same command again"
            )
