"""The public face of the runtime."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import functools
import logging
import math
import numbers
import os
import weakref
from collections.abc import Generator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from omnivoice_rt.runtime.audio.finishing import gain_for
from omnivoice_rt.runtime.audio.recording import Recording
from omnivoice_rt.runtime.backends.choosing import start_engine
from omnivoice_rt.runtime.checkpoints.opening import open_checkpoint
from omnivoice_rt.runtime.errors import InvalidRequest, OmniVoiceError, check_text_source, refuse_after_fork
from omnivoice_rt.runtime.options import Options
from omnivoice_rt.runtime.rendering.bulk import render_in_order
from omnivoice_rt.runtime.rendering.request import Request
from omnivoice_rt.runtime.rendering.stream import Stream, TextSource
from omnivoice_rt.runtime.rendering.utterance import Cache, Utterance
from omnivoice_rt.runtime.speech import Speech
from omnivoice_rt.runtime.text.plan import PlannedSegment
from omnivoice_rt.runtime.text.prompt import Prompter
from omnivoice_rt.runtime.voices.cloning import Cloner
from omnivoice_rt.runtime.voices.samples import MIN_SAMPLE_FRAMES, design_sentence
from omnivoice_rt.runtime.voices.transcription import DEFAULT_ASR_MODEL
from omnivoice_rt.runtime.voices.voice import Voice

logger = logging.getLogger(__name__)

IDLE_FLUSH = 1.0


class Synthesizer:
    """A loaded model. Any number of threads and tasks may use it at once, and their work is batched.

    `model` is a hub id, a checkpoint folder, an exported bundle, or "random". `max_memory` is in GiB.
    The `options` of every method are the fields of `omnivoice_rt.runtime.options.Options`.
    """

    def __init__(
        self,
        model: str | Path = "k2-fsa/OmniVoice",
        *,
        device: str = "auto",
        backend: str = "auto",
        precision: str = "auto",
        lora: str | Path | None = None,
        max_memory: float | None = None,
    ) -> None:
        self.checkpoint = open_checkpoint(model, lora)
        if self.checkpoint.is_random:
            logger.warning("The weights are random: the speed is real, but the audio is noise.")
        self.sample_rate = self.checkpoint.codec.sample_rate
        self._prompter = Prompter(self.checkpoint.tokenizer())
        self.engine = start_engine(self.checkpoint, device, backend, precision, max_memory)
        self._pid = os.getpid()
        weakref.finalize(self, self.engine.close).atexit = False
        # A memory limit is the engine's to spend, so under one the encoder and Whisper stay on the CPU.
        self._cloner = Cloner(self.checkpoint, self.engine.device if max_memory is None else "cpu")

    @property
    def fingerprint(self) -> str:
        """Names the model that speaks. Another device or float type is the same model; int8 is not."""
        return self.checkpoint.fingerprint + "-int8" * (self.engine.precision == "int8")

    def clone(
        self,
        audio: Recording,
        transcript: str | None = None,
        *,
        preprocess_prompt: bool = True,
        asr_model: str = DEFAULT_ASR_MODEL,
    ) -> Voice:
        """The voice in a recording: a path, a file's bytes, or (samples, rate). 3 to 10 s works best.

        With no transcript, Whisper (`asr_model`) writes one. `preprocess_prompt` shortens the recording's
        silences and ends the transcript with a stop.
        """
        refuse_after_fork(self._pid)
        return self._cloner.clone(audio, transcript, preprocess_prompt=preprocess_prompt, asr_model=asr_model)

    def design(self, instruct: str | None = None, *, text: str | None = None, **options: Any) -> Voice:
        """A voice to keep, made by speaking `text` with these attributes. Each `seed` gives another."""
        return self.design_from(Options.parse(options | {"instruct": instruct}), text)

    def design_from(self, options: Options, text: str | None, *, live: bool = False) -> Voice:
        """`design`, for options that are parsed already. If `live`, a listener is waiting for the voice."""
        request = self.request(None, dataclasses.replace(options, postprocess_output=False))
        segments = request.plan(text or design_sentence(request.language, options.instruct), live=False)
        if len(segments) > 1 or (text and segments[0].frames < MIN_SAMPLE_FRAMES):
            raise InvalidRequest("text", "must be a sentence or two that take 3 to 10 s to say")
        speech = self.render(request, segments, live=live).collect()
        codes, gain = speech.segments[0].codes, gain_for(speech.audio)
        return Voice(codes, segments[0].text, gain, self.checkpoint.codec_id, options.instruct)

    def plan(self, text: str, *, voice: Voice | None = None, **options: Any) -> list[PlannedSegment]:
        """The segments that `say` would speak. The model is not run."""
        return self.request(voice, options).plan(text, live=False)

    def say(self, text: str, *, voice: Voice | None = None, **options: Any) -> Speech:
        return self._whole(text, voice, options, live=False).collect()

    async def say_async(self, text: str, *, voice: Voice | None = None, **options: Any) -> Speech:
        start = functools.partial(self._whole, text, voice, options, live=False)
        return await (await asyncio.to_thread(start)).collect_async()

    def stream(
        self,
        text: str | TextSource,
        *,
        voice: Voice | None = None,
        live: bool = True,
        idle_flush: float | None = IDLE_FLUSH,
        **options: Any,
    ) -> Stream:
        """Audio as it is ready, from a string or from pieces of text as they come.

        A `live` stream is for a listener: it opens with a short segment, and is served before other work.
        Otherwise a string's chunks are exactly what `say` would join. An unfinished sentence is spoken
        once no text has come for `idle_flush` seconds, and a number that ends it three seconds later.
        """
        check_text_source(text)
        if isinstance(text, str):
            return self._whole(text, voice, options, live=live)
        return self.render(self.request(voice, options), None, live=live, idle_flush=idle_flush, source=text)

    def open_stream(
        self, *, voice: Voice | None = None, idle_flush: float | None = IDLE_FLUSH, **options: Any
    ) -> Stream:
        """A live stream whose text is pushed, with `feed`, `flush`, `interrupt` and `end`."""
        return self.render(self.request(voice, options), None, live=True, idle_flush=idle_flush)

    def say_many(
        self,
        requests: Iterable[str | Mapping[str, Any]],
        *,
        return_exceptions: bool = False,
        read_in_thread: bool = True,
        **shared: Any,
    ) -> Generator[Any, None, None]:
        """The `Speech` of each request, in order. A request is a text, or a mapping of `say`'s arguments.

        Requests are read, and results made, only a little ahead of the caller. A request that fails raises
        in its turn; with `return_exceptions` its error takes its place and the rest go on. A generator
        may block, so it is read on a thread of its own, unless `read_in_thread` is false.
        """
        is_table = isinstance(requests, Mapping) or hasattr(requests, "columns")
        if is_table or isinstance(requests, str | bytes) or not isinstance(requests, Iterable):
            raise InvalidRequest(
                "requests", f"must be an iterable of requests, not {type(requests).__name__}"
            )
        in_thread = read_in_thread and not isinstance(requests, list | tuple)
        begin = functools.partial(self._one_of_many, shared)
        with contextlib.closing(render_in_order(requests, begin, in_thread=in_thread)) as results:
            for result in results:
                if isinstance(result, OmniVoiceError) and not return_exceptions:
                    raise result
                yield result

    def request(
        self,
        voice: Voice | None,
        options: Options | Mapping[str, Any],
        *,
        default_language: str | None = None,
    ) -> Request:
        """Check a voice and options, for code that plans and renders in two steps."""
        parsed = options if isinstance(options, Options) else Options.parse(options)
        if voice is not None:
            self._check_voice(voice)
        rows, rate = self.engine.max_rows, self.checkpoint.codec.frame_rate
        return Request(voice, parsed, max_rows=rows, frame_rate=rate, default_language=default_language)

    def render(
        self,
        request: Request,
        segments: Sequence[PlannedSegment] | None,
        *,
        live: bool,
        cache: Cache | None = None,
        idle_flush: float | None = IDLE_FLUSH,
        source: TextSource | None = None,
    ) -> Stream:
        """The audio of segments that `request` has planned; with none, of text that is fed or in `source`."""
        if idle_flush is not None and not (
            isinstance(idle_flush, numbers.Real) and 0 < float(idle_flush) < math.inf
        ):
            raise InvalidRequest("idle_flush", "must be a number above 0, or None")
        utterance = self._utterance(request, segments, live=live, cache=cache)
        return Stream(utterance, source, owner=self, idle_flush=idle_flush)

    def close(self) -> None:
        self.engine.close()
        self._cloner = Cloner(self.checkpoint, "cpu")  # The old one may hold models on the device.

    def __enter__(self) -> Synthesizer:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _whole(self, text: str, voice: Voice | None, options: Mapping[str, Any], *, live: bool) -> Stream:
        request = self.request(voice, options)
        return self.render(request, request.plan(text, live=live), live=live)

    def _one_of_many(self, shared: Mapping[str, Any], given: Any, **how: Any) -> Utterance:
        options = {**shared, **(given if isinstance(given, Mapping) else {"text": given})}
        text, voice = options.pop("text", None), options.pop("voice", None)
        request = self.request(voice, options)
        return self._utterance(request, request.plan(text, live=False), live=False, **how)

    def _utterance(
        self, request: Request, segments: Sequence[PlannedSegment] | None, **how: Any
    ) -> Utterance:
        refuse_after_fork(self._pid)
        return Utterance(self.checkpoint, self._prompter, self.engine, request, segments, **how)

    def _check_voice(self, voice: Voice) -> None:
        if not isinstance(voice, Voice):
            raise InvalidRequest("voice", f"must be a Voice, not {type(voice).__name__}")
        if (
            (voice.codec_id is not None and voice.codec_id != self.checkpoint.codec_id)
            or len(voice.codes) != self.checkpoint.backbone.codebooks
            or voice.codes.max() >= self.checkpoint.codec.codebook_size
        ):
            raise InvalidRequest("voice", "it was made by another codec than this model's; make it again")
