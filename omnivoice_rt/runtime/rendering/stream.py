"""Audio as it is ready, for a thread or for a coroutine."""

from __future__ import annotations

import asyncio
import contextlib
import threading
import weakref
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator

from omnivoice_rt.runtime.rendering.intake import Intake
from omnivoice_rt.runtime.rendering.utterance import Utterance
from omnivoice_rt.runtime.speech import Chunk, Speech

TextSource = Iterable[str] | AsyncIterable[str]

# Starting more at a time would hold up an event loop.
SEGMENTS_STARTED_IN_LOOP = 8


class Stream:
    """An iterator and an async iterator of `Chunk`s, for one reader.

    Cancelling an `async for`, leaving a `with` block and dropping the stream all close it. Cancelling a
    single `anext`, as a timeout does, loses nothing. It keeps its `owner` alive while it is open.
    """

    def __init__(
        self, utterance: Utterance, source: TextSource | None, owner: object, idle_flush: float | None
    ) -> None:
        self.seed = utterance.request.seed
        self.sample_rate = utterance.sample_rate
        self._utterance, self._intake = utterance, Intake(utterance, idle_flush)
        self._source, self._owner = source, owner
        self._pump: asyncio.Task[None] | None = None
        weakref.finalize(self, utterance.close).atexit = False
        utterance.submit()

    @property
    def pending_frames(self) -> int:
        """Frames that are planned and have not been read yet."""
        return self._utterance.pending_frames

    @property
    def queued_work(self) -> int:
        """Rows times passes that it has in the engine."""
        return self._utterance.queued_work

    def feed(self, text: str) -> None:
        """Add text, cut anywhere. Whole sentences are spoken at once; the rest waits for more."""
        self._intake.feed(text)

    def feed_in_steps(self, text: str) -> Iterator[bool]:
        """`feed`, for a caller that must not be held up: each `next` is short, and says if there is more."""
        return self._intake.feed_in_steps(text)

    def flush(self) -> None:
        """Speak all the text so far, finished or not."""
        self._intake.flush()

    def end(self) -> None:
        """Flush, and stop the reader once it has read everything."""
        self._intake.flush(ends=True)

    def interrupt(self) -> None:
        """Drop all text and audio that has not been read. The stream stays open, and keeps its voice."""
        self._intake.interrupt()

    def close(self) -> None:
        """Stop now, and free the engine's rows."""
        self._utterance.close()
        self._owner = None
        if self._pump is not None and not self._pump.get_loop().is_closed():
            self._pump.get_loop().call_soon_threadsafe(self._pump.cancel)

    cancel = close

    def collect(self) -> Speech:
        """All that is left, as one piece."""
        return Speech.join(list(self), self.sample_rate, self.seed)

    async def collect_async(self) -> Speech:
        return Speech.join([chunk async for chunk in self], self.sample_rate, self.seed)

    def __iter__(self) -> Stream:
        return self

    def __next__(self) -> Chunk:
        self._start_pump(None)
        try:
            while (chunk := self._utterance.take()) is None:
                if self._utterance.finished:
                    raise StopIteration
                if (seconds := self._intake.seconds_to_flush()) == 0:
                    self._intake.flush(idle=True)
                else:
                    self._utterance.wake_reader.wait(seconds)
        except BaseException:
            self.close()
            raise
        return chunk

    async def __aiter__(self) -> AsyncIterator[Chunk]:
        try:
            while (chunk := await anext(self, None)) is not None:
                yield chunk
        except asyncio.CancelledError:
            self.close()
            raise

    async def __anext__(self) -> Chunk:
        self._start_pump(asyncio.get_running_loop())
        await asyncio.sleep(0)  # A run of chunks that are ready must not keep the loop to itself.
        try:
            while (chunk := self._utterance.take(SEGMENTS_STARTED_IN_LOOP)) is None:
                if self._utterance.finished:
                    raise StopAsyncIteration
                if (seconds := self._intake.seconds_to_flush()) == 0:
                    await asyncio.to_thread(self._intake.flush, idle=True)
                else:
                    await self._utterance.wake_reader.wait_async(seconds)
        except Exception:
            self.close()
            raise
        return chunk

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Stream:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def _start_pump(self, loop: asyncio.AbstractEventLoop | None) -> None:
        source, self._source = self._source, None
        if source is None:
            return
        if isinstance(source, list | tuple):
            source = _in_turn(source)
        if loop is not None and isinstance(source, AsyncIterable):
            self._pump = loop.create_task(_pump_async(source, self._intake, self._utterance))
        else:  # A generator may block, and must hold up neither a loop nor the audio that is ready.
            arguments = (source, self._intake, self._utterance)
            threading.Thread(target=_pump, args=arguments, name="omnivoice-text", daemon=True).start()


async def _in_turn(source: Iterable[str]) -> AsyncIterator[str]:
    for piece in source:
        yield piece


@contextlib.contextmanager
def _ending(intake: Intake, utterance: Utterance) -> Iterator[None]:
    """However a source ends, the reader must hear of it, or it waits for ever."""
    try:
        yield
        intake.flush(ends=True)
    except BaseException as error:
        utterance.close(error)


def _pump(source: TextSource, intake: Intake, utterance: Utterance) -> None:
    if isinstance(source, AsyncIterable):
        asyncio.run(_pump_async(source, intake, utterance))
        return
    with _ending(intake, utterance):
        for piece in source:
            for _ in intake.feed_in_steps(piece):
                while utterance.full:
                    utterance.wake_writer.wait()
            if utterance.closed:
                break


async def _pump_async(source: AsyncIterable[str], intake: Intake, utterance: Utterance) -> None:
    with _ending(intake, utterance):
        async for piece in source:
            for more in intake.feed_in_steps(piece):
                if more:
                    await asyncio.sleep(0)
                while utterance.full:
                    await utterance.wake_writer.wait_async()
            if utterance.closed:
                break
