"""The summed embedding of a frame's codebooks, for the backbone and for the codec."""

from __future__ import annotations

import torch
from torch import Tensor

from omnivoice_rt.kernels.launch import (
    admit_next_kernel,
    await_inputs,
    block,
    jit,
    launch,
    runs_on_cpu,
    tile_for,
    tl,
)
from omnivoice_rt.kernels.tables import TEXT_ROW


@jit
def embed_sum_kernel(
    table: tl.tensor, grid: tl.tensor, sources: tl.tensor, text: tl.tensor, out: tl.tensor,
    CODEBOOKS: tl.constexpr, VOCAB: tl.constexpr, WIDTH: tl.constexpr, BLOCK: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:  # fmt: skip
    col = tl.arange(0, BLOCK)
    await_inputs(OVERLAP)
    admit_next_kernel(OVERLAP)
    source = tl.load(sources + tl.program_id(0))
    total = tl.zeros((BLOCK,), tl.float32)
    if source >= 0:
        if tl.load(grid + source * CODEBOOKS) >= 0:
            for codebook in tl.static_range(CODEBOOKS):
                code = tl.load(grid + source * CODEBOOKS + codebook)
                total += tl.load(table + (codebook * VOCAB + code) * WIDTH + col, col < WIDTH).to(tl.float32)
        elif text is not None:
            total = tl.load(text + source * WIDTH + col, col < WIDTH)
    tl.store(out + tl.program_id(0) * WIDTH + col, total, col < WIDTH)


def embed_sum(table: Tensor, grid: Tensor, sources: Tensor, text: Tensor | None = None) -> Tensor:
    """float32 rows: the sum over c of table[c, grid[source, c]], and zeros for a negative source.

    A grid row that holds TEXT_ROW is embedded already, as the same row of `text`.
    """
    codebooks, vocab, width = table.shape
    if tile := tile_for("rowwise"):
        out = table.new_empty((len(sources), width), dtype=torch.float32)
        sizes = {"CODEBOOKS": codebooks, "VOCAB": vocab, "WIDTH": width, "BLOCK": block(width)}
        launch(embed_sum_kernel, (len(sources),), tile, table, grid, sources, text, out, **sizes)
        return out

    padding = sources[:, None] < 0
    codes = grid[sources].masked_fill(padding, 0)
    cells = codes.clamp_min(0) + vocab * torch.arange(codebooks, dtype=codes.dtype, device=table.device)
    if runs_on_cpu(table):  # It spares eight copies of the rows.
        out = torch.nn.functional.embedding_bag(cells, table.flatten(0, 1), mode="sum")
    else:
        out = torch.nn.functional.embedding(cells, table.flatten(0, 1)).sum(1, dtype=torch.float32)
    if text is not None:
        out = torch.where(codes[:, :1] == TEXT_ROW, text[sources], out)
    return out.masked_fill(padding, 0)
