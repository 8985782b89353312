"""The search itself, which is the same for every device. Plain Python."""

from __future__ import annotations

import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from tqdm import tqdm

from omnivoice_rt.kernels.choices import Candidate, Choices, Tile
from omnivoice_rt.runtime.engine.limits import BUCKETS
from omnivoice_rt.runtime.errors import EngineError

logger = logging.getLogger(__name__)

# A wrong op gives an error near 1. No precision's own error comes close in so few layers.
_WRONG = 0.5
# Two ways that are equally exact still differ by this factor, and in float32 by this much.
_SAME_ERROR, _FLOAT32_ERROR = 1.1, 1e-5


class Trial(NamedTuple):
    error: float
    """Against plain float32, as a share of the result."""
    bits: Hashable
    """Equal for two trials only if their results are equal to the bit."""
    seconds: Mapping[int, float]
    """By bucket."""


class Stack(Protocol):
    """A few of the model's layers on the device."""

    default: Choices
    candidates: Mapping[str, Sequence[Candidate]]
    margin: float
    """The share of the time that a candidate must save for its win to be clear."""
    built_at_once: int

    def build(self, choices: Sequence[Choices]) -> None:
        """Compile these side by side. One that fails is left for `run` to report."""

    def run(self, choices: Choices) -> Trial: ...


class Gain(NamedTuple):
    op: str
    rows: int
    candidate: Candidate
    saved: float
    """As a share of a layer's time."""


def label(candidate: Candidate) -> str:
    if not isinstance(candidate, Tile):
        return candidate
    return " ".join(
        name if value is True else f"{name}={value}" for name, value in candidate.changes().items()
    )


def search(
    stack: Stack, seconds: float = math.inf, clock: Callable[[], float] = time.monotonic
) -> tuple[Choices, list[Gain]]:
    """Improve one op after another, each in its share of the time that is left."""
    end, choices, gains = clock() + seconds, _working_start(stack), list[Gain]()
    total = sum(map(len, stack.candidates.values()))
    with tqdm(total=total, desc="Tuning", unit="candidate", disable=None, leave=False) as bar:
        for done, op in enumerate(stack.candidates):
            trials: dict[Candidate | None, Trial] = {}
            deadline = clock() + (end - clock()) / (len(stack.candidates) - done)
            for candidate, trial in _trials(stack, choices, op, deadline, clock):
                bar.update(candidate is not None)
                if trial and trial.error <= max(_SAME_ERROR * trials.get(None, trial).error, _FLOAT32_ERROR):
                    trials[candidate] = trial
            if None in trials and (winners := _winners(trials, stack.margin)):
                choices = _with(choices, op, winners)
                gains += [
                    Gain(op, rows, winner, 1 - trials[winner].seconds[rows] / trials[None].seconds[rows])
                    for rows, winner in winners.items()
                    if winner is not None
                ]
    return choices, gains


def _try(stack: Stack, choices: Choices, name: str) -> Trial | None:
    try:
        trial = stack.run(choices)
    except Exception as error:  # Each library has errors of its own.
        problem = str(error).strip().rpartition("\n")[2] or type(error).__name__
    else:
        if trial.error < _WRONG:
            return trial
        problem = f"its error against float32 is {trial.error:.2g}"
    logger.warning("The tuner drops %s: %s", name, problem)
    return None


def _working_start(stack: Stack) -> Choices:
    """The defaults, or if they fail, the first change of one op that repairs them."""
    stack.build([stack.default])
    if _try(stack, stack.default, "the defaults"):
        return stack.default
    for op, candidates in stack.candidates.items():
        for candidate in [one for one in candidates if one != stack.default.pick(op)][:2]:
            if _try(stack, choices := stack.default.replacing(**{op: candidate}), f"{op} {label(candidate)}"):
                return choices
    raise EngineError("no candidate that the tuner tried works on this device")


def _trials(
    stack: Stack, choices: Choices, op: str, deadline: float, clock: Callable[[], float]
) -> Iterator[tuple[Candidate | None, Trial | None]]:
    """`None` is the present choice. It is run again for each op, since a device's speed drifts."""
    present = {candidate for _, candidate in choices.ops[op]}
    waiting = [candidate for candidate in dict.fromkeys(stack.candidates[op]) if {candidate} != present]
    if not waiting or (start := clock()) >= deadline:
        return
    yield None, _try(stack, choices, "its choices so far")
    # Another round is begun only if one as long as the last would end in time.
    while waiting and (now := clock()) + (now - start) < deadline:
        start, batch, waiting = now, waiting[: stack.built_at_once], waiting[stack.built_at_once :]
        changed = [choices.replacing(**{op: candidate}) for candidate in batch]
        stack.build(changed)
        for candidate, each in zip(batch, changed, strict=True):
            yield candidate, _try(stack, each, f"{op} {label(candidate)}")


def _winners(trials: Mapping[Candidate | None, Trial], margin: float) -> dict[int, Candidate | None]:
    """The best candidate for each bucket, or nothing if the present choice is as good.

    Other requests decide a pass's bucket, so the winners must all give the same bits.
    """
    present, families = trials[None].seconds, defaultdict(list)
    for candidate, trial in trials.items():
        families[trial.bits].append(candidate)

    def cost(candidate: Candidate | None, rows: int) -> float:
        return trials[candidate].seconds[rows] / present[rows] + margin * (candidate is not None)

    options = [
        {rows: min(family, key=lambda one: cost(one, rows)) for rows in present}
        for family in families.values()
    ]
    best = min(options, key=lambda option: sum(cost(one, rows) for rows, one in option.items()))
    return best if any(best.values()) else {}


def _with(choices: Choices, op: str, winners: Mapping[int, Candidate | None]) -> Choices:
    """A bucket that was not timed follows the next larger one that was."""

    def winner(bucket: int) -> Candidate:
        timed = min((rows for rows in winners if rows >= bucket), default=max(winners))
        return winners[timed] or choices.pick(op, bucket)

    return choices.by_rows(op, {bucket: winner(bucket) for bucket in BUCKETS})
