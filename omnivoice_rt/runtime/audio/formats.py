"""The formats that audio can be written in."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from omnivoice_rt.runtime.errors import InvalidRequest

LOWEST_RATE, HIGHEST_RATE = 8_000, 48_000


@dataclass(frozen=True)
class Format:
    """FFmpeg's names for a format, and how to send it."""

    container: str
    codec: str
    media_type: str
    options: dict[str, str] = field(default_factory=dict)
    bit_rate: int | None = None


FORMATS = {
    "wav": Format("s16le", "pcm_s16le", "audio/wav"),  # Its header is ours: see wav.py.
    "flac": Format("flac", "flac", "audio/flac"),
    "mp3": Format("mp3", "libmp3lame", "audio/mpeg", bit_rate=64_000),
    "aac": Format("adts", "aac", "audio/aac", bit_rate=64_000),
    "m4a": Format("ipod", "aac", "audio/mp4", bit_rate=64_000),
    # An Ogg page is sent only when it is full, and by default it holds a second.
    "opus": Format("ogg", "libopus", "audio/ogg", {"page_duration": "20000"}, bit_rate=48_000),
    "pcm": Format("s16le", "pcm_s16le", "audio/pcm"),
    "f32": Format("f32le", "pcm_f32le", "application/octet-stream"),
    "mulaw": Format("mulaw", "pcm_mulaw", "audio/PCMU"),
    "alaw": Format("alaw", "pcm_alaw", "audio/PCMA"),
}
SUFFIXES = {name: name for name in FORMATS} | {"ogg": "opus", "m4b": "m4a", "ulaw": "mulaw"}


def format_of(path: Path) -> str:
    """The format that a file's suffix names."""
    if name := SUFFIXES.get(path.suffix[1:].lower()):
        return name
    raise InvalidRequest("output", f"{path.name!r} must end in one of .{', .'.join(SUFFIXES)}")
