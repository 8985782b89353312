import importlib.util

import numpy as np
import pytest
import torch

from omnivoice_rt import Synthesizer
from omnivoice_rt.cli.main import main
from omnivoice_rt.kernels.int8 import Int8Weight, Quantized, quantize
from tests.jobs import make_job, render

pytestmark = [pytest.mark.gpu, pytest.mark.timeout(1200)]


@pytest.fixture(params=["onnx", "tensorrt"])
def backend(request):
    pytest.importorskip("onnxscript")
    if request.param == "onnx":
        if "CUDAExecutionProvider" not in pytest.importorskip("onnxruntime").get_available_providers():
            pytest.skip("needs onnxruntime-gpu")
    elif not any(map(importlib.util.find_spec, ("tensorrt", "tensorrt_rtx"))):
        pytest.skip("needs tensorrt or tensorrt-rtx")
    return request.param


def export(folder, model, *words):
    assert main(["export", str(folder / "bundle"), "--model", str(model), *words]) == 0
    return folder / "bundle"


def test_float32_codes_equal_the_cpus_with_and_without_graphs(
    backend, tts, small_checkpoint, tmp_path, monkeypatch
):
    bundle = export(tmp_path, small_checkpoint)
    # Alone, these reach the small shapes and the largest. Together, they reach the others and must be split.
    jobs = [
        make_job(frames, num_step=4, position_temperature=0) for frames in (1, 40, 150, 201, 330, 600, 1100)
    ]
    expected = render(tts.engine, jobs)
    for triton in "10":
        monkeypatch.setenv("OMNIVOICE_TRITON", triton)
        with Synthesizer(bundle, device="cuda", backend=backend) as gpu:
            assert (gpu.engine.backend, gpu.engine.device[:4]) == (backend, "cuda")
            results = [render(gpu.engine, [job])[0] for job in jobs] + render(gpu.engine, jobs)
        for ours, theirs in zip(results, 2 * expected, strict=True):
            assert (ours.codes == theirs.codes).all()
            assert np.abs(ours.audio - theirs.audio).max() < 1e-4


@pytest.mark.parametrize("operators", ["fused", "plain"])
def test_fp16_passes_verify_with_outliers(backend, outlier_checkpoint, tmp_path, operators):
    bundle = export(tmp_path, outlier_checkpoint, "--precision", "fp16", "--operators", operators)
    assert main(["verify", "--model", str(bundle), "--backend", backend, "--device", "cuda"]) == 0


@pytest.mark.parametrize("rows", [1, 16, 17, 33, 630])
@pytest.mark.parametrize("shape", [(96, 160), (4096, 1024), (37, 100)])
def test_the_int8_product_equals_the_cpus(rows, shape):
    torch.manual_seed(0)
    x = torch.randn(rows, shape[1])
    quantized = quantize(torch.randn(shape), torch.randn(96, shape[1]) ** 3)
    expected = Int8Weight(quantized, torch.float32).multiply(x)
    actual = Int8Weight(Quantized(*(part.cuda() for part in quantized)), torch.float32).multiply(x.cuda())
    # A last bit of a row's scale can move a rounding, but only a rare one.
    assert (actual.cpu() - expected).norm() < 1e-3 * expected.norm()


def test_int8_passes_verify_with_outliers_and_speaks(outlier_checkpoint):
    assert (
        main(["verify", "--model", str(outlier_checkpoint), "--precision", "int8", "--device", "cuda"]) == 0
    )
    with Synthesizer(outlier_checkpoint, device="cuda", precision="int8") as tts:
        (result,) = render(tts.engine, [make_job(30, preset="fast")])
    assert np.isfinite(result.audio).all() and result.audio.any()
