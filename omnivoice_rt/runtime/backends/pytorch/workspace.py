"""The device's state between passes, and the two functions that graphs capture."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from omnivoice_rt.kernels.attention import KeyValueCache, Packing
from omnivoice_rt.kernels.embed_sum import embed_sum
from omnivoice_rt.runtime.backends.pytorch.transfer import upload
from omnivoice_rt.runtime.engine.active import ActiveJob
from omnivoice_rt.runtime.engine.limits import Limits
from omnivoice_rt.runtime.engine.tables import PackedPass, PassShape, PassTables
from omnivoice_rt.runtime.model.model import Model


class Workspace:
    """Each admitted job owns a range of grid rows: its text, its voice's frames, its target frames."""

    def __init__(self, model: Model, limits: Limits, dtype: torch.dtype) -> None:
        self.model, config, device = model, model.config, model.audio_table.device
        # Each store ends in a spare row, where the twins write what belongs to padding.
        self.grid = torch.zeros((limits.grid_rows + 1, config.codebooks), dtype=torch.int32, device=device)
        # By grid row: a text row's embedding, or a target frame's last unconditional state.
        self.vectors = torch.empty((limits.grid_rows + 1, config.width), dtype=torch.float32, device=device)
        cache_shape = config.layers, limits.cache_rows + 1, 2 * config.kv_heads, config.head_dim
        self.cache = KeyValueCache(cache_shape, dtype, device)

    def admit(self, active: ActiveJob) -> None:
        if active.cache_rows:
            self.cache.allocate()
        upload(torch.from_numpy(active.first_grid), self.grid[active.grid_rows.start :])
        text = torch.from_numpy(self.model.text_rows(active.job.text_ids))
        upload(text, self.vectors[active.grid_rows.start :])

    def tables(self, packed: PackedPass, buckets: Sequence[int] = ()) -> PassTables:
        return self.tables_in(packed.shape(buckets), packed)

    def tables_in(self, shape: PassShape, packed: PackedPass) -> PassTables:
        buffer = torch.from_numpy(packed.pack(shape)).to(self.grid.device)
        return shape.view(buffer, torch.float32, packed.spans)

    def states(self, tables: PassTables) -> Tensor:
        x = embed_sum(self.model.audio_table, self.grid, tables.sources, self.vectors)
        packing = Packing(tables.spans, tables.tiles, self.cache, tables.live_rows, tables.cache_keys)
        return self.model.networks.backbone(x, tables.positions, packing)

    def run_pass(self, tables: PassTables) -> None:
        self.model.head.fill(self.grid, self.states(tables), self.vectors, tables.targets)

    def decode(self, sources: Tensor, frames: Tensor | None) -> Tensor:
        return self.model.networks.decode(embed_sum(self.model.latent_table, self.grid, sources), frames)
