"""The forms that a product's weight may take on a CPU."""

from __future__ import annotations

import torch
from torch import Tensor

_ROUNDED_AT_ONCE = 1 << 19


def onednn_linear(x: Tensor, weight: Tensor) -> Tensor:
    """PyTorch's own float32 products go to MKL, which leaves AVX-512 unused on AMD's processors."""
    return torch.ops.mkldnn._linear_pointwise(x, weight, None, "none", [], "")


class OneDnnWeight:
    """A weight in oneDNN's blocked layout, which spares each product from repacking it."""

    TYPICAL_ROWS = 512

    def __init__(self, weight: Tensor) -> None:
        self.dtype = weight.dtype
        self.packed = torch.ops.mkldnn._reorder_linear_weight(weight, self.TYPICAL_ROWS)

    def multiply(self, x: Tensor) -> Tensor:
        # In float32, it may sum fewer rows than this in another order.
        padded = _padded(x, 64) if len(x) < 64 and self.dtype == torch.float32 else x
        return onednn_linear(padded, self.packed)[: len(x)]


class FbgemmWeight:
    """A weight stored in fp16, which FBGEMM widens in registers: inputs, sums and results stay float32."""

    dtype = torch.float32

    def __init__(self, weight: Tensor) -> None:
        """`weight` is float32, and is rounded in place."""
        # FBGEMM's scalar loop takes half the time with nothing left to round. Large temporaries would
        # leave 500 MB of holes between the weights.
        for rows in weight.split(_ROUNDED_AT_ONCE // weight.shape[1]):
            rows.copy_(rows.half())
        self.packed = torch.ops.quantized.linear_prepack_fp16(weight)

    def multiply(self, x: Tensor) -> Tensor:
        # It takes rows by sixes, and sums one or two left over in another order.
        padded = _padded(x, 3) if len(x) % 6 in (1, 2) else x
        return torch.ops.quantized.linear_dynamic_fp16(padded, self.packed)[: len(x)]


class BlockedWeight:
    """float32 in blocks of outputs, which MKL shares out whole among its threads.

    With AVX2 that is a tenth faster than oneDNN, or than one large product.
    """

    dtype = torch.float32

    def __init__(self, weight: Tensor) -> None:
        outputs = next(size for size in range(256, 0, -1) if len(weight) % size == 0)
        self.blocks = weight.clone().unflatten(0, (-1, outputs)).mT

    def multiply(self, x: Tensor) -> Tensor:
        padded = _padded(x, 4).expand(len(self.blocks), -1, -1)
        return torch.bmm(padded, self.blocks)[:, : len(x)].transpose(0, 1).flatten(1)


def _padded(x: Tensor, multiple: int) -> Tensor:
    """Keeps the last rows out of a library's code for remainders, so no result depends on its batch."""
    return torch.cat([x, x.new_zeros((-len(x) % multiple, x.shape[1]))]) if len(x) % multiple else x
