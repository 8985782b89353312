"""A call's speech on its way out: encoded, cut to the size of a message, and measured."""

from __future__ import annotations

import asyncio
import io
import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from omnivoice_rt.runtime.audio.encoding import AudioEncoder
from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.runtime.options import Options
from omnivoice_rt.runtime.rendering.stream import Stream
from omnivoice_rt.runtime.speech import Chunk, Segment
from omnivoice_rt.runtime.voices.voice import Voice
from omnivoice_rt.server.calls import Call
from omnivoice_rt.server.metrics import Metrics

# gRPC clients refuse a message of over 4 MiB by default. This is a whole number of samples in any format.
PIECE_BYTES = 1 << 20
# Audio is encoded this much at a time, which bounds what a slow reader holds, and the event loop's work.
SAMPLES_AT_ONCE = PIECE_BYTES // 4
# A streamed WAV of one segment, up to this long, is sent with its length in its header.
MAX_FILE_SECONDS = 40
# Seconds of audio for text with no word in it, such as an emoji. Frameworks take no audio for a failure.
BRIEF_SILENCE = 0.2


@dataclass(frozen=True)
class Order:
    """Everything about the speech that a client wants, but its text."""

    voice: Voice | None
    options: Options
    format: str
    sample_rate: int | None
    wav_samples: str = "pcm"
    """The bare format of a WAV's samples."""

    def bytes_for(self, seconds: float, model_rate: int) -> int:
        """At most: a format that compresses counts as 16-bit samples."""
        return round(seconds * (self.sample_rate or model_rate)) * (4 if self.format == "f32" else 2)


@dataclass(frozen=True)
class Piece:
    audio: bytes
    segments: Sequence[Segment] = ()
    """The one that starts with this piece, if any does."""


class Speaking:
    """Read it once: as it comes with `pieces`, or with `whole`."""

    def __init__(self, call: Call, stream: Stream, order: Order, metrics: Metrics, *, live: bool) -> None:
        self.stream = call.resources.enter_context(stream)
        self._open_encoder = partial(
            AudioEncoder, order.format, stream.sample_rate, order.sample_rate, wav_samples=order.wav_samples
        )
        self._encoder = self._open_encoder()
        self.seed, self.format = stream.seed, order.format
        self.sample_rate, self.media_type = self._encoder.sample_rate, self._encoder.media_type
        self.seconds = 0.0
        """Of audio so far."""
        self.silence = 0.0
        """Seconds to give if the text ends with nothing said."""
        self._call, self._metrics, self._live = call, metrics, live
        self._is_plain = order.format in ("pcm", "f32") and self.sample_rate == stream.sample_rate
        self._reading = False
        self._asked_at = call.started
        self._waited = 0.0
        self._dry_at = 0.0
        call.awaits_client = lambda: not (self._reading and stream.pending_frames)
        call.queued_work = lambda: stream.queued_work
        call.resources.callback(self._report)

    async def pieces(self) -> AsyncIterator[Piece]:
        while chunk := await self.next_chunk():
            if self.format == "wav" and self._is_all(chunk):
                yield Piece(await asyncio.to_thread(self._as_file, chunk), [chunk] if chunk.frames else [])
                return
            async for piece in self.encode(chunk):
                yield piece
        if tail := await self.finish():
            yield Piece(tail)

    async def whole(self, max_seconds: float) -> tuple[bytes, list[Segment]]:
        """A complete file, with its length in the header where the format has one."""
        file = io.BytesIO()
        self._encoder, segments = self._open_encoder(file), []
        while chunk := await self.next_chunk():
            check_reply_length(self.seconds, max_seconds)
            async for _ in self.encode(chunk):  # Into the file.
                pass
            if chunk.frames:
                segments.append(chunk.segment)
        await self.finish()
        return file.getvalue(), segments

    async def next_chunk(self) -> Chunk | None:
        came_at, was_owed = time.monotonic(), self.stream.pending_frames > 0
        self._reading = True
        chunk = await anext(self.stream, None) or self._silent_chunk()
        self._reading = False
        self._call.active_at = now = time.monotonic()
        if chunk is not None:
            if self._live and not self.seconds:
                self._metrics.first_audio.observe(now - self._asked_at)
                self._call.facts["first_audio"] = round(now - self._asked_at, 4)
            # A gap is not the server's doing if the text, or the reader, came late.
            if self._live and was_owed and self._asked_at < came_at < self._dry_at < now:
                self._metrics.underruns.inc()
            seconds = len(chunk.audio) / self.stream.sample_rate
            self._waited += now - (max(came_at, self._asked_at) if self.seconds else self._asked_at)
            self._dry_at = max(self._dry_at, now) + seconds
            self.seconds += seconds
            self._metrics.audio.inc(seconds)
        return chunk

    async def encode(self, chunk: Chunk) -> AsyncIterator[Piece]:
        segments = [chunk] if chunk.frames else []
        for start in range(0, len(chunk.audio) or 1, SAMPLES_AT_ONCE):
            if start:
                await asyncio.sleep(0)
            audio = await self._off_the_loop(
                self._encoder.encode, chunk.audio[start : start + SAMPLES_AT_ONCE]
            )
            for at in range(0, len(audio) or 1, PIECE_BYTES):
                yield Piece(audio[at : at + PIECE_BYTES], segments)
                segments = []

    async def finish(self) -> bytes:
        """What the encoder still holds."""
        return await self._off_the_loop(self._encoder.finish)

    async def restart(self) -> bytes:
        """As `finish`, for a listener who has dropped what it held. What follows is a new file."""
        tail = await self.finish()
        self._encoder, self._dry_at = self._open_encoder(), 0.0
        return tail

    def note_message(self) -> None:
        """The client has written. A wait counts from the last message that found nothing under way."""
        self._call.active_at = now = time.monotonic()
        if not self.stream.pending_frames:
            self._asked_at = now

    def _is_all(self, chunk: Chunk) -> bool:
        """Whether a whole text's reply is this one chunk, and is short enough to encode at once."""
        is_first = self.seconds == len(chunk.audio) / self.stream.sample_rate
        return is_first and not self.stream.pending_frames and self.seconds <= MAX_FILE_SECONDS

    def _as_file(self, chunk: Chunk) -> bytes:
        encoder = self._open_encoder(file := io.BytesIO())
        encoder.encode(chunk.audio)
        encoder.finish()
        return file.getvalue()

    def _silent_chunk(self) -> Chunk | None:
        if self.seconds or not (samples := round(self.silence * self.stream.sample_rate)):
            return None
        return Chunk("", 0.0, 0.0, np.zeros((0, 0), np.int32), np.zeros(samples, np.float32))

    async def _off_the_loop(self, work: Callable[..., bytes], *arguments: Any) -> bytes:
        return work(*arguments) if self._is_plain else await asyncio.to_thread(work, *arguments)

    def _report(self) -> None:
        # Or the call and this would keep each other in memory.
        self._call.awaits_client, self._call.queued_work = lambda: False, lambda: 0
        self._call.facts |= {"seed": self.seed, "audio_seconds": round(self.seconds, 3)}
        if self.seconds:
            self._metrics.rtf.observe(self._waited / self.seconds)


def check_reply_length(seconds: float, most: float) -> None:
    if seconds > most:
        raise InvalidRequest("text", f"takes over {most:g} s to say, too long for one reply; stream it")
