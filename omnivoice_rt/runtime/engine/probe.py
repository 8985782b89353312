"""One pass over a given grid, outside the engine, so that two implementations can be compared on it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from omnivoice_rt.kernels.launch import use_triton
from omnivoice_rt.runtime.checkpoints.config import BackboneConfig
from omnivoice_rt.runtime.engine.job import Job
from omnivoice_rt.runtime.engine.limits import BUCKETS, Limits
from omnivoice_rt.runtime.engine.segment import Segment
from omnivoice_rt.runtime.engine.tables import Batch, PassTables
from omnivoice_rt.runtime.engine.workspace import Workspace
from omnivoice_rt.runtime.errors import EngineError
from omnivoice_rt.runtime.model.model import Model
from omnivoice_rt.runtime.options import Options

# Rounding stays far below these, and a wrong kernel gives an error near 1.
_MOST_RELATIVE_ERROR = {torch.float32: 0.01, torch.float16: 0.1, torch.bfloat16: 0.4}


@dataclass(frozen=True)
class Probe:
    job: Job
    codes: NDArray[np.int32]
    """The target part-way through its passes, [codebooks, frames]."""

    @classmethod
    def random(cls, config: BackboneConfig, frames: int, filled: float, seed: int = 0) -> Probe:
        """A made-up prompt, and a target with this share of its cells filled, early codebooks first."""
        random = np.random.default_rng(seed)
        text = random.integers(min(10_000, config.text_vocab), size=12 + frames // 5).tolist()
        voice, codes = random.integers(config.mask_id, size=(2, config.codebooks, frames), dtype=np.int32)
        turn = (np.arange(config.codebooks)[:, None] + random.random(codes.shape)) / config.codebooks
        codes[turn >= filled] = config.mask_id
        return cls(Job(text, voice[:, :75], frames, Options(), seed), codes)

    def load(self, model: Model, padded: bool) -> tuple[Workspace, PassTables]:
        """A workspace of its own, ready for the pass."""
        segment = Segment.start(self.job, model.config.codebooks)
        segment.grid_rows = range(self.job.prefix_rows + self.job.frames)
        workspace = Workspace(model, Limits(max_rows=len(segment.grid_rows)))
        workspace.admit(segment)
        workspace.grid[segment.target_rows.start : segment.target_rows.stop] = torch.from_numpy(self.codes.T)
        batch = Batch([segment])
        shape = batch.shape(BUCKETS if padded else ())
        return workspace, shape.view(
            torch.from_numpy(batch.pack(shape)).to(workspace.grid.device), batch.spans
        )

    def log_probabilities(self, model: Model, twins: bool = False) -> Tensor:
        """The guided log-probabilities, [frames, codebooks, vocab], on the host."""
        tiles = None if twins else model.placement.tiles
        workspace, tables = self.load(model, padded=tiles is not None)
        with use_triton(tiles):
            result = model.head.log_probabilities(workspace.states(tables), workspace.vectors, tables.targets)
        return result[: self.job.frames].cpu()

    def audio(self, model: Model, twins: bool = False) -> Tensor:
        """The prompt's voice, decoded, on the host."""
        tiles = None if twins else model.placement.tiles
        workspace, _ = self.load(model, padded=False)
        sources = torch.arange(len(self.job.text_ids), self.job.prefix_rows).to(workspace.grid)
        with use_triton(tiles):
            return workspace.decode(sources, sources.new_tensor([len(sources)]) if tiles else None).cpu()


def relative_error(actual: Tensor, expected: Tensor) -> float:
    """The error against the spread along the last axis, which a constant offset cannot flatter."""
    return float((actual - expected).norm() / (expected - expected.mean(-1, keepdim=True)).norm())


def calibrate_and_check(model: Model) -> None:
    """Center the head, then refuse kernels that disagree with their twins on this device."""
    probe = Probe.random(model.config, frames=16, filled=0.3)
    # cuDNN takes a second to load, and nothing else here needs it.
    with use_triton(None), sdpa_kernel(SDPBackend.MATH), torch.backends.cudnn.flags(enabled=False):
        workspace, tables = probe.load(model, padded=False)
        states = workspace.states(tables)
        model.head.center_on(states, workspace.vectors, tables.targets)
        plain = model.head.log_probabilities(states, workspace.vectors, tables.targets).cpu()
        plain_audio = probe.audio(model, twins=True)
    for network, actual, expected in (
        ("backbone", probe.log_probabilities(model), plain),
        ("codec", probe.audio(model), plain_audio),
    ):
        if not (error := relative_error(actual, expected)) < _MOST_RELATIVE_ERROR[model.placement.dtype]:
            raise EngineError(
                f"the {network}'s kernels disagree with plain PyTorch in {model.placement.precision} "
                f"(relative error {error:.2g}); try precision fp32, or set OMNIVOICE_TRITON=0 to do without"
            )
