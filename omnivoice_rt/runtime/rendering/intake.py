"""Text that arrives in pieces, on its way into an utterance. Any thread may write."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterator

from omnivoice_rt.runtime.errors import InvalidRequest, refuse_after_fork
from omnivoice_rt.runtime.rendering.utterance import Utterance
from omnivoice_rt.runtime.text.plan import StreamPlanner

# About three hours. Text that is pushed cannot be held back, so it is refused instead.
MAX_PENDING_FRAMES = 270_000
# One step of planning, as written and as spoken.
CHARACTERS_AT_ONCE = 2_000
# Seconds past the idle flush that a last number waits: "$1" may be the start of "$1,250.00".
NUMBER_WAIT = 3.0


class Intake:
    """An unfinished sentence is due to be spoken once no text has come for `idle_flush` seconds."""

    def __init__(self, utterance: Utterance, idle_flush: float | None) -> None:
        self._utterance, self._idle_flush = utterance, idle_flush
        # Planning takes this lock and only briefly the utterance's, so that it never holds the reader up.
        self._lock, self._pid = threading.Lock(), os.getpid()
        self._planner = None if utterance.ended else utterance.request.planner()
        self._flush_at: float | None = None
        self._holds_number = False
        self._interrupts = 0
        self._offset = 0  # of the next character in the caller's text
        self._unfed = 0  # characters of the piece that is being fed in steps

    def feed(self, piece: str) -> None:
        self._feed(_checked(piece), None)

    def feed_in_steps(self, piece: str) -> Iterator[bool]:
        """`feed`, a little at a time. After each step it says whether there is more. An interrupt ends it."""
        piece = _checked(piece)
        with self._utterance.locked():
            self._unfed, interrupts = len(piece), self._interrupts
        at, unread = 0, False
        try:
            while (unread or at < len(piece)) and interrupts == self._interrupts:
                part = "" if unread else piece[at : at + CHARACTERS_AT_ONCE]
                at, unread = at + len(part), self._feed(part, interrupts)
                yield unread or at < len(piece)
                if self._utterance.closed:
                    return
        finally:
            if interrupts == self._interrupts:
                self._unfed = 0

    def flush(self, *, idle: bool = False, ends: bool = False) -> None:
        utterance = self._utterance
        with self._writing():
            with utterance.locked():
                planner = self._open_planner()
            if planner is None or (idle and self.seconds_to_flush() != 0):
                return
            keep_number = idle and not self._holds_number
            segments = planner.flush(idle=idle, keep_number=keep_number)
            with utterance.locked():
                if planner is self._planner and not utterance.closed:
                    self._holds_number = keep_number and planner.holds_number
                    self._flush_at = time.monotonic() + NUMBER_WAIT if self._holds_number else None
                    utterance.final_pause = planner.trailing_pause if ends else 0.0
                    utterance.add(segments, closes=True, ends=ends)
                utterance.ended = ends
                utterance.submit()
            utterance.wake_reader()

    def seconds_to_flush(self) -> float | None:
        """Until an unfinished sentence is spoken as it stands. While segments wait, it need not be."""
        if (flush_at := self._flush_at) is None or self._utterance.waiting or self._utterance.closed:
            return None
        return max(0.0, flush_at - time.monotonic())

    def interrupt(self) -> None:
        """Forget all that has not been taken. It still counts in the offsets of later words."""
        with self._utterance.locked():
            self._planner = self._flush_at = None
            self._offset, self._unfed = self._offset + self._unfed, 0
            self._interrupts += 1
            self._utterance.interrupt()

    def _feed(self, text: str, interrupts: int | None) -> bool:
        """Whether some is left unread. Only a step is, which brings the `interrupts` before its piece."""
        utterance, is_step = self._utterance, interrupts is not None
        with self._writing():
            with utterance.locked():
                if is_step and interrupts != self._interrupts:
                    return False
                if (planner := self._open_planner()) is None:
                    state = "'s text has already ended" if utterance.ended else " is closed"
                    raise InvalidRequest("text", f"the stream{state}")
                if utterance.pending_frames > MAX_PENDING_FRAMES:
                    raise InvalidRequest("text", "hours of it are waiting to be spoken; read the audio first")
                self._offset += len(text)
                self._unfed -= len(text) if is_step else 0
            segments = planner.feed(text, CHARACTERS_AT_ONCE if is_step else None)
            with utterance.locked():
                if planner is self._planner and not utterance.closed:  # An interrupt may have come meanwhile.
                    # The reader may be asleep with no time set for a flush, or a later one.
                    must_wake = self._flush_at is None or self._holds_number
                    if self._idle_flush is not None:
                        self._flush_at, self._holds_number = time.monotonic() + self._idle_flush, False
                    if segments or must_wake:
                        utterance.add(segments)
                        utterance.submit()
                        utterance.wake_reader()
            return planner.unread

    def _writing(self) -> threading.Lock:
        refuse_after_fork(self._pid)
        return self._lock

    def _open_planner(self) -> StreamPlanner | None:
        """None if no more text is taken."""
        if self._utterance.closed or self._utterance.ended:
            return None
        self._planner = self._planner or self._utterance.request.planner(self._offset)
        return self._planner


def _checked(piece: object) -> str:
    if not isinstance(piece, str):
        raise InvalidRequest("text", f"each piece must be str, not {type(piece).__name__}")
    return piece
