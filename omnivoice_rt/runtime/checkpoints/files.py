"""Reading a checkpoint's JSON and safetensors files, with errors that name the file and the tensor."""

from __future__ import annotations

import json
import math
import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from omnivoice_rt.kernels.tables import Array
from omnivoice_rt.runtime.checkpoints.shapes import Shapes
from omnivoice_rt.runtime.errors import CheckpointError

T = TypeVar("T")
_FLOATS = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}


def read_json(path: Path, parse: Callable[[Any], T]) -> T:
    try:
        return parse(json.loads(path.read_bytes()))
    except OSError as error:
        raise CheckpointError(f"{path}: {error.strerror}") from error
    except KeyError as error:
        raise CheckpointError(f"{path}: the entry {error} is missing") from error
    except (ValueError, TypeError, AttributeError) as error:
        raise CheckpointError(f"{path}: {error}") from error


class TensorFiles(Mapping[str, Array]):
    """The tensors of one safetensors file, or of the shards that its index lists. Only indexing needs torch.

    Each read maps the file anew, so its pages leave resident memory as soon as the tensor is dropped.
    """

    def __init__(self, path: Path) -> None:
        index = path.with_name(f"{path.name}.index.json")
        if index.exists() and not path.exists():
            self.source = index
            shards = read_json(index, lambda content: sorted(set(content["weight_map"].values())))
            self.paths = [path.with_name(Path(shard).name) for shard in shards]
        else:
            self.source, self.paths = path, [path]
        self._entries: dict[str, tuple[Path, tuple[int, ...], str]] = {}
        self.require_unchanged = Stamps(self.paths).require_unchanged
        for shard in self.paths:
            with _open(shard, "numpy") as file:
                for name in file.keys():  # noqa: SIM118
                    entry = file.get_slice(name)
                    self._entries[name] = shard, tuple(entry.get_shape()), entry.get_dtype()

    def require(self, shapes: Shapes) -> TensorFiles:
        for name, shape in shapes.items():
            if name not in self._entries:
                raise CheckpointError(f"{self.source}: the tensor {name} is missing")
            path, found, dtype = self._entries[name]
            if found != shape:
                raise CheckpointError(f"{path}: {name} is {list(found)}, but the config needs {list(shape)}")
            if dtype not in _FLOATS:
                raise CheckpointError(f"{path}: {name} is {dtype}; quantized checkpoints are not supported")
        return self

    def __getitem__(self, name: str) -> Array:
        self.require_unchanged()
        with _open(self._entries[name][0], "pt") as file:
            return file.get_tensor(name)

    def rows(self, name: str) -> StoredRows:
        self.require_unchanged()
        return StoredRows(self._entries[name][0], name)

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


class Stamps:
    """Remembers the size and time of some files."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._stamps = {path: _stamp(path) for path in paths}

    def require_unchanged(self) -> None:
        for path, stamp in self._stamps.items():
            _require_stamp(path, stamp, path)


class HeldFile:
    """Held open, so that renaming another over it or deleting it changes nothing."""

    def __init__(self, path: Path) -> None:
        self._path, self._file = path, path.open("rb", buffering=0)
        weakref.finalize(self, self._file.close)
        self._stamp = _stamp(self._file.fileno())

    def require_unchanged(self) -> None:
        _require_stamp(self._file.fileno(), self._stamp, self._path)


class StoredRows(HeldFile):
    """A matrix that stays in its file. A mapping of it would change with the file, or die of SIGBUS."""

    def __init__(self, path: Path, name: str) -> None:
        super().__init__(path)
        length = int.from_bytes(self._file.read(8), "little")
        entry = json.loads(self._file.read(length))[name]
        self.offset, self._width = 8 + length + entry["data_offsets"][0], entry["shape"][1]
        self._type = np.dtype(_FLOATS[entry["dtype"]])

    def __call__(self, indices: Sequence[int]) -> NDArray[np.float32]:
        rows = np.zeros((len(indices), self._width), self._type)
        for index, row in zip(indices, rows, strict=True):
            self._file.seek(self.offset + index * row.nbytes)
            self._file.readinto(row.data)
        self.require_unchanged()
        # bf16 is the upper half of a float32.
        return (rows.astype("<u4") << 16).view("<f4") if self._type.kind == "u" else rows.astype(np.float32)


def _stamp(file: Path | int) -> tuple[int, int] | None:
    try:
        status = os.stat(file)  # noqa: PTH116
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def _require_stamp(file: Path | int, stamp: tuple[int, int] | None, path: Path) -> None:
    if _stamp(file) != stamp:
        raise CheckpointError(f"{path} has changed since the model was opened; load the model again")


def _open(path: Path, framework: str) -> Any:
    if not path.is_file():
        raise CheckpointError(f"{path}: no such file")
    try:
        return safe_open(path, framework)
    except (SafetensorError, OSError) as error:
        raise CheckpointError(f"{path}: {_damage(path) or error}; fetch or copy it again") from error


def _damage(path: Path) -> str | None:
    """Where a file was cut off, if that is what is wrong with it."""
    size = path.stat().st_size
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        if 8 + length > size:
            return "the file is cut off in its header, or is not safetensors (a Git LFS pointer, perhaps)"
        try:
            header = json.loads(file.read(length))
            ends = {
                name: entry["data_offsets"][1] for name, entry in header.items() if name != "__metadata__"
            }
        except (ValueError, LookupError, TypeError, AttributeError):
            return None
    end, name = min(
        ((end, name) for name, end in ends.items() if 8 + length + end > size), default=(math.inf, "")
    )
    return f"the file is cut off at {size:,} bytes, inside the tensor {name}" if end < math.inf else None
