"""A convolution's weight as float32 matrix products, for a CPU.

oneDNN's own convolution is slower with 7 taps and no faster with fewer, and writes new code for each length.
"""

from __future__ import annotations

import torch
from torch import Tensor

from omnivoice_rt.kernels.cpu.winograd import TAPS, WinogradFilters


class TapFilters:
    """One product for each tap."""

    def __init__(self, weight: Tensor) -> None:
        self._taps = weight.transpose(0, 1).clone(memory_format=torch.contiguous_format).mT

    def convolve(self, x: Tensor, bias: Tensor, padding: int, dilation: int) -> Tensor:
        rows = len(x) + 2 * padding - dilation * (len(self._taps) - 1)
        if padding:
            x = torch.nn.functional.pad(x, (0, 0, padding, padding))
        y = torch.addmm(bias, x[:rows], self._taps[0])
        for tap in range(1, len(self._taps)):
            y.addmm_(x[tap * dilation :][:rows], self._taps[tap])
        return y


Filters = TapFilters | WinogradFilters


def prepared_filters(weight: Tensor) -> Filters:
    """`weight` is float32 [out channels, taps, in channels]."""
    return WinogradFilters(weight) if weight.shape[1] == TAPS else TapFilters(weight)
