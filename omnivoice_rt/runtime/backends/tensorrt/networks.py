"""TensorRT engines, run on the current stream over fixed buffers, so that graphs can capture them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from omnivoice_rt.kernels.attention import Packing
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


class TensorRtNetworks:
    def __init__(self, bundle: Bundle, device: torch.device, max_rows: int) -> None:
        trt, logger = library()
        self._runtime, files, shapes = trt.Runtime(logger), EngineFiles(bundle), profiles(bundle, max_rows)
        backbone, decoder = (
            files.load(self._runtime, graph, shapes[graph]) for graph in ("backbone", "decoder")
        )
        self.shapes, self._hop = {shape.rows: shape for shape in backbone_shapes(max_rows)}, bundle.codec.hop
        self.states = torch.zeros((max_rows, bundle.backbone.width), device=device)
        self._samples = torch.zeros(CODEC_WINDOWS[-1] * self._hop, device=device)
        size = max(backbone.device_memory_size_v2, decoder.device_memory_size_v2)
        scratch = torch.empty(size, dtype=torch.uint8, device=device)
        self._backbone = Contexts(backbone, shapes["backbone"], {"states": self.states}, scratch)
        self._decoder = Contexts(decoder, shapes["decoder"], {"samples": self._samples}, scratch)

    def select(self, lengths: Sequence[int], rows: int) -> None:
        """Upload these sequences' tables for the profile of so many rows."""
        for name, table in self.shapes[rows].tables(lengths).items():
            upload(torch.from_numpy(table.flatten()), self._backbone.inputs[name])

    def backbone(self, x: Tensor, positions: Tensor, packing: Packing) -> Tensor:
        if packing.spans:  # A captured pass has none, so its runner selects.
            self.select([span.rows for span in packing.spans], len(x))
        self._backbone.run(list(self.shapes).index(len(x)), x=x, positions=positions)
        return self.states[: len(x)]

    def decode(self, latents: Tensor, frames: Tensor | None) -> Tensor:
        index = next(index for index, window in enumerate(CODEC_WINDOWS) if window >= len(latents))
        length = latents.new_full((1,), len(latents), dtype=torch.int32) if frames is None else frames
        self._decoder.run(index, latents=latents, length=length)
        return self._samples[: len(latents) * self._hop].clone()
