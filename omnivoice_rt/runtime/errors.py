"""The errors that users are meant to read."""

from __future__ import annotations

import difflib
import os
from collections.abc import AsyncIterable, Iterable, Mapping, Set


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


def refuse_after_fork(pid: int) -> None:
    """A forked child has none of the threads of `pid`, and would wait for them for ever."""
    if os.getpid() != pid:
        raise EngineError(
            "a Synthesizer cannot be used after fork: make it in the process that uses it, and start "
            "processes with multiprocessing's spawn method"
        )


def check_text_source(text: object) -> None:
    """Bytes, a dict, a set and a table can all be iterated, but not into the pieces of a text."""
    is_unordered = isinstance(text, Mapping | Set) or hasattr(text, "columns")
    if is_unordered or isinstance(text, bytes | bytearray) or not isinstance(text, Iterable | AsyncIterable):
        raise InvalidRequest("text", f"must be str or an iterable of str, not {type(text).__name__}")


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """A clause that names the nearest known value, or nothing where none is near."""
    nearest = difflib.get_close_matches(str(wrong)[:100], list(known), n=1, cutoff=0.5)
    return f"; did you mean {nearest[0]!r}?" if nearest else ""
