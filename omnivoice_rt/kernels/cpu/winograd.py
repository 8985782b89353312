"""A convolution in fewer products (Winograd, 1980): 14 for every 8 rows of output, where 7 taps take 56.

A convolution is the transpose of a product of polynomials, and such a product can be taken point by point.
With E(k) evaluating a polynomial of k coefficients at the points, a tile of output is

    y = E(tile).T [(E(taps) w) * (inverse(E(points)).T x)]

where, over many channels, each * is a matrix product.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor

from omnivoice_rt.kernels.launch import cdiv

TAPS, _TILE = 7, 8
_POINTS = _TILE + TAPS - 1


def _evaluation(coefficients: int) -> Tensor:
    """[points, coefficients]. A point is tan(angle), scaled so that no power overflows; the first is 1.

    Spread evenly and then drawn towards 1 and -1, they keep the rounding error at 7e-6 of the output.
    """
    angles = math.pi * (1 / 4 + torch.arange(_POINTS, dtype=torch.float64)[:, None] / _POINTS)
    angles += (4 * angles).sin() / 10
    powers = torch.arange(coefficients)
    return (math.sqrt(2) * angles.sin()) ** powers * (math.sqrt(2) * angles.cos()) ** powers.flip(0)


class WinogradFilters:
    """For float32 only: the transforms would magnify the rounding of a narrower type past use."""

    def __init__(self, weight: Tensor) -> None:
        """`weight` is [out channels, taps, in channels]."""
        self._at_points = torch.tensordot(_evaluation(TAPS).float(), weight.permute(1, 2, 0), dims=1)
        self._to_points = _evaluation(_POINTS).inverse().T.float().contiguous()
        self._to_rows = _evaluation(_TILE).T.float().contiguous()

    def convolve(self, x: Tensor, bias: Tensor, padding: int, dilation: int) -> Tensor:
        """[time, in channels] -> [time, out channels]"""
        rows, channels = len(x) + 2 * padding - dilation * (TAPS - 1), x.shape[1]
        tiles = cdiv(rows, _TILE * dilation)
        x = torch.nn.functional.pad(x, (0, 0, padding, padding + tiles * _TILE * dilation - rows))
        # With `dilation` rows side by side, the taps are consecutive.
        x = x.view(-1, dilation * channels).unfold(0, _POINTS, _TILE).mT
        x = torch.bmm(self._to_points.expand(tiles, -1, -1), x)
        y = torch.bmm(x.transpose(0, 1).reshape(_POINTS, -1, channels), self._at_points)
        y[0] += bias  # Every power of the first point is 1, so this reaches each row once.
        y = torch.bmm(self._to_rows.expand(tiles, -1, -1), y.view(_POINTS, tiles, -1).transpose(0, 1))
        return y.view(-1, len(bias))[:rows]
