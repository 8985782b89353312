import os
import subprocess
import sys

import pytest
import torch

from omnivoice_rt.kernels.cpu import processor
from omnivoice_rt.runtime.backends.check import Probe, relative_error
from omnivoice_rt.runtime.backends.pytorch.backend import TorchBackend
from omnivoice_rt.runtime.checkpoints.random_checkpoint import RandomCheckpoint
from omnivoice_rt.runtime.model.formats import CpuFormat, WeightFormat
from omnivoice_rt.runtime.model.placement import Placement
from tests.jobs import backend_for, log_probabilities

MANY_SHAPES = """
import psutil, torch
from omnivoice_rt import Synthesizer
from omnivoice_rt.kernels.cpu.weights import OneDnnWeight

def resident_after(rows):
    for count in rows:
        weight.multiply(torch.ones(count, 1024))
    return psutil.Process().memory_info().rss

with Synthesizer("random-small", device="cpu"):
    weight = OneDnnWeight(torch.ones(256, 1024))
    before = resident_after(range(400, 300, -1))
    print((resident_after(range(300, 20, -1)) - before) >> 20)
"""


@pytest.mark.parametrize(
    ("bf16", "fbgemm", "precision"), [(True, True, "bf16"), (False, True, "fp16"), (False, False, "fp32")]
)
def test_the_default_precision_follows_the_processor(monkeypatch, bf16, fbgemm, precision):
    monkeypatch.setattr(processor, "has_native_bf16", lambda: bf16)
    monkeypatch.setattr(processor, "has_fbgemm", lambda: fbgemm)
    assert Placement.choose("cpu").precision == precision
    assert CpuFormat(Placement.choose("cpu", "int8")).dtype == (torch.bfloat16 if bf16 else torch.float32)


@pytest.mark.skipif(not processor.has_fbgemm(), reason="needs an x86 processor")
@pytest.mark.parametrize("outliers", [False, True])
def test_fp16_weights_alone_are_closer_to_float32_than_a_gpus_default(outliers):
    checkpoint, cpu = RandomCheckpoint("small", outliers=outliers), torch.device("cpu")
    probe = Probe.random(checkpoint.backbone, frames=30, filled=0.3)
    exact, weights_alone, all_operands = (
        log_probabilities(TorchBackend(checkpoint, Placement(cpu, precision), format=format), probe)
        for precision, format in (("fp32", CpuFormat), ("fp16", CpuFormat), ("fp16", WeightFormat))
    )
    assert 0 < relative_error(weights_alone, exact) < relative_error(all_operands, exact)


@pytest.mark.skipif(not processor.has_fbgemm(), reason="needs an x86 processor")
def test_any_number_of_threads_loads_the_same_model(monkeypatch):
    checkpoint, results = RandomCheckpoint("small"), []
    probe = Probe.random(checkpoint.backbone, frames=5, filled=0.3)
    for threads in (1, 2, 3, 64):
        monkeypatch.setattr(processor, "use_available_cores", lambda: None)
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        results.append(log_probabilities(backend_for(checkpoint, "cpu", "fp16"), probe))
    assert all((result == results[0]).all() for result in results)


@pytest.mark.skipif(not processor.onednn_takes(torch.float32), reason="needs an x86 processor")
def test_new_lengths_do_not_add_to_memory():
    environment = {name: value for name, value in os.environ.items() if "CACHE_CAPACITY" not in name}
    grown_mib = subprocess.check_output([sys.executable, "-c", MANY_SHAPES], env=environment)
    assert int(grown_mib) < 20
