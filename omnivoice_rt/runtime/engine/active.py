"""A job on its way through its passes."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from omnivoice_rt.kernels.tables import TEXT_ROW
from omnivoice_rt.runtime.checkpoints.config import BackboneConfig
from omnivoice_rt.runtime.engine.job import Job


@lru_cache(maxsize=64)
def _times(num_step: int, t_shift: float) -> list[float]:
    # In float32, rounded as the reference's `torch.linspace` rounds: a last bit can move a ceiling.
    index, step = np.arange(num_step + 1), float(np.float32(1 / num_step))
    times = np.where(index < (num_step + 1) // 2, step * index, 1 - step * index[::-1]).astype(np.float32)
    return (t_shift * times / (1 + (t_shift - 1) * times)).tolist()


def fill_schedule(cells: int, num_step: int, t_shift: float) -> list[int]:
    """How many cells each pass fills. Passes with none to fill are left out."""
    times, fills, left = _times(num_step, t_shift), [], cells
    for step in range(num_step - 1):
        fills.append(min(left, max(0, math.ceil(cells * (times[step + 1] - times[step])))))
        left -= fills[-1]
    return [fill for fill in (*fills, left) if fill]


@dataclass(eq=False)
class ActiveJob:
    job: Job
    fills: list[int]
    first_grid: NDArray[np.int32]
    """[prefix and target rows, codebooks], as they stand before the first pass."""
    step: int = 0
    grid_rows: range = field(default=range(0))
    """Its prefix and then its target in the device's grid; empty until it is admitted."""
    cache_rows: range = field(default=range(0))

    @classmethod
    def start(cls, job: Job, config: BackboneConfig) -> ActiveJob:
        grid = np.full((job.prefix_rows + job.frames, config.codebooks), config.mask_id, np.int32)
        grid[: len(job.text_ids)] = TEXT_ROW
        if job.voice_codes is not None:
            grid[len(job.text_ids) : job.prefix_rows] = job.voice_codes.T
        cells = job.frames * config.codebooks
        return cls(job, fill_schedule(cells, job.options.num_step, job.options.t_shift), grid)

    @property
    def target_rows(self) -> range:
        return self.grid_rows[self.job.prefix_rows :]

    @property
    def runs_prefix(self) -> bool:
        return self.step % self.job.options.refresh_intervals[0] == 0

    @property
    def runs_unconditional(self) -> bool:
        options = self.job.options
        return options.guidance_scale != 0 and self.step % options.refresh_intervals[1] == 0

    @property
    def rows(self) -> int:
        """Its packed rows in the coming pass."""
        return self.runs_prefix * self.job.prefix_rows + (1 + self.runs_unconditional) * self.job.frames

    @property
    def attended(self) -> int:
        """Its query-key pairs in the coming pass."""
        prefix, frames = self.job.prefix_rows, self.job.frames
        return (self.runs_prefix * prefix + frames) * (prefix + frames) + self.runs_unconditional * frames**2

    @property
    def passes_left(self) -> int:
        return len(self.fills) - self.step
