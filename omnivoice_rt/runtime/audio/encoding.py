"""One encoder for files and for servers."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from omnivoice_rt.runtime.atomic import atomic_file
from omnivoice_rt.runtime.audio.formats import FORMATS, HIGHEST_RATE, LOWEST_RATE, format_of
from omnivoice_rt.runtime.audio.silence import Samples
from omnivoice_rt.runtime.audio.wav import WavWriter
from omnivoice_rt.runtime.errors import InvalidRequest


class _Pipe:
    """A file that cannot seek, so FFmpeg writes headers that promise no length."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def write(self, data: bytes) -> None:
        self._parts.append(data)

    def drain(self) -> bytes:
        parts, self._parts = self._parts, []
        return b"".join(parts)


class AudioEncoder:
    """Encodes mono float samples piece by piece, resampling with no seam between the pieces.

    `encode` and `finish` return the bytes to send next. Given a seekable `file`, they write there instead,
    and `finish` puts the true length in the header. `wav_samples` is the bare format that a WAV holds.
    """

    def __init__(
        self,
        format: str,
        source_rate: int,
        sample_rate: int | None = None,
        file: BinaryIO | None = None,
        *,
        wav_samples: str = "pcm",
    ) -> None:
        if format not in FORMATS:
            raise InvalidRequest("format", f"must be one of {', '.join(FORMATS)}")
        self.sample_rate = source_rate if sample_rate is None else sample_rate
        if not LOWEST_RATE <= self.sample_rate <= HIGHEST_RATE:
            raise InvalidRequest("sample_rate", f"must be from {LOWEST_RATE} to {HIGHEST_RATE}")
        self.media_type = FORMATS[format].media_type
        self._format = wav_samples if format == "wav" else format
        self._source_rate = source_rate
        self._position = 0
        self._pipe = _Pipe()
        self._is_streamed = file is None
        self._wav = WavWriter(file or self._pipe, wav_samples, self.sample_rate) if format == "wav" else None
        self._sink: Any = self._wav or file or self._pipe
        self._container: Any = None
        # Bare samples at the model's rate are what most calls ask for, and need no FFmpeg.
        if self._format not in ("pcm", "f32") or self.sample_rate != source_rate:
            self._open_container()

    def _open_container(self) -> None:
        import av

        spec = FORMATS[self._format]
        rates = sorted(av.Codec(spec.codec, "w").audio_rates or [self.sample_rate])
        if self._format == "opus":  # An Opus stream has no rate of its own: the decoder picks one.
            self.sample_rate = next(rate for rate in rates if rate >= self.sample_rate)
        if self.sample_rate not in rates:
            usable = ", ".join(str(rate) for rate in rates if LOWEST_RATE <= rate <= HIGHEST_RATE)
            raise InvalidRequest("sample_rate", f"{self._format} takes only {usable}")
        options = {**spec.options, "fflags": "+bitexact"}
        if self._is_streamed:
            options["flush_packets"] = "1"
            if self._format == "m4a":
                options |= {"movflags": "empty_moov+default_base_moof", "frag_duration": "100000"}
        self._container = av.open(self._sink, "w", format=spec.container, container_options=options)
        self._stream = self._container.add_stream(spec.codec, rate=self.sample_rate, layout="mono")
        if spec.bit_rate:
            self._stream.codec_context.bit_rate = min(spec.bit_rate, 4 * self.sample_rate)
        if self._format == "mp3" and self._is_streamed and self.sample_rate > 32_000:
            # At these rates LAME 4 holds back over a second, unless its bit rate is only an average.
            self._stream.codec_context.options = {"abr": "1"}
        self._container.start_encoding()

    def encode(self, audio: Samples) -> bytes:
        audio = np.ascontiguousarray(audio, np.float32)
        if self._container is None:
            self._sink.write((audio if self._format == "f32" else _to_int16(audio)).tobytes())
        elif audio.size:
            import av

            frame = av.AudioFrame.from_ndarray(audio[None], format="flt", layout="mono")
            frame.sample_rate, frame.pts = self._source_rate, self._position
            self._position += len(audio)
            self._container.mux(self._stream.encode(frame))
        return self._pipe.drain()

    def finish(self) -> bytes:
        """What the resampler and the codec still hold. Nothing can be encoded afterwards."""
        container, self._container = self._container, None
        if container is not None:
            with container:
                container.mux(self._stream.encode(None))
        wav, self._wav = self._wav, None
        if wav and not self._is_streamed:
            wav.state_length()
        return self._pipe.drain()


def _to_int16(audio: Samples) -> np.ndarray:
    return np.rint(audio * 32768).clip(-32768, 32767).astype("<i2")


def encode_audio(audio: Samples, source_rate: int, format: str, sample_rate: int | None = None) -> bytes:
    """A whole file's bytes."""
    file = io.BytesIO()
    encoder = AudioEncoder(format, source_rate, sample_rate, file)
    encoder.encode(audio)
    encoder.finish()
    return file.getvalue()


@contextmanager
def audio_file(
    path: Path, source_rate: int, sample_rate: int | None = None, format: str | None = None
) -> Iterator[AudioEncoder]:
    """An encoder for `format`, or the one that the suffix names. The file appears when the block succeeds."""
    format = format or format_of(path)
    with atomic_file(path) as file:
        encoder = AudioEncoder(format, source_rate, sample_rate, file)
        try:
            yield encoder
        except BaseException:
            with suppress(Exception):  # After a failed write this fails too, and would hide the cause.
                encoder.finish()
            raise
        encoder.finish()
