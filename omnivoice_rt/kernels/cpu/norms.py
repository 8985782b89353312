"""RMSNorm and RoPE in as few sweeps of memory as a CPU's plain ops allow."""

from __future__ import annotations

import torch
from torch import Tensor

# The values of a block of rows, so that they and their temporaries stay in cache.
_BLOCK = 1 << 19


def inverse_rms(x: Tensor, eps: float) -> Tensor:
    """Over the last axis, without the array of squares that PyTorch's own norm makes."""
    return torch.linalg.vector_norm(x, dim=-1, keepdim=True).square_().div_(x.shape[-1]).add_(eps).rsqrt_()


def norm_and_rotate_in_place(heads: Tensor, gain: Tensor, cos: Tensor, sin: Tensor, eps: float) -> None:
    """`heads` is [rows, heads, head_dim], and the angles' tables are [rows, head_dim / 2]."""
    rows = max(1, _BLOCK * torch.get_num_threads() // (2 * gain.numel()))
    for block, cosines, sines in zip(
        *(part.split(rows) for part in (heads, cos[:, None], sin[:, None])), strict=True
    ):
        exact = block.float()
        low, high = exact.mul_(inverse_rms(exact, eps)).mul_(gain).chunk(2, dim=-1)
        crossed = low * sines
        low.mul_(cosines).addcmul_(high, sines, value=-1)
        torch.addcmul(crossed, high, cosines, out=high)
        block.copy_(exact)
