"""The float32 results that `verify` compares with, and that a bundle stores."""

from __future__ import annotations

import itertools

from omnivoice_rt.runtime.backends.check import Case, Probe
from omnivoice_rt.runtime.backends.pytorch.backend import plain_float32
from omnivoice_rt.runtime.checkpoints.checkpoint import Checkpoint

_FRAMES = (12, 50, 150)
_FILLED = {"early": 0.0, "middle": 0.3, "late": 0.9}


def exact_cases(checkpoint: Checkpoint) -> list[Case]:
    """The shortest come first."""
    with plain_float32(checkpoint) as plain:
        return [
            Case.of(plain, Probe.random(plain.config, frames, _FILLED[stage], seed), stage)
            for seed, (frames, stage) in enumerate(itertools.product(_FRAMES, _FILLED))
        ]
