"""The thread that owns the device. Its step is: admit, run one pass, retire."""

from __future__ import annotations

import atexit
import contextlib
import os
import queue
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from omnivoice_rt.kernels.cpu.teams import dismiss_team
from omnivoice_rt.runtime.engine.active import ActiveJob
from omnivoice_rt.runtime.engine.backend import Backend, Fence
from omnivoice_rt.runtime.engine.job import EngineStats, Job, Rendered
from omnivoice_rt.runtime.engine.limits import Limits
from omnivoice_rt.runtime.engine.scheduler import Scheduler
from omnivoice_rt.runtime.engine.tables import PackedPass
from omnivoice_rt.runtime.errors import EngineError, InvalidRequest, refuse_after_fork

# Enough to keep the device busy while another thread holds the GIL, few enough that a newcomer joins soon.
QUEUED_AHEAD = 3


class _Queued(NamedTuple):
    """A pass, or the readout of a job, that the device may not have finished."""

    start: Fence
    end: Fence
    finished: tuple[ActiveJob, Callable[[], Rendered]] | None = None


class Engine:
    """Opens the backend on a thread of its own, which then does all the work on the device."""

    def __init__(self, backend: Backend, limits: Limits) -> None:
        self._backend, self._limits = backend, limits
        self.max_rows = limits.max_rows
        self.stats = EngineStats(last_progress=time.monotonic())
        self.failure: BaseException | None = None
        self._queued: deque[_Queued] = deque()
        # A job arrives here when it is submitted, and again if it is cancelled. None asks for the end.
        self._inbox: queue.SimpleQueue[ActiveJob | None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._futures: dict[ActiveJob, Future[Rendered]] = {}
        self._closed, self._process = False, os.getpid()

        dismiss_team()
        ready: Future[None] = Future()
        self._thread = threading.Thread(target=self._serve, args=(ready,), name="engine", daemon=True)
        self._thread.start()
        ready.result()
        self.backend, self.device = backend.name, backend.device
        self.precision, self.kernels = backend.precision, backend.kernels
        atexit.register(self.close)

    def submit(self, job: Job) -> Future[Rendered]:
        """From any thread. Cancelling the future frees the job's rows by the next pass.

        Its callbacks run on the engine's thread, so they must do next to nothing.
        """
        refuse_after_fork(self._process)
        self._check(job)
        dismiss_team()
        active = ActiveJob.start(job, self._backend.config)
        future: Future[Rendered] = Future()
        future.add_done_callback(lambda done: self._inbox.put(active) if done.cancelled() else None)
        with self._lock:
            if self._closed:
                raise self._end_error()
            self._futures[active] = future
            self.stats.backlog_rows += job.rows * active.passes_left
            self._inbox.put(active)
        return future

    def close(self) -> None:
        """Fail what is unfinished and free the device."""
        atexit.unregister(self.close)
        self._inbox.put(None)
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _check(self, job: Job) -> None:
        codes, config = job.voice_codes, self._backend.config
        if (
            job.frames < 1
            or not job.text_ids
            or not 0 <= min(job.text_ids) <= max(job.text_ids) < config.text_vocab
        ):
            raise InvalidRequest("text", "a segment needs frames, and tokens that this model has")
        if codes is not None and (
            len(codes) != config.codebooks or ((codes < 0) | (codes >= config.mask_id)).any()
        ):
            raise InvalidRequest("voice", "its codes are not this model's")
        if job.rows > self.max_rows or job.cached_rows > self._limits.cache_rows:
            raise InvalidRequest(
                "text",
                f"a segment of {job.rows} rows, {job.prefix_rows} of them its prompt, is too large for "
                f"an engine of {self.max_rows}: use a shorter voice, a lower audio_chunk_threshold or a "
                "higher max_memory",
            )
        if job.cached_rows and not self._backend.reuses_prefix:
            field = "prefix_refresh" if job.options.prefix_refresh else "preset"
            raise InvalidRequest(
                field, f"the {self.backend} backend cannot reuse the prefix; use backend torch"
            )

    def _serve(self, ready: Future[None]) -> None:
        try:
            with self._backend.open(self._limits):
                # Only now is it known which of its paths the backend runs.
                self.batch_rows = min(self._limits.batch_rows, self._backend.batch_rows)
                self._scheduler = Scheduler(Limits(self.max_rows, self.batch_rows))
                ready.set_result(None)
                self._run()
        except BaseException as error:
            self.failure = _without_tensors(error)
            if not ready.done():
                ready.set_exception(error)
        with self._lock:
            self._closed = True
        for active in list(self._futures):
            self._finish(active, self._end_error())

    def _run(self) -> None:
        try:
            while self._read_inbox():
                self._step()
        except BaseException as error:
            _without_tensors(error)  # Now, so that the backend can give their memory back as it closes.
            raise
        finally:
            self._queued.clear()

    def _end_error(self) -> EngineError:
        error = EngineError(
            f"the engine has stopped: {self.failure!r}" if self.failure else "the engine is closed"
        )
        error.__cause__ = self.failure
        return error

    @property
    def _idle(self) -> bool:
        return not self._scheduler and not self._queued

    def _read_inbox(self) -> bool:
        """Take in arrivals and cancellations, sleeping while there is no work. False at the end."""
        if self._idle:
            dismiss_team()
        with contextlib.suppress(queue.Empty):
            while active := self._inbox.get(block=self._idle):
                if (future := self._futures.get(active)) and future.cancelled():
                    self._finish(active, None)
                elif future:
                    self._scheduler.add(active)
            return False
        return True

    def _step(self) -> None:
        self.stats.last_progress = now = time.monotonic()
        if jobs := self._scheduler.next_pass(now):
            self._advance(jobs)
        # With nothing to launch, wait for the oldest work only: a newcomer should not wait for all of it.
        keep = QUEUED_AHEAD if jobs else max(0, len(self._queued) - 1)
        while self._queued and (len(self._queued) > keep or self._queued[0].end.passed):
            self._collect(self._queued.popleft())

    def _advance(self, jobs: list[ActiveJob]) -> None:
        start, packed = self._backend.fence(), PackedPass(jobs)
        try:
            for active in jobs:
                if active.step == 0:
                    self._backend.admit(active)
            self._backend.run_pass(packed)
            fitted = True
        except self._backend.out_of_memory:
            fitted = False  # Handled below, once the traceback has let go of the failed pass's tensors.
        if fitted:
            self._queued.append(_Queued(start, self._backend.fence()))
            self._count(packed)
            for active in jobs:
                if not active.passes_left:
                    self._retire(active)
        elif len(jobs) == 1:
            self._finish(jobs[0], self._memory_error(jobs[0]))
        else:
            # The grid is written last, so the pass can be tried again to find who does not fit.
            for active in jobs:
                self._advance([active])

    def _count(self, packed: PackedPass) -> None:
        jobs, stats = packed.jobs, self.stats
        stats.passes += 1
        stats.rows += packed.rows
        stats.flops += self._backend.config.flops(
            packed.rows, sum(active.attended for active in jobs), packed.shape().targets
        )
        with self._lock:
            for active in jobs:
                active.step += 1
                stats.backlog_rows -= active.job.rows

    def _retire(self, active: ActiveJob) -> None:
        """Its rows are free at once: whatever reuses them is queued behind the readout."""
        self._scheduler.discard(active)
        start = self._backend.fence()
        try:
            readout = self._backend.read_out(active.target_rows)
        except self._backend.out_of_memory:
            self._finish(active, self._memory_error(active))
        else:
            self._queued.append(_Queued(start, self._backend.fence(), (active, readout)))

    def _collect(self, work: _Queued) -> None:
        seconds = work.end.seconds_since(work.start)
        if work.finished is None:
            self.stats.pass_seconds += seconds
            return
        active, readout = work.finished
        self.stats.codec_seconds += seconds
        self.stats.segments += 1
        self.stats.frames += active.job.frames
        rendered = readout()
        if rendered.codes.max() >= self._backend.config.mask_id:
            self._finish(active, self._not_finite("backbone"))
        else:
            self._finish(active, rendered if np.isfinite(rendered.audio).all() else self._not_finite("codec"))

    def _not_finite(self, network: str) -> EngineError:
        return EngineError(
            f"the {network} gave values that are not finite in {self.precision}: "
            "the checkpoint is damaged, or needs the range of bf16 or fp32"
        )

    def _memory_error(self, active: ActiveJob) -> EngineError:
        return EngineError(
            f"a segment of {active.job.rows} rows does not fit in the free memory of {self.device}"
        )

    def _finish(self, active: ActiveJob, outcome: Rendered | EngineError | None) -> None:
        """Give a job its one outcome; later ones are dropped."""
        self._scheduler.discard(active)
        with self._lock:
            if (future := self._futures.pop(active, None)) is None:
                return
            self.stats.backlog_rows -= active.job.rows * active.passes_left
        if not future.set_running_or_notify_cancel():
            return
        if isinstance(outcome, Rendered):
            future.set_result(outcome)
        else:
            future.set_exception(outcome)


def _without_tensors(error: BaseException) -> BaseException:
    """A traceback holds its frames' variables, and through them the whole model."""
    link: BaseException | None = error
    while link:
        traceback.clear_frames(link.__traceback__)
        link = link.__context__
    return error
