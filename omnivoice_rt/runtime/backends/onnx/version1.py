"""A bundle of format 1. It holds only the two networks, so PyTorch embeds and samples around them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from omnivoice_rt.kernels.attention import Packing
from omnivoice_rt.runtime.backends.gathering import Gathered, halved_to_fit
from omnivoice_rt.runtime.backends.onnx.feeds import MOST_WASTED_PAIRS
from omnivoice_rt.runtime.backends.onnx.session import Session
from omnivoice_rt.runtime.backends.pytorch.graphs import GraphBackend
from omnivoice_rt.runtime.checkpoints.bundle import Bundle
from omnivoice_rt.runtime.engine.limits import Limits


class Version1Backend(GraphBackend):
    name = "onnx"

    def _networks(self, limits: Limits) -> OnnxNetworks:
        return OnnxNetworks(self.checkpoint, self.device)


class OnnxNetworks:
    def __init__(self, bundle: Bundle, device: str) -> None:
        self._backbone, self._decoder = (Session(bundle, graph, device) for graph in ("backbone", "decoder"))

    def backbone(self, x: Tensor, positions: Tensor, packing: Packing) -> Tensor:
        states, start = torch.zeros_like(x), 0
        for lengths in halved_to_fit([span.rows for span in packing.spans], _pad_little):
            rows, tables = slice(start, start := start + sum(lengths)), Gathered.of(lengths).tables(lengths)
            states[rows] = _run(
                self._backbone, {"x": x[rows], "positions": positions[rows]}, "states", **tables
            )
        return states

    def decode(self, latents: Tensor, frames: Tensor | None) -> Tensor:
        length = torch.tensor([len(latents)], dtype=torch.int32) if frames is None else frames
        return _run(self._decoder, {"latents": latents, "length": length}, "samples").to(latents.device)


def _pad_little(lengths: Sequence[int]) -> bool:
    return sum(max(lengths) ** 2 - length**2 for length in lengths) <= MOST_WASTED_PAIRS * sum(lengths)


def _run(session: Session, inputs: Mapping[str, Tensor], output: str, **tables: object) -> Tensor:
    arrays = {name: tensor.cpu().contiguous().numpy() for name, tensor in inputs.items()}
    return torch.from_numpy(session.run(arrays | tables, [output])[0])
