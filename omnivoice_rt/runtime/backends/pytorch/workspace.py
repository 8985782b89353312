"""The model and its state between passes on a device, and the two functions that graphs capture."""

from __future__ import annotations

import torch
from torch import Tensor

from omnivoice_rt.kernels.attention import KeyValueCache, Packing
from omnivoice_rt.kernels.embed_sum import embed_sum
from omnivoice_rt.runtime.backends.pytorch.transfer import upload
from omnivoice_rt.runtime.checkpoints.checkpoint import Checkpoint
from omnivoice_rt.runtime.engine.active import ActiveJob
from omnivoice_rt.runtime.engine.limits import Limits
from omnivoice_rt.runtime.engine.tables import PackedPass, PassShape, PassTables
from omnivoice_rt.runtime.model.decoder import latent_table
from omnivoice_rt.runtime.model.formats import WeightFormat
from omnivoice_rt.runtime.model.head import Head
from omnivoice_rt.runtime.model.networks import Networks


class Workspace:
    """Each admitted job owns a range of grid rows: its text, its voice's frames, its target frames."""

    def __init__(
        self, checkpoint: Checkpoint, format: WeightFormat, networks: Networks, limits: Limits
    ) -> None:
        config, weights, device = checkpoint.backbone, checkpoint.weights, format.device
        self.config, self.networks, self.head = config, networks, Head(config, weights, format)
        self.text_rows = checkpoint.text_rows()
        self.audio_table = format.float32(weights["audio_embeddings.weight"]).unflatten(
            0, (config.codebooks, -1)
        )
        self.latent_table = format.float32(latent_table(checkpoint.codec_weights, config.codebooks))
        # Each store ends in a spare row, where the twins write what belongs to padding.
        self.grid = torch.zeros((limits.grid_rows + 1, config.codebooks), dtype=torch.int32, device=device)
        # By grid row: a text row's embedding, or a target frame's last unconditional state.
        self.vectors = torch.empty((limits.grid_rows + 1, config.width), dtype=torch.float32, device=device)
        cache_shape = config.layers, limits.cache_rows + 1, 2 * config.kv_heads, config.head_dim
        self.cache = KeyValueCache(cache_shape, format.dtype, device)

    def admit(self, active: ActiveJob) -> None:
        if active.cache_rows:
            self.cache.allocate()
        upload(torch.from_numpy(active.first_grid), self.grid[active.grid_rows.start :])
        text = torch.from_numpy(self.text_rows(active.job.text_ids))
        upload(text, self.vectors[active.grid_rows.start :])

    def tables(self, shape: PassShape, packed: PackedPass) -> PassTables:
        buffer = torch.from_numpy(packed.pack(shape)).to(self.grid.device)
        return shape.view(buffer, torch.float32, packed.spans)

    def states(self, tables: PassTables) -> Tensor:
        x = embed_sum(self.audio_table, self.grid, tables.sources, self.vectors)
        packing = Packing(tables.spans, tables.tiles, self.cache, tables.live_rows, tables.cache_keys)
        return self.networks.backbone(x, tables.positions, packing)

    def run_pass(self, tables: PassTables) -> None:
        self.head.fill(self.grid, self.states(tables), self.vectors, tables.targets)

    def decode(self, sources: Tensor, frames: Tensor | None) -> Tensor:
        return self.networks.decode(embed_sum(self.latent_table, self.grid, sources), frames)
