import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from omnivoice_rt.runtime.checkpoints.random_checkpoint import RandomCheckpoint
from omnivoice_rt.runtime.model import decoder
from omnivoice_rt.runtime.model.formats import CpuFormat, WeightFormat
from omnivoice_rt.runtime.model.placement import Placement
from omnivoice_rt.runtime.model.windows import in_windows
from tests.plain import snr

CPU = torch.device("cpu")
PLAIN = WeightFormat(Placement(CPU, "fp32"))


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(1, 60), min_size=1, max_size=6), st.integers(0, 5), st.integers(1, 30))
def test_windows_give_the_result_of_one_call_however_the_input_comes(lengths, context, kept):
    size, x = 2 * context + kept, torch.arange(1.0, sum(lengths) + 1) ** 2

    def blur(rows):
        padded = torch.nn.functional.pad(rows, (context, context))
        return padded.unfold(0, 2 * context + 1, 1).sum(1).repeat_interleave(3)

    def padded_blur(rows):
        assert len(rows) <= size
        return torch.cat([blur(rows), torch.full((5,), torch.nan)])

    assert torch.equal(
        torch.cat([*in_windows(padded_blur, x.split(lengths), size, context, 3, torch.cat)]), blur(x)
    )


def decode(checkpoint, format, frames):
    codes = torch.randint(1024, (frames, 8), generator=torch.Generator().manual_seed(0))
    latents = decoder.latent_table(checkpoint.codec_weights, 8)[torch.arange(8), codes].sum(1)
    return decoder.Decoder(checkpoint.codec, checkpoint.codec_weights, format)(latents)


@pytest.mark.parametrize("frames", [1, 19, 45])
def test_small_pieces_leave_no_seam(monkeypatch, frames):
    monkeypatch.setattr(decoder, "_PIECE_VALUES", 1 << 12)
    monkeypatch.setattr(decoder, "_PIECE_CONTEXTS", 3)
    checkpoint = RandomCheckpoint("small")
    whole = decode(checkpoint, PLAIN, frames)
    torch.testing.assert_close(
        decode(checkpoint, CpuFormat(Placement(CPU, "fp32")), frames), whole, atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("outliers", [False, True])
def test_the_full_size_codec_on_a_cpu_is_float32_at_any_precision(outliers):
    checkpoint = RandomCheckpoint("full", outliers=outliers)
    plain = decode(checkpoint, PLAIN, 24)
    assert snr(decode(checkpoint, CpuFormat(Placement(CPU, "bf16")), 24), plain) > 80
