"""Fitting an engine to the cores and the memory that it may use."""

from __future__ import annotations

import contextlib
import math
import os
from functools import partial
from pathlib import Path

import torch

from omnivoice_rt.runtime.checkpoints.checkpoint import Checkpoint
from omnivoice_rt.runtime.checkpoints.shapes import backbone_shapes, decoder_shapes
from omnivoice_rt.runtime.engine.limits import BUCKETS, CODEC_WINDOWS, MOST_ROWS, Limits
from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.runtime.model.placement import Placement

_GIB = 1 << 30
# A CPU's products are at their peak well before this, so a larger pass would only keep newcomers waiting.
_CPU_BATCH_ROWS = 1024
_FEWEST_ROWS = 512


def cpu_quota(root: Path = Path("/sys/fs/cgroup")) -> float:
    """The cores' worth of time that a container allows (cgroup v2 or v1); infinite if there is no limit."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError):
            quota, period = " ".join((root / name).read_text() for name in names).split()
            return math.inf if quota in ("max", "-1") else int(quota) / int(period)
    return math.inf


def use_available_cores() -> None:
    """PyTorch counts the host's cores; more threads than may really run would stall at every barrier."""
    if "OMP_NUM_THREADS" not in os.environ:
        allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else math.inf
        torch.set_num_threads(max(1, int(min(torch.get_num_threads(), allowed, cpu_quota()))))


def _decodes_in_pieces(placement: Placement, backend: str) -> bool:
    return backend == "torch" and placement.tuned_for_cpu


def codec_window(placement: Placement, backend: str) -> int:
    """The most frames to decode in one call."""
    if _decodes_in_pieces(placement, backend):
        return MOST_ROWS
    # int8 on a CPU is chosen for its size, so it gives up a little speed for that.
    return CODEC_WINDOWS[0 if placement.device.type == "cpu" and placement.precision == "int8" else -1]


def memory_needed(checkpoint: Checkpoint, placement: Placement, rows: int, backend: str = "torch") -> float:
    """An estimate, in GiB, of all the tensors of an engine of this many rows, the prefix cache included."""
    config, codec = checkpoint.backbone, checkpoint.codec
    # ONNX Runtime's CPU provider computes fp16 graphs in float32.
    size = 4 if backend == "onnx" and placement.device.type == "cpu" else placement.dtype.itemsize
    limits, shapes = Limits(rows), backbone_shapes(config)
    layers = sum(math.prod(shape) for name, shape in shapes.items() if ".layers." in name)
    decoder = sum(map(math.prod, decoder_shapes(codec, config.codebooks).values()))
    tables = config.codebooks * config.audio_vocab * (2 * config.width + codec.latent_width)
    stores = 4 * limits.grid_rows * config.width
    one_pass = rows * (4 * (config.width + config.qkv_width) + size * 2 * config.mlp_width)
    one_pass += 4 * min(rows, 1024) * config.codebooks * config.audio_vocab
    # In pieces, the decoder needs about the smallest window's room, and Winograd's weights are larger.
    in_pieces = _decodes_in_pieces(placement, backend)
    frames, decoder_size = (CODEC_WINDOWS[0], 6) if in_pieces else (codec_window(placement, backend), size)
    # The widest of the decoder's activations is its last; a skip, a sum and three operands are live.
    one_window = frames * codec.hop * (codec.decoder_width >> len(codec.strides)) * (8 + 3 * size)
    float_size = 2 if backend == "torch" and placement.uses_fbgemm else size
    # With int8, the outlier channels add a twentieth.
    layer_size = 1.05 if placement.precision == "int8" else float_size
    weights = layer_size * layers + decoder_size * decoder + 4 * tables
    if backend == "torch":
        stores += size * limits.cache_rows * config.layers * 2 * config.kv_heads * config.head_dim
        return (weights + stores + max(one_pass, one_window)) / _GIB
    # A graph may hold attention's scores whole, before and after the softmax. TensorRT pads two sequences.
    scores = (4 + size) * config.heads * rows**2 * (2 if backend == "tensorrt" else 1)
    return (weights + stores + one_pass + scores + one_window) / _GIB


def limits_for(
    checkpoint: Checkpoint, placement: Placement, max_memory: float | None, backend: str = "torch"
) -> Limits:
    rows = MOST_ROWS
    if max_memory is not None:
        needed = partial(memory_needed, checkpoint, placement, backend=backend)
        fitting = [rows for rows in BUCKETS if needed(rows) <= max_memory]
        if (rows := max(fitting, default=0)) < _FEWEST_ROWS:
            least = math.ceil(100 * needed(_FEWEST_ROWS)) / 100
            raise InvalidRequest(
                "max_memory", f"this model needs at least {least} GiB in {placement.precision}"
            )
    return Limits(rows, rows if placement.device.type == "cuda" else min(rows, _CPU_BATCH_ROWS))
