"""Many requests at once: the engine stays full, memory stays bounded, and results keep their order."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, field

from omnivoice_rt.runtime.engine.limits import MOST_ROWS
from omnivoice_rt.runtime.errors import OmniVoiceError, refuse_after_fork
from omnivoice_rt.runtime.rendering.feeder import Feeder
from omnivoice_rt.runtime.rendering.timeline import Timeline
from omnivoice_rt.runtime.rendering.utterance import Utterance
from omnivoice_rt.runtime.rendering.wakeup import Wakeup
from omnivoice_rt.runtime.speech import Chunk, Speech

# Rows in hand between submission and delivery: four of the largest passes.
WINDOW_ROWS = 4 * MOST_ROWS
# Failures hold no rows, so the count of open requests needs a bound of its own.
MAX_OPEN_REQUESTS = 1024


@dataclass
class _Slot:
    state: Utterance | OmniVoiceError
    chunks: list[Chunk] = field(default_factory=list)

    @property
    def held_rows(self) -> int:
        return self.state.held_rows if isinstance(self.state, Utterance) else 0

    def advance(self, window: int, *, take: bool = False) -> int:
        """Submit until it holds about `window` rows, and say by how many that grew."""
        utterance, before = self.state, self.held_rows
        if isinstance(utterance, Utterance):
            try:
                utterance.window = window
                utterance.submit()
                while take and (chunk := utterance.take()) is not None:
                    self.chunks.append(chunk)
            except OmniVoiceError as error:
                utterance.close()
                self.state = error
        return self.held_rows - before

    def result(self) -> Speech | OmniVoiceError | None:
        if not isinstance(self.state, Utterance):
            return self.state
        if not self.state.finished:
            return None
        return Speech.join(self.chunks, self.state.sample_rate, self.state.request.seed)


def render_in_order(
    requests: Iterable[object], begin: Callable[..., Utterance], *, in_thread: bool
) -> Generator[Speech | OmniVoiceError, None, None]:
    """The result or the error of each request. `begin(request, wake=, timeline=)` makes its utterance.

    If `requests` raises, so does this, after the results of all that it gave before.
    """
    wake, timeline = Wakeup(), Timeline(live=False)
    slots: deque[_Slot] = deque()

    def admit(request: object) -> _Slot:
        try:
            return _Slot(begin(request, wake=wake, timeline=timeline))
        except OmniVoiceError as error:
            return _Slot(error)

    feeder, pid = Feeder(requests, wake, in_thread=in_thread), os.getpid()
    try:
        while True:
            refuse_after_fork(pid)
            upcoming = map(admit, feeder.ready())
            room = WINDOW_ROWS - sum(slot.held_rows for slot in slots)
            for slot in slots:
                if room <= 0:
                    break
                room -= slot.advance(slot.held_rows + room)
            while room > 0 and len(slots) < MAX_OPEN_REQUESTS and (new := next(upcoming, None)):
                slots.append(new)
                room -= slots[-1].advance(room)
            if not slots and feeder.exhausted:
                break
            if slots:  # The first in line has a window of its own, or those behind it could keep it waiting.
                slots[0].advance(WINDOW_ROWS, take=True)
            if not slots or (result := slots[0].result()) is None:
                wake.wait()
            else:
                slots.popleft()
                yield result
        if feeder.failure:
            raise feeder.failure
    finally:
        feeder.close()
        for slot in slots:
            if isinstance(slot.state, Utterance):
                slot.state.close()
