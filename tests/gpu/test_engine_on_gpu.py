import random

import numpy as np
import pytest
import torch

from omnivoice_rt.runtime.backends.check import Probe
from omnivoice_rt.runtime.checkpoints.opening import open_checkpoint
from omnivoice_rt.runtime.checkpoints.random_checkpoint import RandomCheckpoint, write_random_checkpoint
from omnivoice_rt.runtime.errors import EngineError
from tests.jobs import backend_for, log_probabilities, make_job, render, running
from tests.plain import reference_log_probabilities

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("triton", ["1", "0"])
def test_float32_codes_equal_the_cpus(triton, monkeypatch):
    monkeypatch.setenv("OMNIVOICE_TRITON", triton)
    options = [
        {"position_temperature": 0},
        {},
        {"guidance_scale": 0},
        {"class_temperature": 1.0},
        {"preset": "fast"},
    ]
    jobs = [
        make_job(frames, seed=frames, **own)
        for frames, own in zip((40, 201, 1, 17, 33), options, strict=True)
    ]
    results = []
    for device in ("cpu", "cuda"):
        with running(backend_for(RandomCheckpoint("small"), device)) as engine:
            results.append(render(engine, jobs))
    assert engine.kernels == ("triton" if triton == "1" else "pytorch")
    for on_cpu, on_gpu in zip(*results, strict=True):
        assert (on_cpu.codes == on_gpu.codes).all()
        assert np.abs(on_cpu.audio - on_gpu.audio).max() < 1e-4


@pytest.mark.parametrize("outliers", [False, True])
def test_the_default_precision_is_closer_to_float32_than_the_references_fp16(omnivoice, tmp_path, outliers):
    checkpoint = open_checkpoint(write_random_checkpoint(tmp_path, "full", outliers))
    exact, half = (
        omnivoice.OmniVoice.from_pretrained(str(tmp_path), dtype=dtype, train=True).cuda().eval()
        for dtype in (torch.float32, torch.float16)
    )
    backend = backend_for(checkpoint, "cuda", "auto")
    for frames, filled in ((50, 0.0), (147, 0.1), (250, 0.75)):
        probe = Probe.random(checkpoint.backbone, frames, filled, seed=frames)
        truth = reference_log_probabilities(exact, probe)
        sides = torch.from_numpy(log_probabilities(backend, probe)), reference_log_probabilities(half, probe)
        ours, theirs = (float((side - truth).abs().mean()) for side in sides)
        agreement = [float((side.argmax(-1) == truth.argmax(-1)).float().mean()) for side in sides]
        print(f"{outliers=} {frames=} error: {ours=:.2e} {theirs=:.2e}; argmax {agreement=}")
        assert ours < theirs


def test_new_lengths_cause_no_capture_no_compile_and_no_growth(monkeypatch):
    import triton

    events, draw = [], random.Random(0)
    with running(backend_for(open_checkpoint("random"), "cuda", "auto")) as engine:
        monkeypatch.setattr(triton.knobs.runtime, "jit_cache_hook", lambda **_: events.append("compile"))
        monkeypatch.setattr(torch.cuda.CUDAGraph, "capture_begin", lambda *_, **__: events.append("capture"))
        before = torch.cuda.memory_reserved(), torch.cuda.memory_allocated()
        lengths = draw.sample(range(1, 751), 500)
        while lengths:
            group = [lengths.pop() for _ in range(min(len(lengths), draw.randint(1, 9)))]
            jobs = [
                make_job(n, text=draw.randint(5, 200), voice=draw.randint(0, 300), num_step=3) for n in group
            ]
            assert [len(done.audio) for done in render(engine, jobs)] == [960 * frames for frames in group]
        assert (torch.cuda.memory_reserved(), torch.cuda.memory_allocated()) == before
    assert not events


@pytest.mark.parametrize(
    ("triton", "greedy"), [("1", {"frames": 20, "preset": "fast"}), ("0", {"frames": 2000})]
)
def test_a_request_that_does_not_fit_fails_alone(triton, greedy, monkeypatch):
    monkeypatch.setenv("OMNIVOICE_TRITON", triton)
    with running(backend_for(open_checkpoint("random"), "cuda", "auto")) as engine:
        modest = make_job(10, num_step=4)
        render(engine, [modest])
        torch.cuda.empty_cache()
        allowed = torch.cuda.memory_reserved() + (64 << 20)
        torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
        try:
            beside, too_large = engine.submit(modest), engine.submit(make_job(**greedy))
            with pytest.raises(EngineError, match="does not fit"):
                too_large.result()
            assert len(beside.result().audio) == len(render(engine, [modest])[0].audio) == 9600
        finally:
            torch.cuda.set_per_process_memory_fraction(1.0)
