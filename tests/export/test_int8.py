import numpy as np
import pytest
import torch

from omnivoice_rt import Synthesizer
from omnivoice_rt.kernels import int8
from omnivoice_rt.kernels.cpu import int8 as cpu_int8
from omnivoice_rt.kernels.cpu import processor
from omnivoice_rt.kernels.cpu.int8 import OneDnnInt8Weight
from omnivoice_rt.kernels.int8 import Int8Weight, quantize
from omnivoice_rt.runtime.backends.check import Probe, relative_error
from omnivoice_rt.runtime.backends.pytorch.backend import TorchBackend
from omnivoice_rt.runtime.checkpoints.random_checkpoint import RandomCheckpoint
from omnivoice_rt.runtime.model.formats import WeightFormat
from omnivoice_rt.runtime.model.placement import Placement
from tests.jobs import backend_for, log_probabilities, make_job, render

CPU = torch.device("cpu")


@pytest.fixture(params=[Int8Weight, OneDnnInt8Weight])
def form(request):
    if request.param is OneDnnInt8Weight and not processor.onednn_takes(torch.float32):
        pytest.skip("needs oneDNN on x86")
    return request.param


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def plain_product(x, weight, gains, block, levels):
    """One row and one output at a time, in float64. Channels with no gain are the outliers."""
    x, weight, gains = (tensor.double().numpy() for tensor in (x, weight, gains))
    kept = gains == 0
    inverse = np.divide(1, gains, out=np.zeros_like(gains), where=~kept)

    def rounded(vector, levels):
        signs = np.array([[(-1) ** (i & j).bit_count() for i in range(block)] for j in range(block)])
        vector = np.concatenate([signs @ part for part in vector.reshape(-1, block)]) / np.sqrt(block)
        step = np.abs(vector).max() / levels
        return np.rint(vector / step) * step

    def dot(row, column):
        quantized = rounded(row * gains, levels) @ rounded(column * inverse, 127)
        return quantized + row[kept] @ column[kept]

    return torch.tensor([[dot(row, column) for column in weight] for row in x]).float()


@pytest.mark.parametrize(("width", "power", "block"), [(100, 1, 1), (256, 5, 32), (200, 5, 8)])
def test_the_product_is_its_plain_statement(form, width, power, block):
    x, weight = normal(96, width) ** power, normal(13, width)
    x[:, 5] += 3000
    prepared, x = form(quantized := quantize(weight, x), torch.float32), x[:5]
    expected = plain_product(x, weight, quantized.gains, block, prepared.levels)
    torch.testing.assert_close(prepared.multiply(x), expected, rtol=1e-5, atol=1e-3)
    assert quantized.values.dtype == torch.int8 and 5 in quantized.outliers


def test_the_largest_values_do_not_saturate(form):
    weight, x = torch.ones(256, 1024), torch.ones(70, 1024)
    weight[::2], x[::3] = -1, -1
    torch.testing.assert_close(form(quantize(weight, x), torch.float32).multiply(x), x @ weight.T)


@pytest.mark.parametrize(("saturates", "levels"), [(True, 63), (False, 127)])
def test_inputs_lose_a_bit_only_where_sums_saturate(monkeypatch, saturates, levels):
    def product(x, zero, values, scales, dtype=None):
        pairs = (x.long()[:, None] * values.long()).unflatten(2, (-1, 2)).sum(3)
        sums = (pairs.clamp(-32768, 32767) if saturates else pairs).sum(2)
        return (sums - zero * values.long().sum(1)) * scales

    monkeypatch.setattr(cpu_int8, "_onednn_packed", lambda values: values)
    monkeypatch.setattr(cpu_int8, "_onednn_product", product)
    monkeypatch.setattr(cpu_int8, "_onednn_saturates", cpu_int8._onednn_saturates.__wrapped__)
    x, weight = normal(5, 64).sign(), normal(8, 64).sign()
    prepared = OneDnnInt8Weight(quantize(weight, x), torch.float32)
    assert prepared.levels == levels
    torch.testing.assert_close(prepared.multiply(x), x @ weight.T, rtol=0, atol=1e-4)


def test_a_row_does_not_depend_on_the_others(form):
    x, prepared = normal(40, 128), form(quantize(normal(64, 128), normal(30, 128)), torch.float32)
    expected, crowd = prepared.multiply(x), x * 1e4
    crowd[7], crowd[8], crowd[9] = x[7], torch.nan, 0
    among = prepared.multiply(crowd)
    assert torch.equal(among[7], expected[7]) and among[8].isnan().all() and not among[9].any()
    torch.testing.assert_close(prepared.multiply(x[7:8]), expected[7:8])


def test_outlier_channels_and_a_sink_row_cost_the_rest_nothing(form):
    def planted(x):
        x[:, :6] += 3000
        x[0, 100] = 1e5
        return x

    weight, x = normal(64, 256), planted(normal(50, 256))
    result = form(quantize(weight, planted(normal(96, 256))), torch.float32).multiply(x)
    errors = (result - x @ weight.T).norm(dim=1) / (x[:, 101:] @ weight[:, 101:].T).norm(dim=1)
    assert errors.max() < 0.04


def test_spikes_that_the_sample_never_showed_are_spread_out(form, monkeypatch):
    weight, x = normal(64, 1024), normal(50, 1024)
    sample = normal(96, 1024) + 40 * torch.eye(96, 1024)
    x[:, 500:550] += 40 * torch.eye(50)

    def error():
        return (form(quantize(weight, sample), torch.float32).multiply(x) - x @ weight.T).norm()

    turned = error()
    monkeypatch.setattr(int8, "_BLOCK", 1)
    assert turned < error() / 3


def test_the_outlier_checkpoint_needs_and_survives_the_handling(monkeypatch):
    checkpoint = RandomCheckpoint("small", outliers=True)
    probe = Probe.random(checkpoint.backbone, 40, 0.3)
    exact = log_probabilities(backend_for(checkpoint), probe)

    def error():
        return relative_error(log_probabilities(backend_for(checkpoint, "cpu", "int8"), probe), exact)

    def naive(weight, sample):
        scales, inputs = weight.abs().amax(1) / 127, weight.shape[1]
        values = (weight / scales[:, None]).round().char()
        return int8.Quantized(values, scales, torch.ones(inputs), torch.eye(1), torch.arange(0), weight.T[:0])

    assert error() < 0.15
    monkeypatch.setattr("omnivoice_rt.runtime.model.quantization.quantize", naive)
    assert error() > 0.5


def test_the_rest_takes_bf16_where_that_is_native(monkeypatch):
    checkpoint = RandomCheckpoint("small", outliers=True)
    probe = Probe.random(checkpoint.backbone, 20, 0.3)
    exact = log_probabilities(backend_for(checkpoint), probe)
    monkeypatch.setattr("omnivoice_rt.kernels.cpu.processor.has_native_bf16", lambda: True)
    placement = Placement(CPU, "int8")
    assert WeightFormat(placement).dtype == torch.bfloat16
    plain = TorchBackend(checkpoint, placement, format=WeightFormat)
    assert relative_error(log_probabilities(plain, probe), exact) < 0.15


def test_a_request_speaks_the_same_alone_and_batched():
    jobs = [
        make_job(20, num_step=4),
        make_job(7, text=30, num_step=6, preset="fast"),
        make_job(33, num_step=3),
    ]
    with Synthesizer("random-small", device="cpu", precision="int8") as tts:
        assert tts.engine.precision == "int8"
        for job, batched in zip(jobs, render(tts.engine, jobs), strict=True):
            assert (render(tts.engine, [job])[0].codes == batched.codes).all()
