"""Gumbel top-k over each segment's masked cells, and the write into the grid."""

from __future__ import annotations

import torch
from torch import Tensor

from omnivoice_rt.kernels.launch import admit_next_kernel, await_inputs, jit, launch, tile_for, tl, triton
from omnivoice_rt.kernels.noise import gumbel, gumbel_twin
from omnivoice_rt.kernels.tables import Targets


@jit
def prioritise_kernel(
    grid: tl.tensor, scores: tl.tensor, grid_rows: tl.tensor, frames: tl.tensor, penalties: tl.tensor,
    temperatures: tl.tensor, keys_low: tl.tensor, keys_high: tl.tensor,
    CODEBOOKS: tl.constexpr, MASK_ID: tl.constexpr, OVERLAP: tl.constexpr,
) -> None:  # fmt: skip
    target, codebook = tl.program_id(0), tl.arange(0, triton.next_power_of_2(CODEBOOKS))
    grid_row = tl.load(grid_rows + target)
    await_inputs(OVERLAP)
    admit_next_kernel(OVERLAP)
    if grid_row < 0:
        return
    inside, scores = codebook < CODEBOOKS, scores + target * CODEBOOKS + codebook
    counter = tl.load(frames + target) * CODEBOOKS + codebook
    noise = gumbel(counter, tl.load(keys_low + target), tl.load(keys_high + target))
    score = (
        tl.load(scores, inside)
        - codebook * tl.load(penalties + target)
        + noise * tl.load(temperatures + target)
    )
    masked = tl.load(grid + grid_row * CODEBOOKS + codebook, inside) == MASK_ID
    tl.store(scores, tl.where(masked, score, float("-inf")), inside)


@jit
def fill_kernel(
    grid: tl.tensor, scores: tl.tensor, codes: tl.tensor, grid_rows: tl.tensor, frames: tl.tensor,
    lengths: tl.tensor, fills: tl.tensor, CODEBOOKS: tl.constexpr, BLOCK: tl.constexpr, OVERLAP: tl.constexpr,
) -> None:  # fmt: skip
    """A cell is in the top k if fewer than k rank above it. Counting needs no sort and no second launch."""
    target, codebook = tl.program_id(0), tl.arange(0, triton.next_power_of_2(CODEBOOKS))
    grid_row, frame, length = tl.load(grid_rows + target), tl.load(frames + target), tl.load(lengths + target)
    await_inputs(OVERLAP)
    admit_next_kernel(OVERLAP)
    if grid_row < 0:
        return
    cell = target * CODEBOOKS + codebook
    score = tl.load(scores + cell, codebook < CODEBOOKS, other=float("-inf"))
    end = (target - frame + length) * CODEBOOKS
    above = tl.zeros((triton.next_power_of_2(CODEBOOKS), BLOCK), tl.int32)
    for first in range((target - frame) * CODEBOOKS, end, BLOCK):
        rival_cell = first + tl.arange(0, BLOCK)[None, :]
        rival = tl.load(scores + rival_cell, rival_cell < end, other=float("-inf"))
        above += ((rival > score[:, None]) | ((rival == score[:, None]) & (rival_cell < cell[:, None]))).to(
            tl.int32
        )
    chosen = (tl.sum(above, 1) < tl.load(fills + target)) & (score > float("-inf"))
    tl.store(grid + grid_row * CODEBOOKS + codebook, tl.load(codes + cell, chosen), chosen)


def select_cells(grid: Tensor, codes: Tensor, confidences: Tensor, targets: Targets, mask_id: int) -> None:
    """Write each segment's `fill` best masked cells into `grid`; `confidences` is spent. A cell's score is

        confidence - penalty * codebook + temperature * Gumbel noise

    and of equal scores the earlier cell wins.
    """
    count, codebooks = codes.shape
    if tile := tile_for("rowwise"):
        # Two launches: every cell must be scored against the old grid before any is written.
        where = targets.grid_row, targets.frame
        options = targets.layer_penalty, targets.position_temperature, targets.key_low, targets.key_high
        launch(
            prioritise_kernel, (count,), tile._replace(warps=1), grid, confidences, *where, *options,
            CODEBOOKS=codebooks, MASK_ID=mask_id,
        )  # fmt: skip
        launch(
            fill_kernel, (count,), tile, grid, confidences, codes, *where, targets.frames, targets.fill,
            CODEBOOKS=codebooks, BLOCK=128,
        )  # fmt: skip
        return

    column = Targets(*(field[:, None] for field in targets))
    codebook = torch.arange(codebooks, device=grid.device)
    noise = gumbel_twin(column.frame * codebooks + codebook, column.key_low, column.key_high)
    scores = confidences - codebook * column.layer_penalty + noise * column.position_temperature
    before = grid[targets.grid_row]
    masked = before == mask_id

    first_cell = (torch.arange(count, device=grid.device)[:, None] - column.frame) * codebooks
    order = scores.masked_fill(~masked, -torch.inf).flatten().argsort(descending=True, stable=True)
    order = order[first_cell.flatten()[order // codebooks].argsort(stable=True)]
    rank = order.argsort(stable=True).view(count, codebooks) - first_cell
    grid[targets.grid_row] = torch.where((rank < column.fill) & masked, codes, before)
