import pytest
import torch

from omnivoice_rt.kernels.conv_snake import snake
from omnivoice_rt.kernels.cpu.filters import prepared_filters
from tests.plain import snr


@pytest.mark.parametrize(
    ("channels", "taps", "padding", "dilation"),
    [(24, 7, 3, 1), (24, 7, 9, 3), (24, 7, 27, 9), (1, 7, 3, 1), (80, 2, 1, 1), (24, 1, 0, 1)],
)
@pytest.mark.parametrize("rows", [1, 7, 72, 73, 301])
def test_prepared_filters_give_the_convolution(channels, taps, padding, dilation, rows):
    torch.manual_seed(0)
    x, weight, bias = torch.randn(rows, 40), torch.randn(channels, taps, 40) / 16, torch.randn(channels)
    expected = torch.conv1d(x.double().T, weight.double().mT, bias.double(), 1, padding, dilation).T
    actual = prepared_filters(weight).convolve(x, bias, padding, dilation)
    torch.testing.assert_close(actual.double(), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("alpha", [0, 1e-6, 0.01, 1, -3, 40])
@pytest.mark.parametrize("size", [1e-3, 1, 300])
def test_snake_is_within_float32s_reach_of_its_formula(alpha, size):
    x = size * torch.linspace(-4, 4, 10_001)[:, None]
    kept, wide = x.clone(), x.double()
    assert (
        snr(snake(x, torch.tensor([float(alpha)])), wide + (alpha * wide).sin() ** 2 / (alpha + 1e-9)) > 110
    )
    assert torch.equal(x, kept)


def test_snake_passes_on_what_is_not_finite():
    assert not snake(torch.tensor([[torch.nan], [torch.inf]]), torch.ones(1)).isfinite().any()
