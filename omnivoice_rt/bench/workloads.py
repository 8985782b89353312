"""Requests of exactly the stated size, whatever the tokenizer."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from omnivoice_rt.runtime.checkpoints.random_checkpoint import RANDOM_MODELS, write_random_checkpoint
from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.runtime.options import OPTIONS, Options
from omnivoice_rt.runtime.text.length import estimate_frames
from omnivoice_rt.runtime.text.plan import Pace, plan_text
from omnivoice_rt.runtime.text.prompt import Prompter
from omnivoice_rt.runtime.voices.voice import Voice

if TYPE_CHECKING:
    from omnivoice_rt.runtime.checkpoints.checkpoint import Checkpoint

PASSAGE = (
    "we took the early train to the coast and spent the whole morning on the old harbour wall where "
    "the boats come in one after another while people from the town wait with baskets and talk about "
    "the weather until the market opens and somebody rings a bell to say that the first fish are for sale"
)
TRANSCRIPT = "this is how my voice sounds when I read a few plain words aloud in a quiet room at home"
# English under the published tokenizer. It only decides how a prefix is shared between text and voice.
TOKENS_PER_FRAME = 0.14
CONTROL_TOKENS = 9
CLAUSE_FRAMES = 50


@dataclass(frozen=True)
class Workload:
    prefix_rows: int
    frames: int


WORKLOADS = {"agent": Workload(130, 50), "clone": Workload(160, 147), "paper": Workload(130, 250)}


@dataclass(frozen=True)
class Line:
    """One request, and the frames that are generated for it."""

    text: str
    voice: Voice | None
    frames: int
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def arguments(self) -> dict[str, Any]:
        """What follows the text in a call of `say` or `stream`."""
        return {"voice": self.voice, **self.options}

    def with_options(self, **options: Any) -> Line:
        return replace(self, options={**self.options, **options})


class Script:
    """Writes the text and the voice of each workload for one checkpoint."""

    def __init__(self, checkpoint: Checkpoint, options: Mapping[str, Any]) -> None:
        self._prompter = Prompter(checkpoint.tokenizer())
        self._codebooks, self._codec = checkpoint.backbone.codebooks, checkpoint.codec
        self._options = {"language": "en", "seed": 0, **options}
        self.options = dict(options)
        self.frame_rate = checkpoint.codec.frame_rate

    def line(self, workload: Workload) -> Line:
        """The voice's frames fill what the text leaves of the prefix, and `speed` sets the target's."""
        transcript, text = self._fit_text(workload)
        shape = self._codebooks, workload.prefix_rows - self._text_rows(transcript, text)
        codes = np.random.default_rng(0).integers(self._codec.codebook_size, size=shape, dtype=np.int32)
        voice = Voice(codes, transcript)
        # Not `duration`: an exact length would spare us the silence trimming that a default request gets.
        speed = self._speed_for(workload.frames, text, voice)
        return Line(text, voice, workload.frames, {**self._options, "speed": speed})

    def prose(self, voice: Voice, seconds: float) -> Line:
        """At least `seconds` of speech, in sentences of three two-second clauses."""
        pace, words = Pace(voice.transcript, voice.frames), itertools.cycle(PASSAGE.split())
        clauses: list[str] = []
        while True:
            clause = next(words)
            while estimate_frames(f"{clause},", pace) < CLAUSE_FRAMES:
                clause += f" {next(words)}"
            clauses.append(clause)
            text = " ".join(_sentence(", ".join(clauses[at : at + 3])) for at in range(0, len(clauses), 3))
            if (frames := self.planned_frames(text, voice, self._options)) >= seconds * self.frame_rate:
                return Line(text, voice, frames, self._options)

    def planned_frames(self, text: str, voice: Voice, options: Mapping[str, Any]) -> int:
        pace = Pace(voice.transcript, voice.frames)
        return sum(
            part.frames for part in plan_text(text, Options(**options), pace, frame_rate=self.frame_rate)
        )

    def _fit_text(self, workload: Workload) -> tuple[str, str]:
        """The longest transcript and text, spoken at one pace, that leave the voice a natural share."""
        spare = workload.prefix_rows - CONTROL_TOKENS - TOKENS_PER_FRAME * workload.frames
        voice_frames = spare / (1 + TOKENS_PER_FRAME)
        candidates = _growing_texts(voice_frames / (voice_frames + workload.frames))
        fitting = next(candidates)
        while self._text_rows(*(longer := next(candidates))) <= workload.prefix_rows - voice_frames:
            fitting = longer
        return fitting

    def _text_rows(self, transcript: str, text: str) -> int:
        return len(self._prompter.ids(text, Options(**self._options), transcript))

    def _speed_for(self, frames: int, text: str, voice: Voice) -> float:
        slow, fast = cast("tuple[float, float]", OPTIONS["speed"].bounds)
        for _ in range(30):
            speed = (slow * fast) ** 0.5
            planned = self.planned_frames(text, voice, {**self._options, "speed": speed})
            if planned == frames:
                return speed
            slow, fast = (speed, fast) if planned > frames else (slow, speed)
        raise InvalidRequest("workload", f"no speed gives {frames} frames with this tokenizer")


def on_disk(model: str, scratch: Path) -> str:
    """`model`, or a folder for a random one: a cold start reads files, and so does a peer."""
    return str(write_random_checkpoint(scratch, RANDOM_MODELS[model])) if model in RANDOM_MODELS else model


def _growing_texts(transcript_share: float) -> Iterator[tuple[str, str]]:
    said, to_say = itertools.cycle(TRANSCRIPT.split()), itertools.cycle(PASSAGE.split())
    transcript, text = next(said), next(to_say)
    while True:
        yield _sentence(transcript), _sentence(text)
        if len(transcript) < transcript_share * (len(transcript) + len(text)):
            transcript += f" {next(said)}"
        else:
            text += f" {next(to_say)}"


def _sentence(words: str) -> str:
    return f"{words.capitalize()}."
