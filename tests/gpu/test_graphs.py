"""Graph replay against the same functions uncaptured, at the real widths and so with the shipped tiles."""

import dataclasses

import pytest
import torch

from omnivoice_rt.kernels.launch import use_triton
from omnivoice_rt.runtime.backends.choosing import open_runner
from omnivoice_rt.runtime.checkpoints.random_checkpoint import RandomCheckpoint
from omnivoice_rt.runtime.engine.limits import BUCKETS
from omnivoice_rt.runtime.engine.probe import relative_error
from omnivoice_rt.runtime.engine.readout import Readout
from omnivoice_rt.runtime.engine.runners import BucketRunner
from omnivoice_rt.runtime.engine.scheduler import Scheduler
from omnivoice_rt.runtime.engine.segment import Segment
from omnivoice_rt.runtime.engine.tables import Batch
from omnivoice_rt.runtime.model.placement import Placement
from tests.jobs import FULL, make_job, play
from tests.plain import snr

pytestmark = pytest.mark.gpu


@pytest.fixture(params=["fp16", "bf16"])
def runners(request):
    checkpoint = RandomCheckpoint("full")
    checkpoint.backbone = dataclasses.replace(checkpoint.backbone, layers=2)
    with open_runner(checkpoint, Placement.choose("cuda", request.param), FULL) as captured:
        yield captured, BucketRunner(captured.workspace, FULL)


def assert_replay_equals_uncaptured(runners, arrivals):
    for replayed, plain in zip(*(play(runner, arrivals) for runner in runners), strict=True):
        assert (replayed.codes == plain.codes).all()
        assert (replayed.audio == plain.audio).all()


def filling(bucket):
    count = 1 + bucket // 700
    frames = (bucket // count - 21) // 2
    return [make_job(frames, seed=index, num_step=2) for index in range(count)]


def test_replay_equals_uncaptured_in_every_bucket(runners):
    for bucket in BUCKETS:
        assert bucket - 64 < sum(job.rows for job in filling(bucket)) <= bucket
        assert_replay_equals_uncaptured(runners, {0: filling(bucket)})


def test_replay_equals_uncaptured_while_segments_join_and_leave(runners):
    options = [{}, {"preset": "fast"}, {"guidance_scale": 0}, {"class_temperature": 1.0}]
    arrivals = {
        2 * index: [
            make_job(
                1 + index * 97 % 410, voice=index * 11, seed=index, num_step=9 + index, **options[index % 4]
            )
        ]
        for index in range(20)
    }
    assert_replay_equals_uncaptured(runners, arrivals)


def test_every_buckets_tiles_agree_with_the_twins(runners):
    workspace = runners[0].workspace
    tolerance = {"fp16": 2**-8, "bf16": 2**-5}[workspace.model.placement.precision]
    for bucket in BUCKETS:
        scheduler = Scheduler(FULL)
        for job in filling(bucket):
            scheduler.add(Segment.start(job, 8))
        batch = Batch(scheduler.next_pass(0))
        for segment in batch.segments:
            workspace.admit(segment)
        shape = batch.shape(BUCKETS)
        tables = shape.view(torch.from_numpy(batch.pack(shape)).cuda(), batch.spans)
        actual = workspace.states(tables)[: batch.rows]
        with use_triton(None), torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            assert relative_error(actual, workspace.states(tables)[: batch.rows]) < tolerance, bucket


@pytest.mark.parametrize("outliers", [False, True])
def test_the_fp16_decoder_is_within_40_db_of_float32(outliers):
    checkpoint = RandomCheckpoint("full", outliers)
    checkpoint.backbone = dataclasses.replace(checkpoint.backbone, layers=2)
    codes, audio = torch.randint(1024, (200, 8), generator=torch.Generator().manual_seed(0)), []
    for placement in (Placement.choose("cpu", "fp32"), Placement.choose("cuda", "fp16")):
        with open_runner(checkpoint, placement, FULL) as runner:
            runner.workspace.grid[:200] = codes
            readout = Readout(runner, range(200))
        audio.append(readout.result().audio)
    assert snr(audio[1], audio[0]) > 40
