"""Reading a checkpoint's JSON and safetensors files, with errors that name the file and the tensor."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from safetensors import SafetensorError, safe_open
from torch import Tensor

from omnivoice_rt.runtime.checkpoints.shapes import Shapes
from omnivoice_rt.runtime.errors import CheckpointError

T = TypeVar("T")
_FLOATS = ("F64", "F32", "F16", "BF16")


def read_json(path: Path, parse: Callable[[Any], T]) -> T:
    try:
        return parse(json.loads(path.read_bytes()))
    except OSError as error:
        raise CheckpointError(f"{path}: {error.strerror}") from error
    except KeyError as error:
        raise CheckpointError(f"{path}: the entry {error} is missing") from error
    except (ValueError, TypeError, AttributeError) as error:
        raise CheckpointError(f"{path}: {error}") from error


class TensorFiles(Mapping[str, Tensor]):
    """The tensors of one safetensors file, or of the shards that its index lists.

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
        for shard in self.paths:
            with _open(shard) as file:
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

    def __getitem__(self, name: str) -> Tensor:
        with _open(self._entries[name][0]) as file:
            return file.get_tensor(name)

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


def _open(path: Path) -> Any:
    if not path.is_file():
        raise CheckpointError(f"{path}: no such file")
    try:
        return safe_open(path, "pt")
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
