"""A software adapter serves for these; docs/edge.md says how to get one. The choice of device needs none."""

import math

import numpy as np
import pytest

from omnivoice_rt import InvalidRequest, Synthesizer
from omnivoice_rt.cli.main import main
from omnivoice_rt.runtime.backends.check import PROBE_LIMITS, compare, stored_cases
from omnivoice_rt.runtime.backends.choosing import choose_backend, describe, limits_for
from omnivoice_rt.runtime.checkpoints.opening import open_checkpoint
from omnivoice_rt.runtime.errors import EngineError
from tests.jobs import make_job, render

ort = pytest.importorskip("onnxruntime")

from omnivoice_rt.runtime.backends.onnx import backend, placing, providers, session  # noqa: E402
from omnivoice_rt.runtime.backends.onnx.backend import WEBGPU_BUFFER_BYTES, OnnxBackend  # noqa: E402


@pytest.fixture
def webgpu():
    if problem := providers.webgpu_problem():
        pytest.skip(f"needs WebGPU, and {problem}")


def test_float32_codes_equal_the_cpus(webgpu, bundle):
    jobs = [
        make_job(1, text=1, voice=0, guidance_scale=0, num_step=2),
        make_job(12, num_step=3, class_temperature=1.5),
        make_job(20, num_step=10, preset="fast"),
        make_job(90, num_step=2),
    ]
    with Synthesizer(bundle, device="cpu") as cpu, Synthesizer(bundle, device="webgpu") as gpu:
        for ours, theirs in zip(render(gpu.engine, jobs), render(cpu.engine, jobs), strict=True):
            assert (ours.codes == theirs.codes).all()
            assert np.abs(ours.audio - theirs.audio).max() < 1e-4


@pytest.mark.parametrize("kind", [("fp32", "fused"), ("fp16", "fused"), ("fp16", "plain")])
def test_verify_passes(webgpu, exports, capsys, kind):
    """fp16 has the outliers. A product or convolution that was left to the CPU would be refused."""
    status = main(["verify", "--model", str(exports.bundle(*kind)), "--device", "webgpu"])
    table = "".join(capsys.readouterr())
    assert status == 0 and f"onnx on webgpu in {kind[0]}" in table, table


def test_plain_graphs_draw_the_cpus_codes(webgpu, exports):
    """The provider takes more of their sampler. In fp16, a few close choices may differ."""
    bundle, job = exports.bundle("fp16", "plain"), make_job(20, num_step=1, class_temperature=1.5)
    with Synthesizer(bundle, device="cpu") as cpu, Synthesizer(bundle, device="webgpu") as gpu:
        ours, theirs = (render(tts.engine, [job])[0].codes for tts in (gpu, cpu))
    assert (ours == theirs).mean() > 0.9


def test_an_fp16_bundle_sums_in_float32(webgpu, exports, monkeypatch):
    bundle, load = open_checkpoint(exports.bundle("fp16", "fused")), backend.Session

    def agreement():
        with OnnxBackend(bundle, "webgpu").open(PROBE_LIMITS, checked=False) as opened:
            return compare(opened, stored_cases(bundle)[:3]).overall

    cast = agreement()
    monkeypatch.setattr(
        backend, "Session", lambda bundle, name, *a, **k: load(bundle, f"{name}.cuda", *a, **k)
    )
    uncast = agreement()
    assert cast.error < uncast.error and cast.snr > uncast.snr


def test_the_backbones_weights_stay_fp16_on_the_device(webgpu, exports, monkeypatch, tmp_path):
    import onnx

    options = session.session_options()
    options.optimized_model_filepath = str(tmp_path / "loaded.onnx")
    monkeypatch.setattr(session, "session_options", lambda: options)
    session.Session(open_checkpoint(exports.bundle("fp16", "fused")), "pass", "webgpu", repacked=True)
    loaded = onnx.load(tmp_path / "loaded.onnx", load_external_data=False).graph.initializer
    assert (
        sum(tensor.data_type == onnx.TensorProto.FLOAT16 and len(tensor.dims) == 2 for tensor in loaded) == 10
    )


@pytest.mark.parametrize(("precision", "rows"), [("fp16", 1280), ("fp32", 1024)])
def test_full_size_buffers_are_within_the_default_limit(exports, precision, rows):
    bundle, full = open_checkpoint(exports.bundle(precision, "fused")), open_checkpoint("random")
    bundle.backbone, bundle.codec = config, codec = full.backbone, full.codec
    limits = limits_for(gpu := OnnxBackend(bundle, "webgpu"), None)
    assert limits.max_rows == rows and limits_for(OnnxBackend(bundle, "cpu"), None).max_rows == 4096
    largest = {
        "scores": 4 * config.heads * rows**2,
        "head and audio table": 4 * config.codebooks * config.audio_vocab * config.width,
        "logits": 4 * rows * config.codebooks * config.audio_vocab,
        "past": limits.cache_rows * math.prod(gpu._past_shape) * (2 if precision == "fp16" else 4),
        "codec": 4 * gpu._footprint.window * codec.hop * (codec.decoder_width >> len(codec.strides)),
    }
    assert max(largest.values()) <= WEBGPU_BUFFER_BYTES == 134_217_728


@pytest.mark.parametrize(
    ("gpu_trial", "device", "words"),
    [
        (0.5, "webgpu", "Running onnx on webgpu in fp32, with onnxruntime kernels."),
        (2.0, "cpu", "WebGPU is slower here"),
        (EngineError("it disagrees."), "cpu", "WebGPU is not used, because it disagrees."),
    ],
)
def test_auto_takes_webgpu_if_it_is_right_and_faster(bundle, monkeypatch, gpu_trial, device, words):
    def trial(self):
        if self.device == "webgpu" and isinstance(gpu_trial, Exception):
            raise gpu_trial
        return gpu_trial if self.device == "webgpu" else 1.0

    monkeypatch.setattr(placing, "webgpu_problem", lambda: None)
    monkeypatch.setattr(OnnxBackend, "trial", trial)
    chosen = choose_backend(open_checkpoint(bundle), "auto", "auto", "auto")
    assert chosen.device == device and words in describe(chosen)


def test_a_wrong_sampler_is_refused_at_load(webgpu, bundle, monkeypatch):
    run = backend.Session.run

    def shifted(self, inputs, fetched, held=()):
        first, *rest = run(self, inputs, fetched, held)
        return [(first + 1) % 1024 if fetched == ["filled"] else first, *rest]

    monkeypatch.setattr(backend.Session, "run", shifted)
    with pytest.raises(EngineError, match="webgpu chooses unlikely codes"):
        Synthesizer(bundle, device="webgpu")


def test_auto_does_not_try_a_cpu_that_is_past_the_memory_limit(exports, monkeypatch):
    bundle = open_checkpoint(exports.bundle("fp16", "fused"))
    monkeypatch.setattr(placing, "webgpu_problem", lambda: None)
    monkeypatch.setattr(OnnxBackend, "trial", None)
    limit = OnnxBackend(bundle, "webgpu").memory_needed(512)
    assert choose_backend(bundle, "auto", "auto", "auto", limit).device == "webgpu"


@pytest.mark.parametrize("winner", ["cpu", "webgpu"])
def test_auto_speaks_after_trying_both(webgpu, bundle, monkeypatch, winner):
    trial = OnnxBackend.trial
    monkeypatch.setattr(OnnxBackend, "trial", lambda self: trial(self) * (self.device != winner))
    with Synthesizer(bundle) as auto, Synthesizer(bundle, device="cpu") as cpu:
        ours, theirs = (tts.say("Hi.", seed=0, num_step=2).segments[0].codes for tts in (auto, cpu))
    assert auto.engine.device == winner and (ours == theirs).all()


def test_a_missing_provider_is_named(bundle, monkeypatch):
    monkeypatch.setattr(providers, "has_webgpu_plugin", lambda: False)
    monkeypatch.setattr(placing, "_has_gpu", lambda: True)
    assert "install onnxruntime-ep-webgpu" in describe(choose_backend(open_checkpoint(bundle), *["auto"] * 3))
    with pytest.raises(EngineError, match="install onnxruntime-ep-webgpu"):
        Synthesizer(bundle, device="webgpu")


@pytest.mark.parametrize("device", ["mps", "xpu", "xpu:0", "webgpu"])
def test_other_gpus_are_pointed_to_webgpu(exports, device):
    with pytest.raises(InvalidRequest, match=r"omnivoice-rt export .* device webgpu"):
        Synthesizer("random-small", device=device)
    with pytest.raises(InvalidRequest, match="CPU only" if device == "webgpu" else "ask for webgpu"):
        Synthesizer(exports.bundle("int8", "fused"), device=device)
