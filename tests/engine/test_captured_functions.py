"""What a GPU captures, run uncaptured in Triton's interpreter over the same fixed buffers."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from omnivoice_rt.kernels.attention import attention_kernel
from omnivoice_rt.kernels.choices import Tile
from omnivoice_rt.kernels.launch import HAS_TRITON
from omnivoice_rt.kernels.tiles import SAFE_HALF
from omnivoice_rt.runtime.backends.choosing import describe
from omnivoice_rt.runtime.backends.pytorch.backend import TorchBackend
from omnivoice_rt.runtime.backends.pytorch.runners import BucketRunner
from omnivoice_rt.runtime.checkpoints.random_checkpoint import RandomCheckpoint
from omnivoice_rt.runtime.engine.limits import Limits
from omnivoice_rt.runtime.engine.tables import PackedPass, PassShape
from omnivoice_rt.runtime.model import backbone
from omnivoice_rt.runtime.model.formats import WeightFormat
from omnivoice_rt.runtime.model.placement import Placement
from tests.jobs import backend_for, make_job, play

pytestmark = [
    pytest.mark.skipif(torch.cuda.is_available() or not HAS_TRITON, reason="needs Triton's interpreter"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]
both_kinds = pytest.mark.parametrize("tiles", ["kernels", None], ids=["kernels", "twins"])

LIMITS = Limits(128, 128)
# The interpreter's cost is per program, so these tiles are as large as it takes.
TILES = SAFE_HALF.replacing(conv=Tile(2048, 128, 128), head=Tile(64, 2048, 128))


def interpreted(checkpoint, precision="fp32", checked=False, tiles=True):
    backend = TorchBackend(
        checkpoint, Placement.choose("cpu", precision), tiles and TILES, None if tiles else WeightFormat
    )
    backend.twin_graphs = not tiles
    return backend.open(LIMITS, checked)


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
        # Indexing has such a shape only by a mask.
        by_numbers = op is torch.ops.aten.index.Tensor and all(
            i is None or i.dtype != torch.bool for i in args[1]
        )
        assert by_numbers or not {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(
            op.tags
        ), op
        return op(*args, **kwargs or {})


@both_kinds
def test_stale_data_in_the_padding_changes_nothing(tiles):
    checkpoint = RandomCheckpoint("small")
    arrivals = {
        0: [make_job(4, text=45, num_step=2, seed=1)],
        1: [make_job(2, num_step=3, seed=2, preset="fast", class_temperature=1.0)],
        2: [make_job(1, num_step=1, guidance_scale=0)],
    }
    with backend_for(checkpoint).open(LIMITS) as backend:
        expected = play(backend, arrivals, LIMITS)
    with Poison(), interpreted(checkpoint, tiles=tiles) as backend:
        runner = backend.runner
        runner.workspace.grid.fill_(10**8)
        runner.pass_buffer.fill_(10**8)
        runner.window_buffer.fill_(10**8)
        actual = play(backend, arrivals, LIMITS)
    for padded, exact in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(padded.codes, exact.codes)
        np.testing.assert_allclose(padded.audio, exact.audio, atol=1e-4, rtol=0)


@both_kinds
def test_the_captured_functions_never_read_from_the_device(monkeypatch, tiles):
    monkeypatch.setattr(torch.compiler, "is_exporting", lambda: True)  # Or the twins take a CPU's own ways.
    with interpreted(RandomCheckpoint("small"), tiles=tiles) as backend:
        runner = backend.runner
        shape = PassShape.bucket(64)._replace(cache_keys=None if tiles else 64)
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
        assert backend.workspace.head.center.abs().max() > 10

    swiglu = backbone.swiglu
    monkeypatch.setattr(
        backbone, "swiglu", lambda x, *rest: swiglu(x, *rest) * (0 if x.operand.numel() else 1)
    )
    with interpreted(checkpoint, "fp16", checked=True) as backend:
        assert backend.kernels == "pytorch" and "disagrees with plain float32" in backend.hindrances[0]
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


def test_a_bucket_whose_graph_is_wrong_is_found_at_load(monkeypatch):
    with interpreted(RandomCheckpoint("small"), checked=True, tiles=None) as backend:
        assert backend.twin_graphs and not backend.hindrances
    run_in = BucketRunner.run_in

    def last_job_left_out(self, shape, packed):
        run_in(
            self, shape, PackedPass(packed.jobs[:-1]) if shape.rows == 128 and shape.cache_keys else packed
        )

    monkeypatch.setattr(BucketRunner, "run_in", last_job_left_out)
    with interpreted(RandomCheckpoint("small"), checked=True, tiles=None) as backend:
        assert not backend.twin_graphs and "the pass of 128 rows chooses unlikely codes" in describe(backend)


def test_one_jobs_fault_does_not_reach_another_through_the_mask():
    with interpreted(RandomCheckpoint("small"), tiles=None) as backend:
        (expected,) = play(backend, {0: [job := make_job(3, num_step=2, preset="fast")]}, LIMITS)
        rows = backend.workspace.text_rows
        backend.workspace.text_rows = lambda ids: rows(ids) * (np.nan if len(ids) == 5 else 1)
        broken, beside = play(backend, {0: [make_job(3, text=5, num_step=2, preset="fast"), job]}, LIMITS)
    assert broken.codes.max() == 1024 and (beside.codes == expected.codes).all()
