"""Where the networks run and in what precision, and the form that their weights take there."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from omnivoice_rt.kernels.cpu import host_memory, processor
from omnivoice_rt.kernels.cpu.filters import Filters, prepared_filters
from omnivoice_rt.kernels.launch import HAS_TRITON
from omnivoice_rt.kernels.linear import BlockedWeight, FbgemmWeight, OneDnnWeight, Weight
from omnivoice_rt.kernels.tiles import TileTable, tiles_for
from omnivoice_rt.runtime.errors import CheckpointError, InvalidRequest

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
PRECISIONS = (*DTYPES, "int8")


@dataclass(frozen=True)
class Placement:
    device: torch.device
    precision: str
    tiles: TileTable | None = None
    """Set where the Triton kernels run; otherwise their twins do."""
    pack: bool = True
    """Whether a CPU's weights may leave the plain layout."""

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> Placement:
        where = _device(device)
        if precision == "auto":
            precision = _default_precision(where)
        if precision not in PRECISIONS:
            raise InvalidRequest("precision", f"must be auto or one of {', '.join(PRECISIONS)}")
        if where.type == "cpu" or precision == "int8":
            return cls(where, precision)
        capability = torch.cuda.get_device_capability(where)
        wanted = HAS_TRITON and os.environ.get("OMNIVOICE_TRITON") != "0"
        kernels_fit = torch.version.hip is None and capability >= (8, 0)
        return cls(
            where, precision, tiles_for(capability, DTYPES[precision]) if wanted and kernels_fit else None
        )

    @property
    def dtype(self) -> torch.dtype:
        """The type of the activations that products take, and of all weights but FBGEMM's and int8's."""
        if self.precision == "int8":
            return Placement(self.device, _default_precision(self.device)).dtype
        return torch.float32 if self.uses_fbgemm else DTYPES[self.precision]

    @property
    def tuned_for_cpu(self) -> bool:
        return self.pack and self.device.type == "cpu" and not self.tiles

    @property
    def uses_fbgemm(self) -> bool:
        return self.tuned_for_cpu and self.precision == "fp16" and processor.has_fbgemm()

    @property
    def uses_onednn(self) -> bool:
        return self.tuned_for_cpu and processor.onednn_takes(self.dtype)

    def return_free_memory(self) -> None:
        """Between phases whose tensors differ in size, since glibc keeps the holes that each leaves."""
        if self.tuned_for_cpu:
            host_memory.trim_heap()

    def in_precision(self, precision: str) -> Placement:
        return replace(self, precision=precision)

    # These always copy: a view would keep the checkpoint's file mapped, or change with a reused buffer.

    def float32(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.device, torch.float32, copy=True)

    def operand(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.device, self.dtype, copy=True, memory_format=torch.contiguous_format)

    def weight(self, matrix: Tensor) -> Weight:
        """A product's [outputs, inputs]. For FBGEMM, `matrix` must be float32 and is overwritten."""
        if self.uses_fbgemm:
            return FbgemmWeight(_within_fp16(matrix))
        if self.tuned_for_cpu and self.dtype == torch.float32 and processor.mkl_beats_onednn():
            return BlockedWeight(self.operand(matrix))
        return OneDnnWeight(matrix.to(self.dtype)) if self.uses_onednn else self.operand(matrix)

    def weights(self, stacked: Tensor) -> Tensor | Sequence[Weight]:
        """Matrices that share an input. The kernels take them as one tensor."""
        return self.operand(stacked) if self.tiles else [self.weight(matrix) for matrix in stacked]

    def filters(self, weight: Tensor) -> Tensor | Filters:
        """A convolution's float32 [out channels, taps, in channels]."""
        return prepared_filters(weight) if self.tuned_for_cpu else self.operand(weight)


class _StrictFloat32:
    """cuDNN rounds float32 operands to TF32 unless told not to.

    The flag is the whole process's, so it is put back only when the last thread has left.
    """

    def __init__(self) -> None:
        self._lock, self._inside, self._before = threading.Lock(), 0, True

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._before, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                torch.backends.cudnn.allow_tf32 = self._before


strict_float32 = _StrictFloat32()


def _default_precision(device: torch.device) -> str:
    if device.type == "cuda":
        return "fp16"
    return "bf16" if processor.has_native_bf16() else "fp16" if processor.has_fbgemm() else "fp32"


def _within_fp16(matrix: Tensor) -> Tensor:
    """FBGEMM would clamp what is not, NaN included, and the result would pass for speech."""
    if not torch.stack(matrix.aminmax()).half().isfinite().all():
        raise CheckpointError(
            "a weight is not finite in fp16: the checkpoint is damaged, or needs the range of bf16 or fp32"
        )
    return matrix


def _device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = str(name).partition(":")
    if name == "cpu":
        return torch.device("cpu")
    if kind != "cuda" or (index and not index.isdecimal()):
        raise InvalidRequest("device", "must be auto, cpu, cuda or cuda:N")
    if int(index or 0) >= (count := torch.cuda.device_count()):
        raise InvalidRequest("device", f"{name} was asked for, but PyTorch sees {count} CUDA devices")
    return torch.device("cuda", int(index) if index else torch.cuda.current_device())
