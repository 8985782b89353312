"""A bundle's graphs on ONNX Runtime, at exact shapes, reading and writing PyTorch's tensors in place."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
import torch
from torch import Tensor

from omnivoice_rt.runtime.backends.gathering import Gathered, GraphNetworks
from omnivoice_rt.runtime.backends.pytorch.graphs import GraphBackend
from omnivoice_rt.runtime.checkpoints.bundle import Bundle
from omnivoice_rt.runtime.checkpoints.manifest import graph_files
from omnivoice_rt.runtime.engine.limits import Limits
from omnivoice_rt.runtime.errors import EngineError

# Padded query-key pairs for each real row. At full size, that row's products cost as much as 1,900 pairs.
MOST_WASTED_PAIRS = 256
# Arithmetic on shapes is always left to the CPU, but these must not be.
_HEAVY = {"Attention", "Conv", "Gemm", "MatMul", "RMSNormalization", "RotaryEmbedding", "Sin", "Softmax"}
_ELEMENT_TYPES = {torch.float32: np.float32, torch.int32: np.int32}


class OnnxBackend(GraphBackend):
    name = "onnx"

    def _networks(self, limits: Limits) -> OnnxNetworks:
        return OnnxNetworks(self.checkpoint, self._format.device)


class OnnxNetworks(GraphNetworks):
    def __init__(self, bundle: Bundle, device: torch.device) -> None:
        self._hop = bundle.codec.hop
        self._backbone, self._decoder = (
            Session(bundle.folder / graph_files(graph)[0], device) for graph in ("backbone", "decoder")
        )

    def fits(self, lengths: Sequence[int]) -> bool:
        return sum(max(lengths) ** 2 - length**2 for length in lengths) <= MOST_WASTED_PAIRS * sum(lengths)

    def run(self, x: Tensor, positions: Tensor, lengths: Sequence[int], states: Tensor) -> None:
        self._backbone.run({"x": x, "positions": positions, **Gathered.of(lengths).tables(lengths)}, states)

    def decode(self, latents: Tensor, frames: Tensor | None) -> Tensor:
        length = torch.tensor([len(latents)], dtype=torch.int32) if frames is None else frames
        samples = latents.new_empty(len(latents) * self._hop)
        self._decoder.run({"latents": latents, "length": length}, samples)
        return samples


class Session:
    """One graph on the provider for `device`, and on the stream that is current here."""

    def __init__(self, path: Path, device: torch.device) -> None:
        self._device = device
        provider, settings = _provider(device)
        if provider not in ort.get_available_providers():
            raise EngineError(f"this onnxruntime has no {provider}; install onnxruntime-gpu in its place")
        try:
            self._session = ort.InferenceSession(
                path, _options(), [(provider, settings)], enable_fallback=False
            )
        except Exception as error:  # Its errors share no narrower class.
            raise EngineError(
                f"ONNX Runtime {ort.__version__} cannot load {path} ({error}); "
                "upgrade it, or export with --operators plain"
            ) from error
        # With a library missing, it only logs a warning and takes the CPU.
        if self._session.get_providers()[0] != provider:
            raise EngineError(
                f"ONNX Runtime could not start its {provider}; check its CUDA and cuDNN versions"
            )
        if stray := self._heavy_operators_outside(provider):
            raise EngineError(
                f"{provider} would leave {min(stray)} to the CPU; upgrade, or export with --operators plain"
            )
        self._output = self._session.get_outputs()[0].name

    def _heavy_operators_outside(self, provider: str) -> set[str]:
        # It can tell from 1.24 on, which has no build for Python 3.10.
        parts: Any = getattr(self._session, "get_provider_graph_assignment_info", list)()
        return _HEAVY & {
            node.op_type for part in parts if part.ep_name != provider for node in part.get_nodes()
        }

    def run(self, inputs: Mapping[str, Tensor], output: Tensor) -> None:
        binding = self._session.io_binding()
        held = {name: tensor.to(self._device).contiguous() for name, tensor in inputs.items()}
        for name, tensor in held.items():
            binding.bind_input(name, *_buffer(tensor))
        binding.bind_output(self._output, *_buffer(output))
        self._session.run_with_iobinding(binding)


def _buffer(tensor: Tensor) -> tuple[Any, ...]:
    device = tensor.device
    return (
        device.type,
        device.index or 0,
        _ELEMENT_TYPES[tensor.dtype],
        tuple(tensor.shape),
        tensor.data_ptr(),
    )


def _provider(device: torch.device) -> tuple[str, dict[str, str]]:
    if device.type == "cpu":
        return "CPUExecutionProvider", {}
    return "CUDAExecutionProvider", {
        "device_id": str(device.index),
        "user_compute_stream": str(torch.cuda.current_stream(device).cuda_stream),
        "use_tf32": "0",
        # The default times every algorithm again for each new length.
        "cudnn_conv_algo_search": "HEURISTIC",
        "arena_extend_strategy": "kSameAsRequested",
    }


def _options() -> ort.SessionOptions:
    options = ort.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = torch.get_num_threads()
    # It would plan and keep a block of memory for every shape that it meets.
    options.enable_mem_pattern = False
    # Between calls the cores are the sampler's.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    return options
