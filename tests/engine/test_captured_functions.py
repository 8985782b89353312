"""What a GPU captures, run uncaptured in Triton's interpreter over the same fixed buffers."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from omnivoice_rt.kernels.attention import attention_kernel
from omnivoice_rt.kernels.launch import HAS_TRITON
from omnivoice_rt.kernels.tiles import SAFE_HALF, Tile
from omnivoice_rt.runtime.backends.choosing import describe
from omnivoice_rt.runtime.backends.pytorch.backend import TorchBackend
from omnivoice_rt.runtime.checkpoints.random_checkpoint import RandomCheckpoint
from omnivoice_rt.runtime.engine.limits import Limits
from omnivoice_rt.runtime.engine.tables import PackedPass, PassShape
from omnivoice_rt.runtime.model import backbone
from omnivoice_rt.runtime.model.placement import Placement
from tests.jobs import backend_for, make_job, play

pytestmark = [
    pytest.mark.skipif(torch.cuda.is_available() or not HAS_TRITON, reason="needs Triton's interpreter"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]

LIMITS = Limits(128, 128)
# The interpreter's cost is per program, so these tiles are as large as it takes.
TILES = SAFE_HALF.replacing(conv=Tile(2048, 128, 128), head=Tile(64, 2048, 128))


def interpreted(checkpoint, precision="fp32", checked=False):
    return TorchBackend(checkpoint, Placement.choose("cpu", precision), TILES).open(LIMITS, checked)


class Poison(TorchDispatchMode):
    """Fresh memory holds the worst that a shared pool could have left there."""

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **kwargs or {})
        if "empty" in op.name() and result.numel():
            result.fill_(torch.nan if result.is_floating_point() else 10**8)
        return result


class NothingButAllocation(TorchDispatchMode):
    """Forbids host reads and shapes that depend on data."""

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        assert not {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(op.tags), op
        return op(*args, **kwargs or {})


def test_stale_data_in_the_padding_changes_nothing():
    checkpoint = RandomCheckpoint("small")
    arrivals = {
        0: [make_job(4, text=45, num_step=2, seed=1)],
        1: [make_job(2, num_step=3, seed=2, preset="fast", class_temperature=1.0)],
        2: [make_job(1, num_step=1, guidance_scale=0)],
    }
    with backend_for(checkpoint).open(LIMITS) as backend:
        expected = play(backend, arrivals, LIMITS)
    with Poison(), interpreted(checkpoint) as backend:
        runner = backend.runner
        runner.workspace.grid.fill_(10**8)
        runner.pass_buffer.fill_(10**8)
        runner.window_buffer.fill_(10**8)
        actual = play(backend, arrivals, LIMITS)
    for padded, exact in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(padded.codes, exact.codes)
        np.testing.assert_allclose(padded.audio, exact.audio, atol=1e-4, rtol=0)


def test_the_captured_functions_never_read_from_the_device(monkeypatch):
    with interpreted(RandomCheckpoint("small")) as backend:
        runner = backend.runner
        shape = PassShape.bucket(64)
        runner.pass_buffer[: sum(shape.sizes)] = torch.from_numpy(PackedPass([]).pack(shape))
        monkeypatch.setattr(torch.Tensor, "tolist", None)  # A read that no dispatch mode sees.
        with NothingButAllocation():
            runner.passes[shape]()
            assert runner.windows[64]().shape == (64 * 960,)
            with pytest.raises(AssertionError):
                runner.pass_buffer[0].item()


def test_the_load_time_check_passes_fp16_outliers_and_catches_a_wrong_kernel(monkeypatch):
    checkpoint = RandomCheckpoint("small", outliers=True)
    with interpreted(checkpoint, "fp16", checked=True) as backend:
        assert backend.workspace.model.head.center.abs().max() > 10

    swiglu = backbone.swiglu
    monkeypatch.setattr(
        backbone, "swiglu", lambda x, *rest: swiglu(x, *rest) * (0 if x.operand.numel() else 1)
    )
    with interpreted(checkpoint, "fp16", checked=True) as backend:
        assert backend.kernels == "pytorch" and "disagrees with plain PyTorch" in backend.hindrances[0]
        assert play(backend, {0: [make_job(2, num_step=1)]}, LIMITS)[0].audio.any()


def test_kernels_that_cannot_be_built_are_done_without(monkeypatch):
    def no_compiler(*_, **__):
        raise RuntimeError("Failed to find C compiler.")

    monkeypatch.setattr(attention_kernel, "run", no_compiler)
    checkpoint, arrivals = RandomCheckpoint("small"), {0: [make_job(2, num_step=2)]}
    with backend_for(checkpoint).open(LIMITS) as backend:
        (expected,) = play(backend, arrivals, LIMITS)
    with interpreted(checkpoint, checked=True) as backend:
        assert "could not build the kernels (Failed to find C compiler.)" in describe(backend)
        assert (play(backend, arrivals, LIMITS)[0].codes == expected.codes).all()
