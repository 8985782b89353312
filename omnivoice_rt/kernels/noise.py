"""Counter-based Gumbel noise: a draw depends on its key and counter alone, never on the batch."""

from __future__ import annotations

import torch
from torch import Tensor

from omnivoice_rt.kernels.launch import jit, tl

_WORD = 0xFFFFFFFF


@jit
def _mix(x: tl.tensor) -> tl.tensor:
    """MurmurHash3's finaliser: each input bit flips about half of the output."""
    x = (x ^ (x >> 16)) * 0x85EBCA6B
    x = (x ^ (x >> 13)) * 0xC2B2AE35
    return x ^ (x >> 16)


@jit
def gumbel(counter: tl.tensor, first_key: tl.tensor, second_key: tl.tensor) -> tl.tensor:
    bits = _mix(_mix(counter.to(tl.uint32) ^ first_key.to(tl.uint32)) + second_key.to(tl.uint32))
    # 23 bits and a half are exact in float32, so the uniform draw is never 0 or 1.
    return -tl.log(-tl.log(((bits >> 9).to(tl.float32) + 0.5) * (1 / 8388608)))


def _mix_twin(x: Tensor) -> Tensor:
    x = x & _WORD
    x = ((x ^ (x >> 16)) * 0x85EBCA6B) & _WORD
    x = ((x ^ (x >> 13)) * 0xC2B2AE35) & _WORD
    return x ^ (x >> 16)


def gumbel_twin(counter: Tensor, first_key: Tensor, second_key: Tensor) -> Tensor:
    bits = _mix_twin(_mix_twin(counter.long() ^ first_key.long()) + second_key.long())
    return -torch.log(-torch.log(((bits >> 9).float() + 0.5) / 8388608))
