"""The device's state between passes, and the two functions that graphs capture."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from omnivoice_rt.kernels.attention import KeyValueCache, Packing
from omnivoice_rt.kernels.embed_sum import TEXT_ROW, embed_sum
from omnivoice_rt.runtime.engine.limits import Limits
from omnivoice_rt.runtime.engine.segment import Segment
from omnivoice_rt.runtime.engine.tables import PassTables
from omnivoice_rt.runtime.engine.transfer import upload
from omnivoice_rt.runtime.model.model import Model


class Workspace:
    """Each admitted segment owns a range of grid rows: its text, its voice's frames, its target frames."""

    def __init__(self, model: Model, limits: Limits) -> None:
        self.model, config, device = model, model.config, model.placement.device
        self.grid = torch.zeros((limits.grid_rows, config.codebooks), dtype=torch.int32, device=device)
        # By grid row: a text row's embedding, or a target frame's last unconditional state.
        self.vectors = torch.empty((limits.grid_rows, config.width), dtype=torch.float32, device=device)
        cache_shape = config.layers, limits.cache_rows, 2 * config.kv_heads, config.head_dim
        self.cache = KeyValueCache(cache_shape, model.placement.dtype, device)

    def admit(self, segment: Segment) -> None:
        job, rows, config = segment.job, segment.grid_rows, self.model.config
        self.model.placement.return_free_memory()
        if segment.cache_rows:
            self.cache.allocate()
        grid = np.full((len(rows), config.codebooks), config.mask_id, np.int32)
        grid[: len(job.text_ids)] = TEXT_ROW
        if job.voice_codes is not None:
            grid[len(job.text_ids) : job.prefix_rows] = job.voice_codes.T
        upload(torch.from_numpy(grid), self.grid[rows.start :])
        upload(
            self.model.text_table.index_select(0, torch.tensor(job.text_ids)).float(),
            self.vectors[rows.start :],
        )

    def states(self, tables: PassTables) -> Tensor:
        x = embed_sum(self.model.audio_table, self.grid, tables.sources, self.vectors)
        return self.model.networks.backbone(
            x, tables.positions, Packing(tables.spans, tables.tiles, self.cache)
        )

    def run_pass(self, tables: PassTables) -> None:
        self.model.head.fill(self.grid, self.states(tables), self.vectors, tables.targets)

    def decode(self, sources: Tensor, frames: Tensor | None) -> Tensor:
        return self.model.networks.decode(embed_sum(self.model.latent_table, self.grid, sources), frames)
