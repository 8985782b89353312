"""Loudness by ITU-R BS.1770, and a gain that holds a request's speech at one level."""

from __future__ import annotations

import contextlib
import math
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from omnivoice_rt.runtime.audio.silence import Samples

# The standard's two filters, which it gives for 48 kHz: the head's shelf, and a high pass.
K_WEIGHTING = (
    "aresample=48000:filter_size=16",
    "biquad=b0=1.53512485958697:b1=-2.69169618940638:b2=1.19839281085285"
    ":a0=1:a1=-1.69065929318241:a2=0.73248077421585:precision=f64",
    "biquad=b0=1:b1=-2:b2=1:a0=1:a1=-1.99004745483398:a2=0.99007225036621:precision=f64",
)
STEP, STEPS_A_BLOCK = 4800, 4  # Blocks of 400 ms, every 100 ms.
OFFSET = -0.691
ABSOLUTE_GATE, RELATIVE_GATE = 10 ** ((-70 - OFFSET) / 10), 0.1

# -1.5 dBFS, which leaves room for the peaks between samples.
PEAK = 0.84
DECIBELS_A_SECOND = 1.0
MOST_TRIES, MOST_MAKE_UP, CLOSE_ENOUGH = 3, 4.0, 0.3  # The last two are decibels.
# The loudness that is steered by is that of the last five minutes.
BLOCKS_REMEMBERED = 3000


def measure_loudness(audio: Samples, rate: int) -> float:
    """The integrated loudness of mono audio in LUFS. Silence has minus infinity."""
    return _gated_loudness(_block_powers(audio, rate))


def limit_peaks(audio: Samples, rate: int) -> Samples:
    """Turned down just around what would pass `PEAK`, looking ahead so that no wave is flattened."""
    if np.abs(audio).max(initial=0) <= PEAK:
        return audio
    limiter = f"alimiter=limit={PEAK}:attack=5:release=25:level=0:latency=1"
    return _filtered(np.pad(audio, (0, rate // 100)), rate, limiter)[: len(audio)]


class Leveller:
    """Brings one request's segments, in order, to `target` LUFS without waiting for later ones.

    The gain is the one that suits all the speech so far, so a whisper stays softer than a shout. It starts
    from the first segment's, and then only glides: a segment begins at the gain that the last ended on.
    """

    def __init__(self, target: float, rate: int) -> None:
        self._target, self._rate = target, rate
        self._powers = np.zeros(0)
        self._decibels: float | None = None

    def level(self, speech: Samples) -> Samples:
        self._powers = np.append(self._powers, _block_powers(speech, self._rate))[-BLOCKS_REMEMBERED:]
        if not len(speech) or np.isinf(wanted := self._target - _gated_loudness(self._powers)):
            return speech.copy()
        # What the limiter takes is given back as gain, of which it then takes a smaller part.
        make_up = 0.0
        for _ in range(MOST_TRIES):
            decibels = self._glide(wanted + make_up, len(speech))
            gained = speech * np.exp(decibels * np.float32(np.log(10) / 20))
            limited = limit_peaks(gained, self._rate)
            taken = (
                0.0 if limited is gained else 10 * float(np.log10((gained @ gained) / (limited @ limited)))
            )
            if not taken > make_up + CLOSE_ENOUGH:
                break
            make_up = min(taken, MOST_MAKE_UP)
        self._decibels = float(decibels[-1])
        return limited

    def _glide(self, wanted: float, samples: int) -> Samples:
        start = wanted if self._decibels is None else self._decibels
        reach = np.arange(samples, dtype=np.float32) * np.float32(DECIBELS_A_SECOND / self._rate)
        return np.minimum(reach, abs(wanted - start)) * math.copysign(1, wanted - start) + start


def _block_powers(audio: Samples, rate: int) -> NDArray[np.float64]:
    audio = np.resize(audio, max(len(audio), rate // 2))  # Repeated until it fills a block.
    weighted = _filtered(audio, rate, *K_WEIGHTING)
    steps = weighted[: len(weighted) // STEP * STEP].reshape(-1, STEP)
    return np.convolve(np.einsum("ij,ij->i", steps, steps), np.ones(STEPS_A_BLOCK), "valid") / (
        STEP * STEPS_A_BLOCK
    )


def _gated_loudness(powers: NDArray[np.float64]) -> float:
    if not (heard := powers[powers > ABSOLUTE_GATE]).size:
        return -np.inf
    return OFFSET + 10 * float(np.log10(heard[heard > RELATIVE_GATE * heard.mean()].mean()))


def _filtered(audio: Samples, rate: int, *filters: str) -> Samples:
    """Through FFmpeg's filters, each written NAME=ARGUMENTS."""
    import av.filter

    graph = av.filter.Graph()
    source = graph.add_abuffer(sample_rate=rate, format="flt", layout="mono", time_base=Fraction(1, rate))
    steps = [graph.add(*step.split("=", 1)) for step in (*filters, "aformat=sample_fmts=flt", "abuffersink")]
    graph.link_nodes(source, *steps).configure()
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(audio, np.float32)[None], "flt", "mono")
    frame.sample_rate, frame.pts = rate, 0
    graph.push(frame)
    graph.push(None)
    pieces = []
    with contextlib.suppress(av.EOFError):
        while True:
            pieces.append(graph.pull().to_ndarray()[0])
    return np.concatenate(pieces, dtype=np.float32)
