"""Prefix and guidance reuse against a slow, plain statement of each, on transformers' own layers."""

import numpy as np
import pytest
import torch

from omnivoice_rt.runtime.engine.active import fill_schedule
from tests.jobs import make_job, render


@torch.no_grad()
def plainly(reference, job, prefix_refresh, guidance_refresh):
    """Every pass runs every row. Between refreshes, old results overwrite the ones that would be reused."""
    options, prefix = job.options, job.prefix_rows
    kept, step = {}, 0

    def reuse_prefix(module, _, output):
        if output.shape[1] > job.frames:
            if step % prefix_refresh == 0:
                kept[module] = output[:, :prefix].clone()
            output[:, :prefix] = kept[module]

    def log_softmax(ids, text_rows):
        everywhere = torch.ones(1, 1, ids.shape[1], ids.shape[1], dtype=torch.bool)
        is_audio = torch.arange(ids.shape[1])[None] >= text_rows
        logits = reference(input_ids=ids[None], audio_mask=is_audio, attention_mask=everywhere).logits
        return logits[0, :, -job.frames :].log_softmax(-1)

    projections = [
        getattr(layer.self_attn, name) for layer in reference.llm.layers for name in ("k_proj", "v_proj")
    ]
    hooks = [projection.register_forward_hook(reuse_prefix) for projection in projections]
    prompt = torch.cat([torch.tensor(job.text_ids).expand(8, -1), torch.from_numpy(job.voice_codes)], dim=1)
    grid = torch.full((8, job.frames), 1024)
    try:
        for step, fill in enumerate(fill_schedule(grid.numel(), options.num_step, options.t_shift)):
            conditional = log_softmax(torch.cat([prompt, grid], dim=1), len(job.text_ids))
            if step % guidance_refresh == 0:
                unconditional = log_softmax(grid, 0)
            guided = (conditional + options.guidance_scale * (conditional - unconditional)).log_softmax(-1)
            confidence, codes = guided[..., :1024].max(-1)
            scores = confidence - options.layer_penalty_factor * torch.arange(8)[:, None]
            cells = scores.masked_fill(grid != 1024, -torch.inf).flatten().topk(fill).indices
            grid.view(-1)[cells] = codes.flatten()[cells]
    finally:
        for hook in hooks:
            hook.remove()
    return grid.numpy()


MODES = [
    ({"preset": "fast", "prefix_refresh": 1, "guidance_refresh": 1}, (1, 1)),
    ({"prefix_refresh": 4}, (4, 1)),
    ({"guidance_refresh": 2}, (1, 2)),
    ({"preset": "fast"}, (8, 3)),
]


def test_each_mode_equals_its_plain_statement_in_one_batch_with_the_exact_loop(tts, reference):
    jobs = [
        make_job(23, position_temperature=0, **options)
        for options in [{}, *(options for options, _ in MODES)]
    ]
    exact, *results = render(tts.engine, jobs)
    for job, result, (_, intervals) in zip(jobs[1:], results, MODES, strict=True):
        np.testing.assert_array_equal(result.codes, plainly(reference, job, *intervals))
        assert (result.codes == exact.codes).all() == (intervals == (1, 1))


@pytest.mark.parametrize(("preset", "rows"), [("exact", 32 * 230), ("fast", 32 * 50 + 4 * 130 + 11 * 50)])
def test_reused_rows_are_not_computed(tts, preset, rows):
    before = tts.engine.stats.rows
    render(tts.engine, [make_job(50, text=55, voice=75, t_shift=1.0, preset=preset)])
    # With t_shift 1 each pass fills 13 of the 400 cells, so the last of the 32 has none left.
    assert tts.engine.stats.rows - before == rows - {"exact": 230, "fast": 50}[preset]
