"""How many real-time listeners can be served at once. Nothing here knows where the audio comes from."""

from __future__ import annotations

import asyncio
import itertools
import logging
import math
import random
import time
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from omnivoice_rt.bench.timing import spread

FIRST_AUDIO_LIMIT_MS = 300.0

Source = AsyncGenerator[float, None]
"""One listener's stream. It makes its request when first awaited, and yields each chunk's seconds."""

log = logging.getLogger(__name__)


@dataclass
class Playback:
    """A listener who starts playing with the first chunk, and needs each next one as the last ends."""

    asked: float
    began: float | None = None
    runs_dry: float = 0.0
    audio_seconds: float = 0.0
    stalled_seconds: float = 0.0
    complete: bool = False

    def receive(self, seconds: float, now: float) -> None:
        if self.began is None:
            self.began = self.runs_dry = now
        self.stalled_seconds += max(0.0, now - self.runs_dry)
        self.runs_dry = max(now, self.runs_dry) + seconds
        self.audio_seconds += seconds

    @property
    def starved(self) -> bool:
        return self.stalled_seconds > 0 or not self.complete


@dataclass(frozen=True)
class Crowd:
    """Listeners who start within `window` seconds, and whose speech ends between `tail` seconds after it."""

    window: float = 10.0
    tail: tuple[float, float] = (2.0, 7.0)
    grace: float = 3.0
    """How long after the last should have ended a trial is cut off."""
    lead: float = math.inf
    """How many seconds of audio a listener reads ahead of what it plays."""

    def draw(self, count: int) -> list[tuple[float, float]]:
        """Each listener's start, and the seconds of speech that keep it playing until all have begun."""
        rng = random.Random(count)
        starts = sorted(rng.uniform(0, self.window) for _ in range(count))
        return [(start, self.window - start + rng.uniform(*self.tail)) for start in starts]

    async def listen(self, count: int, prepare: Callable[[float], Source]) -> dict[str, Any]:
        """One trial. `prepare(seconds)` gives a source of at least that much speech, off the clock."""
        sources = [(start, prepare(seconds)) for start, seconds in self.draw(count)]
        origin = time.monotonic()
        playbacks = [Playback(origin + start) for start, _ in sources]
        tasks = [
            asyncio.create_task(_play(source, playback, self.lead))
            for (_, source), playback in zip(sources, playbacks, strict=True)
        ]
        _, late = await asyncio.wait(tasks, timeout=self.window + self.tail[1] + self.grace)
        for task in late:
            task.cancel()
        outcomes = await asyncio.gather(*tasks, return_exceptions=True)
        errors = sorted({repr(outcome) for outcome in outcomes if isinstance(outcome, Exception)})
        return self.judge(playbacks, count) | {"wall_seconds": time.monotonic() - origin, "errors": errors}

    def judge(self, playbacks: Sequence[Playback], count: int) -> dict[str, Any]:
        return summarize(playbacks)


@dataclass(frozen=True)
class SteadyCrowd(Crowd):
    """Arrivals that never let up, so that no work can be done ahead. `tail` is the range of their lengths."""

    window: float = 30.0
    tail: tuple[float, float] = (2.0, 17.0)
    lead: float = 1.0

    def draw(self, count: int) -> list[tuple[float, float]]:
        """As many as keep `count` playing on average: arrivals a second times their mean length."""
        rng, arrivals = random.Random(count), math.ceil(count * self.window / (sum(self.tail) / 2))
        return sorted((rng.uniform(0, self.window), rng.uniform(*self.tail)) for _ in range(arrivals))

    def judge(self, playbacks: Sequence[Playback], count: int) -> dict[str, Any]:
        return summarize(playbacks, at_once=0) | {"listeners": count, "arrivals": len(playbacks)}


async def _play(source: Source, playback: Playback, lead: float) -> None:
    # First audio counts from the planned start, so a late event loop counts against the result.
    await asyncio.sleep(playback.asked - time.monotonic())
    async with aclosing(source):
        async for seconds in source:
            playback.receive(seconds, time.monotonic())
            if (early := playback.runs_dry - lead - time.monotonic()) > 0:
                await asyncio.sleep(early)
    playback.complete = True


def summarize(playbacks: Sequence[Playback], at_once: int | None = None) -> dict[str, Any]:
    """A trial holds if all (or `at_once`) played together, none starved, and first audio was in time."""
    heard = [(one.asked, one.began, one.runs_dry) for one in playbacks if one.began is not None]
    first_audio = spread([(began - asked) * 1000 for asked, began, _ in heard]) if heard else None
    changes = sorted(change for _, began, ended in heard for change in ((began, 1), (ended, -1)))
    playing = max(itertools.accumulate(step for _, step in changes), default=0)
    starved = sum(playback.starved for playback in playbacks)
    prompt = first_audio is not None and first_audio["p95"] < FIRST_AUDIO_LIMIT_MS
    return {
        "listeners": len(playbacks),
        "held": prompt and not starved and playing >= (len(playbacks) if at_once is None else at_once),
        "playing_at_once": playing,
        "starved": starved,
        "longest_stall_seconds": max(playback.stalled_seconds for playback in playbacks),
        "first_audio_ms": first_audio,
        "audio_seconds": sum(playback.audio_seconds for playback in playbacks),
    }


def most_held(counts: Sequence[int], trial: Callable[[int], dict[str, Any]]) -> dict[str, Any]:
    """Bisects `counts`, since a trial is long: seven counts take three trials."""
    untried, trials = sorted(set(counts)), []
    while untried:
        middle = len(untried) // 2
        log.info("  %d listeners", untried[middle])
        trials.append(trial(untried[middle]))
        untried = untried[middle + 1 :] if trials[-1]["held"] else untried[:middle]
    return {"held": max((one["listeners"] for one in trials if one["held"]), default=0), "trials": trials}
