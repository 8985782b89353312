"""Reads a recording, in whatever form it comes, as mono float samples."""

from __future__ import annotations

import io
import os
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from omnivoice_rt.runtime.audio.encoding import AudioEncoder
from omnivoice_rt.runtime.audio.formats import HIGHEST_RATE
from omnivoice_rt.runtime.audio.headers import promised_seconds
from omnivoice_rt.runtime.audio.silence import Samples
from omnivoice_rt.runtime.errors import InvalidRequest

Recording = str | os.PathLike[str] | bytes | tuple[Any, int]
"""A path, a file's bytes, or (samples, rate)."""

MAX_RECORDING_SECONDS = 120
RATES = range(4_000, 384_001)
# The longest clip that is cloned as it is, at the highest rate. More is brought down to 48 kHz as it is read.
MAX_SAMPLES = 30 * RATES[-1]
# Left to itself, FFmpeg also opens playlists, which name other files and URLs.
CONTAINERS = "wav,w64,aiff,caf,au,flac,mp3,aac,ogg,mov,matroska,amr,asf"


def read_recording(source: Recording) -> tuple[Samples, int]:
    """The mean of the recording's channels, and its rate."""
    if isinstance(source, tuple):
        audio, rate = _from_array(*source)
    elif isinstance(source, bytes | bytearray):
        audio, rate = _decode(io.BytesIO(source))
    elif isinstance(source, str | os.PathLike):
        try:
            with Path(source).open("rb") as file:
                audio, rate = _decode(file)
        except OSError as error:
            raise InvalidRequest("audio", f"cannot read {source}: {error.strerror}") from None
    else:
        raise InvalidRequest("audio", "must be a path, a file's bytes, or (samples, rate)")
    if not np.isfinite(audio).all():
        raise InvalidRequest("audio", "the recording has samples that are not finite numbers")
    return audio, rate


def _check_size(samples: int, rate: int) -> None:
    if rate not in RATES:
        raise InvalidRequest("audio", f"the sample rate must be from {RATES[0]} to {RATES[-1]}")
    if samples > MAX_RECORDING_SECONDS * rate:
        problem = f"the recording is too long (over {MAX_RECORDING_SECONDS} s); 3 to 10 s works best"
        raise InvalidRequest("audio", problem)


def _from_array(samples: Any, rate: int) -> tuple[Samples, int]:
    array = np.asarray(samples.detach().cpu() if hasattr(samples, "detach") else samples)
    if array.ndim not in (1, 2) or array.dtype.kind not in "if" or not array.size:
        raise InvalidRequest("audio", "samples must be floats or signed integers, in one or two dimensions")
    _check_size(max(array.shape), rate)
    audio = array.astype(np.float32)
    if array.dtype.kind == "i":
        audio /= np.iinfo(array.dtype).max + 1
    return audio if audio.ndim == 1 else audio.mean(axis=int(np.argmin(audio.shape))), int(rate)


def _decode(file: BinaryIO) -> tuple[Samples, int]:
    import av

    kept, lowering = bytearray(), None
    samples, rate, reached = 0, 0, 0.0
    try:
        options = {"format_whitelist": CONTAINERS}
        # Before 19, which needs Python 3.12, PyAV refuses tags that are not UTF-8 unless it is told not to.
        tags: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__ < "19" else {}
        with av.open(file, "r", container_options=options, **tags) as container:
            if not container.streams.audio:
                raise InvalidRequest("audio", "the file has no audio track")
            # Only the sample type is converted: FFmpeg's own downmix is 3 dB louder than the mean.
            to_float = av.AudioResampler(format="flt")
            for decoded in container.decode(audio=0):
                samples, rate = samples + decoded.samples, rate or decoded.sample_rate
                _check_size(samples, rate)
                if decoded.sample_rate != rate:
                    raise InvalidRequest("audio", "the sample rate changes within the recording")
                reached = max(samples, (decoded.time or 0) * rate + decoded.samples) / rate
                if samples > MAX_SAMPLES and lowering is None:
                    lowering = AudioEncoder("f32", rate, HIGHEST_RATE)
                    pieces = np.array_split(np.frombuffer(kept, np.float32), 100)
                    kept = bytearray().join(map(lowering.encode, pieces))
                    del pieces
                for frame in to_float.resample(decoded):
                    mono = frame.to_ndarray().reshape(frame.samples, -1).mean(axis=1)
                    kept += lowering.encode(mono) if lowering else mono.tobytes()
            promised = promised_seconds(container, file, reached)
    except InvalidRequest:
        raise
    except (av.FFmpegError, ValueError, OSError):
        problem = "the file is damaged or cut short, or is not WAV, FLAC, MP3, Ogg, M4A or WebM audio"
        raise InvalidRequest("audio", problem) from None
    if not kept:
        raise InvalidRequest("audio", "the recording is empty")
    # A writer that cannot go back to its header promises hours. A codec's padding is up to two of its frames.
    if reached + max(0.1, 2400 / rate) < promised <= MAX_RECORDING_SECONDS:
        found = f"its header promises {promised:.1f} s, and it has {reached:.1f} s"
        raise InvalidRequest("audio", f"the file is cut short: {found}; copy or export it again")
    if lowering:
        kept += lowering.finish()
    return np.frombuffer(kept, np.float32), lowering.sample_rate if lowering else rate
