"""Where the sound is in a clip."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]

WINDOWS_A_SECOND = 100
# A soft "f" or "h" lies 30 to 40 dB under the loudest vowel, so only what is 48 dB under it is silence.
SILENCE_POWER = 10 ** (-48 / 10)


def find_sounds(audio: Samples, rate: int, longest_gap: float) -> list[tuple[int, int]]:
    """The (start, end) samples of each stretch of sound, bridging silences up to `longest_gap` seconds."""
    window = rate // WINDOWS_A_SECOND
    whole = audio[: len(audio) // window * window].reshape(-1, window)
    rest = audio[whole.size :]
    power = np.append(np.einsum("ij,ij->i", whole, whole), rest @ rest)
    loud = np.flatnonzero(power > power.max() * SILENCE_POWER)
    if not loud.size:
        return [(0, len(audio))]
    gaps = np.flatnonzero(np.diff(loud) - 1 > longest_gap * WINDOWS_A_SECOND)
    starts, ends = [loud[0], *loud[gaps + 1]], [*loud[gaps], loud[-1]]
    return [
        (int(start) * window, min((int(end) + 1) * window, len(audio)))
        for start, end in zip(starts, ends, strict=True)
    ]


def shorten_silences(
    audio: Samples, rate: int, *, before: float, between: float, after: float
) -> tuple[Samples, int, int]:
    """`audio` with at most these seconds of silence, and the samples of silence left at its two ends."""
    sounds = find_sounds(audio, rate, between)
    lead = min(sounds[0][0], round(before * rate))
    tail = min(len(audio) - sounds[-1][1], round(after * rate))
    half = int(between * rate / 2)
    starts = [sounds[0][0] - lead] + [start - half for start, _ in sounds[1:]]
    ends = [end + half for _, end in sounds[:-1]] + [sounds[-1][1] + tail]
    pieces = [audio[start:end] for start, end in zip(starts, ends, strict=True)]
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces), lead, tail


def trim_recording(audio: Samples, rate: int) -> Samples:
    """A recording with only as much silence as a voice should keep."""
    return shorten_silences(audio, rate, before=0.1, between=0.4, after=0.2)[0]
