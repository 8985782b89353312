"""The bidirectional Qwen3 backbone, for inference only, over packed rows."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from omnivoice_rt.kernels.product import Weight
from omnivoice_rt.kernels.qk_norm_rope import Rotation, qk_norm_rope
from omnivoice_rt.kernels.residual_norm import add_product, open_residual
from omnivoice_rt.kernels.swiglu import swiglu
from omnivoice_rt.runtime.checkpoints.config import BackboneConfig
from omnivoice_rt.runtime.model.formats import WeightFormat

Attend = Callable[[Tensor, int], Tensor]
"""([rows, Q | K | V heads, head_dim], layer) -> [rows, heads * head_dim]"""


@dataclass(frozen=True)
class Layer:
    """One block's weights, with each RMSNorm's gain multiplied into the product that follows it."""

    qkv: Weight
    qk_gain: Tensor
    out: Weight
    gate_up: Weight | Sequence[Weight]
    down: Weight


def head_gains(config: BackboneConfig, weights: Mapping[str, Tensor], layer: int) -> Tensor:
    """[Q | K heads, head_dim]"""
    query, key = (weights[f"llm.layers.{layer}.self_attn.{part}_norm.weight"] for part in "qk")
    return torch.stack([query] * config.heads + [key] * config.kv_heads)


def load_layers(
    config: BackboneConfig, weights: Mapping[str, Tensor], format: WeightFormat, indices: range
) -> Iterator[Layer]:
    # Every matrix is put together here. Temporaries would leave 400 MB of holes between the weights.
    scratch = torch.empty(max(config.qkv_width, 2 * config.mlp_width) * config.width, device=format.device)

    def read(name: str) -> Tensor:
        return weights[f"llm.layers.{index}.{name}.weight"]

    def stacked(*names: str, norm: str | None = None) -> Tensor:
        end = 0
        for matrix in map(read, names):
            scratch[end : (end := end + matrix.numel())].copy_(matrix.flatten())
        whole = scratch[:end].view(-1, matrix.shape[1])
        return whole if norm is None else whole.mul_(format.float32(read(norm)))

    for index in indices:
        qkv = format.weight(stacked(*(f"self_attn.{part}_proj" for part in "qkv"), norm="input_layernorm"))
        gate_up = stacked("mlp.gate_proj", "mlp.up_proj", norm="post_attention_layernorm")
        yield Layer(
            qkv=qkv,
            qk_gain=format.float32(head_gains(config, weights, index)),
            gate_up=format.weights(gate_up.unflatten(0, (2, -1))),
            out=format.weight(stacked("self_attn.o_proj")),
            down=format.weight(stacked("mlp.down_proj")),
        )


class Backbone:
    def __init__(self, config: BackboneConfig, layers: Sequence[Layer], format: WeightFormat) -> None:
        self.config, self.layers, self.dtype = config, layers, format.dtype
        exponents = torch.arange(0, config.head_dim, 2, dtype=torch.float32) / config.head_dim
        self.frequencies = (1.0 / config.rope_theta**exponents).to(format.device)

    @classmethod
    def load(cls, config: BackboneConfig, weights: Mapping[str, Tensor], format: WeightFormat) -> Backbone:
        load, count = partial(load_layers, config, weights, format), config.layers
        if (threads := format.loaders) == 1:
            return cls(config, list(load(range(count))), format)
        shares = [range(count * part // threads, count * (part + 1) // threads) for part in range(threads)]
        with ThreadPoolExecutor(threads) as pool:
            loaded = pool.map(lambda share: list(load(share)), shares)
        return cls(config, [layer for share in loaded for layer in share], format)

    def __call__(
        self,
        x: Tensor,
        positions: Tensor,
        attend: Attend,
        rotate: type[Rotation] = Rotation,
        live_rows: Tensor | None = None,
    ) -> Tensor:
        """Embedded rows (spent) -> the residual stream before the final norm, both float32 [rows, width]."""
        eps, rotation = self.config.norm_eps, rotate(positions, self.frequencies)
        residual = open_residual(x, self.dtype, live_rows)
        # Each product is also told the weight that follows it, which a kernel may prefetch.
        for index, (layer, after) in enumerate(itertools.pairwise([*self.layers, self.layers[0]])):
            attended = attend(
                qk_norm_rope(residual, layer.qkv, layer.qk_gain, rotation, eps, layer.out), index
            )
            residual = add_product(residual, attended, layer.out, "out", layer.gate_up)
            hidden = swiglu(residual, layer.gate_up, eps, layer.down)
            residual = add_product(residual, hidden, layer.down, "down", after.qkv)
        return residual.exact
