"""Graph replay against the same functions uncaptured, at the real widths and so with the shipped tiles."""

import copy
import dataclasses

import pytest
import torch

from omnivoice_rt.kernels.launch import use_triton
from omnivoice_rt.runtime.backends.check import relative_error
from omnivoice_rt.runtime.backends.pytorch.runners import BucketRunner
from omnivoice_rt.runtime.checkpoints.random_checkpoint import RandomCheckpoint
from omnivoice_rt.runtime.engine.active import ActiveJob
from omnivoice_rt.runtime.engine.limits import BUCKETS
from omnivoice_rt.runtime.engine.scheduler import Scheduler
from omnivoice_rt.runtime.engine.tables import PackedPass
from tests.jobs import CONFIG, FULL, backend_for, make_job, play
from tests.plain import snr

pytestmark = pytest.mark.gpu


@pytest.fixture(params=["fp16", "bf16"])
def backends(request):
    checkpoint = RandomCheckpoint("full")
    checkpoint.backbone = dataclasses.replace(checkpoint.backbone, layers=2)
    with backend_for(checkpoint, "cuda", request.param).open(FULL) as captured:
        uncaptured = copy.copy(captured)
        uncaptured.runner = BucketRunner(captured.workspace, FULL.buckets)
        yield captured, uncaptured


def assert_replay_equals_uncaptured(backends, arrivals):
    for replayed, plain in zip(*(play(backend, arrivals) for backend in backends), strict=True):
        assert (replayed.codes == plain.codes).all()
        assert (replayed.audio == plain.audio).all()


def filling(bucket):
    count = 1 + bucket // 700
    frames = (bucket // count - 21) // 2
    return [make_job(frames, seed=index, num_step=2) for index in range(count)]


def test_replay_equals_uncaptured_in_every_bucket(backends):
    for bucket in BUCKETS:
        assert bucket - 64 < sum(job.rows for job in filling(bucket)) <= bucket
        assert_replay_equals_uncaptured(backends, {0: filling(bucket)})


def test_replay_equals_uncaptured_while_segments_join_and_leave(backends):
    options = [{}, {"preset": "fast"}, {"guidance_scale": 0}, {"class_temperature": 1.0}]
    arrivals = {
        2 * index: [
            make_job(
                1 + index * 97 % 410, voice=index * 11, seed=index, num_step=9 + index, **options[index % 4]
            )
        ]
        for index in range(20)
    }
    assert_replay_equals_uncaptured(backends, arrivals)


def test_every_buckets_tiles_agree_with_the_twins(backends):
    workspace = backends[0].workspace
    tolerance = {"fp16": 2**-8, "bf16": 2**-5}[backends[0].precision]
    for bucket in BUCKETS:
        scheduler = Scheduler(FULL)
        for job in filling(bucket):
            scheduler.add(ActiveJob.start(job, CONFIG))
        batch = PackedPass(scheduler.next_pass(0))
        for segment in batch.jobs:
            workspace.admit(segment)
        tables = workspace.tables(batch.shape(BUCKETS), batch)
        actual = workspace.states(tables)[: batch.rows].cpu()
        with use_triton(None), torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            assert relative_error(actual, workspace.states(tables)[: batch.rows].cpu()) < tolerance, bucket


@pytest.mark.parametrize("outliers", [False, True])
def test_the_fp16_decoder_is_within_40_db_of_float32(outliers):
    checkpoint = RandomCheckpoint("full", outliers)
    checkpoint.backbone = dataclasses.replace(checkpoint.backbone, layers=2)
    codes, audio = torch.randint(1024, (200, 8), generator=torch.Generator().manual_seed(0)), []
    for device, precision in (("cpu", "fp32"), ("cuda", "fp16")):
        with backend_for(checkpoint, device, precision).open(FULL) as backend:
            backend.workspace.grid[:200] = codes
            readout = backend.read_out(range(200))
        audio.append(readout().audio)
    assert snr(audio[1], audio[0]) > 40
