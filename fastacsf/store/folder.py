"""A folder of sealed parts, with the manifest that says what they must be."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import h5py

from ..errors import InputError
from .layout import FORMAT_VERSION, open_file
from .sealing import clear_drafts, sealed

MANIFEST = "manifest.json"
_PART = re.compile(r"part-\d{6,}\.h5")


def _differences(before: Any, now: Any, place: str) -> Iterator[str]:
    alike = isinstance(before, list) and isinstance(now, list) and len(before) == len(now)
    if isinstance(before, dict) and isinstance(now, dict):
        for key in before | now:
            yield from _differences(before.get(key), now.get(key), f"{place} {key}".strip())
    elif alike and any(isinstance(item, dict) for item in before):
        for index, (old, new) in enumerate(zip(before, now, strict=True)):
            name = old.get("name", index) if isinstance(old, dict) else index
            yield from _differences(old, new, f"{place} {name}")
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


class Folder:
    """`settings` is everything that the result depends on, and `plan` has an entry per part."""

    def __init__(self, path: Path, settings: dict[str, Any], plan: list[Any]) -> None:
        self.path, self.settings, self.plan = path, settings, plan
        self.run = hashlib.sha256(json.dumps([settings, plan], sort_keys=True).encode()).hexdigest()

    @classmethod
    def open(cls, path: Path) -> "Folder":
        try:
            manifest = json.loads((path / MANIFEST).read_bytes())
            if manifest["format_version"] > FORMAT_VERSION:
                raise InputError(f"{path}: its format version needs a newer fastacsf")
            return cls(path, dict(manifest["settings"]), list(manifest["plan"]))
        except FileNotFoundError:
            raise InputError(
                f"{path}: there is no {MANIFEST}, so this is no folder of parts"
            ) from None
        except (KeyError, TypeError, json.JSONDecodeError, UnicodeError) as error:
            raise InputError(f"{path / MANIFEST} is damaged ({error!r})") from None

    @classmethod
    def start(cls, path: Path, settings: dict[str, Any], plan: Any, overwrite: bool) -> "Folder":
        """Resume the run that is there, or begin one with the parts that `plan()` lists."""
        path.mkdir(parents=True, exist_ok=True)
        settings = json.loads(json.dumps(settings))
        parts = [path / name for name in os.listdir(path) if _PART.fullmatch(name)]  # noqa: PTH208
        if overwrite:
            for file in (*parts, path / MANIFEST):
                file.unlink(missing_ok=True)
        if not (path / MANIFEST).exists():
            if parts and not overwrite:
                raise InputError(f"{path} holds parts but no {MANIFEST}; clear it with --overwrite")
            manifest = {"format_version": FORMAT_VERSION, "settings": settings, "plan": plan()}
            # Shards that start together each write the same manifest, and may clear each other's.
            try:
                with sealed(path / MANIFEST, overwrite=False) as draft, draft.writing():
                    draft.path.write_text(json.dumps(manifest) + "\n")
            except (InputError, FileNotFoundError):
                if not (path / MANIFEST).exists():
                    raise
        clear_drafts(path, {MANIFEST})
        folder = cls.open(path)
        for difference in _differences(folder.settings, settings, ""):
            raise InputError(
                f"{path} belongs to another run: {difference}. "
                "Restore that, choose another folder, or start again with --overwrite"
            )
        return folder

    def __len__(self) -> int:
        return len(self.plan)

    def part_path(self, index: int) -> Path:
        return self.path / f"part-{index:06}.h5"

    def stamp(self, index: int) -> dict[str, Any]:
        """The attributes that tie a part to its place in this run."""
        return {"run": self.run, "part": index}

    def open_part(self, index: int) -> h5py.File:
        file = open_file(self.part_path(index))
        if any(file.attrs.get(name) != value for name, value in self.stamp(index).items()):
            file.close()
            raise InputError(f"{self.part_path(index)} belongs to another run or another place")
        return file

    def share(self, shard: int, shards: int) -> range:
        """The parts of one shard."""
        return range(shard * len(self) // shards, (shard + 1) * len(self) // shards)

    def unfinished(self, indices: range) -> list[int]:
        """Those of the parts that are missing or do not open. Clears their leftover drafts."""
        clear_drafts(self.path, {self.part_path(index).name for index in indices})
        todo = []
        for index in indices:
            try:
                self.open_part(index).close()
            except InputError:
                todo.append(index)
        return todo

    def survey(self) -> tuple[list[int], list[str]]:
        """The parts that are missing, and the names of parts that the plan does not have."""
        names = {self.part_path(index).name: index for index in range(len(self))}
        present = {name for name in os.listdir(self.path) if _PART.fullmatch(name)}  # noqa: PTH208
        return [i for name, i in names.items() if name not in present], sorted(present - set(names))

    def check_complete(self) -> None:
        missing, foreign = self.survey()
        if foreign:
            raise InputError(f"{self.path / foreign[0]} is not a part of this run")
        if missing:
            raise InputError(
                f"{self.path} is incomplete: {len(missing)} of {len(self)} parts are missing, the "
                f"first being {self.part_path(missing[0]).name}. Run the same command again"
            )
