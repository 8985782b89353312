"""POST /v1/audio/speech"""

from __future__ import annotations

import base64
from dataclasses import asdict
from typing import Any

from fastapi import Response

from omnivoice_rt.runtime.audio.formats import FORMATS
from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.server.http.exchange import EVENT_STREAM, Exchange
from omnivoice_rt.server.http.fields import Fields
from omnivoice_rt.server.http.voices import MAX_JSON_BYTES, VoiceMethods
from omnivoice_rt.server.service import Service
from omnivoice_rt.server.speaking import Order, Piece, Speaking

FIELD_NAMES = {"text": "input"}
# JSON writes a character past U+FFFF as two escapes.
MAX_BYTES_A_CHARACTER = 12
# The second asks nginx to pass each piece on as it comes.
STREAM_HEADERS = {"cache-control": "no-store", "x-accel-buffering": "no"}


class SpeechMethods:
    def __init__(self, service: Service, voices: VoiceMethods) -> None:
        self._service, self._voices = service, voices
        for_text = MAX_BYTES_A_CHARACTER * service.settings.max_text + MAX_JSON_BYTES
        self._max_bytes = min(for_text, service.settings.max_upload << 20)

    async def create(self, exchange: Exchange) -> Response | None:
        values = await exchange.json(self._max_bytes)
        if isinstance(voice := values.get("voice"), dict):
            values["voice"] = voice.get("id")
        fields = Fields(values)
        fields.take("model", str)
        text, name = fields.need("input", str), fields.take("voice", str)
        format = fields.take("response_format", str, "mp3", tuple(FORMATS))
        sample_rate = fields.take("sample_rate", int)
        as_events = fields.take("stream_format", str, "audio", ("audio", "sse")) == "sse"
        is_streamed = fields.take("stream", bool, True)
        if as_events and not is_streamed:
            raise InvalidRequest("stream", "cannot be false where stream_format is sse")
        values, headers = fields.options("instructions")
        options = self._service.options(values)
        order = Order(await self._voices.choose(name, options), options, format, sample_rate)

        if not is_streamed:
            speaking, audio, _ = await self._service.speak_whole(exchange.call, text, order)
            return Response(audio, headers=headers | _described(speaking))
        speaking = await self._service.speak(exchange.call, text, order, live=True)
        headers |= (
            _described(speaking) | STREAM_HEADERS | ({"content-type": EVENT_STREAM} if as_events else {})
        )
        pieces, frames = speaking.pieces(), 0
        piece = await anext(pieces, None)  # Until there is audio, a failure can still be a status.
        await exchange.start(headers)
        while piece:
            await (exchange.write_event(_delta(piece)) if as_events else exchange.write(piece.audio))
            frames += sum(segment.frames for segment in piece.segments)
            piece = await anext(pieces, None)
        if as_events:
            usage = {"input_tokens": len(text), "output_tokens": frames, "total_tokens": len(text) + frames}
            await exchange.write_event({"type": "speech.audio.done", "usage": usage})
        await exchange.end()
        return None


def _described(speaking: Speaking) -> dict[str, str]:
    facts = {
        "content-type": speaking.media_type,
        "x-seed": speaking.seed,
        "x-sample-rate": speaking.sample_rate,
    }
    return {name: str(value) for name, value in facts.items()}


def _delta(piece: Piece) -> dict[str, Any]:
    segments = [
        {"text": one.text, "start": one.start, "end": one.end, "words": list(map(asdict, one.words))}
        for one in piece.segments
    ]
    return {
        "type": "speech.audio.delta",
        "audio": base64.b64encode(piece.audio).decode(),
        "segments": segments,
    }
