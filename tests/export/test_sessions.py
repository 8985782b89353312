"""What ONNX Runtime would otherwise do in silence."""

import importlib.metadata
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from omnivoice_rt import OmniVoiceError, Synthesizer
from omnivoice_rt.runtime.backends.choosing import start_engine
from omnivoice_rt.runtime.checkpoints.opening import open_checkpoint
from omnivoice_rt.runtime.errors import CheckpointError, EngineError

ort = pytest.importorskip("onnxruntime")

from omnivoice_rt.runtime.backends.onnx import providers  # noqa: E402
from omnivoice_rt.runtime.backends.onnx.session import Session  # noqa: E402

CUDA = "CUDAExecutionProvider"


@pytest.fixture
def no_cuda():
    if CUDA in ort.get_available_providers():
        pytest.skip("needs an onnxruntime without CUDA")


@pytest.fixture
def idle_cuda(no_cuda, monkeypatch):
    """A CUDA provider that starts, and takes no operator."""
    monkeypatch.setattr("omnivoice_rt.runtime.backends.onnx.session.attach", lambda *_: None)
    monkeypatch.setattr(ort.InferenceSession, "get_providers", lambda _: [CUDA])


@pytest.mark.parametrize(("installed", "cause"), [(False, "build for CPUs"), (True, "has overwritten")])
def test_a_missing_cuda_provider_is_explained(bundle, no_cuda, monkeypatch, installed, cause):
    if installed:
        monkeypatch.setattr(importlib.metadata, "version", {"onnxruntime-gpu": "1.24"}.get)
    with pytest.raises(EngineError, match=f"{cause}.*pip uninstall -y onnxruntime onnxruntime-gpu"):
        Session(open_checkpoint(bundle), "backbone", "cuda:0")


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_cuda_provider_that_does_not_start_is_not_replaced_by_the_cpu(bundle, no_cuda, monkeypatch):
    monkeypatch.setattr(providers.ort, "get_available_providers", lambda: [CUDA])
    monkeypatch.setattr(providers.ort, "preload_dlls", lambda: None)
    with pytest.raises(EngineError, match="could not start"):
        Session(open_checkpoint(bundle), "backbone", "cuda:0")


def test_operators_that_a_provider_leaves_to_the_cpu_are_refused(bundle, idle_cuda):
    pytest.importorskip("onnxruntime", "1.24")
    with pytest.raises(EngineError, match="would leave Conv to the CPU"):
        Session(open_checkpoint(bundle), "decoder", "cuda:0")


def test_a_release_that_cannot_tell_takes_only_plain_operators_to_cuda(exports, idle_cuda, monkeypatch):
    monkeypatch.setattr(ort.InferenceSession, "get_provider_graph_assignment_info", None, raising=False)
    for graph in ("backbone", "pass.cuda"):
        with pytest.raises(EngineError, match=r"leaves fused operators to the CPU.*--operators plain"):
            Session(open_checkpoint(exports.bundle("fp16", "fused")), graph, "cuda:0", repacked=True)
        Session(open_checkpoint(exports.bundle("fp16", "plain")), graph, "cuda:0", repacked=True)


@pytest.mark.parametrize("variable", ["1", "0"])
def test_telemetry_is_turned_off_by_call_too_unless_it_is_wanted(bundle, monkeypatch, variable):
    calls = []
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", variable)
    monkeypatch.setattr(ort, "disable_telemetry_events", lambda: calls.append(1))
    Session(open_checkpoint(bundle), "decoder", "cpu")
    assert len(calls) == int(variable)


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_files_that_change_under_a_running_model(exports, copied, precision):
    folder = copied(exports.bundle(precision, "fused"))
    files = [path for path in folder.iterdir() if path.is_file()]
    with Synthesizer(folder, device="cpu") as tts:
        expected = tts.say("Hello.", seed=0, num_step=2).audio
        if (maps := Path("/proc/self/maps")).exists() and not ort.__version__.startswith("1.23"):
            assert str(folder) not in maps.read_text()
        for path in files:
            os.link(path, path.with_suffix(f"{path.suffix}.first"))
            path.unlink()
            path.write_bytes(b"another file")
        assert np.array_equal(tts.say("Hello.", seed=0, num_step=2).audio, expected)
        for path in folder.glob("*.first"):
            path.write_bytes(b"overwritten")
        with pytest.raises(OmniVoiceError, match="has changed since the model was opened"):
            tts.say("Hello.", seed=0, num_step=2)


def test_a_release_that_keeps_weights_mapped_fails_cleanly(bundle, copied, monkeypatch):
    monkeypatch.delattr(ort.SessionOptions, "add_external_initializers_from_files_in_memory", raising=False)
    opened, inputs = open_checkpoint(copied(bundle)), {"codes": np.zeros((2, 8), np.int32)}
    codec = Session(opened, "codec", "cpu")
    assert codec.run(inputs, ["samples"])[0].any()
    with (opened.folder / "decoder.onnx.data").open("ab") as file:
        file.write(b"more")
    with pytest.raises(CheckpointError, match=r"decoder\.onnx\.data has changed"):
        codec.run(inputs, ["samples"])


def test_a_file_that_changes_after_its_hash_was_checked_is_not_loaded(bundle, copied):
    opened = open_checkpoint(copied(bundle))
    (opened.folder / "backbone.onnx.data").write_bytes(b"other weights")
    with pytest.raises(CheckpointError, match=r"backbone\.onnx\.data has changed"):
        start_engine(opened, "cpu")


def test_int8_does_not_saturate_on_a_processor_without_vnni(exports, pytestconfig):
    if platform.machine() != "x86_64" or not (qemu := shutil.which("qemu-x86_64")):
        pytest.skip("needs x86, and qemu-user to emulate an older processor")
    program = f"""
from omnivoice_rt.runtime.backends import check, choosing
from omnivoice_rt.runtime.checkpoints.opening import open_checkpoint
bundle = open_checkpoint({str(exports.bundle("int8", "fused"))!r})
backend = choosing.choose_backend(bundle, "cpu", "onnx", "int8")
with backend.open(check.PROBE_LIMITS, checked=False):
    print(check.compare(backend, check.stored_cases(bundle)[:1]).overall.error)
"""
    here, there = (
        float(subprocess.check_output([*emulator, sys.executable, "-c", program], cwd=pytestconfig.rootpath))
        for emulator in ([], [qemu, "-cpu", "Haswell"])
    )
    assert there == pytest.approx(here, rel=0.5)  # Saturated, it is five times as large.
