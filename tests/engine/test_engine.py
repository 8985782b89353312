import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from omnivoice_rt.runtime.backends.pytorch.backend import TorchBackend
from omnivoice_rt.runtime.backends.pytorch.workspace import Workspace
from omnivoice_rt.runtime.checkpoints.opening import open_checkpoint
from omnivoice_rt.runtime.engine.job import Job
from omnivoice_rt.runtime.errors import CheckpointError, EngineError, InvalidRequest
from omnivoice_rt.runtime.model.formats import CpuFormat, WeightFormat
from omnivoice_rt.runtime.model.placement import Placement
from omnivoice_rt.runtime.options import Options
from tests.jobs import backend_for, make_job, render, running
from tests.plain import snr


@pytest.fixture
def real():
    """An engine on the small checkpoint."""
    with running(backend_for(open_checkpoint("random-small"))) as real:
        yield real


@pytest.fixture
def before_each_pass(monkeypatch):
    def install(hook):
        run_pass = Workspace.run_pass
        monkeypatch.setattr(
            Workspace, "run_pass", lambda self, tables: (hook(tables), run_pass(self, tables))
        )

    return install


def test_a_seed_repeats_its_result_whatever_else_is_in_the_batch(real):
    options = [{}, {"class_temperature": 1.0}, {"preset": "fast"}, {"guidance_scale": 0}]
    jobs = [
        make_job(1 + 7 * index, seed=index, num_step=5 + index, **options[index % 4]) for index in range(12)
    ]
    alone = [render(real, [job])[0] for job in jobs]
    with ThreadPoolExecutor(12) as threads:
        together = list(threads.map(lambda job: real.submit(job).result(), jobs))
    for first, second in zip(alone, together, strict=True):
        np.testing.assert_array_equal(first.codes, second.codes)
        np.testing.assert_array_equal(first.audio, second.audio)
    assert (
        render(real, [make_job(8, seed=1)])[0].codes != render(real, [make_job(8, seed=2)])[0].codes
    ).any()
    assert real.stats.backlog_rows == 0


def test_a_cancelled_job_leaves_by_the_next_pass(real, before_each_pass):
    rows, submitted = [], threading.Event()

    def cancel_in_the_third(tables):
        submitted.wait()
        rows.append(len(tables.sources))
        if len(rows) == 3:
            dropped.cancel()

    before_each_pass(cancel_in_the_third)
    kept, dropped = real.submit(make_job(10, num_step=6)), real.submit(make_job(50))
    submitted.set()
    kept.result()
    assert rows[2:] == [36 + 116, 36, 36, 36]
    assert real.stats.backlog_rows == 0


def test_a_job_that_does_not_fit_in_memory_fails_alone(real, before_each_pass):
    def run_out(tables):
        if len(tables.sources) > 200:
            raise torch.OutOfMemoryError

    expected = render(real, [make_job(10)])[0]
    before_each_pass(run_out)
    modest, greedy = real.submit(make_job(10)), real.submit(make_job(100))
    with pytest.raises(EngineError, match="216 rows does not fit"):
        greedy.result()
    np.testing.assert_array_equal(modest.result().codes, expected.codes)


def test_when_the_engine_dies_every_job_fails_with_the_cause(real, before_each_pass):
    submitted = threading.Event()
    before_each_pass(lambda _: submitted.wait() / 0)
    futures = [real.submit(make_job(10)) for _ in range(3)]
    submitted.set()
    for future in futures:
        with pytest.raises(EngineError, match="ZeroDivisionError"):
            future.result()
    assert isinstance(real.failure, ZeroDivisionError)
    with pytest.raises(EngineError, match="has stopped"):
        real.submit(make_job(10))


def test_closing_fails_what_is_unfinished(real):
    future = real.submit(make_job(1000, num_step=256))
    real.close()
    with pytest.raises(EngineError, match="closed"):
        future.result()


@pytest.mark.parametrize(
    ("job", "field"),
    [
        (make_job(2050), "text"),
        (Job([10**6], None, 5, Options(), 0), "text"),
        (Job([1], np.full((8, 3), 1024), 5, Options(), 0), "voice"),
        (Job([1], np.zeros((4, 3), int), 5, Options(), 0), "voice"),
    ],
)
def test_a_job_that_could_harm_the_others_is_refused(real, job, field):
    with pytest.raises(InvalidRequest) as refusal:
        real.submit(job)
    assert refusal.value.field == field


@pytest.mark.parametrize(("table", "network"), [("audio_table", "backbone"), ("latent_table", "codec")])
def test_values_that_are_not_finite_are_never_delivered(table, network):
    with running(backend := backend_for(open_checkpoint("random-small"))) as real:
        getattr(backend.workspace, table).fill_(torch.nan)
        with pytest.raises(EngineError, match=f"the {network} gave values that are not finite"):
            render(real, [make_job(5, num_step=2)])
        assert real.failure is None


@pytest.mark.parametrize(("part", "tensor"), [("weights", "llm.norm.weight"), ("codec_weights", "fc2.bias")])
def test_weights_that_are_not_finite_are_refused_at_load(part, tensor):
    checkpoint = open_checkpoint("random-small")
    weights = dict(getattr(checkpoint, part))
    setattr(checkpoint, part, weights | {tensor: weights[tensor] * torch.nan})
    with pytest.raises(CheckpointError, match="is damaged"):
        running(backend_for(checkpoint))


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
@pytest.mark.parametrize("format", [CpuFormat, WeightFormat], ids=["cpu", "gpu-twins"])
def test_half_precision_survives_outliers(outlier_checkpoint, precision, format):
    checkpoint = open_checkpoint(outlier_checkpoint)
    with running(TorchBackend(checkpoint, Placement.choose("cpu", precision), format=format)) as real:
        (result,) = render(real, [make_job(6, num_step=4)])
    assert result.audio.std() > 0.01
    if precision == "fp16":
        with torch.no_grad():
            exact = (
                checkpoint.higgs().decode(torch.from_numpy(result.codes)[None].long()).audio_values.flatten()
            )
        assert snr(result.audio, exact) > 40
