"""The disk cache of replies and activations.

A cached result is a row of named tensors (its columns) under a key. The rows of one batch are
written together as a shard, which is a safetensors file named after its own checksum.

A general cache such as diskcache is not used, because it would load a whole entry where a caller
needs one layer of it, and because these files are a stored format that must stay readable.
"""

import json
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any
from weakref import WeakSet

import torch
import xxhash
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from interp.errors import InterpError

FORMAT_VERSION = 1
DEFAULT_CAP_GB = 20.0

_SHARD_NAME = re.compile(r"[0-9a-f]{32}\.safetensors")
_SECONDS_UNTIL_ABANDONED = 3600
_OTHER_WAYS = "set INTERP_CACHE to a folder on another disk, or run `interp cache prune`"

Row = Mapping[str, torch.Tensor]
"""One cached result, as tensors by column name. All have the same length, which may be 0."""


def cache_key(*parts: Any) -> str:
    """Hash JSON-like values into a key for the cache."""
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True, default=str).encode())


@dataclass(frozen=True)
class _RowLocation:
    shard: Path
    start: int
    stop: int


class MemoryStore:
    """A store that holds its rows in memory. It is used when the disk cache is turned off."""

    def __init__(self) -> None:
        self._rows: dict[str, Row] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._rows

    def refresh(self) -> None:
        """Do nothing, because no other process can add to this store."""

    def add(self, rows: Mapping[str, Row]) -> None:
        self._rows.update(rows)

    def read(self, keys: Sequence[str], column: str) -> list[torch.Tensor]:
        return [self._rows[key][column] for key in keys]


class DiskStore:
    """A folder of shards that hold one kind of result.

    Only the keys in `wanted` are looked up. A damaged shard is deleted, so that its rows are
    computed again.
    """

    def __init__(self, folder: Path, wanted: Iterable[str]) -> None:
        self._folder = folder
        self._locations: dict[str, _RowLocation] = {}
        self._wanted = set(wanted)
        self.refresh()
        _STORES_IN_USE.add(self)

    def refresh(self) -> None:
        """Find the rows that other processes have added."""
        for shard in sorted(set(filter(_is_shard, self._folder.glob("*"))) - self.shards):
            self._index(shard, self._wanted)

    def __contains__(self, key: str) -> bool:
        return key in self._locations

    @property
    def shards(self) -> set[Path]:
        return {location.shard for location in self._locations.values()}

    def add(self, rows: Mapping[str, Row]) -> None:
        """Write these rows as one new shard."""
        columns = list(next(iter(rows.values())))
        lengths = {key: len(row[columns[0]]) for key, row in rows.items()}
        content = serialise(
            {name: torch.cat([row[name] for row in rows.values()]) for name in columns},
            metadata={"format_version": str(FORMAT_VERSION), "rows": json.dumps(lengths)},
        )
        # The name is the checksum, so two runs that write at once cannot harm each other.
        shard = self._folder / f"{xxhash.xxh3_128_hexdigest(content)}.safetensors"
        staged = self._folder / f"{uuid.uuid4().hex}.partial"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            staged.write_bytes(content)
            staged.replace(shard)
        except OSError as error:
            with suppress(OSError):
                staged.unlink()
            raise InterpError(
                f"Cannot write to the cache in {self._folder}: {error.strerror}. "
                f"Finished work is kept. Free some space, {_OTHER_WAYS}."
            ) from error
        self._locations.update(_row_locations(shard, lengths))

    def read(self, keys: Sequence[str], column: str) -> list[torch.Tensor]:
        """Return one column of each row, in the order of `keys`."""
        locations = [self._locations[key] for key in keys]
        tensors = {}
        for shard in {location.shard for location in locations}:
            try:
                with safe_open(shard, "pt") as file:
                    tensors[shard] = file.get_tensor(column).clone()
            except (OSError, SafetensorError) as error:
                raise InterpError(
                    f"The cache shard {shard} was removed or changed during the run. "
                    "Run the same command again to recompute it."
                ) from error
        return [tensors[location.shard][location.start : location.stop] for location in locations]

    def _index(self, shard: Path, wanted: set[str]) -> None:
        """Note which wanted rows a shard holds, after verifying its checksum."""
        try:
            with safe_open(shard, "pt") as file:
                locations = _row_locations(shard, json.loads(file.metadata()["rows"]))
            new_rows = {key: locations[key] for key in wanted & locations.keys() if key not in self}
            if new_rows and xxhash.xxh3_128_hexdigest(shard.read_bytes()) != shard.stem:
                raise ValueError("wrong checksum")
        except OSError:
            # A shard that cannot be read at this moment may still be intact.
            return
        except (SafetensorError, ValueError, KeyError, TypeError, AttributeError):
            with suppress(OSError):
                shard.unlink()
            return
        self._locations.update(new_rows)
        if new_rows:
            with suppress(OSError):
                shard.touch()


TensorStore = MemoryStore | DiskStore

_STORES_IN_USE: WeakSet[DiskStore] = WeakSet()


@dataclass(frozen=True)
class Cache:
    """The whole cache: one store for each kind of result, under `folder`.

    If `folder` is None, results are held in memory. When the cache exceeds its cap, the shards that
    were used least recently are removed first.
    """

    folder: Path | None

    def store(self, kind: str, wanted: Iterable[str]) -> TensorStore:
        """Open the store for one kind of result, in order to read or add the `wanted` keys."""
        if self.folder is None:
            return MemoryStore()
        return DiskStore(self.folder / f"v{FORMAT_VERSION}" / kind, wanted)

    def size(self) -> int:
        return sum(stat.st_size for stat in self._stats().values())

    def reserve(self, size: int, *, to_shrink: str) -> None:
        """Make room for `size` more bytes, or refuse the work before it starts.

        `to_shrink` is the advice that the error gives on how to ask for less.
        """
        if self.folder is None or size == 0:
            return
        cap = cap_in_bytes()
        if size > cap:
            raise InterpError(
                f"This job would cache {size / 1e9:.2f} GB, above the cap of {cap / 1e9:.2f} GB. "
                f"Raise INTERP_CACHE_GB, or {to_shrink}."
            )
        self.prune(cap - size)
        existing = next(p for p in (self.folder, *self.folder.absolute().parents) if p.exists())
        free = shutil.disk_usage(existing).free
        if size > free:
            raise InterpError(
                f"This job would cache {size / 1e9:.2f} GB, and the disk of {self.folder} has "
                f"{free / 1e9:.2f} GB free. Free some space, {to_shrink}, {_OTHER_WAYS}."
            )

    def prune(self, keep: int) -> int:
        """Remove old shards until at most `keep` bytes remain, and return the bytes freed."""
        stats = self._stats()
        in_use = set().union(*(store.shards for store in _STORES_IN_USE))
        size = before = sum(stat.st_size for stat in stats.values())
        for path, stat in sorted(stats.items(), key=lambda entry: entry[1].st_mtime):
            if path.suffix == ".partial":
                remove = time.time() - stat.st_mtime > _SECONDS_UNTIL_ABANDONED
            else:
                remove = size > keep and path not in in_use
            if remove:
                path.unlink(missing_ok=True)
                size -= stat.st_size
        return before - size

    def _stats(self) -> dict[Path, os.stat_result]:
        stats = {}
        for path in self.folder.glob(f"v{FORMAT_VERSION}/*/*") if self.folder else ():
            if _is_shard(path) or path.suffix == ".partial":
                with suppress(FileNotFoundError):
                    stats[path] = path.stat()
        return stats


def cap_in_bytes() -> int:
    """The largest size that the cache may reach, as set by `INTERP_CACHE_GB`."""
    setting = os.environ.get("INTERP_CACHE_GB") or DEFAULT_CAP_GB
    with suppress(ValueError, OverflowError):
        if (cap := int(float(setting) * 1e9)) >= 0:
            return cap
    raise InterpError(f"INTERP_CACHE_GB is {setting!r}. Set it to a number, like 50.")


def serialise(tensors: dict[str, torch.Tensor], metadata: dict[str, str]) -> bytes:
    """The bytes of a safetensors file, which are always the same for the same content.

    safetensors writes metadata keys in a random order, so the header is written again in ours.
    """
    content = memoryview(save(tensors, metadata=metadata))
    size = int.from_bytes(content[:8], "little")
    header = json.loads(bytes(content[8 : 8 + size])) | {"__metadata__": metadata}
    ordered = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode()
    return b"".join([content[:8], ordered.ljust(size), content[8 + size :]])


def _is_shard(path: Path) -> bool:
    return _SHARD_NAME.fullmatch(path.name) is not None


def _row_locations(shard: Path, lengths: Mapping[str, int]) -> dict[str, _RowLocation]:
    stops = accumulate(lengths.values())
    return {
        key: _RowLocation(shard, stop - length, stop)
        for (key, length), stop in zip(lengths.items(), stops, strict=True)
    }
