"""An engine that tests can hold up, look into and make fail."""

import contextlib
import math
import queue
from concurrent.futures import Future, InvalidStateError

import numpy as np

from omnivoice_rt.runtime.engine.job import EngineStats, Rendered


def steady(job):
    return np.full(job.frames * 960, 0.1 + job.seed % 100 / 1000, np.float32)


def tone(job):
    """440 Hz."""
    return np.sin(np.arange(job.frames * 960) * (2 * np.pi * 440 / 24_000)).astype(np.float32) / 4


class FakeEngine:
    """Answers the next `allowed` jobs at once, and holds later ones until the test answers them.

    An answer is `sound`, or what a `real` engine renders. `jobs` and `futures` have all that came.
    """

    max_rows = batch_rows = 4096
    device, backend, precision, failure = "cpu", "fake", "fp32", None

    def __init__(self, real=None):
        self.allowed, self.sound = math.inf, steady
        self.jobs, self.futures, self.held = [], [], {}
        self.arrivals = queue.SimpleQueue()
        self.stats = _Stats(self.held)
        self._real = real

    def submit(self, job):
        is_held, self.allowed = self.allowed <= 0, self.allowed - 1
        future = self._real.submit(job) if self._real and not is_held else Future()
        self.futures.append(future)
        self.jobs.append(job)
        if is_held:
            self.held[future] = job
            future.add_done_callback(self.held.pop)
        elif not self._real:
            self._answer(future, job)
        self.arrivals.put(job)
        return future

    def close(self):
        pass

    def forget(self):
        self.jobs.clear()
        self.futures.clear()

    def hold(self):
        self.allowed = 0

    def finish(self, index):
        self._answer(self.futures[index], self.jobs[index])

    def release(self):
        """Answer those that are held now."""
        for future, job in list(self.held.items()):
            self._answer(future, job)

    def resume(self):
        self.allowed = math.inf
        self.release()

    def _answer(self, future, job):
        if self._real:
            rendered = self._real.submit(job).result()
        else:
            rendered = Rendered(np.full((8, job.frames), job.seed % 1024, np.int32), self.sound(job))
        with contextlib.suppress(InvalidStateError):  # It was cancelled just now.
            future.set_result(rendered)


class _Stats:
    """Its backlog is the held jobs. A test may set the other totals."""

    def __init__(self, held):
        self._held = held

    @property
    def backlog_rows(self):
        return sum(job.rows * job.options.num_step for job in list(self._held.values()))

    def __getattr__(self, name):
        return getattr(EngineStats(), name)
