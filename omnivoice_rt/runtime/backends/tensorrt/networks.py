"""TensorRT engines, run on the current stream over fixed buffers, so that graphs can capture them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from omnivoice_rt.kernels.attention import Packing
from omnivoice_rt.runtime.backends.gathering import Gathered
from omnivoice_rt.runtime.backends.pytorch.graphs import GraphNetworks
from omnivoice_rt.runtime.backends.pytorch.transfer import upload
from omnivoice_rt.runtime.backends.tensorrt.engines import (
    EngineFiles,
    Profile,
    backbone_shapes,
    library,
    profiles,
)
from omnivoice_rt.runtime.checkpoints.bundle import Bundle
from omnivoice_rt.runtime.engine.limits import CODEC_WINDOWS
from omnivoice_rt.runtime.errors import EngineError


def current_stream() -> int:
    return torch.cuda.current_stream().cuda_stream


class Contexts:
    """An engine with a context for each profile. They run one at a time, so they share all their memory."""

    def __init__(
        self, engine: Any, shapes: Sequence[Profile], output: Mapping[str, Tensor], scratch: Tensor
    ) -> None:
        self._engine, self._held = engine, (output, scratch)
        self.inputs = {
            name: scratch.new_zeros(
                max(math.prod(profile[name]) for profile in shapes),
                dtype=torch.float32 if name in ("x", "latents") else torch.int32,
            )
            for name in shapes[0]
        }
        self._contexts = []
        for index, profile in enumerate(shapes):
            context = engine.create_execution_context(
                library()[0].ExecutionContextAllocationStrategy.USER_MANAGED
            )
            _require(context is not None, "create a context")
            _require(context.set_optimization_profile_async(index, current_stream()), "select a profile")
            context.set_device_memory(scratch.data_ptr(), len(scratch))
            for name, shape in profile.items():
                _require(context.set_input_shape(name, shape), f"take the shape of {name}")
            for name, buffer in {**self.inputs, **output}.items():
                _require(context.set_tensor_address(name, buffer.data_ptr()), f"take the address of {name}")
            self._contexts.append(context)
            # The first run after a change of shape does work that must not be captured.
            self.run(index)

    def run(self, index: int, **inputs: Tensor) -> None:
        """These overwrite the start of their buffers."""
        for name, values in inputs.items():
            self.inputs[name][: values.numel()].copy_(values.flatten())
        _require(self._contexts[index].execute_async_v3(current_stream()), "run an engine")


def _require(succeeded: bool, action: str) -> None:
    if not succeeded:
        raise EngineError(f"TensorRT could not {action}; see its messages")


class TensorRtNetworks(GraphNetworks):
    def __init__(self, bundle: Bundle, device: torch.device, max_rows: int) -> None:
        trt, logger = library()
        self._runtime, files, shapes = trt.Runtime(logger), EngineFiles(bundle), profiles(bundle, max_rows)
        backbone, decoder = (
            files.load(self._runtime, graph, shapes[graph]) for graph in ("backbone", "decoder")
        )
        self.shapes, self._hop = backbone_shapes(max_rows), bundle.codec.hop
        self.states = torch.zeros((max_rows, bundle.backbone.width), device=device)
        self._samples = torch.zeros(CODEC_WINDOWS[-1] * self._hop, device=device)
        size = max(backbone.device_memory_size_v2, decoder.device_memory_size_v2)
        scratch = torch.empty(size, dtype=torch.uint8, device=device)
        self._backbone = Contexts(backbone, shapes["backbone"], {"states": self.states}, scratch)
        self._decoder = Contexts(decoder, shapes["decoder"], {"samples": self._samples}, scratch)

    def fits(self, lengths: Sequence[int]) -> bool:
        # The last shape is slow, so it is left to the long sequences that need it.
        return any(shape.holds(lengths) for shape in self.shapes[:-1])

    def select(self, lengths: Sequence[int], shape: Gathered | None = None) -> Gathered:
        """Upload these sequences' tables for `shape`, or for the smallest that holds them."""
        shape = shape or next(shape for shape in self.shapes if shape.holds(lengths))
        for name, table in shape.tables(lengths).items():
            upload(torch.from_numpy(table.flatten()), self._backbone.inputs[name])
        return shape

    def run(self, x: Tensor, positions: Tensor, lengths: Sequence[int], states: Tensor) -> None:
        self._backbone.run(self.shapes.index(self.select(lengths)), x=x, positions=positions)
        states.copy_(self.states[: len(x)])

    def rerun(self, lengths: Sequence[int], shape: Gathered) -> None:
        """The last call's rows again, padded to `shape`."""
        self._backbone.run(self.shapes.index(self.select(lengths, shape)))

    def backbone(self, x: Tensor, positions: Tensor, packing: Packing) -> Tensor:
        if packing.spans:
            return super().backbone(x, positions, packing)
        # A captured pass: its rows name its shape, and the runner has selected its tables.
        self._backbone.run([shape.rows for shape in self.shapes].index(len(x)), x=x, positions=positions)
        return self.states[: len(x)]

    def decode(self, latents: Tensor, frames: Tensor | None) -> Tensor:
        index = next(index for index, window in enumerate(CODEC_WINDOWS) if window >= len(latents))
        length = latents.new_full((1,), len(latents), dtype=torch.int32) if frames is None else frames
        self._decoder.run(index, latents=latents, length=length)
        return self._samples[: len(latents) * self._hop].clone()
