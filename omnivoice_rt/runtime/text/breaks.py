"""SSML's <break> tag."""

from __future__ import annotations

import logging
import re

from omnivoice_rt.runtime.errors import InvalidRequest

logger = logging.getLogger(__name__)

MAX_PAUSE_SECONDS = 120
_MOST_WARNINGS = 10

_TAG = re.compile(r"</?break\b[^<>]{0,56}>", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""\s(time|strength)\s?=\s?["'“”‘’]?([^"'“”‘’/>]+?)["'“”‘’]?(?=\s\w+=|\s?/?>)""")
_TIME = re.compile(r"\s?([0-9]*\.?[0-9]+)\s?(ms|s)\s?")
_MALFORMED = 'a <break> is malformed; write <break time="500ms"/> or <break time="1.5s"/>'
_STRENGTHS = {"none": 0.0, "x-weak": 0.1, "weak": 0.25, "medium": 0.5, "strong": 0.75, "x-strong": 1.0}


class Faults:
    """Whole text is refused for a bad break. A stream has been speaking, so it is mended and goes on."""

    def __init__(self, *, mends: bool) -> None:
        self._mends = mends
        self._warnings = 0

    def malformed(self, tag: str) -> None:
        self._report(_MALFORMED, f"dropped {tag[:80]!r}")

    def too_long(self) -> None:
        self._report(f"a pause made of <break> tags is longer than {MAX_PAUSE_SECONDS} s", "cut it to that")

    def _report(self, problem: str, remedy: str) -> None:
        if not self._mends:
            raise InvalidRequest("text", problem)
        self._warnings += 1
        if self._warnings <= _MOST_WARNINGS:
            logger.warning("in streamed text, %s: %s", problem, remedy)


def break_seconds(tag: str) -> float | None:
    """The silence that a <break> tag asks for, unless it is malformed."""
    if not _TAG.fullmatch(tag := " ".join(tag.lower().split())):
        return None
    if tag.startswith("</"):
        return 0.0
    attributes = dict(_ATTRIBUTE.findall(tag))
    if _ATTRIBUTE.sub("", tag).strip(" />") != "<break":
        return None
    if "time" not in attributes:
        return _STRENGTHS.get(attributes.get("strength", "medium"))
    time = _TIME.fullmatch(attributes["time"])
    return float(time[1]) / (1000 if time[2] == "ms" else 1) if time else None


class Pause:
    """The silence owed since the last speech. Breaks add up, and replace a paragraph's pause."""

    def __init__(self, faults: Faults) -> None:
        self.breaks: float | None = None
        self.paragraph = 0.0
        self._faults = faults

    def add_break(self, seconds: float) -> None:
        self.breaks = (self.breaks or 0.0) + seconds
        if self.breaks > MAX_PAUSE_SECONDS:
            self._faults.too_long()
            self.breaks = float(MAX_PAUSE_SECONDS)

    def take(self) -> float:
        seconds = self.paragraph if self.breaks is None else self.breaks
        self.breaks, self.paragraph = None, 0.0
        return seconds
