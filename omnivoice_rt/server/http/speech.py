"""POST /v1/audio/speech"""

from __future__ import annotations

import base64
from collections.abc import AsyncIterator
from dataclasses import asdict
from typing import Any

from fastapi import Response

from omnivoice_rt.runtime.audio.formats import FORMATS
from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.server.http.exchange import EVENT_STREAM, Exchange
from omnivoice_rt.server.http.fields import Fields
from omnivoice_rt.server.http.other_servers import in_our_terms
from omnivoice_rt.server.http.voices import MAX_JSON_BYTES, VoiceMethods
from omnivoice_rt.server.service import Service
from omnivoice_rt.server.settings import Settings
from omnivoice_rt.server.speaking import Order, Piece, Speaking

FIELD_NAMES = {"text": "input"}
# JSON writes a character past U+FFFF as two escapes.
MAX_BYTES_A_CHARACTER = 12
# The second asks nginx to pass each piece on as it comes.
STREAM_HEADERS = {"cache-control": "no-store", "x-accel-buffering": "no"}
# Their media types mean this rate, unless they state another.
G711, TELEPHONE_RATE = ("mulaw", "alaw"), 8_000


class SpeechMethods:
    def __init__(self, service: Service, voices: VoiceMethods) -> None:
        self._service, self._voices = service, voices

    async def create(self, exchange: Exchange) -> Response | None:
        values = in_our_terms(await exchange.json(max_json_bytes(self._service.settings)))
        if isinstance(voice := values.get("voice"), dict):
            values["voice"] = voice.get("id")
        fields = Fields(values)
        fields.take("model", str)
        text, name = fields.need("input", str), fields.take("voice", str)
        format = fields.take("response_format", str, "mp3", tuple(FORMATS))
        sample_rate = fields.take("sample_rate", int, TELEPHONE_RATE if format in G711 else None)
        as_events = fields.take("stream_format", str, "audio", ("audio", "sse")) == "sse"
        is_streamed = fields.take("stream", bool, True)
        if as_events and not is_streamed:
            raise InvalidRequest("stream", "cannot be false where stream_format is sse")
        values, headers = fields.options("instructions")
        exchange.reply_headers |= headers
        options = self._service.options(values)
        order = Order(await self._voices.choose(name, options), options, format, sample_rate)

        if not is_streamed:
            speaking, audio, _ = await self._service.speak_whole(exchange.call, text, order)
            return Response(audio, headers=_described(speaking))
        speaking = await self._service.speak(exchange.call, text, order, live=True)
        await (_send_events(exchange, speaking, len(text)) if as_events else send_audio(exchange, speaking))
        return None


def max_json_bytes(settings: Settings) -> int:
    """Of a request that holds a text."""
    return min(MAX_BYTES_A_CHARACTER * settings.max_text + MAX_JSON_BYTES, settings.max_upload << 20)


async def send_audio(exchange: Exchange, speaking: Speaking) -> None:
    async for piece in _started(exchange, speaking, {}):
        await exchange.write(piece.audio)
    await exchange.end()


async def _send_events(exchange: Exchange, speaking: Speaking, characters: int) -> None:
    frames = 0
    async for piece in _started(exchange, speaking, {"content-type": EVENT_STREAM}):
        await exchange.write_event(_delta(piece))
        frames += sum(segment.frames for segment in piece.segments)
    usage = {"input_tokens": characters, "output_tokens": frames, "total_tokens": characters + frames}
    await exchange.write_event({"type": "speech.audio.done", "usage": usage})
    await exchange.end()


async def _started(exchange: Exchange, speaking: Speaking, headers: dict[str, str]) -> AsyncIterator[Piece]:
    """The pieces. The reply starts with the first, so until there is audio a failure can be a status."""
    pieces = speaking.pieces()
    piece = await anext(pieces, None)
    await exchange.start(_described(speaking) | STREAM_HEADERS | headers)
    while piece:
        yield piece
        piece = await anext(pieces, None)


def _described(speaking: Speaking) -> dict[str, str]:
    states_rate = speaking.format in G711 and speaking.sample_rate != TELEPHONE_RATE
    facts = {
        "content-type": speaking.media_type + (f"; rate={speaking.sample_rate}" if states_rate else ""),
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
