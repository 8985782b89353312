"""One request on its way through the engine: planned segments in, finished chunks out.

It has no thread and never waits. Any thread may write to it, and its reader calls `take` when woken.
"""

from __future__ import annotations

import logging
import math
import os
import threading
from collections import Counter, deque
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from omnivoice_rt.runtime.audio.finishing import Edges, Finisher, gain_for
from omnivoice_rt.runtime.audio.silence import Samples
from omnivoice_rt.runtime.audio.word_times import estimate_times
from omnivoice_rt.runtime.engine.job import Job, Rendered
from omnivoice_rt.runtime.errors import EngineError, InvalidRequest, refuse_after_fork
from omnivoice_rt.runtime.rendering.request import Request
from omnivoice_rt.runtime.rendering.timeline import Timeline
from omnivoice_rt.runtime.rendering.wakeup import Wakeup
from omnivoice_rt.runtime.speech import Chunk, Word
from omnivoice_rt.runtime.text.plan import PlannedSegment
from omnivoice_rt.runtime.voices.samples import choose_sample
from omnivoice_rt.runtime.voices.voice import Voice

if TYPE_CHECKING:
    from omnivoice_rt.runtime.checkpoints.checkpoint import Checkpoint
    from omnivoice_rt.runtime.engine.engine import Engine
    from omnivoice_rt.runtime.text.prompt import Prompter

logger = logging.getLogger(__name__)

# A listener needs the segment that plays next, and the one after it under way.
LIVE_SEGMENTS_AHEAD = 2
# Passes' worth of rows that keep the engine full while the reader deals with a chunk.
PASSES_IN_HAND = 3
# A source of text is read no further while this many of its segments wait.
SEGMENTS_READ_AHEAD = 8


class Cache(Protocol):
    """Remembers an earlier run of the same request."""

    def rendered(self, job: Job) -> Rendered | None: ...
    def keep(self, job: Job, rendered: Rendered) -> None: ...
    def sample(self, chosen: tuple[str, int]) -> tuple[str, int]: ...


@dataclass(frozen=True)
class _Task:
    job: Job
    future: Future[Rendered]


class Utterance:
    """With no `segments`, an `Intake` adds them. Those that are read together share `wake` and `timeline`."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        prompter: Prompter,
        engine: Engine,
        request: Request,
        segments: Sequence[PlannedSegment] | None,
        *,
        live: bool,
        cache: Cache | None = None,
        wake: Wakeup | None = None,
        timeline: Timeline | None = None,
    ) -> None:
        self.request, self.sample_rate = request, checkpoint.codec.sample_rate
        self.wake_reader, self.wake_writer = wake or Wakeup(), Wakeup()
        self.window = PASSES_IN_HAND * engine.batch_rows
        """Segments are started until those under way have this many rows."""
        self.pending_frames = 0
        """Planned and not yet taken."""
        self.closed = self.ended = False
        self._prompter, self._engine, self._live, self._cache = prompter, engine, live, cache
        self._frame_rate, self._codebooks = checkpoint.codec.frame_rate, checkpoint.backbone.codebooks
        self._lock, self._pid = threading.RLock(), os.getpid()
        self._failure: BaseException | None = None
        self.waiting: deque[tuple[PlannedSegment, Edges]] = deque()
        self._running: deque[tuple[PlannedSegment, Edges, _Task]] = deque()
        self._running_rows = 0
        self.final_pause = 0.0  # Seconds of a <break> that came after the last segment of fed text.
        self._timeline = timeline or Timeline(live=live)
        self._finisher = Finisher(request.options, self.sample_rate, live=live)
        self._repeats: Counter[int] = Counter()
        self._opens = True
        self._samples = 0  # taken so far
        self._voice = request.voice
        # With no voice given, a sample is spoken first and becomes the voice of every other segment.
        self._sample_plan: tuple[str, int] | None = None
        self._sample: _Task | None = None
        self._is_fed = segments is None
        if segments is not None:
            self.add(segments, ends=True)

    @property
    def finished(self) -> bool:
        """Whether the reader has had everything, a failure included."""
        with self.locked():
            is_spoken = self.ended and not self.pending_frames and not self.final_pause
            return self._failure is None and (self.closed or is_spoken)

    @property
    def full(self) -> bool:
        return len(self.waiting) >= SEGMENTS_READ_AHEAD

    @property
    def held_rows(self) -> int:
        """Submitted and not yet taken."""
        return self._running_rows + (self._sample.job.rows if self._sample else 0)

    @property
    def queued_work(self) -> int:
        """Rows times passes of the jobs that the engine has not finished."""
        tasks = (task for task in self._tasks() if not task.future.done())
        return sum(task.job.rows * task.job.options.num_step for task in tasks)

    def add(self, segments: Sequence[PlannedSegment], *, closes: bool = False, ends: bool = False) -> None:
        """Queue segments. Silence follows if the last one `closes`, and nothing more at all if it `ends`."""
        closes, self.ended = closes or ends, ends
        if segments and self._voice is None and self._sample_plan is None:
            if ends and len(segments) == 1:
                self._sample_plan = segments[0].text, segments[0].frames
            else:
                chosen = choose_sample(segments, self.request.language)
                self._sample_plan = self._cache.sample(chosen) if self._cache else chosen
        for count, segment in enumerate(segments, 1):
            last = closes and count == len(segments)
            edges = Edges(self._opens, last, segment.pause_before, segment.pause_after)
            self.waiting.append((segment, edges))
            self.pending_frames += segment.frames
            self._opens = False
        self._opens |= closes

    def interrupt(self) -> None:
        """Forget all that has not been taken, and free its rows. A voice that was found is kept."""
        with self.locked():
            for task in self._tasks():
                task.future.cancel()
            self.waiting.clear()
            self._running.clear()
            self._sample = self._sample_plan = None
            self._running_rows, self.pending_frames, self.final_pause = 0, 0, 0.0
            self._opens = True
            self._timeline.restart()
        self.wake_reader()
        self.wake_writer()

    def close(self, failure: BaseException | None = None) -> None:
        """Stop for good. The reader is given `failure`, if there is one."""
        if os.getpid() != self._pid:  # Its work is the parent's.
            return
        with self.locked():
            if not self.closed:
                self.closed, self._failure = True, failure
                self.interrupt()

    def submit(self, most: float = math.inf) -> None:
        """Start waiting segments, up to the window. After `most` of them, the reader is woken to go on."""
        with self.locked():
            try:
                while self.waiting and self._running_rows < self.window and self._has_voice():
                    if self._live and len(self._running) >= LIVE_SEGMENTS_AHEAD:
                        break
                    if (most := most - 1) < 0:
                        self.wake_reader()
                        break
                    self._start_next()
            except BaseException as error:
                self.close(error)
                raise

    def take(self, most_starts: float = math.inf) -> Chunk | None:
        """The next chunk, if it is ready."""
        with self.locked():
            if (failure := self._failure) is not None:
                self._failure = None
                raise failure
            self.submit(most_starts)
            if (chunk := self._finish_next()) is not None:
                self.submit(most_starts)
        if not self.full:
            self.wake_writer()
        return chunk

    def locked(self) -> threading.RLock:
        refuse_after_fork(self._pid)
        return self._lock

    def _tasks(self) -> list[_Task]:
        with self.locked():
            return [task for _, _, task in self._running] + ([self._sample] if self._sample else [])

    def _start_next(self) -> None:
        segment, edges = self.waiting.popleft()
        repeat = self._repeats[hash(segment.text)]
        self._repeats[hash(segment.text)] += 1
        if self._sample and (segment.text, segment.frames) == self._sample_plan:
            task, self._sample = self._sample, None
        else:
            task = self._start(segment.text, segment.frames, repeat)
        self._running.append((segment, edges, task))
        self._running_rows += task.job.rows
        self._timeline.extend(segment.frames / self._frame_rate)

    def _finish_next(self) -> Chunk | None:
        if self.final_pause and not self.pending_frames:
            seconds, self.final_pause = self.final_pause, 0.0
            audio, start = self._finisher.silence(seconds)
            return Chunk("", start, start, np.zeros((self._codebooks, 0), np.int32), audio)
        if self._voice is None or not self._running or not self._running[0][2].future.done():
            return None
        segment, edges, task = self._running.popleft()
        rendered = self._result(task)
        self._running_rows -= task.job.rows
        self.pending_frames -= segment.frames
        audio, start, end = self._finisher.finish(rendered.audio, self._voice.gain, edges)
        self._timeline.extend(len(audio) / self.sample_rate - segment.frames / self._frame_rate)
        speech = audio[
            round(start * self.sample_rate) - self._samples : round(end * self.sample_rate) - self._samples
        ]
        self._samples += len(audio)
        words = _timed_words(segment, speech, self.sample_rate, start, end)
        return Chunk(segment.text, start, end, rendered.codes, audio, words=words)

    def _has_voice(self) -> bool:
        if self._voice is None and self._sample_plan is not None:
            self._sample = self._sample or self._start(*self._sample_plan, repeat=0)
            if self._sample.future.done():
                rendered = self._result(self._sample)
                self._voice = Voice(rendered.codes, self._sample_plan[0], gain_for(rendered.audio))
        return self._voice is not None

    def _start(self, text: str, frames: int, repeat: int) -> _Task:
        voice, options = self._voice, self.request.options
        ids = self._prompter.ids(text, options, voice.transcript if voice else None)
        seed, deadline = self.request.seed_for(text, repeat), self._timeline.deadline()
        job = Job(ids, voice.codes if voice else None, frames, options, seed, deadline, self._live)
        future: Future[Rendered]
        if self._cache and (rendered := self._cache.rendered(job)):
            future = Future()
            future.set_result(rendered)
        else:
            try:
                future = self._engine.submit(job)
            except InvalidRequest as error:
                # Signs that take no time to say can still overfill a prompt, and must not end a stream.
                if not self._is_fed or error.field != "text" or len(text) < 2:
                    raise
                logger.warning("A segment of streamed text is too long for the model, and is cut in half.")
                return self._start(text[: len(text) // 2], frames, repeat)
        future.add_done_callback(self.wake_reader)
        return _Task(job, future)

    def _result(self, task: _Task) -> Rendered:
        if task.future.cancelled():
            raise EngineError("the synthesizer was closed before the speech was finished")
        rendered = task.future.result()
        if self._cache:
            self._cache.keep(task.job, rendered)
        return rendered


def _timed_words(
    segment: PlannedSegment, speech: Samples, rate: int, start: float, end: float
) -> tuple[Word, ...]:
    words = segment.words()
    times = estimate_times(speech, rate, segment.text, [(word.first, word.last) for word in words])
    return tuple(
        Word(word.text, word.offset, min(start + first, end), min(start + last, end))
        for word, (first, last) in zip(words, times, strict=True)
    )
