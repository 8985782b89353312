"""A checkpoint loaded for a device: the backend's networks, and the tables and head around them."""

from __future__ import annotations

from omnivoice_rt.runtime.checkpoints.checkpoint import Checkpoint
from omnivoice_rt.runtime.model.decoder import latent_table
from omnivoice_rt.runtime.model.formats import WeightFormat
from omnivoice_rt.runtime.model.head import Head
from omnivoice_rt.runtime.model.networks import Networks, TorchNetworks


class Model:
    def __init__(
        self, checkpoint: Checkpoint, format: WeightFormat, networks: Networks | None = None
    ) -> None:
        self.config = checkpoint.backbone
        self.networks = networks or TorchNetworks(checkpoint, format)
        self.head = Head(self.config, checkpoint.weights, format)
        self.text_rows = checkpoint.text_rows()
        audio_table = format.float32(checkpoint.weights["audio_embeddings.weight"])
        self.audio_table = audio_table.unflatten(0, (self.config.codebooks, -1))
        self.latent_table = format.float32(latent_table(checkpoint.codec_weights, self.config.codebooks))
