"""The Higgs codec's decoder: a DAC stack of transposed convolutions and dilated residual units."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from omnivoice_rt.kernels.conv_snake import Conv, Length, conv_snake
from omnivoice_rt.runtime.checkpoints.config import CodecConfig
from omnivoice_rt.runtime.checkpoints.shapes import DILATIONS
from omnivoice_rt.runtime.model.formats import WeightFormat
from omnivoice_rt.runtime.model.windows import in_windows

# A CPU takes a stage in pieces of this many values, or of this many times their overlap if that is more.
_PIECE_VALUES, _PIECE_CONTEXTS = 1 << 19, 64


def latent_table(weights: Mapping[str, Tensor], codebooks: int) -> Tensor:
    """[codebooks, codes + 1, latent]: each codebook through its projection and `fc2`, biases included.

    The extra row is for the mask id, so that a grid with a fault in it can still be looked up.
    """

    def affine(x: Tensor, name: str) -> Tensor:
        return torch.nn.functional.linear(
            x, weights[f"{name}.weight"].float(), weights[f"{name}.bias"].float()
        )

    quantizers = [f"quantizer.quantizers.{index}" for index in range(codebooks)]
    books = (affine(weights[f"{name}.codebook.embed"].float(), f"{name}.project_out") for name in quantizers)
    table = torch.stack([book @ weights["fc2.weight"].float().T for book in books])
    table[0] += weights["fc2.bias"]
    return torch.nn.functional.pad(table, (0, 0, 0, 1))


@dataclass(frozen=True)
class Stage:
    stride: int
    upsample: Conv
    units: list[tuple[Conv, Conv]]

    def __call__(self, x: Tensor, length: Length | None = None) -> Tensor:
        """[time, channels] -> [time * stride, channels / 2]"""
        x, skip = conv_snake(x, self.upsample, length, keep_sum=True)
        assert skip is not None
        x, skip = _spread(x, self.stride), _spread(skip, self.stride)
        length = length and length.times(self.stride)
        for unit in self.units:
            x, _ = conv_snake(x, unit[0], length)
            x, skip = conv_snake(x, unit[1], length, skip, keep_sum=unit is not self.units[-1])
        return x

    def in_pieces(self, pieces: Iterable[Tensor]) -> Iterator[Tensor]:
        context = 1 + math.ceil(sum(unit[0].padding for unit in self.units) / self.stride)
        size = max(_PIECE_VALUES // len(self.upsample.bias), _PIECE_CONTEXTS * context)
        return in_windows(self, pieces, size, context, self.stride, torch.cat)


class Decoder:
    """Each convolution carries the Snake that follows it, which in the checkpoint opens the next module."""

    def __init__(self, config: CodecConfig, weights: Mapping[str, Tensor], format: WeightFormat) -> None:
        self._in_pieces = format.decodes_in_pieces
        self.dtype = torch.float32 if self._in_pieces else format.dtype
        blocks = [f"block.{index}." for index in range(len(config.strides))]
        units = [f"res_unit{index + 1}." for index in range(len(DILATIONS))]
        snakes: list[str] = []
        for block in blocks:
            snakes += [f"{block}snake1", *(f"{block}{unit}snake{part}" for unit in units for part in (1, 2))]

        def read(name: str) -> Tensor:
            return weights[f"acoustic_decoder.{name}"].float()

        alphas = (format.float32(read(f"{name}.alpha").flatten()) for name in [*snakes, "snake1"])

        def conv(name: str, dilation: int = 1) -> Conv:
            weight, bias = read(f"{name}.weight").transpose(1, 2), format.float32(read(f"{name}.bias"))
            padding = dilation * (weight.shape[1] - 1) // 2
            return Conv(format.filters(weight), bias, padding, dilation, next(alphas, None))

        def upsample(name: str, stride: int) -> Conv:
            # A transposed convolution of 2 * stride taps is an ordinary one of 2 taps that writes `stride`
            # rows at once: y[t * stride + r] = x[t - 1] w[r + stride] + x[t] w[r].
            own, previous = read(f"{name}.weight").permute(2, 1, 0).chunk(2)
            weight = torch.stack([previous, own], dim=2).flatten(0, 1)
            bias = format.float32(read(f"{name}.bias")).repeat(stride)
            return Conv(format.filters(weight), bias, 1, 1, next(alphas).repeat(stride))

        self.first = conv("conv1")
        self.stages = [
            Stage(
                stride,
                upsample(f"{block}conv_t1", stride),
                [
                    (conv(f"{block}{u}conv1", d), conv(f"{block}{u}conv2"))
                    for u, d in zip(units, DILATIONS, strict=True)
                ],
            )
            for block, stride in zip(blocks, config.strides, strict=True)
        ]
        self.last = conv("conv2")

    def __call__(self, latents: Tensor, frames: Tensor | None = None) -> Tensor:
        """[frames, latent] -> float32 samples. In a padded window, `frames` holds the true length."""
        length = None if frames is None else Length(frames, 1)
        x, _ = conv_snake(latents.to(self.dtype), self.first, length)
        if self._in_pieces and not length:
            return self._piece_by_piece(x)
        for stage in self.stages:
            x, length = stage(x, length), length and length.times(stage.stride)
        return self._samples(x, length)

    def _samples(self, x: Tensor, length: Length | None = None) -> Tensor:
        return conv_snake(x, self.last, length)[0].flatten()

    def _piece_by_piece(self, x: Tensor) -> Tensor:
        """Each stage hands on what it has as it goes, so activations stay in a CPU's cache at any length."""
        pieces: Iterable[Tensor] = [x]
        for stage in self.stages:
            pieces = stage.in_pieces(pieces)
        size = _PIECE_VALUES // len(self.stages[-1].units[-1][1].bias)
        return torch.cat([*in_windows(self._samples, pieces, size, self.last.padding, 1, torch.cat)])


def _spread(x: Tensor, stride: int) -> Tensor:
    """[time + 1, stride * channels] -> [time * stride, channels], less the convolution's padding."""
    return x.reshape(-1, x.shape[1] // stride).narrow(0, math.ceil(stride / 2), (x.shape[0] - 1) * stride)
