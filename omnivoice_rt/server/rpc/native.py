"""The methods of omnivoice.v1."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterable

from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.runtime.options import OPTIONS, Options
from omnivoice_rt.runtime.speech import Segment
from omnivoice_rt.runtime.text.languages import LANGUAGES
from omnivoice_rt.runtime.text.pronunciations import check_entry_count
from omnivoice_rt.runtime.voices.voice import Voice
from omnivoice_rt.server.conversation import Signal
from omnivoice_rt.server.proto import omnivoice_pb2 as pb
from omnivoice_rt.server.proto.conversions import FORMATS, options_in, options_message
from omnivoice_rt.server.rpc.methods import Methods, Rpc
from omnivoice_rt.server.rpc.wire import with_audio
from omnivoice_rt.server.service import Service
from omnivoice_rt.server.speaking import Order, Piece, Speaking

ACKNOWLEDGEMENTS = {
    Signal.FLUSH: pb.ConverseResponse(flushed=pb.Flush()),
    Signal.INTERRUPT: pb.ConverseResponse(interrupted=pb.Interrupt()),
}


class TextToSpeech(Methods):
    descriptor = pb.DESCRIPTOR.services_by_name["TextToSpeech"]
    uploads = ("CreateVoice",)

    def __init__(self, service: Service) -> None:
        self._service = service

    async def Synthesize(self, rpc: Rpc, request: pb.SynthesizeRequest) -> bytes:
        order = await self._order(request.config, live=False)
        speaking, audio, segments = await self._service.speak_whole(rpc.call, request.text, order)
        return await asyncio.to_thread(lambda: with_audio(_speech(speaking, b"", segments), audio))

    async def SynthesizeStream(self, rpc: Rpc, request: pb.SynthesizeStreamRequest) -> None:
        order = await self._order(request.config, live=not request.bulk)
        speaking = await self._service.speak(rpc.call, request.text, order, live=not request.bulk)
        async for piece in speaking.pieces():
            await rpc.write(_speech(speaking, piece.audio, piece.segments))

    async def Converse(self, rpc: Rpc, first: pb.ConverseRequest) -> None:
        if not first.HasField("config"):
            raise InvalidRequest("config", "must be the first message")
        order = await self._order(first.config, live=not first.bulk)
        conversation = await self._service.converse(rpc.call, order, live=not first.bulk)
        speaking = conversation.speaking

        async def send(event: Piece | Signal) -> None:
            if isinstance(event, Signal):
                await rpc.write(ACKNOWLEDGEMENTS[event])
            else:
                await rpc.write(pb.ConverseResponse(speech=_speech(speaking, event.audio, event.segments)))

        await conversation.run(_commands(rpc), send)

    async def CreateVoice(self, _: Rpc, request: pb.CreateVoiceRequest) -> pb.Voice:
        voices = self._service.voices
        await voices.check_new(request.name, replace=request.replace)
        if request.HasField("recording"):
            voice = await self._cloned(request.recording, live=False)
        elif request.HasField("design"):
            voice = await voices.designed(
                self._options(request.design.options), request.design.text or None, live=False
            )
        else:
            raise InvalidRequest("source", "give a recording or a design")
        await voices.add(request.name, voice, replace=request.replace)
        return self._described(request.name, voice)

    async def GetVoice(self, _: Rpc, request: pb.GetVoiceRequest) -> pb.Voice:
        return self._described(request.name, await self._service.voices.get(request.name))

    async def ListVoices(self, _: Rpc, _request: pb.ListVoicesRequest) -> pb.ListVoicesResponse:
        return pb.ListVoicesResponse(
            voices=[self._described(*item) for item in await self._service.voices.items()]
        )

    async def DeleteVoice(self, _: Rpc, request: pb.DeleteVoiceRequest) -> pb.DeleteVoiceResponse:
        await self._service.voices.remove(request.name)
        return pb.DeleteVoiceResponse()

    async def GetModelInfo(self, _: Rpc, _request: pb.GetModelInfoRequest) -> pb.ModelInfo:
        defaults = options_message({name: spec.default for name, spec in OPTIONS.items()})
        return pb.ModelInfo(**self._service.facts(), languages=LANGUAGES, defaults=defaults)

    async def _order(self, config: pb.SpeechConfig, *, live: bool) -> Order:
        if config.encoding not in FORMATS:
            raise InvalidRequest("encoding", f"{config.encoding} is not one that this server knows")
        options = self._options(config.options)
        voice: Voice | None
        if config.HasField("recording"):
            voice = await self._cloned(config.recording, live=live)
        else:
            voice = await self._service.voices.choose(config.voice, options)
        return Order(voice, options, FORMATS[config.encoding], config.sample_rate or None)

    def _options(self, message: pb.Options) -> Options:
        check_entry_count(len(message.pronunciations))  # Before they are copied.
        return self._service.options(options_in(message))

    async def _cloned(self, recording: pb.Recording, *, live: bool) -> Voice:
        preprocess = recording.preprocess_prompt or not recording.HasField("preprocess_prompt")
        transcript = recording.transcript or None
        return await self._service.voices.cloned(
            recording.audio, transcript, preprocess_prompt=preprocess, live=live
        )

    def _described(self, name: str, voice: Voice) -> pb.Voice:
        seconds = voice.frames / self._service.tts.checkpoint.codec.frame_rate
        return pb.Voice(name=name, transcript=voice.transcript, seconds=seconds, instruct=voice.instruct)


def _speech(speaking: Speaking, audio: bytes, segments: Iterable[Segment]) -> pb.SynthesizeResponse:
    return pb.SynthesizeResponse(
        audio=audio, segments=map(_segment, segments), seed=speaking.seed, sample_rate=speaking.sample_rate
    )


def _segment(segment: Segment) -> pb.Segment:
    words = [pb.Word(text=one.text, offset=one.offset, start=one.start, end=one.end) for one in segment.words]
    return pb.Segment(text=segment.text, start=segment.start, end=segment.end, words=words)


async def _commands(rpc: Rpc) -> AsyncIterator[str | Signal]:
    async for request in rpc.rest():
        match request.WhichOneof("command"):
            case "text":
                yield request.text
            case "flush":
                yield Signal.FLUSH
            case "interrupt":
                yield Signal.INTERRUPT
            case _:
                raise InvalidRequest("command", "after the first message, must be text, flush or interrupt")
