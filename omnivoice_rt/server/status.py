"""How a call ends. The codes are gRPC's, and other doors translate them."""

from __future__ import annotations

import enum

from omnivoice_rt.runtime.errors import InvalidRequest, OmniVoiceError, UnknownOption
from omnivoice_rt.runtime.voices.store import UnknownVoice, VoiceExists

# A message travels in a header, where one character can take 12 bytes and clients accept 8 KiB.
MAX_MESSAGE_CHARACTERS = 600


class Code(enum.IntEnum):
    OK = 0
    CANCELLED = 1
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    DATA_LOSS = 15
    UNAUTHENTICATED = 16


INVALID_REQUESTS = {
    Code.NOT_FOUND: UnknownVoice,
    Code.ALREADY_EXISTS: VoiceExists,
    Code.INVALID_ARGUMENT: InvalidRequest,
}


class CallFailed(OmniVoiceError):
    """A failure as the client is to see it."""

    def __init__(
        self, code: Code, message: str, field: str | None = None, *, is_our_field: bool = True
    ) -> None:
        super().__init__(message[:MAX_MESSAGE_CHARACTERS])
        self.code, self.field, self.is_our_field = code, field, is_our_field


def failure_of(error: Exception) -> CallFailed:
    if isinstance(error, CallFailed):
        return error
    if isinstance(error, InvalidRequest):
        code = next(code for code, kind in INVALID_REQUESTS.items() if isinstance(error, kind))
        return CallFailed(code, str(error), error.field, is_our_field=not isinstance(error, UnknownOption))
    if isinstance(error, OmniVoiceError):
        return CallFailed(Code.INTERNAL, str(error))
    # Its own message may name the server's files.
    cause = error.strerror if isinstance(error, OSError) else type(error).__name__
    return CallFailed(Code.INTERNAL, f"the server failed ({cause}); its log has the details")
