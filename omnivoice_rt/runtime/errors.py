"""The errors that users are meant to read."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


class OmniVoiceError(Exception):
    """A failure whose message names its cause, so it needs no traceback."""


class InvalidRequest(OmniVoiceError, ValueError):
    """The caller's input is wrong; `field` names the argument at fault."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(field, problem)
        self.field = field
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.field}: {self.problem}"


class UnknownOption(InvalidRequest):
    """Its `field` is the caller's own text."""


class CheckpointError(OmniVoiceError):
    """A model cannot be fetched or read."""


class EngineError(OmniVoiceError):
    """The device or a backend failed, or gave a result that must not be delivered."""


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """A clause that names the nearest known value, or nothing where none is near."""
    nearest = difflib.get_close_matches(wrong[:100], list(known), n=1, cutoff=0.5)
    return f"; did you mean {nearest[0]!r}?" if nearest else ""
