"""What goes into the engine and what comes out. No tensors, so any layer may import it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from omnivoice_rt.runtime.options import Options


@dataclass(frozen=True, eq=False)
class Job:
    """One segment to generate."""

    text_ids: Sequence[int]
    """The prefix's text rows, control tokens included."""
    voice_codes: NDArray[np.integer] | None
    """The prefix's audio rows, [codebooks, frames]."""
    frames: int
    options: Options
    seed: int
    deadline: float = 0.0
    """The `time.monotonic()` at which its listener runs dry. The earliest is served first."""
    live: bool = False
    """Whether somebody is listening. Only then can it be urgent, however late it is."""

    @property
    def prefix_rows(self) -> int:
        return len(self.text_ids) + (0 if self.voice_codes is None else self.voice_codes.shape[1])

    @property
    def rows(self) -> int:
        """Packed rows of a full pass: the conditional sequence, and the unconditional one if guided."""
        return self.prefix_rows + self.frames * (2 if self.options.guidance_scale else 1)

    @property
    def cached_rows(self) -> int:
        """The room that it needs in the key-value cache."""
        return self.prefix_rows if self.options.refresh_intervals[0] > 1 else 0


@dataclass(frozen=True, eq=False)
class Rendered:
    """A finished segment."""

    codes: NDArray[np.int32]
    """[codebooks, frames]"""
    audio: NDArray[np.float32]
    """The decoder's samples, untouched."""


@dataclass
class EngineStats:
    """Running totals, written by the engine's thread and readable from any other."""

    passes: int = 0
    rows: int = 0
    """Packed rows over all passes, without padding."""
    flops: int = 0
    """The products and attention of all passes."""
    segments: int = 0
    frames: int = 0
    pass_seconds: float = 0.0
    codec_seconds: float = 0.0
    """Device time, counted as each piece of work completes."""
    backlog_rows: int = 0
    """Rows that the unfinished jobs still need, summed over their remaining passes."""
    last_progress: float = 0.0
    """`time.monotonic()` when the engine last took a step or woke for work."""
