"""The choices that a start uses: stored ones, shipped ones, or those of a short search."""

from __future__ import annotations

import logging
import math
import os
import time

from omnivoice_rt.kernels.choices import Choices
from omnivoice_rt.kernels.tiles import Chip, shipped_tiles
from omnivoice_rt.runtime.backends.pytorch.tuning.cache import TuningFile, conditions
from omnivoice_rt.runtime.backends.pytorch.tuning.search import Gain, search
from omnivoice_rt.runtime.backends.pytorch.tuning.stack import CpuStack, GpuStack
from omnivoice_rt.runtime.checkpoints.checkpoint import Checkpoint
from omnivoice_rt.runtime.errors import CheckpointError
from omnivoice_rt.runtime.model.placement import Placement

logger = logging.getLogger(__name__)

FIRST_START_SECONDS = {"cpu": 10, "cuda": 60}


def tuned_choices(checkpoint: Checkpoint, placement: Placement) -> Choices | None:
    """`None` where the defaults are to serve."""
    if os.environ.get("OMNIVOICE_TUNE") == "0":
        return None
    try:
        return _stored_or_measured(checkpoint, placement)
    except CheckpointError:
        raise
    except Exception as error:  # The load's own check then finds whether the defaults work.
        logger.warning("Tuning failed, so the defaults serve: %r", error)
        return None


def _stored_or_measured(checkpoint: Checkpoint, placement: Placement) -> Choices | None:
    file = TuningFile(conditions(checkpoint.backbone, placement))
    if placement.device.type == "cuda" and shipped_tiles(Chip.of(placement.device), placement.precision):
        return file.read()

    def first_start() -> Choices:
        seconds = FIRST_START_SECONDS[placement.device.type]
        logger.info("Tuning for this device, which takes up to %d s, once.", seconds)
        return tune(checkpoint, placement, seconds)[0]

    return file.settle(first_start)


def tune(
    checkpoint: Checkpoint, placement: Placement, seconds: float = math.inf, thorough: bool = False
) -> tuple[Choices, list[Gain]]:
    start, stack = time.monotonic(), _stack(checkpoint, placement, thorough)
    return search(stack, seconds - (time.monotonic() - start))


def _stack(checkpoint: Checkpoint, placement: Placement, thorough: bool) -> CpuStack | GpuStack:
    if placement.device.type == "cpu":
        return CpuStack(checkpoint, placement, thorough)
    return GpuStack(checkpoint, placement, Chip.of(placement.device), thorough)
