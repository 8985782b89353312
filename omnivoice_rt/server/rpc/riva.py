"""NVIDIA Riva's speech synthesis protocol.

Never import Riva's `health_pb2`: it declares the standard health messages again, and protobuf refuses both.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Sequence
from typing import ClassVar

from riva.client.proto import riva_tts_pb2 as riva
from riva.client.proto.riva_tts_pb2 import SynthesizeSpeechRequest as Request

from omnivoice_rt.runtime.options import Options
from omnivoice_rt.runtime.speech import Segment
from omnivoice_rt.runtime.text.plan import NothingToSay
from omnivoice_rt.runtime.voices.voice import Voice
from omnivoice_rt.server.conversation import Signal
from omnivoice_rt.server.rpc import riva_fields as fields
from omnivoice_rt.server.rpc.methods import Methods, Rpc
from omnivoice_rt.server.rpc.wire import with_audio
from omnivoice_rt.server.service import Service
from omnivoice_rt.server.speaking import Order, Piece


class RivaSpeechSynthesis(Methods):
    descriptor = riva.DESCRIPTOR.services_by_name["RivaSpeechSynthesis"]
    # Without TLS, Pipecat leaves its key off this call, and does not start if it is refused.
    keyless_replies: ClassVar = {"GetRivaSynthesisConfig": riva.RivaSynthesisConfigResponse()}

    def __init__(self, service: Service) -> None:
        self._service = service

    async def Synthesize(self, rpc: Rpc, request: Request) -> bytes:
        text, order = fields.plain_text(request.text), await self._order(request, live=False)
        _, audio, segments = await self._service.speak_whole(rpc.call, text, order)
        return await asyncio.to_thread(lambda: with_audio(_response(request, segments), audio))

    async def SynthesizeOnline(self, rpc: Rpc, first: Request) -> None:
        """The first message sets the voice and the format. Of the others, only the text is read."""
        conversation = await self._service.converse(rpc.call, await self._order(first, live=True))

        async def send(event: Piece | Signal) -> None:
            if isinstance(event, Piece):
                await rpc.write(with_audio(_response(first, event.segments), event.audio))

        await conversation.run(_commands(first, rpc), send)
        if not conversation.speaking.seconds:
            raise NothingToSay

    async def GetRivaSynthesisConfig(
        self, _: Rpc, _request: riva.RivaSynthesisConfigRequest
    ) -> riva.RivaSynthesisConfigResponse:
        parameters = {
            "voice_name": fields.FAMILY,
            "subvoices": fields.subvoices(name for name, _ in await self._service.voices.items()),
            "language_code": fields.ANY_LANGUAGE,
            "sample_rate": str(self._service.tts.sample_rate),
        }
        model = {"model_name": self._service.model_name, "parameters": parameters}
        return riva.RivaSynthesisConfigResponse(model_config=[model])

    async def _order(self, request: Request, *, live: bool) -> Order:
        format, options = fields.format_of(request), self._service.options(fields.options_of(request))
        return Order(
            await self._voice(request, options, live), options, format, fields.sample_rate_of(request)
        )

    async def _voice(self, request: Request, options: Options, live: bool) -> Voice:
        voices, prompt, name = self._service.voices, request.zero_shot_data, request.voice_name
        if upload := fields.upload_of(prompt):
            return await voices.cloned(upload, prompt.transcript or None, live=live)
        if name.startswith(fields.FAMILY) and not await voices.has(name):
            name = fields.stored_name(name)
        return await voices.choose(name, options) or await self._service.steady_voice(options)


def _response(request: Request, segments: Sequence[Segment]) -> riva.SynthesizeSpeechResponse:
    """All but its audio. Riva's times are in milliseconds."""
    spoken = " ".join(segment.text for segment in segments)
    words = [
        {"word": word.text, "start_time": round(word.start * 1000), "end_time": round(word.end * 1000)}
        for segment in (segments if request.enable_word_time_offsets else ())
        for word in segment.words
    ]
    meta = {"text": spoken, "processed_text": spoken, "words": words}
    return riva.SynthesizeSpeechResponse(meta=meta, id=request.id)


async def _commands(request: Request | None, rpc: Rpc) -> AsyncIterator[str | Signal]:
    """Clients strip each text, so a space goes between them. One that ends a sentence waits for no more."""
    while request is not None:
        yield (text := fields.plain_text(request.text)) + " "
        if fields.ends_sentence(text):
            yield Signal.FLUSH
        request = await rpc.read()
