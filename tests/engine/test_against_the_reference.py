"""In float32 with no noise, the public API gives the reference's codes and its decoder's samples."""

import numpy as np
import pytest
import torch
from scipy.stats import chi2_contingency

from omnivoice_rt import Voice
from omnivoice_rt.kernels.guided_scores import guided_scores
from omnivoice_rt.kernels.select_cells import select_cells
from omnivoice_rt.kernels.tables import Targets, noise_key
from omnivoice_rt.runtime.engine.active import fill_schedule

VOICE = np.random.default_rng(0).integers(1024, size=(8, 45))
TRANSCRIPT = "This is how I sound on most days."

CASES = {
    "no voice": {"text": "The ferry leaves at dawn."},
    "one short word": {"text": "Hi", "speed": 4.0},
    "cloned": {"text": "That was close [laughter] but we made it.", "voice": True, "language": "en"},
    "cloned, not denoised": {"text": "Лодка уходит рано утром.", "voice": True, "denoise": False},
    "designed": {"text": "Please [R IY1 D] it aloud.", "instruct": "female, low pitch", "speed": 1.3},
    "designed in Chinese": {"text": "小船清晨离开码头。", "instruct": "男，老年", "language": "Chinese"},
    "unguided": {"text": "नाव सुबह घाट से निकली।", "voice": True, "guidance_scale": 0.0, "duration": 1.0},
    "other schedule": {"text": "هل وصل القارب؟", "num_step": 7, "t_shift": 1.5, "layer_penalty_factor": 0.5},
    "two codec windows": {"text": "朝早く港を出て、昼前に島へ着きました。", "duration": 8.0, "num_step": 4},
}


def ours(case):
    voice = Voice(VOICE, TRANSCRIPT) if case.get("voice") else None
    return {**case, "voice": voice, "position_temperature": 0, "postprocess_output": False}


@pytest.fixture(scope="module")
def expected(omnivoice, reference):
    prompt = omnivoice.VoiceClonePrompt(torch.from_numpy(VOICE), TRANSCRIPT, 0.1)
    results, decode = [], reference.audio_tokenizer.decode

    def recording(codes):
        decoded = decode(codes)
        results.append((codes[0].numpy(), decoded.audio_values.flatten().numpy().copy()))
        return decoded

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reference.audio_tokenizer, "decode", recording)
        for case in CASES.values():
            reference.generate(
                **case, voice_clone_prompt=prompt if case.get("voice") else None, position_temperature=0
            )
    return dict(zip(CASES, results, strict=True))


def assert_equal(speech, codes, samples):
    np.testing.assert_array_equal(speech.segments[0].codes, codes)
    np.testing.assert_allclose(speech.audio, samples, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", CASES)
def test_alone(tts, expected, name):
    assert_equal(tts.say(**ours(CASES[name])), *expected[name])


def test_in_a_mixed_batch(tts, expected):
    passes = tts.engine.stats.passes
    for name, speech in zip(CASES, tts.say_many(map(ours, CASES.values())), strict=True):
        assert_equal(speech, *expected[name])
    assert tts.engine.stats.passes - passes < 4 * 32


def test_the_schedule_for_ten_seconds():
    fills = fill_schedule(8 * 250, 32, 0.1)
    assert (fills[0], sum(fills[:16]), fills[-1], sum(fills)) == (7, 189, 473, 2000)


def repeated(draws, frames, fill, *options):
    """The same segment many times over, each with its own seed."""
    rows = [
        [seed * frames + frame, 0, 0, frame, frames, fill, *noise_key(seed, 0)]
        for seed in range(draws)
        for frame in range(frames)
    ]
    floats = torch.tensor(options).view(torch.int32).expand(len(rows), -1)
    return Targets.view(
        torch.cat([torch.tensor(rows, dtype=torch.int32), floats], 1).T.contiguous(), torch.float32
    )


def same_distribution(first, second):
    counts = np.array([np.bincount(draws, minlength=1 + max(*first, *second)) for draws in (first, second)])
    return chi2_contingency(counts[:, counts.sum(0) >= 10]).pvalue > 1e-3


@pytest.mark.parametrize(("temperature", "alike"), [(5.0, True), (4.0, False)])
def test_cells_are_chosen_with_the_references_distribution(omnivoice, temperature, alike):
    torch.manual_seed(0)
    draws, confidence = 20_000, -6 * torch.rand(2, 8)
    scores = (confidence - 5.0 * torch.arange(8)).flatten().expand(draws, -1)
    theirs = omnivoice.models.omnivoice._gumbel_sample(scores, 5.0).topk(3).indices

    grid = torch.full((2 * draws, 8), 1024, dtype=torch.int32)
    targets = repeated(draws, 2, 3, 2.0, 5.0, temperature, 0.0)
    select_cells(grid, torch.zeros_like(grid), confidence.repeat(draws, 1), targets, 1024)
    # Each set of three cells is one outcome, so noise that is shared between cells would show.
    chosen = ((grid == 0).view(draws, 16) * 2 ** torch.arange(16)).sum(1)
    assert same_distribution(chosen.tolist(), (2**theirs).sum(1).tolist()) == alike


@pytest.mark.parametrize(("temperature", "alike"), [(1.5, True), (1.0, False)])
def test_codes_are_drawn_with_the_references_distribution(omnivoice, reference, temperature, alike):
    torch.manual_seed(0)
    logits = (2 * torch.randn(1, 1025)).expand(8000, -1)
    config = omnivoice.OmniVoiceGenerationConfig(guidance_scale=0, class_temperature=1.5)
    theirs, _ = reference._predict_tokens_with_scoring(logits, None, config)

    codes, targets = torch.empty(8000, 1, dtype=torch.int32), repeated(8000, 1, 1, 0.0, 5.0, 5.0, temperature)
    guided_scores(logits.contiguous(), torch.zeros(1, 1025), targets, codes, torch.empty(8000, 1))
    assert set(codes.flatten().tolist()) <= set(logits[0, :1024].topk(103).indices.tolist())
    assert same_distribution(codes.flatten().tolist(), theirs.tolist()) == alike
