"""On a GPU the engine queues work and goes on. A CPU does it at once, so here its fences are made slow."""

import gc
import itertools
import os
import queue
import threading
import weakref

import pytest

from omnivoice_rt.runtime.backends.pytorch.workspace import Workspace
from omnivoice_rt.runtime.checkpoints.opening import open_checkpoint
from omnivoice_rt.runtime.engine.engine import QUEUED_AHEAD
from omnivoice_rt.runtime.errors import EngineError
from tests.jobs import backend_for, make_job, render, running


class SlowDevice:
    """Its fences pass only when the engine waits for them, and then only once the test allows it."""

    def __init__(self, backend):
        self.waits, self.allowed = queue.SimpleQueue(), threading.Event()
        self.done, self._count, self._read_out = -1, itertools.count(), backend.read_out
        backend.fence, backend.read_out = lambda: SlowFence(self, next(self._count)), self.read_out

    def read_out(self, rows):
        fetch, place = self._read_out(rows), next(self._count)

        def checked():
            assert self.done > place, "a result was fetched before the device had written it"
            return fetch()

        return checked


class SlowFence:
    def __init__(self, device, place):
        self.device, self.place = device, place

    @property
    def passed(self):
        return self.device.done >= self.place

    def seconds_since(self, start):
        self.device.waits.put(self.place)
        self.device.allowed.wait()
        self.device.done = max(self.device.done, self.place)
        return 0.001


@pytest.fixture
def slow():
    backend = backend_for(open_checkpoint("random-small"))
    with running(backend) as engine:
        yield engine, (device := SlowDevice(backend))
        device.allowed.set()


def test_it_runs_only_a_few_passes_ahead_and_results_are_unchanged(slow, tts):
    engine, device = slow
    jobs = [make_job(3 + index, seed=index, num_step=9 - index) for index in range(5)]
    futures = [engine.submit(jobs[0])]
    device.waits.get()
    assert engine.stats.passes == QUEUED_AHEAD + 1 and not engine.stats.pass_seconds
    futures += map(engine.submit, jobs[1:])
    device.allowed.set()
    for future, expected in zip(futures, render(tts.engine, jobs), strict=True):
        assert (future.result().codes == expected.codes).all()


@pytest.mark.parametrize("num_step", [1, 20], ids=["readout queued", "passes queued"])
def test_a_cancelled_job_gives_its_rows_to_the_next(slow, tts, num_step):
    engine, device = slow
    dropped = engine.submit(make_job(9, num_step=num_step))
    device.waits.get()
    assert dropped.cancel()
    following = engine.submit(job := make_job(9, seed=1, num_step=3))
    device.allowed.set()
    assert (following.result().codes == render(tts.engine, [job])[0].codes).all()
    assert engine.stats.backlog_rows == 0 and engine.failure is None


@pytest.mark.parametrize("num_step", [1, 20], ids=["readout queued", "passes queued"])
def test_closing_gives_every_job_an_outcome(slow, num_step):
    engine, device = slow
    future = engine.submit(make_job(9, num_step=num_step))
    device.waits.get()
    engine._inbox.put(None)  # What `close` does before it waits.
    device.allowed.set()
    engine.close()
    assert "closed" in str(future.exception()) and engine.stats.backlog_rows == 0


def test_a_stream_is_whole_and_in_order(slow, tts, monkeypatch):
    engine, device = slow
    request = {"text": "The ferry leaves at dawn. " * 6, "seed": 3, "num_step": 2}
    expected = tts.stream(**request).collect()
    monkeypatch.setattr(tts, "engine", engine)
    stream = tts.stream(**request)
    device.waits.get()
    device.allowed.set()
    assert len(expected.segments) > 1 and (stream.collect().audio == expected.audio).all()


@pytest.mark.parametrize("fails", [False, True])
def test_a_stopped_engine_holds_no_model(monkeypatch, fails):
    backend = backend_for(open_checkpoint("random-small"))
    gc.disable()
    try:
        with running(backend) as engine:
            model = weakref.ref(backend.workspace.networks)
            if fails:
                monkeypatch.setattr(Workspace, "states", lambda *_: 1 / 0)
            error = engine.submit(make_job(3, num_step=1)).exception()
        assert (error is not None) == fails and model() is None
    finally:
        gc.enable()


def test_use_in_another_process_is_refused(tts, monkeypatch):
    monkeypatch.setattr(os, "getpid", lambda: -1)
    with pytest.raises(EngineError, match="fork"):
        tts.engine.submit(make_job(3))
