"""WAV with the plain header of 44 bytes, which many programs skip unread.

FFmpeg's is either 80 bytes long, or cannot state a length past 4 GiB.
"""

from __future__ import annotations

import struct
from typing import Any

# WAV's code for each bare format, and the bytes of a sample.
SAMPLES = {"pcm": (1, 2), "f32": (3, 4), "alaw": (6, 1), "mulaw": (7, 1)}
PLAIN_BYTES = 44
UNKNOWN = 2**32 - 1
MOST_PLAIN_DATA = UNKNOWN - PLAIN_BYTES
BLOCK_BYTES = 1 << 24


class WavWriter:
    """Takes bare mono samples. Until `state_length`, the header says that their length is unknown."""

    def __init__(self, file: Any, samples: str, rate: int) -> None:
        self._file, self._size = file, 0
        code, self._width = SAMPLES[samples]
        self._format = struct.pack(
            "<4sIHHIIHH", b"fmt ", 16, code, 1, rate, rate * self._width, self._width, 8 * self._width
        )
        file.write(self._header(b"RIFF", UNKNOWN, UNKNOWN))

    def write(self, data: bytes) -> None:
        self._file.write(data)
        self._size += len(data)

    def state_length(self) -> None:
        """The file must be seekable and readable. Past 4 GiB it becomes RF64, whose header is longer."""
        size, padded = self._size, self._size + self._size % 2
        self._file.write(bytes(padded - size))
        if size <= MOST_PLAIN_DATA:
            header = self._header(b"RIFF", 36 + padded, size)
        else:
            sizes = struct.pack("<4sIQQQI", b"ds64", 28, 72 + padded, size, size // self._width, 0)
            header = self._header(b"RF64", UNKNOWN, UNKNOWN, sizes)
            self._move_samples(padded, len(sizes))
        self._file.seek(0)
        self._file.write(header)
        self._file.seek(len(header) + padded)

    def _header(self, kind: bytes, file_size: int, data_size: int, long_sizes: bytes = b"") -> bytes:
        start, data = struct.pack("<4sI4s", kind, file_size, b"WAVE"), struct.pack("<4sI", b"data", data_size)
        return start + long_sizes + self._format + data

    def _move_samples(self, size: int, by: int) -> None:
        for at in reversed(range(0, size, BLOCK_BYTES)):
            self._file.seek(PLAIN_BYTES + at)
            block = self._file.read(min(BLOCK_BYTES, size - at))
            self._file.seek(PLAIN_BYTES + at + by)
            self._file.write(block)
