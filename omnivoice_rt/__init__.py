"""A fast deployment runtime for OmniVoice. Names load on first use, so this imports no torch."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from omnivoice_rt.runtime.errors import InvalidRequest, OmniVoiceError

if TYPE_CHECKING:
    from omnivoice_rt.runtime.speech import Speech
    from omnivoice_rt.runtime.synthesizer import Synthesizer
    from omnivoice_rt.runtime.voices.store import VoiceStore
    from omnivoice_rt.runtime.voices.voice import Voice

__all__ = ["InvalidRequest", "OmniVoiceError", "Speech", "Synthesizer", "Voice", "VoiceStore"]

# ONNX Runtime and the hub's client report on their users unless these are set before they load. Other
# libraries import them too, so no later place would be early enough.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

_HOMES = {
    "Speech": "speech",
    "Synthesizer": "synthesizer",
    "Voice": "voices.voice",
    "VoiceStore": "voices.store",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.runtime.{_HOMES[name]}"), name)
