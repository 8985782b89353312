"""NVIDIA Riva's speech synthesis protocol.

Never import Riva's `health_pb2`: it declares the standard health messages again, and protobuf refuses both.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable
from typing import ClassVar

from riva.client.proto import riva_tts_pb2 as riva
from riva.client.proto.riva_tts_pb2 import SynthesizeSpeechRequest as Request

from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.runtime.options import Options
from omnivoice_rt.runtime.speech import Segment
from omnivoice_rt.runtime.text.languages import optional_language
from omnivoice_rt.runtime.voices.samples import SENTENCES
from omnivoice_rt.runtime.voices.voice import Voice
from omnivoice_rt.server.conversation import Signal
from omnivoice_rt.server.rpc import riva_fields as fields
from omnivoice_rt.server.rpc.methods import Methods, Rpc
from omnivoice_rt.server.service import Service
from omnivoice_rt.server.speaking import Order, Piece


class RivaSpeechSynthesis(Methods):
    descriptor = riva.DESCRIPTOR.services_by_name["RivaSpeechSynthesis"]
    # Without TLS, Pipecat leaves its key off this call, and does not start if it is refused.
    keyless_replies: ClassVar = {"GetRivaSynthesisConfig": riva.RivaSynthesisConfigResponse()}

    def __init__(self, service: Service) -> None:
        self._service = service

    async def Synthesize(self, rpc: Rpc, request: Request) -> riva.SynthesizeSpeechResponse:
        text, order = fields.plain_text(request.text), await self._order(request, live=False)
        _, audio, segments = await self._service.speak_whole(rpc.call, text, order)
        return _response(request, audio, segments)

    async def SynthesizeOnline(self, rpc: Rpc, first: Request) -> None:
        """The first message sets the voice and the format. Of the others, only the text is read."""
        conversation = await self._service.converse(rpc.call, await self._order(first, live=True))

        async def send(event: Piece | Signal) -> None:
            if isinstance(event, Piece):
                await rpc.write(_response(first, event.audio, event.segments))

        await conversation.run(_commands(first, rpc), send)
        if not conversation.speaking.seconds:
            raise InvalidRequest("text", "has nothing to say: it needs a letter or a digit")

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
        if voice := await voices.choose(name, options):
            return voice
        # Riva's clients make a call for each sentence, and all of them must get the same speaker.
        language = optional_language(options.language)
        language = language if language in SENTENCES else None
        return await voices.designed(Options(language, options.instruct, seed=options.seed or 0), live=True)


def _response(request: Request, audio: bytes, segments: Iterable[Segment]) -> riva.SynthesizeSpeechResponse:
    spoken = " ".join(segment.text for segment in segments)
    meta = {"text": spoken, "processed_text": spoken}
    return riva.SynthesizeSpeechResponse(audio=audio, meta=meta, id=request.id)


async def _commands(request: Request | None, rpc: Rpc) -> AsyncIterator[str | Signal]:
    """Clients strip each text, so a space goes between them. One that ends a sentence waits for no more."""
    while request is not None:
        yield (text := fields.plain_text(request.text)) + " "
        if fields.ends_sentence(text):
            yield Signal.FLUSH
        request = await rpc.read()
