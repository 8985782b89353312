import itertools

import numpy as np
import pytest

from omnivoice_rt import InvalidRequest, Synthesizer
from omnivoice_rt.runtime.backends.check import PROBE_LIMITS, Case, compare, stored_cases
from omnivoice_rt.runtime.backends.pytorch.backend import TorchBackend
from omnivoice_rt.runtime.checkpoints.opening import open_checkpoint
from omnivoice_rt.runtime.errors import CheckpointError
from omnivoice_rt.runtime.model.formats import WeightFormat
from omnivoice_rt.runtime.model.placement import Placement
from tests.jobs import backend_for, make_job, play, render

CLIP = np.random.default_rng(0).uniform(-0.2, 0.2, 48_000).astype(np.float32), 24_000


@pytest.fixture(scope="module")
def onnx(bundle):
    with Synthesizer(bundle, device="cpu") as tts:
        yield tts


@pytest.fixture(scope="module")
def eager(exports):
    with Synthesizer(exports.plain, lora=exports.lora, device="cpu", precision="fp32") as tts:
        yield tts


def test_float32_codes_equal_pytorchs_alone_and_batched(onnx, eager):
    exact = {"num_step": 4}
    jobs = [
        make_job(1, text=1, voice=0, guidance_scale=0, **exact),
        make_job(1, **exact),
        make_job(37, position_temperature=0, **exact),
        make_job(11, class_temperature=1.5, **exact),
        make_job(30, num_step=12, preset="fast"),
        make_job(9, prefix_refresh=2, guidance_scale=0, **exact),
        make_job(5, voice=0, guidance_refresh=2, **exact),
        make_job(201, text=140, **exact),
    ]
    expected = render(eager.engine, jobs)
    alone = [render(onnx.engine, [job])[0] for job in jobs]
    for results in (alone, render(onnx.engine, jobs)):
        for ours, theirs in zip(results, expected, strict=True):
            assert (ours.codes == theirs.codes).all()
            assert np.abs(ours.audio - theirs.audio).max() < 1e-4
    assert (onnx.engine.backend, onnx.engine.device, onnx.engine.precision) == ("onnx", "cpu", "fp32")


def test_a_bundle_clones_and_streams_as_its_checkpoint_does(onnx, eager):
    pytest.importorskip("torchaudio")
    voice = eager.clone(CLIP, "Some words.")
    own = onnx.clone(CLIP, "Some words.")
    assert (own.codes == voice.codes).all() and own.codec_id == voice.codec_id
    request = {"voice": voice, "seed": 3, "num_step": 3}
    assert np.abs(onnx.say("Hello.", **request).audio - eager.say("Hello.", **request).audio).max() < 1e-4
    streamed = [tts.stream(iter(["Hello ", "there."]), **request).collect().audio for tts in (onnx, eager)]
    assert np.abs(streamed[0] - streamed[1]).max() < 1e-4


def test_a_bundle_with_no_encoder_says_so(exports):
    with pytest.raises(CheckpointError, match="--with-encoder"):
        open_checkpoint(exports.bundle("int8", "fused")).higgs()


def test_one_long_sequence_is_not_padded_with_many_short_ones(onnx, monkeypatch):
    from omnivoice_rt.runtime.backends.onnx.session import Session

    shapes, run = [], Session.run

    def recorded(self, inputs, *outputs):
        if "queries" in inputs:
            shapes.append((len(inputs["codes"]), *inputs["queries"].shape))
        return run(self, inputs, *outputs)

    monkeypatch.setattr(Session, "run", recorded)
    render(onnx.engine, [make_job(4, text=600, num_step=8), *(make_job(2, num_step=2) for _ in range(12))])
    assert max(sequences for _, sequences, _ in shapes) > 2
    assert all(sequences * longest**2 <= rows * (longest + 256) for rows, sequences, longest in shapes)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"precision": "fp16"}, "precision: .* was exported in fp32"),
        ({"backend": "torch"}, "backend: torch runs a checkpoint"),
        ({"backend": "tensorrt", "device": "cpu"}, "device: tensorrt needs a CUDA device"),
        ({"backend": "tensorrt", "device": "cuda:99"}, "device: cuda:99 was asked for"),
        ({"device": "cuda"}, "backend: to run a bundle on CUDA"),
        ({"device": "gpu"}, "device: must be auto, cpu, webgpu"),
        ({"lora": "somewhere"}, "lora: a bundle's weights are fixed"),
        ({"max_memory": 0.001}, "max_memory: this model needs at least"),
    ],
)
def test_settings_that_a_bundle_refuses(bundle, arguments, message):
    with pytest.raises(InvalidRequest, match=message):
        Synthesizer(bundle, **arguments)


def test_a_pass_that_runs_out_of_memory_can_be_tried_again(bundle, onnx, monkeypatch):
    import onnxruntime

    jobs = [make_job(6, num_step=9, preset="fast"), make_job(5, num_step=9)]
    expected, run = render(onnx.engine, jobs), onnxruntime.InferenceSession.run_with_iobinding
    calls, failures = itertools.count(), []

    def crowded(self, binding):
        if next(calls) in (1, 7):  # The second call of a pass.
            raise RuntimeError("Failed to allocate memory for requested buffer of size 1")
        run(self, binding)

    def twice(packed):
        try:
            once(packed)
        except MemoryError as error:
            failures.append(error)
            once(packed)

    with backend_for(open_checkpoint(bundle)).open(PROBE_LIMITS) as backend:
        once, backend.run_pass = backend.run_pass, twice
        monkeypatch.setattr(onnxruntime.InferenceSession, "run_with_iobinding", crowded)
        results = play(backend, {0: jobs}, PROBE_LIMITS)
    assert len(failures) == 2
    assert all((ours.codes == theirs.codes).all() for ours, theirs in zip(results, expected, strict=True))


def test_a_checkpoint_on_a_graph_backend_is_pointed_to_export():
    with pytest.raises(InvalidRequest, match="omnivoice-rt export"):
        Synthesizer("random-small", backend="onnx")


@pytest.mark.parametrize("backend", ["torch", "onnx"])
def test_a_memory_limit_shortens_the_longest_segment(exports, bundle, onnx, backend):
    model = bundle if backend == "onnx" else exports.plain
    limit = backend_for(open_checkpoint(model)).memory_needed(512)
    text = "We took the early train to the coast, and spent the morning on the wall of the harbour. " * 3
    with Synthesizer(model, device="cpu", precision="fp32", max_memory=limit) as tts:
        assert tts.engine.max_rows == 512
        segments = tts.say(text, num_step=1).segments
    assert len(onnx.plan(text)) == 1 and onnx.plan(text)[0].frames > 256
    assert max(segment.codes.shape[1] for segment in segments) <= 160
    assert " ".join(segment.text for segment in segments).split() == text.split()


def test_the_int8_graph_is_the_runtimes_own_approximation(exports, monkeypatch):
    monkeypatch.setattr("omnivoice_rt.kernels.cpu.processor.has_native_bf16", lambda: False)
    bundle, checkpoint = (
        open_checkpoint(exports.bundle("int8", "fused")),
        open_checkpoint(exports.plain, exports.lora),
    )
    checkpoint.text_rows = bundle.text_rows  # Which are fp16.
    exact = stored_cases(bundle)[:3]
    with TorchBackend(checkpoint, Placement.choose("cpu", "int8"), format=WeightFormat).open(
        PROBE_LIMITS
    ) as eager:
        rounded = [Case.of(eager, case.probe) for case in exact]
    with backend_for(bundle, "cpu", "int8").open(PROBE_LIMITS) as graph:
        # A last bit can move a rounding, so the two are not equal: only far closer than either is to float32.
        closest = min(row.error for row in compare(graph, rounded).rows)
        assert closest < min(row.error for row in compare(graph, exact).rows) / 4
