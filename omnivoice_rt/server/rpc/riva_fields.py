"""What the fields of a Riva request mean here."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote

import numpy as np
import regex
from riva.client.proto.riva_audio_pb2 import AudioEncoding
from riva.client.proto.riva_tts_pb2 import SynthesizeSpeechRequest, ZeroShotData

from omnivoice_rt.runtime.audio.formats import HIGHEST_RATE, LOWEST_RATE
from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.runtime.options import OPTIONS
from omnivoice_rt.runtime.text.languages import optional_language
from omnivoice_rt.runtime.text.pronunciations import check_entry_count
from omnivoice_rt.server.voices import Upload

# Riva names a voice FAMILY.SUBVOICE.
FAMILY = "OmniVoice"
ANY_LANGUAGE = "multi"
FORMATS = {
    AudioEncoding.ENCODING_UNSPECIFIED: "pcm",
    AudioEncoding.LINEAR_PCM: "pcm",
    AudioEncoding.FLAC: "flac",
    AudioEncoding.MULAW: "mulaw",
    AudioEncoding.ALAW: "alaw",
    AudioEncoding.OGGOPUS: "opus",
}

_LIST_SIGNS = str.maketrans({"%": "%25", ",": "%2C", ":": "%3A"})
_SPEAK = regex.compile(r"\s*+<speak\b[^<>]*+>")
_SENTENCE_END = regex.compile(r"\p{Sentence_Terminal}[\p{Pe}\p{Pf}\"'\s]*$")
_IPA = regex.compile(r"[\p{IPA_Extensions}ˈˌː]")


def subvoices(names: Iterable[str]) -> str:
    return ",".join(f"{name.translate(_LIST_SIGNS)}:{number}" for number, name in enumerate(names))


def stored_name(voice_name: str) -> str:
    """Undoes the way that clients join a listing's names. The family alone names no voice."""
    family, _, subvoice = voice_name.partition(".")
    return unquote(subvoice) if family == FAMILY else voice_name


def plain_text(text: str) -> str:
    """Without the <speak> that marks SSML for Riva. The planner reads the tags inside it."""
    return (
        text[opening.end() :].rstrip().removesuffix("</speak>") if (opening := _SPEAK.match(text)) else text
    )


def ends_sentence(text: str) -> bool:
    return bool(_SENTENCE_END.search(text[-16:]))


def format_of(request: SynthesizeSpeechRequest) -> str:
    if request.encoding not in FORMATS:
        raise InvalidRequest("encoding", f"{request.encoding} is not one that this server knows")
    return FORMATS[request.encoding]


def sample_rate_of(request: SynthesizeSpeechRequest) -> int | None:
    if request.sample_rate_hz and not LOWEST_RATE <= request.sample_rate_hz <= HIGHEST_RATE:
        raise InvalidRequest("sample_rate_hz", f"must be from {LOWEST_RATE} to {HIGHEST_RATE}")
    return request.sample_rate_hz or None


def options_of(request: SynthesizeSpeechRequest) -> dict[str, Any]:
    try:
        language = None if request.language_code == ANY_LANGUAGE else optional_language(request.language_code)
    except InvalidRequest as error:
        raise InvalidRequest("language_code", error.problem) from None
    options: dict[str, Any] = {"language": language}
    if request.custom_dictionary.strip():
        options["pronunciations"] = pronunciations(request.custom_dictionary, language)
    return options | {name: _typed(name, text) for name, text in request.custom_configuration.items()}


def pronunciations(dictionary: str, language: str | None) -> dict[str, str]:
    """Commas part the entries, and two spaces a word from its reading."""
    check_entry_count(dictionary.count(","))
    entries = [entry.strip().partition("  ") for entry in dictionary.split(",") if entry.strip()]
    if not all(reading for _, _, reading in entries):
        raise InvalidRequest("custom_dictionary", "each entry must be a word, two spaces and its reading")
    # Other languages may be written with the same letters.
    if language == "en" and any(_IPA.search(reading) for _, _, reading in entries):
        problem = "the model does not read IPA; give a respelling, or CMU phonemes such as [B EY1 S]"
        raise InvalidRequest("custom_dictionary", problem)
    return {word: reading.strip() for word, _, reading in entries}


def upload_of(prompt: ZeroShotData) -> Upload | None:
    """Clients say LINEAR_PCM both of a WAV file and of bare samples. Only the samples need a rate."""
    audio = prompt.audio_prompt
    if (
        prompt.encoding == AudioEncoding.LINEAR_PCM
        and prompt.sample_rate_hz
        and not audio.startswith(b"RIFF")
    ):
        return (np.frombuffer(audio, "<i2", len(audio) // 2), prompt.sample_rate_hz) if audio else None
    return audio or None


def _typed(name: str, text: str) -> Any:
    """What does not convert stays text, for `Options` to refuse."""
    kind = OPTIONS[name].kind if name in OPTIONS else str
    if kind is bool:
        return {"true": True, "false": False}.get(text.lower(), text)
    try:
        return kind(text) if kind in (int, float) else text
    except ValueError:
        return text
