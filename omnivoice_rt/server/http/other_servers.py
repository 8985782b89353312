"""The fields that other servers have added to OpenAI's speech request, and that their clients send."""

from __future__ import annotations

from typing import Any

from omnivoice_rt.runtime.errors import InvalidRequest

LANGUAGE_FIELDS = ("lang_code", "language_id", "lang")
KOKORO_LANGUAGES = dict(zip("abefhijpz", ("en", "en", "es", "fr", "hi", "it", "ja", "pt", "zh"), strict=True))
# They cannot change the speech.
IGNORED = ("download_format", "return_download_link", "return_timing", "ssml", "user")
# Each with the one value at which it changes nothing.
NEUTRAL = {"volume_multiplier": 1, "gain": 0, "allow_voice_tags": False}


def in_our_terms(values: dict[str, Any]) -> dict[str, Any]:
    values = {name: value for name, value in values.items() if name not in IGNORED}

    def move(name: str, ours: str, value: Any) -> None:
        if values.setdefault(ours, value) != value:
            raise InvalidRequest(name, f"differs from {ours}; give only one of them")

    for name, neutral in NEUTRAL.items():
        if values.pop(name, neutral) != neutral:
            raise InvalidRequest(name, f"is not supported; leave it out, or at {str(neutral).lower()}")
    for name in LANGUAGE_FIELDS:
        if code := values.pop(name, None):
            move(name, "language", KOKORO_LANGUAGES.get(str(code), code))
    if (switches := values.pop("normalization_options", None)) is not None:
        move("normalization_options", "normalize_text", _normalizes(switches))
    return values


def _normalizes(switches: Any) -> Any:
    """Kokoro has a switch for each kind of reading, all on but that of units. We have one for all."""
    if isinstance(switches, dict):
        normalizes = switches.get("normalize", True)
        if not normalizes or all(on for name, on in switches.items() if name != "unit_normalization"):
            return normalizes
    raise InvalidRequest("normalization_options", 'can only turn all off, as {"normalize": false}')
