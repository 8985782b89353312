"""All that the doors share. A door only translates its protocol to and from this:

with service.serving(Call("Synthesize"), authorization) as call:   # raises nothing but CallFailed
    options = service.options(values)
    order = Order(await service.voices.choose(name, options), options, "mp3")
    speaking = await service.speak(call, text, order, live=True)
    async for piece in speaking.pieces(): ...
"""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import logging
import math
import time
import traceback
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omnivoice_rt.runtime.errors import InvalidRequest, UnknownOption
from omnivoice_rt.runtime.options import OPTIONS, Options
from omnivoice_rt.runtime.rendering.request import Request
from omnivoice_rt.runtime.rendering.stream import SEGMENTS_STARTED_IN_LOOP
from omnivoice_rt.runtime.speech import Segment
from omnivoice_rt.runtime.text.languages import optional_language
from omnivoice_rt.runtime.text.plan import NothingToSay, PlannedSegment, warm_up
from omnivoice_rt.runtime.voices.samples import SENTENCES
from omnivoice_rt.runtime.voices.store import VoiceStore
from omnivoice_rt.runtime.voices.voice import Voice
from omnivoice_rt.server.admission import Admission
from omnivoice_rt.server.calls import Call
from omnivoice_rt.server.conversation import Conversation
from omnivoice_rt.server.health import Health, State
from omnivoice_rt.server.keys import Keys
from omnivoice_rt.server.logs import log, trace_of
from omnivoice_rt.server.metrics import Metrics
from omnivoice_rt.server.planning import Planning
from omnivoice_rt.server.settings import Settings
from omnivoice_rt.server.speaking import BRIEF_SILENCE, Order, Speaking, check_reply_length
from omnivoice_rt.server.status import CallFailed, Code, failure_of
from omnivoice_rt.server.voices import Voices

if TYPE_CHECKING:
    from omnivoice_rt.runtime.synthesizer import Synthesizer

MAX_LOGGED_CHARACTERS = 1_000


class Service:
    """It exists before its model does, so that the doors can say "starting". `attach` sets these three."""

    tts: Synthesizer
    voices: Voices
    admission: Admission

    def __init__(
        self,
        settings: Settings,
        store: VoiceStore,
        keys: Keys,
        pronunciations: Mapping[str, str] | None = None,
    ) -> None:
        """`pronunciations` serve every call, unless it has its own for the word."""
        self.settings, self.keys = settings, keys
        self.health = Health()
        self.calls: set[Call] = set()
        self.metrics = metrics = Metrics()
        metrics.add_gauge("serving", "1 while health says serving", lambda: self.health.serving)
        metrics.add_gauge("open_calls", "Calls under way", lambda: len(self.calls))
        metrics.add_gauge(
            "queue_rows", "Rows times passes that wait", lambda: metrics.engine_stats.backlog_rows
        )
        metrics.add_gauge("queue_fill", "The queue as a share of its bound", self._queue_fill)
        self._store, self._pronunciations = store, pronunciations
        self._planning = Planning(settings.max_text)
        self._is_warm = False

    def attach(self, tts: Synthesizer) -> None:
        """Take a loaded model, and do once all that a first call would otherwise wait for. It blocks."""
        self.tts, self.metrics.engine_stats = tts, tts.engine.stats
        self.admission = Admission(tts.engine, self.settings)
        self.voices = Voices(tts, self._store, self.settings, self.admission)
        voice = self._store.get(self.settings.default_voice) if self.settings.default_voice else None
        warm_up()
        self._request(Order(None, self.options({}), "pcm", None)).plan("12", live=True)
        tts.plan("Gate 12 opens at 9. It is the 3rd on the left.", language="en")
        tts.stream("Ready.", voice=voice, language="en", num_step=1).collect().encode("mulaw", 8_000)
        self.voices.warm_up()
        self._is_warm = True

    @property
    def model_name(self) -> str:
        """Where a folder lies is no business of a client's."""
        name = self.tts.checkpoint.name
        return Path(name).resolve().name if Path(name).exists() else name

    def facts(self) -> dict[str, Any]:
        """What a client may know of the server."""
        return {
            "model": self.model_name,
            "random_weights": self.tts.checkpoint.is_random,
            "device": self.tts.engine.device,
            "backend": self.tts.engine.backend,
            "precision": self.tts.engine.precision,
            "sample_rate": self.tts.sample_rate,
            "default_voice": self.settings.default_voice,
            "can_clone": not self.voices.cannot_clone,
        }

    @contextlib.contextmanager
    def serving(self, call: Call, authorization: str | None) -> Iterator[Call]:
        """Let a call in, and see that it is released, counted and logged. Enter it in the call's own task."""
        code = Code.CANCELLED
        try:
            with call.resources:
                self._let_in(call, authorization)
                yield call
            code = Code.OK
        except asyncio.CancelledError:
            if (failure := call.why_cancelled()) is None:
                if call.is_overdue:
                    code = Code.DEADLINE_EXCEEDED
                raise
            code = failure.code
            raise CallFailed(code, str(failure)) from None
        except Exception as error:
            failure = self._explain(call, error)
            code = failure.code
            traceback.clear_frames(error.__traceback__)  # They may hold audio, and the error holds them.
            raise CallFailed(code, str(failure), failure.field, is_our_field=failure.is_our_field) from None
        finally:
            call.end()
            self.calls.discard(call)
            self._record(call, code)

    def options(self, values: Mapping[str, Any]) -> Options:
        """The one place where a call's options are parsed."""
        try:
            options = Options.parse(values)
        except InvalidRequest as error:
            raise error if error.field in OPTIONS else UnknownOption(error.field, error.problem) from None
        if not self._pronunciations:
            return options
        own = options.pronunciations or {}
        # An entry in lower case matches any case, but would lose to one that matches exactly.
        rest = {word: reading for word, reading in self._pronunciations.items() if word.lower() not in own}
        return dataclasses.replace(options, pronunciations=rest | own)

    async def steady_voice(self, options: Options) -> Voice:
        """For clients that name no voice and make a call for each sentence: all get the same speaker."""
        language = optional_language(options.language)
        language = language if language in SENTENCES else None
        return await self.voices.designed(
            Options(language, options.instruct, seed=options.seed or 0), live=True
        )

    async def speak(
        self, call: Call, text: str, order: Order, *, live: bool, whole: bool = False
    ) -> Speaking:
        """Start on a whole text. If `live`, somebody is listening: it starts short, and goes first."""
        self._take_text(call, text)
        self.admission.check(live=live)
        request, frame_rate = self._request(order), self.tts.checkpoint.codec.frame_rate

        def plan(max_characters: int) -> tuple[list[PlannedSegment], float]:
            try:
                segments = request.plan(text, live=live, max_characters=max_characters)
            except NothingToSay:
                if not text.strip():
                    raise
                return [], _silence_for(request, text)
            return segments, sum(s.pause_before + s.frames / frame_rate + s.pause_after for s in segments)

        segments, seconds = await self._planning.whole(plan, len(text), live=live)
        if whole:
            check_reply_length(seconds, self.settings.max_reply)
            self.admission.hold_reply(call, order.bytes_for(seconds, self.tts.sample_rate))
        self.admission.admit(call, seconds * frame_rate, order.options.num_step, live=live)
        render = partial(self.tts.render, request, segments, live=live)
        stream = render() if len(segments) <= SEGMENTS_STARTED_IN_LOOP else await asyncio.to_thread(render)
        speaking = Speaking(call, stream, order, self.metrics, live=live)
        speaking.silence = 0.0 if segments else seconds
        return speaking

    async def speak_whole(self, call: Call, text: str, order: Order) -> tuple[Speaking, bytes, list[Segment]]:
        """For one reply that holds it all: a complete file, and its segments."""
        speaking = await self.speak(call, text, order, live=False, whole=True)
        return speaking, *await speaking.whole(self.settings.max_reply)

    async def converse(
        self, call: Call, order: Order, *, live: bool = True, idle_flush: float | None = None
    ) -> Conversation:
        """Start on text that will arrive in pieces. An unfinished sentence waits `idle_flush` for more."""
        self.admission.check(live=live)
        self.admission.admit(call, math.inf, order.options.num_step, live=live)
        request, plan = self._request(order), partial(self._planning.step, live=live)
        wait: dict[str, Any] = {} if idle_flush is None else {"idle_flush": idle_flush}
        stream = await plan(partial(self.tts.render, request, None, live=live, **wait))
        speaking = Speaking(call, stream, order, self.metrics, live=live)
        return Conversation(speaking, partial(self._take_text, call), plan)

    def abort_calls(self, code: Code, message: str) -> None:
        for call in self.calls:
            call.abort(CallFailed(code, message))

    def end_idle_calls(self) -> None:
        limit = self.settings.idle_timeout
        for call in self.calls:
            if call.is_idle(limit):
                call.abort(CallFailed(Code.DEADLINE_EXCEEDED, f"the call was idle for {limit:g} s"))

    async def until_idle(self) -> None:
        while self.calls:
            await asyncio.sleep(0.02)

    def _request(self, order: Order) -> Request:
        return self.tts.request(order.voice, order.options, default_language=self.settings.default_language)

    def _queue_fill(self) -> float:
        return self.admission.fill if self._is_warm else 0

    def _let_in(self, call: Call, authorization: str | None) -> None:
        self.keys.check(authorization)
        if self.health.state is State.FAILED:
            raise CallFailed(Code.UNAVAILABLE, "the engine has failed")
        if not self._is_warm:
            raise CallFailed(Code.UNAVAILABLE, "the server is still loading its model")
        if len(self.calls) >= self.settings.max_calls:
            raise CallFailed(Code.RESOURCE_EXHAUSTED, "too many calls are open; try again shortly")
        self.calls.add(call)

    def _take_text(self, call: Call, text: str) -> None:
        if len(text) > self.settings.max_text:
            raise InvalidRequest("text", f"is longer than {self.settings.max_text:,} characters")
        call.facts["characters"] = call.facts.get("characters", 0) + len(text)
        if self.settings.log_text:
            call.facts["text"] = (call.facts.get("text", "") + text)[:MAX_LOGGED_CHARACTERS]

    def _explain(self, call: Call, error: Exception) -> CallFailed:
        failure = failure_of(error)
        if failure.code is Code.INTERNAL:
            call.facts["trace"] = trace_of(error)
            if self._is_warm and self.tts.engine.failure:  # Another replica can serve it.
                failure = CallFailed(Code.UNAVAILABLE, "the engine has failed")
        if failure.field:
            call.facts["field"] = failure.field if failure.is_our_field else "options"
        if self.settings.log_text:
            call.facts["error"] = str(error)[:MAX_LOGGED_CHARACTERS]
        return failure

    def _record(self, call: Call, code: Code) -> None:
        self.metrics.calls.labels(call.method, code.name).inc()
        seconds = round(time.monotonic() - call.started, 4)
        level = logging.ERROR if code is Code.INTERNAL else logging.INFO
        log("call", level, id=call.id, method=call.method, code=code.name, seconds=seconds, **call.facts)


def _silence_for(request: Request, text: str) -> float:
    """The seconds of a text that has no word: those that it asks for, or else a brief silence."""
    if request.options.duration is not None:
        return request.options.duration
    planner = request.planner()
    planner.feed(text)
    planner.flush()
    return planner.trailing_pause or BRIEF_SILENCE
