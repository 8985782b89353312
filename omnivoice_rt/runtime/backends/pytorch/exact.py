"""The results that every other path is compared with: plain PyTorch in float32."""

from __future__ import annotations

import itertools

import torch

from omnivoice_rt.runtime.backends.check import PROBE_LIMITS, Case, Probe
from omnivoice_rt.runtime.backends.pytorch.backend import TorchBackend
from omnivoice_rt.runtime.checkpoints.checkpoint import Checkpoint
from omnivoice_rt.runtime.model.formats import StoredFormat
from omnivoice_rt.runtime.model.placement import Placement

_FRAMES = (12, 50, 150)
_FILLED = {"early": 0.0, "middle": 0.3, "late": 0.9}


def exact_cases(checkpoint: Checkpoint) -> list[Case]:
    """The shortest come first."""
    plain = TorchBackend(checkpoint, Placement(torch.device("cpu"), "fp32"), format=StoredFormat)
    with plain.open(PROBE_LIMITS, checked=False):
        return [
            Case.of(plain, Probe.random(plain.config, frames, _FILLED[stage], seed), stage)
            for seed, (frames, stage) in enumerate(itertools.product(_FRAMES, _FILLED))
        ]
