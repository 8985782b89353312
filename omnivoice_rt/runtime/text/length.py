"""How many frames a text needs. The model cannot choose: too few lose words, too many drag."""

from __future__ import annotations

import functools
import math
import re
import unicodedata
from dataclasses import dataclass

import regex

# A character's weight is its speaking time, counted in Latin letters.
_CATEGORY_WEIGHTS = {"M": 0.0, "Z": 0.2, "P": 0.5, "S": 0.5, "N": 3.5}
_BLOCK_WEIGHTS = {
    0.0: "0640-0640 200C-200D",  # tatweel and the joiners only shape their neighbours
    1.5: "0590-08FF 0E00-0EFF FB00-FDFF FE70-FEFF",  # Hebrew, Arabic, Thai, Lao
    # The Brahmic scripts, from Devanagari to Khmer
    1.8: "0900-0DFF 0F00-109F 1780-17FF 1900-1C7F 1CC0-1CFF A800-A82F A880-A95F A980-AAFF ABC0-ABFF",
    2.2: "1F00-30FF",  # kana, and polytonic Greek, as the reference has it
    2.5: "1100-11FF 3130-318F A960-A97F AC00-D7AF",  # Hangul
    3.0: "1200-139F 3100-312F 3190-A4CF AB00-AB2F D7B0-FAFF 20001-10FFFF",  # Han, Ethiopic, Yi
}
_BLOCKS = [
    (int(first, 16), int(last, 16), weight)
    for weight, blocks in _BLOCK_WEIGHTS.items()
    for first, last in (block.split("-") for block in blocks.split())
]

# Digits left in the text are spoken as words, "seven hundred" for one of them, and so are their signs.
# A digit after a capital marks a tone or a stress.
_UNSPELLED = regex.compile(r"(?<![A-Z])\d|[%\p{Sc}](?=\d)|(?<=\d ?)[%\p{Sc}]")
_DIGIT = re.compile(r"\d")
_UNSPELLED_EXTRA = 4.5
_SHORT_FRAMES = 50
_START = 4096


class _Weights(dict[str, float]):
    def __missing__(self, character: str) -> float:
        code = ord(character)
        weight = _CATEGORY_WEIGHTS.get(unicodedata.category(character)[0])
        if weight is None:
            weight = next((weight for first, last, weight in _BLOCKS if first <= code <= last), 1.0)
        if code <= 0xFFFF:  # bounds the cache
            self[character] = weight
        return weight


_WEIGHTS = _Weights()
_ASCII_WEIGHTS = [_WEIGHTS[chr(code)] for code in range(128)]


@dataclass(frozen=True)
class Pace:
    """A voice's speaking rate: it took `frames` to say `transcript`. The default is for no voice."""

    transcript: str = "Nice to meet you."
    frames: int = 25

    @functools.cached_property
    def weight_per_frame(self) -> float:
        weight = weigh(self.transcript)
        return weight / self.frames if weight and self.frames > 0 else DEFAULT_PACE.weight_per_frame


DEFAULT_PACE = Pace()


def character_weights(text: str) -> list[float]:
    # Loops in Python, unlike those in C, let other threads run while they go over a long text.
    if text.isascii():
        weights = [_ASCII_WEIGHTS[code] for code in text.encode()]
    else:
        weights = [_WEIGHTS[character] for character in text]
    if _DIGIT.search(text):
        for unspelled in _UNSPELLED.finditer(text):
            weights[unspelled.start()] += _UNSPELLED_EXTRA
    return weights


def weigh(text: str) -> float:
    return sum(character_weights(text)) if text else 0.0


def estimate_frames(text: str, pace: Pace | None = None) -> float:
    """The frames that `text` takes at `pace`, before speed and rounding."""
    return _boosted(weigh(text) / (pace or DEFAULT_PACE).weight_per_frame)


def _boosted(frames: float) -> float:
    """Short utterances are spoken more slowly than their letters suggest."""
    return _SHORT_FRAMES * (frames / _SHORT_FRAMES) ** (1 / 3) if frames < _SHORT_FRAMES else frames


@dataclass(frozen=True)
class Ruler:
    """One request's conversions between weight, frames and seconds."""

    weight_per_frame: float
    speed: float
    frame_rate: float
    max_frames: int
    aim_seconds: float

    def frames(self, text: str) -> int:
        return max(1, min(self.max_frames, int(self.estimate(text))))

    def estimate(self, text: str) -> float:
        return _boosted(weigh(text) / self.weight_per_frame) / self.speed

    def fits(self, text: str) -> bool:
        """Whether `text` can be one segment. Of a long one, the start mostly tells."""
        text = text.strip()
        return (len(text) <= _START or weigh(text[:_START]) <= self.most) and weigh(text) <= self.most

    def weight(self, seconds: float) -> float:
        return seconds * self.frame_rate * self.speed * self.weight_per_frame

    @property
    def most(self) -> float:
        """The weight that no segment exceeds: any more would round down to a frame too many."""
        return self.weight((self.max_frames + 1 - 1e-6) / self.frame_rate)

    @property
    def aim(self) -> float:
        return min(self.most, self.weight(self.aim_seconds))

    def even_share(self, weight: float) -> float:
        """What each segment weighs when `weight` is cut into equal ones near the aim."""
        return weight / max(round(weight / self.aim), math.ceil(weight / self.most), 1)
