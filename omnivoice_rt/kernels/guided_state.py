"""The final norm and guidance, applied to states rather than logits.

The head has no bias and a softmax ignores a shift, so the reference's three softmaxes are one:

    log_softmax(c + w (c - u)) = log_softmax(W ((1 + w) h_c - w h_u))
"""

from __future__ import annotations

import torch
from torch import Tensor

from omnivoice_rt.kernels.launch import admit_next_kernel, await_inputs, block, jit, launch, tile_for, tl
from omnivoice_rt.kernels.residual_norm import rms_norm
from omnivoice_rt.kernels.tables import Targets


@jit
def _normed_row(
    states: tl.tensor, row: tl.tensor, col: tl.tensor, WIDTH: tl.constexpr, EPS: tl.constexpr
) -> tl.tensor:
    state = tl.load(states + row * WIDTH + col, col < WIDTH, other=0.0)
    return state * tl.rsqrt(tl.sum(state * state) / WIDTH + EPS)


@jit
def guided_state_kernel(
    states: tl.tensor, kept: tl.tensor, gain: tl.tensor, center: tl.tensor, grid_rows: tl.tensor,
    conditional_rows: tl.tensor, unconditional_rows: tl.tensor, guidance: tl.tensor, out: tl.tensor,
    WIDTH: tl.constexpr, BLOCK: tl.constexpr, EPS: tl.constexpr, OVERLAP: tl.constexpr,
) -> None:  # fmt: skip
    target, col = tl.program_id(0), tl.arange(0, BLOCK)
    grid_row, unconditional_row = tl.load(grid_rows + target), tl.load(unconditional_rows + target)
    await_inputs(OVERLAP)
    admit_next_kernel(OVERLAP)
    if grid_row < 0:
        return
    conditional = _normed_row(states, tl.load(conditional_rows + target), col, WIDTH, EPS)
    if unconditional_row >= 0:
        unconditional = _normed_row(states, unconditional_row, col, WIDTH, EPS)
        tl.store(kept + grid_row * WIDTH + col, unconditional, col < WIDTH)
    else:
        unconditional = tl.load(kept + grid_row * WIDTH + col, col < WIDTH, other=0.0)
    guided = conditional + tl.load(guidance + target) * (conditional - unconditional)
    guided = guided * tl.load(gain + col, col < WIDTH) - tl.load(center + col, col < WIDTH)
    tl.store(out + target * WIDTH + col, guided, col < WIDTH)


def guided_state(
    states: Tensor,
    kept: Tensor,
    gain: Tensor,
    center: Tensor,
    targets: Targets,
    eps: float,
    dtype: torch.dtype,
) -> Tensor:
    """Each target's guided state less `center`. Its unconditional state is left in `kept`, by grid row."""
    if tile := tile_for("rowwise"):
        count, width = len(targets.grid_row), states.shape[1]
        out = states.new_empty((count, width), dtype=dtype)
        tables = targets.grid_row, targets.conditional_row, targets.unconditional_row, targets.guidance
        sizes = {"WIDTH": width, "BLOCK": block(width), "EPS": eps}
        launch(guided_state_kernel, (count,), tile, states, kept, gain, center, *tables, out, **sizes)
        return out

    conditional = rms_norm(states[targets.conditional_row], eps)
    fresh = rms_norm(states[targets.unconditional_row], eps)
    unconditional = torch.where(targets.unconditional_row[:, None] >= 0, fresh, kept[targets.grid_row])
    kept[targets.grid_row] = unconditional
    guided = conditional + targets.guidance[:, None] * (conditional - unconditional)
    return (guided * gain - center).to(dtype)
