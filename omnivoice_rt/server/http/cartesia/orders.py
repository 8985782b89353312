"""What the fields of a Cartesia request mean here."""

from __future__ import annotations

from typing import Any

from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.runtime.options import Spec
from omnivoice_rt.server.http.fields import Fields
from omnivoice_rt.server.http.voices import VoiceMethods
from omnivoice_rt.server.service import Service
from omnivoice_rt.server.speaking import Order

FIELD_NAMES = {"text": "transcript"}
ENCODINGS = {"pcm_s16le": "pcm", "pcm_f32le": "f32", "pcm_mulaw": "mulaw", "pcm_alaw": "alaw"}
SPEEDS = {"slow": 0.85, "normal": 1.0, "fast": 1.15}
IGNORED = ("model_id", "use_normalized_timestamps")
REFUSED = {
    "accent": "design or clone a voice that has it",
    "add_phoneme_timestamps": "add_timestamps gives the words' times",
    "pronunciation_dict_id": "send pronunciations, or start the server with --pronunciations-file",
    "save": "the server keeps no audio",
}


class Orders:
    def __init__(self, service: Service, voices: VoiceMethods) -> None:
        self._service, self._voices = service, voices

    async def read(self, values: dict[str, Any], containers: tuple[str, ...]) -> Order:
        """From all of a request's fields but its text. Any that is not Cartesia's is one of our options."""
        for name in IGNORED:
            values.pop(name, None)
        for name, advice in REFUSED.items():
            if values.pop(name, None):
                raise InvalidRequest(name, f"is not supported: {advice}")
        if isinstance(speed := values.get("speed"), str):
            values["speed"] = SPEEDS[Spec(str, "", choices=tuple(SPEEDS)).checked("speed", speed)]
        voice_name, fields = _voice_name(values.pop("voice", None)), Fields(values)
        audio = _audio(_inner(fields.need("output_format", dict)), containers)
        translated = _generation(_inner(fields.take("generation_config", dict, {})))
        if locale := fields.take("locale", str):
            translated["language"] = locale
        if fields.take("normalization", str, "auto", ("auto", "off")) == "off":
            translated["normalize_text"] = False
        options = self._service.options(fields.rest() | translated)
        voice = await self._voices.choose(voice_name, options) or await self._service.steady_voice(options)
        return Order(voice, options, *audio)


def _inner(values: dict[str, Any]) -> Fields:
    return Fields({name: value for name, value in values.items() if value is not None})


def _voice_name(voice: Any) -> str | None:
    if isinstance(voice, dict) and voice.get("mode", "id") == "id" and voice.keys() <= {"mode", "id"}:
        voice = voice.get("id")
    if voice is not None and not isinstance(voice, str):
        raise InvalidRequest("voice", 'must be a name, or {"mode": "id", "id": NAME}')
    return voice


def _audio(fields: Fields, containers: tuple[str, ...]) -> tuple[str, int, str]:
    """An order's format, its rate, and what its samples are if it is a WAV."""
    container = fields.take("container", str, "raw", containers)
    samples = ENCODINGS[fields.take("encoding", str, "pcm_s16le", tuple(ENCODINGS))]
    sample_rate = fields.need("sample_rate", int)
    fields.take("bit_rate", int)
    if fields.rest():
        raise InvalidRequest("output_format", "takes only container, encoding, sample_rate and bit_rate")
    return samples if container == "raw" else container, sample_rate, samples


def _generation(fields: Fields) -> dict[str, Any]:
    fields.take("emotion", str)
    speed, volume = fields.take("speed", float), fields.take("volume", float, 1)
    if volume != 1:
        raise InvalidRequest("volume", "is not supported: set the level with loudness, in LUFS")
    if fields.rest():
        raise InvalidRequest("generation_config", "takes only speed, emotion and volume")
    return {} if speed is None else {"speed": speed}
