"""/v1/audio/voices, and the voice that a name stands for."""

from __future__ import annotations

from typing import Any

from fastapi import Response

from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.runtime.options import Options
from omnivoice_rt.runtime.voices.store import MAX_NAME_CHARACTERS, NAMES_IN_ERROR, UnknownVoice, VoiceExists
from omnivoice_rt.runtime.voices.voice import Voice
from omnivoice_rt.server.http.errors import json_response
from omnivoice_rt.server.http.exchange import Exchange
from omnivoice_rt.server.http.fields import Fields
from omnivoice_rt.server.http.stock import STOCK, StockVoices
from omnivoice_rt.server.service import Service

FIELD_NAMES = {"audio": "audio_sample", "text": "script_hint"}
MAX_JSON_BYTES = 1 << 20


class VoiceMethods:
    def __init__(self, service: Service, stock: StockVoices) -> None:
        self._service, self._stock = service, stock

    async def choose(self, name: str | None, options: Options) -> Voice | None:
        """A stored voice, or else a stock one. An unknown name is a bad request, as at OpenAI, not a 404."""
        voices = self._service.voices
        if name in STOCK and not await voices.has(name):
            return await self._stock.get(name)
        try:
            return await voices.choose(name, options)
        except UnknownVoice:
            stored = [known for known, _ in await voices.items() if known not in STOCK]
            known = [*STOCK, *stored[:NAMES_IN_ERROR], *(["..."] if stored[NAMES_IN_ERROR:] else [])]
            wanted = (name or self._service.settings.default_voice or "")[:MAX_NAME_CHARACTERS]
            problem = f"there is no voice called {wanted!r}; the voices are {', '.join(known)}"
            raise InvalidRequest("voice", problem) from None

    async def create(self, exchange: Exchange) -> Response:
        if exchange.headers.get("content-type", "").startswith("application/json"):
            fields = Fields(await exchange.json(MAX_JSON_BYTES))
        else:
            fields = Fields(await exchange.form(self._service.settings.max_upload << 20), from_form=True)
        voices = self._service.voices
        name, replace = fields.need("name", str), fields.take("replace", bool, False)
        for ignored in ("type", "consent", "model"):
            fields.take(ignored, str)
        if not replace and await self._is_stock(name):
            raise VoiceExists("name", f"{name!r} is a stock voice; `replace` replaces it for every client")
        await voices.check_new(name, replace=replace)
        if (audio := fields.take("audio_sample", bytes)) is not None:
            transcript, preprocess = (
                fields.take("transcript", str),
                fields.take("preprocess_prompt", bool, True),
            )
            values, headers = fields.options("prompt")
            if values or headers:
                self._service.options(values)  # A mistyped field is named.
                raise InvalidRequest("audio_sample", "does not go with a prompt or a design's options")
            voice = await voices.cloned(audio, transcript, preprocess_prompt=preprocess)
        else:
            script, spoken = fields.take("script_hint", str), fields.take("input", str)
            values, headers = fields.options("prompt")
            if not (options := self._service.options(values)).instruct:
                problem = "give an audio_sample, or a prompt with attributes such as 'female, low pitch'"
                raise InvalidRequest("prompt", problem)
            exchange.reply_headers |= headers
            if spoken is None:
                voice = await voices.designed(options, script, live=False)
            elif script is None:
                voice = await voices.speaker_of(spoken, options)
            else:
                raise InvalidRequest("input", "does not go with a script_hint")
        await voices.add(name, voice, replace=replace)
        return json_response(self._described(name, voice))

    async def list(self, _: Exchange) -> Response:
        stored = dict(await self._service.voices.items())
        described = [self._described(name, voice) for name, voice in stored.items()]
        described += [_stock_entry(name) for name in STOCK if name not in stored]
        # OpenAI's clients read `data`, and Open WebUI reads `voices`.
        return json_response({"object": "list", "data": described, "has_more": False, "voices": described})

    async def get(self, exchange: Exchange) -> Response:
        if await self._is_stock(name := _name_in_path(exchange)):
            return json_response(_stock_entry(name))
        return json_response(self._described(name, await self._service.voices.get(name)))

    async def delete(self, exchange: Exchange) -> Response:
        if await self._is_stock(name := _name_in_path(exchange)):
            raise InvalidRequest("voice", f"{name!r} is a stock voice; store one of that name to replace it")
        await self._service.voices.remove(name)
        return json_response({"id": name, "object": "audio.voice.deleted", "deleted": True})

    async def _is_stock(self, name: str) -> bool:
        return name in STOCK and not await self._service.voices.has(name)

    def _described(self, name: str, voice: Voice) -> dict[str, Any]:
        seconds = voice.frames / self._service.tts.checkpoint.codec.frame_rate
        return _entry(name, voice.instruct, stock=False, transcript=voice.transcript, seconds=seconds)


def _name_in_path(exchange: Exchange) -> str:
    """No name has a space at either end, and one there keeps clients from taking ".." for a folder."""
    return str(exchange.path["name"]).strip()


def _stock_entry(name: str) -> dict[str, Any]:
    return _entry(name, STOCK[name][0], stock=True)


def _entry(name: str, instruct: str | None, **ours: Any) -> dict[str, Any]:
    """OpenAI's shape demands a date, which a voice does not record."""
    source = {"type": "prompt", "prompt": instruct} if instruct else {"type": "audio_sample"}
    return {"id": name, "object": "audio.voice", "name": name, "created_at": 0, **source, **ours}
