"""The deadlines of a request's segments."""

from __future__ import annotations

import time

# Seconds that work with no listener gives way to streams.
PATIENCE = 5.0


class Timeline:
    """When somebody who listens to all that was submitted, from its start, will run dry."""

    def __init__(self, *, live: bool) -> None:
        self._patience = 0 if live else PATIENCE
        self._dry_at = 0.0

    def deadline(self) -> float:
        return max(self._dry_at, time.monotonic() + self._patience)

    def extend(self, seconds: float) -> None:
        self._dry_at = self.deadline() + seconds

    def restart(self) -> None:
        self._dry_at = 0.0
