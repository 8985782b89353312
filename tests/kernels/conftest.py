from dataclasses import dataclass

import pytest
import torch

from omnivoice_rt.kernels.choices import Choices, Tile
from omnivoice_rt.kernels.launch import HAS_TRITON, use_triton
from omnivoice_rt.kernels.tiles import SAFE_FLOAT32, SAFE_HALF
from omnivoice_rt.runtime.checkpoints.random_checkpoint import RandomCheckpoint
from omnivoice_rt.runtime.model.placement import DTYPES
from tests.jobs import backend_for

# Four times each type's unit roundoff: kernel and twin round the same few values, at different points.
TOLERANCE = {torch.float32: 1e-5, torch.float16: 2**-9, torch.bfloat16: 2**-6}

# Between them, these take every path that the safe settings do not.
SETTINGS = {
    "varied": SAFE_HALF.replacing(
        qkv=Tile(64, 64, 32, tma=True, tma_store=True),
        swiglu=Tile(64, 64, 32, tma=True, tma_store=True, group=2),
        out=Tile(64, 32, 32, group=8),
        down=Tile(128, 128, 32, warps=8, tma=True, parts=4),
        head=Tile(64, 128, 32, tma=True),
        attention=Tile(128, 32, warps=8),
    ),
    "persistent": SAFE_HALF.replacing(
        qkv=Tile(32, 128, 32, programs=3, group=2, prefetch=True),
        swiglu=Tile(64, 96, 32, programs=2, prefetch=True),
        out=Tile(32, 64, 32, programs=5, prefetch=True),
        down=Tile(64, 64, 32, programs=1, group=2),
        attention=Tile(32, 64, warps=2),
    ),
    "cublas": SAFE_HALF.replacing(
        **dict.fromkeys(("qkv", "out", "swiglu", "down"), Tile(16, 128, cublas=True))
    ),
}


@dataclass
class Rig:
    device: str
    dtype: torch.dtype
    tiles: Choices

    def normal(self, *shape, dtype=None, scale=1.0):
        return (torch.randn(shape) * scale).to(self.device, dtype or self.dtype)

    def float32(self, *shape, scale=1.0):
        return self.normal(*shape, dtype=torch.float32, scale=scale)

    def matrix(self, *shape):
        return self.normal(*shape, scale=shape[-1] ** -0.5)

    def integers(self, values):
        return torch.as_tensor(values, dtype=torch.int32).to(self.device)

    def both(self, function):
        """(with the kernels, with the twins)"""
        with use_triton(self.tiles):
            kernel = function()
        with torch.backends.cudnn.flags(enabled=False):
            return kernel, function()

    def assert_close(self, actual, expected, dtype=None):
        assert actual.shape == expected.shape
        assert actual.dtype == expected.dtype
        error = (actual.double() - expected.double()).flatten(1).norm(dim=1)
        size = expected.double().flatten(1).norm(dim=1)
        assert (error <= TOLERANCE[dtype or self.dtype] * size.clamp(min=size.mean())).all(), (
            error / size
        ).max()


def _rigs():
    # The interpreter's bf16 product is wrong, so bf16 runs on a GPU only.
    common = "fp32-safe", "fp16-safe", *(f"fp16-{name}" for name in SETTINGS)
    yield from (f"cpu-{name}" for name in common)
    for name in (*common, "fp16-default", "bf16-default"):
        yield pytest.param(f"cuda-{name}", marks=pytest.mark.gpu)


@pytest.fixture(params=_rigs())
def rig(request):
    device, precision, settings = request.param.split("-")
    if not HAS_TRITON:
        pytest.skip("needs Triton")
    if device == "cpu" and torch.cuda.is_available():
        pytest.skip("the kernels run on the GPU here, not in the interpreter")
    torch.manual_seed(0)
    tiles = SETTINGS.get(settings, SAFE_FLOAT32 if precision == "fp32" else SAFE_HALF)
    if settings == "default":
        tiles = backend_for(RandomCheckpoint("full"), "cuda", precision).tiles
    return Rig(device, DTYPES[precision], tiles)
