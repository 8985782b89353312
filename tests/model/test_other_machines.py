"""Machines that are not this one, as PyTorch reports them."""

import errno
import logging
import subprocess
import sys

import huggingface_hub
import numpy as np
import pytest
import torch

from omnivoice_rt import InvalidRequest, Synthesizer
from omnivoice_rt.runtime.backends import choosing
from omnivoice_rt.runtime.checkpoints.opening import open_checkpoint
from omnivoice_rt.runtime.errors import CheckpointError
from omnivoice_rt.runtime.model import devices
from omnivoice_rt.runtime.model.placement import Placement


def failing(message):
    def fail(*_, **__):
        raise RuntimeError(message)

    return fail


@pytest.fixture
def card(monkeypatch):
    """One that works, until a test breaks it."""
    ones = torch.ones
    monkeypatch.setattr(devices.shutil, "which", lambda name: name)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    answers = {"init": None, "device_count": 1, "current_device": 0, "get_device_name": "Tesla V100"}
    for name, answer in {**answers, "get_device_capability": (8, 6)}.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)

    def launch(result):
        def patched(*shape, device="cpu", **rest):
            return (result if str(device).startswith("cuda") else ones)(*shape, **rest)

        monkeypatch.setattr(torch, "ones", patched)

    launch(ones)
    return launch


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("wheel", "is a build for CPUs only; install"),
        ("driver", r"\(The NVIDIA driver on your system is too old \(found version 11040\)\); update"),
        ("chip", "has no kernels for the Tesla V100; install"),
    ],
)
def test_a_gpu_that_cannot_be_used_is_explained(card, monkeypatch, caplog, fault, message):
    assert Placement.choose() == (torch.device("cuda", 0), "fp16")
    if fault == "wheel":
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    elif fault == "driver":
        old = "The NVIDIA driver on your system is too old (found version 11040). Please update"
        monkeypatch.setattr(torch.cuda, "init", failing(old))
    else:
        card(failing("CUDA error: no kernel image is available for execution on the device\nMore"))
    with pytest.raises(InvalidRequest, match=f"cuda was asked for, but .*{message}") as refusal:
        Synthesizer("random-small", device="cuda")
    with Synthesizer("random-small") as tts:
        assert tts.engine.device == "cpu"
    (line,) = (record for record in caplog.records if record.message.startswith("Running torch on cpu"))
    assert line.levelno == logging.WARNING and refusal.value.problem.partition("but ")[2] in line.message


def test_a_load_names_its_device_precision_and_kernels(caplog):
    with caplog.at_level(logging.INFO, "omnivoice_rt"):
        Synthesizer("random-small", device="cpu", precision="fp32").close()
    assert sum(line.startswith("Running torch on cpu in fp32, with pytorch") for line in caplog.messages) == 1


def test_a_missing_triton_is_explained(card, monkeypatch):
    monkeypatch.setattr(devices, "HAS_TRITON", False)
    line = choosing.describe(choosing.choose_backend(open_checkpoint("random-small"), "auto", "auto", "auto"))
    assert "on cuda:0 in fp16, with pytorch kernels" in line and "triton-windows" in line


def test_cloning_on_apple_silicon(tts, monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    clip = np.random.default_rng(0).uniform(-0.2, 0.2, 48_000).astype(np.float32), 24_000
    assert tts.clone(clip, "Some words.").frames == 50


HOST_PROGRAM = """
import torch
from omnivoice_rt import Synthesizer
from omnivoice_rt.runtime.backends.pytorch.workspace import Workspace

b = torch.backends
def settings():
    ops = b.cuda.matmul, b.cudnn.conv, b.mkldnn.matmul
    return [op.fp32_precision for op in ops], b.cuda.matmul.allow_fp16_reduced_precision_reduction

def watch(name, run):
    setattr(Workspace, name, lambda *arguments: seen.append(settings()) or run(*arguments))

for name in ("run_pass", "decode"):
    watch(name, getattr(Workspace, name))
older = "torch.set_float32_matmul_precision('medium')"
for choice in ("b.fp32_precision = 'tf32'", "b.fp32_precision = 'ieee'", older):
    exec(choice)
    seen, before = [], settings()
    with Synthesizer("random-small", device="cpu", precision="fp32") as tts:
        tts.say("Hi.", num_step=1)
    assert seen and all(set(ops) <= {"ieee", "none"} and not reduced for ops, reduced in seen), seen
    assert settings() == before and before[1]
    assert "ieee" not in choice or before[0][0] == before[0][2] == "ieee"
"""


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="needs torch 2.9")
def test_the_host_programs_float_settings_neither_reach_the_model_nor_change(pytestconfig):
    subprocess.run([sys.executable, "-c", HOST_PROGRAM], cwd=pytestconfig.rootpath, check=True)


def test_a_cache_that_cannot_be_written_is_not_blamed_on_the_network(monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(errno.EACCES, "Permission denied", "/models/hub")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    with pytest.raises(CheckpointError, match=r"cannot be stored in .*Permission denied.*fsGroup"):
        open_checkpoint("k2-fsa/OmniVoice")
