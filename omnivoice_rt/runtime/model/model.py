"""A checkpoint loaded for a device: the backend's networks, and the tables and head around them."""

from __future__ import annotations

from omnivoice_rt.runtime.checkpoints.checkpoint import Checkpoint
from omnivoice_rt.runtime.model.decoder import latent_table
from omnivoice_rt.runtime.model.head import Head
from omnivoice_rt.runtime.model.networks import Networks, TorchNetworks
from omnivoice_rt.runtime.model.placement import Placement


class Model:
    def __init__(
        self, checkpoint: Checkpoint, placement: Placement, networks: Networks | None = None
    ) -> None:
        self.config, self.codec, self.placement = checkpoint.backbone, checkpoint.codec, placement
        self.networks = networks or TorchNetworks(checkpoint, placement)
        self.head = Head(self.config, checkpoint.weights, placement)
        # A quarter of the checkpoint, read once a segment: it stays on the host, mapped from its file.
        self.text_table = checkpoint.weights["llm.embed_tokens.weight"]
        audio_table = placement.float32(checkpoint.weights["audio_embeddings.weight"])
        self.audio_table = audio_table.unflatten(0, (self.config.codebooks, -1))
        self.latent_table = placement.float32(latent_table(checkpoint.codec_weights, self.config.codebooks))
        placement.return_free_memory()
