"""OpenAI's voice names. Each is a voice of our own design, which imitates nobody."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from pathlib import Path

from omnivoice_rt.runtime.errors import OmniVoiceError
from omnivoice_rt.runtime.options import Options
from omnivoice_rt.runtime.voices.store import UnknownVoice, VoiceExists, VoiceStore
from omnivoice_rt.runtime.voices.voice import Voice
from omnivoice_rt.server.logs import log
from omnivoice_rt.server.service import Service

# The attributes and the seed of each. A change here changes how somebody's product sounds.
STOCK = {
    "alloy": ("female, young adult, low pitch, american accent", 1),
    "ash": ("male, middle-aged, low pitch, american accent", 2),
    "ballad": ("male, young adult, high pitch, british accent", 3),
    "cedar": ("male, middle-aged, moderate pitch, american accent", 4),
    "coral": ("female, young adult, high pitch, american accent", 5),
    "echo": ("male, young adult, moderate pitch, american accent", 6),
    "fable": ("male, young adult, moderate pitch, british accent", 7),
    "marin": ("female, young adult, moderate pitch, canadian accent", 8),
    "nova": ("female, young adult, moderate pitch, american accent", 9),
    "onyx": ("male, middle-aged, very low pitch, american accent", 10),
    "sage": ("female, middle-aged, moderate pitch, american accent", 11),
    "shimmer": ("female, middle-aged, low pitch, american accent", 12),
    "verse": ("male, young adult, low pitch, american accent", 13),
}


class StockVoices:
    """Kept in a folder apart, so that they take no name from users and count towards no limit.

    Two devices need not make the same voice from one seed, so every replica uses the first that was written.
    """

    def __init__(self, service: Service, voice_folder: Path) -> None:
        self._service = service
        self._store = VoiceStore(voice_folder / "stock")
        self._kept: dict[str, Voice] = {}

    async def get(self, name: str) -> Voice:
        if name not in self._kept:
            # A voice is of use only to the codec that made it, and the folder may serve another model later.
            key = f"{name} {self._service.tts.checkpoint.codec_id}"
            voice = await asyncio.to_thread(self._read, key)
            if voice is None:
                instruct, seed = STOCK[name]
                made = await self._service.voices.designed(
                    Options(instruct=instruct, seed=seed, language="en"), live=True
                )
                voice = await asyncio.to_thread(self._keep, key, made)
            self._kept.setdefault(name, voice)
        return self._kept[name]

    def _read(self, key: str) -> Voice | None:
        try:
            return self._store.get(key)
        except (OSError, OmniVoiceError) as error:
            if not isinstance(error, UnknownVoice):
                log("a stock voice cannot be read", logging.WARNING, cause=str(error))
            return None

    def _keep(self, key: str, made: Voice) -> Voice:
        try:
            with contextlib.suppress(VoiceExists):
                self._store.add(key, made)
        except OSError as error:
            log("a stock voice is kept in memory only", logging.WARNING, cause=str(error))
            return made
        return self._read(key) or made
