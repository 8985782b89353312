"""The voices of a server: stored, cloned and designed, with nothing slow on the event loop."""

from __future__ import annotations

import asyncio
import dataclasses
import hashlib
import logging
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from omnivoice_rt.runtime.audio.finishing import gain_for
from omnivoice_rt.runtime.errors import CheckpointError, InvalidRequest, OmniVoiceError
from omnivoice_rt.runtime.options import Options
from omnivoice_rt.runtime.text.plan import PlannedSegment
from omnivoice_rt.runtime.voices.samples import MIN_SAMPLE_FRAMES, choose_sample
from omnivoice_rt.runtime.voices.store import SUFFIX, VoiceExists, VoiceStore, checked_name
from omnivoice_rt.runtime.voices.voice import Voice
from omnivoice_rt.server.admission import Admission
from omnivoice_rt.server.logs import log
from omnivoice_rt.server.settings import Settings
from omnivoice_rt.server.status import CallFailed, Code
from omnivoice_rt.server.workers import Worker

if TYPE_CHECKING:
    from omnivoice_rt.runtime.synthesizer import Synthesizer

REMEMBERED_VOICES = 256
MAX_VOICES_UNDER_WAY = 32
MAX_DESIGN_CHARACTERS = 1_000
# A stream finds its speaker in its first few segments, which this much of its text holds many times over.
OPENING_CHARACTERS = 10_000

Upload = bytes | tuple[np.ndarray, int]
"""A file's bytes, or (samples, rate). Never a str, which the runtime would open as a path."""


class Voices:
    def __init__(self, tts: Synthesizer, store: VoiceStore, settings: Settings, admission: Admission) -> None:
        self._tts, self._store, self._settings, self._admission = tts, store, settings, admission
        self._readers = ThreadPoolExecutor(4, "voice-reader")
        # One writer, so that the count of voices cannot change between its check and the write.
        self._writer = ThreadPoolExecutor(1, "voice-writer")
        self._cloner = Worker("voice-cloner")
        self._designers = ThreadPoolExecutor(MAX_VOICES_UNDER_WAY, "voice-designer")
        self._made: OrderedDict[Hashable, asyncio.Future[Voice]] = OrderedDict()
        self.cannot_clone = None if settings.cloning else "it was started with --no-cloning"

    def warm_up(self) -> None:
        """Load the encoder now: its imports would hold the interpreter while streams are playing."""
        if self.cannot_clone is None:
            rate = self._tts.sample_rate
            tone = np.sin(np.arange(rate, dtype=np.float32) / 10) / 4
            try:
                self._tts.clone((tone, rate), "One short tone.", preprocess_prompt=False)
            except (ImportError, OmniVoiceError) as error:
                self.cannot_clone = "its voice encoder did not load"
                log("cloning is off", logging.WARNING, cause=str(error))

    async def choose(self, name: str | None, options: Options) -> Voice | None:
        """The named voice, or the default one for a request that neither names nor describes any."""
        name = name or (None if options.instruct else self._settings.default_voice)
        return await self.get(name) if name else None

    async def get(self, name: str) -> Voice:
        return await asyncio.wrap_future(self._readers.submit(self._store.get, name))

    async def has(self, name: str) -> bool:
        return await asyncio.wrap_future(self._readers.submit(self._store.__contains__, name))

    async def items(self) -> list[tuple[str, Voice]]:
        return await asyncio.wrap_future(self._readers.submit(self._store.items))

    async def remove(self, name: str) -> None:
        await asyncio.wrap_future(self._writer.submit(self._store.remove, name))

    async def check_new(self, name: str, *, replace: bool = False) -> None:
        """Refuse what `add` would, before the work of making the voice."""
        await asyncio.wrap_future(self._writer.submit(self._check_new, name, replace))

    async def add(self, name: str, voice: Voice, *, replace: bool = False) -> None:
        def write() -> None:
            self._check_new(name, replace)
            self._store.add(name, voice, replace=replace)

        await asyncio.wrap_future(self._writer.submit(write))

    async def cloned(
        self, audio: Upload, transcript: str | None, *, preprocess_prompt: bool = True, live: bool = False
    ) -> Voice:
        """A recording that comes again is known by its hash, and is not encoded again."""
        if self.cannot_clone:
            raise CallFailed(Code.FAILED_PRECONDITION, f"this server cannot clone: {self.cannot_clone}")
        data, rate = (audio[0].data, audio[1]) if isinstance(audio, tuple) else (memoryview(audio), None)

        def fingerprint() -> bytes:
            digest = hashlib.sha256(data)
            digest.update(repr((rate, transcript, preprocess_prompt)).encode())
            return digest.digest()

        def clone() -> Voice:
            try:
                return self._tts.clone(
                    audio, transcript, preprocess_prompt=preprocess_prompt, asr_model=self._settings.asr_model
                )
            except CheckpointError as error:
                log("whisper did not load", logging.WARNING, cause=str(error))
                raise InvalidRequest("transcript", "is needed: this server cannot write one") from None

        return await self._once(
            await asyncio.to_thread(fingerprint), partial(self._cloner.run, clone, live=live)
        )

    async def designed(self, options: Options, text: str | None = None, *, live: bool) -> Voice:
        """The voice that `instruct` describes. With a `seed` it is made once, and then remembered.

        One that calls will share must be `live`, since a listener may come to wait for it.
        """
        if text and len(text) > MAX_DESIGN_CHARACTERS:
            raise InvalidRequest("text", "must be a sentence or two that take 3 to 10 s to say")
        described = hashlib.sha256(repr((options, text, live)).encode()).digest()
        key = object() if options.seed is None else described
        if key not in self._made:
            self._admission.check(live=live)
        design = partial(self._tts.design_from, options, text, live=live)
        return await self._once(key, lambda: asyncio.wrap_future(self._designers.submit(design)))

    async def speaker_of(self, text: str, options: Options) -> Voice:
        """The speaker that a live stream of `text` has, given these options, their seed and no voice."""
        self._admission.check(live=False)
        find = partial(self._find_speaker, text[:OPENING_CHARACTERS], options)
        try:
            return await self._once(object(), lambda: asyncio.wrap_future(self._designers.submit(find)))
        except InvalidRequest as error:
            raise InvalidRequest("input", error.problem) if error.field == "text" else error from None

    def _find_speaker(self, text: str, options: Options) -> Voice:
        """Renders the stream's sample again: a segment's noise follows from the seed and its words alone."""
        request = self._tts.request(None, options, default_language=self._settings.default_language)
        segments = request.plan(text, live=True, max_characters=self._settings.max_text)
        unshaped = dataclasses.replace(
            options, seed=request.seed, postprocess_output=False, duration=None, loudness=None
        )

        def spoken_by(voice: Voice | None, sample: str, frames: int) -> Voice:
            planned = [PlannedSegment(sample, frames)]
            speech = self._tts.render(self._tts.request(voice, unshaped), planned, live=False).collect()
            codes, gain = speech.segments[0].codes, gain_for(speech.audio)
            return Voice(codes, sample, gain, self._tts.checkpoint.codec_id, options.instruct)

        # A lone segment is its own sample. One that is too brief to be a voice goes on to say a longer one.
        is_brief = len(segments) == 1 and segments[0].frames < MIN_SAMPLE_FRAMES
        heard = spoken_by(None, segments[0].text, segments[0].frames) if is_brief else None
        return spoken_by(heard, *choose_sample(segments, request.language))

    async def _once(self, key: Hashable, start: Callable[[], asyncio.Future[Voice]]) -> Voice:
        def forget_failure(made: asyncio.Future[Voice]) -> None:
            if made.exception():
                self._made.pop(key, None)

        if key not in self._made:
            if sum(not made.done() for made in self._made.values()) >= MAX_VOICES_UNDER_WAY:
                raise CallFailed(Code.RESOURCE_EXHAUSTED, "too many voices are being made; try again shortly")
            self._made[key] = start()
            self._made[key].add_done_callback(forget_failure)
            if len(self._made) > REMEMBERED_VOICES:
                del self._made[next(old for old, made in self._made.items() if made.done())]
        self._made.move_to_end(key)
        return await asyncio.shield(self._made[key])  # Other calls may be waiting for the same voice.

    def _check_new(self, name: str, replace: bool) -> None:
        if checked_name(name) in self._store:
            if not replace:
                raise VoiceExists("name", f"there is already a voice called {name!r}")
        elif sum(1 for _ in self._store.folder.glob(f"*{SUFFIX}")) >= (most := self._settings.max_voices):
            raise CallFailed(Code.RESOURCE_EXHAUSTED, f"this server keeps at most {most} voices")
