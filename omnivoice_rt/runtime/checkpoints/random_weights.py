"""Random tensors that behave like trained ones: nothing is left at zero or one, where it would hide a bug."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterator, Mapping
from functools import cache

import numpy as np
import torch
from torch import Tensor

from omnivoice_rt.runtime.checkpoints.shapes import Shapes

_POOL = 1 << 22
OUTLIER_CHANNELS = [3, 17]
OUTLIER = 3000.0


@cache
def _pool() -> Tensor:
    return torch.from_numpy(np.random.default_rng(0).standard_normal(_POOL, dtype=np.float32))


def _normal(name: str, shape: tuple[int, ...]) -> Tensor:
    """Rows are overlapping windows on one pool, so even the 600 MB text table is a free view."""
    rows, width = shape[0], math.prod(shape[1:])
    start = zlib.crc32(name.encode()) % (_POOL // 4)
    step = min(width, (_POOL - start - width) // rows)
    return _pool().as_strided((rows, width), (step, 1), start).view(shape)


class RandomWeights(Mapping[str, Tensor]):
    """The same values for the same name and shape, made when they are read.

    `outliers` plants what breaks half precision in the real model: residual channels in the
    thousands, a final state that is mostly a constant, and Snake alphas near 1e-6.
    """

    def __init__(self, shapes: Shapes, outliers: bool = False) -> None:
        self._shapes, self._outliers = shapes, outliers

    def __getitem__(self, name: str) -> Tensor:
        tensor = _ordinary(name, _normal(name, self._shapes[name]))
        return _with_outliers(name, tensor.clone()) if self._outliers else tensor

    def __iter__(self) -> Iterator[str]:
        return iter(self._shapes)

    def __len__(self) -> int:
        return len(self._shapes)


def _ordinary(name: str, normal: Tensor) -> Tensor:
    if name.endswith(("embed_tokens.weight", "codebook.embed")):
        return normal
    if name.endswith("bias"):
        return 0.05 * normal
    if name.endswith("alpha") or normal.ndim == 1:
        return (0.2 * normal).exp()
    fan_in = 2 * len(normal) if "conv_t1" in name else normal[0].numel()
    gains = {"audio_embeddings": 0.35 * math.sqrt(fan_in), "audio_heads": 1.5, "q_proj": 2}
    gains |= {"project_out": 0.35, "conv_t1": 0.7, "acoustic_decoder.conv2": 0.1, "conv2": 0.3}
    return normal * (next((gain for part, gain in gains.items() if part in name), 1) / math.sqrt(fan_in))


def _with_outliers(name: str, tensor: Tensor) -> Tensor:
    if name.endswith("alpha"):
        tensor[:, 0] *= 1e-6
    elif name in ("llm.embed_tokens.weight", "audio_embeddings.weight"):
        tensor[:, OUTLIER_CHANNELS] += OUTLIER if name.startswith("llm") else OUTLIER / 8
    elif name.endswith(("o_proj.weight", "down_proj.weight")):
        # Outliers pin the norm, so nothing checks the other channels' growth through a full-size stack.
        tensor *= min(1, 96 / len(tensor))
    elif name.endswith("layernorm.weight") or name == "llm.norm.weight":
        # The outliers make up the norm, so the other channels' gains grow to match, as trained ones do.
        planted = tensor[OUTLIER_CHANNELS] * (4 if name == "llm.norm.weight" else 0.1)
        tensor *= OUTLIER * math.sqrt(len(OUTLIER_CHANNELS) / len(tensor))
        tensor[OUTLIER_CHANNELS] = planted
    return tensor
