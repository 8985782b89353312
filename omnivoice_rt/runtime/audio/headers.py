"""How long an audio file says that it is, which is how one that was cut short gives itself away."""

from __future__ import annotations

import io
import struct
from typing import Any, BinaryIO

MOST_CHUNKS = 1000


def promised_seconds(container: Any, file: BinaryIO, found: float) -> float:
    """The length in the header of `file`, or 0. PyAV has it open, and has decoded `found` seconds."""
    kind, stream = container.format.name.partition(",")[0], container.streams.audio[0]
    if kind in ("wav", "w64") and file.seekable() and (share := _share_present(file)):
        return found / share
    if kind == "caf" and stream.codec_context.name.startswith("pcm"):
        return stream.frames / stream.codec_context.sample_rate
    if kind == "matroska" and len(container.streams) == 1:
        return (container.duration or 0) / 1e6
    # For the others, and for an MP3 with no LAME tag to give it a start time, FFmpeg guesses from the size.
    if kind in ("wav", "aiff", "au", "flac", "mov") or (kind == "mp3" and stream.start_time):
        return float((stream.duration or 0) * stream.time_base)
    return 0.0


def _share_present(file: BinaryIO) -> float:
    """Of the samples that a WAV promises, or 0 if that is unknown. FFmpeg hides a shortfall here."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    head = file.read(24)
    if head.startswith(b"riff"):  # Wave64
        return size / max(size, int.from_bytes(head[16:], "little"))
    position = 12 if head.startswith(b"RIFF") else size
    for _ in range(MOST_CHUNKS):
        if position + 8 > size:
            break
        file.seek(position)
        name, length = struct.unpack("<4sI", file.read(8))
        if name == b"data":
            return (size - position - 8) / length if length else 0.0
        position += 8 + length + length % 2
    return 0.0
