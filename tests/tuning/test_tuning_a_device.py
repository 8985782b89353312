"""Real layers on this CPU, and in Triton's interpreter. Only the times are made up."""

import pytest
import torch

from omnivoice_rt import Synthesizer
from omnivoice_rt.cli.main import main
from omnivoice_rt.kernels.choices import Tile
from omnivoice_rt.kernels.cpu import processor, ways
from omnivoice_rt.kernels.launch import HAS_TRITON
from omnivoice_rt.runtime.backends.pytorch.tuning import stack
from omnivoice_rt.runtime.backends.pytorch.tuning.search import search
from omnivoice_rt.runtime.checkpoints.random_checkpoint import RandomCheckpoint
from omnivoice_rt.runtime.model import formats
from omnivoice_rt.runtime.model.placement import Placement
from tests.kernels.compile_for import chip_of

on_x86 = pytest.mark.skipif(not processor.onednn_takes(torch.float32), reason="needs oneDNN on x86")


@pytest.fixture
def tuning(monkeypatch, tmp_path):
    """Attention by products is the faster. Gives the trials so far."""
    monkeypatch.delenv("OMNIVOICE_TUNE")
    monkeypatch.setenv("OMNIVOICE_CACHE", str(tmp_path / "cache"))
    run, trials = stack.CpuStack.run, []

    def timed(self, choices):
        trials.append(choices)
        return run(self, choices)._replace(
            seconds={384: 0.7 if choices.pick("attention") == "products" else 1}
        )

    monkeypatch.setattr(stack.CpuStack, "run", timed)
    monkeypatch.setattr(
        "omnivoice_rt.runtime.backends.pytorch.tuning.tuner.FIRST_START_SECONDS", {"cpu": 10**6}
    )
    return trials


def speak(precision="fp32", model="random-small"):
    with Synthesizer(model, device="cpu", precision=precision) as tts:
        backend = tts.engine._backend
        return (
            backend._format.attention.__name__,
            backend.hindrances,
            tts.say("Hi.", seed=1, num_step=3).segments[0].codes,
        )


@on_x86
@pytest.mark.parametrize("precision", ["fp32", "auto", "int8"])
def test_a_first_start_tunes_and_later_ones_repeat_it(tuning, monkeypatch, outlier_checkpoint, precision):
    way, hindrances, codes = speak(precision, outlier_checkpoint)
    assert way == "attention_by_products" and tuning and not hindrances
    tuning.clear()
    assert (speak(precision, outlier_checkpoint)[2] == codes).all() and not tuning
    monkeypatch.setenv("OMNIVOICE_TUNE", "0")
    assert speak(precision)[0] == "flash_attention" and not tuning


@on_x86
def test_a_candidate_that_is_wrong_on_purpose_is_dropped(tuning, monkeypatch, caplog):
    monkeypatch.setattr(formats, "attention_by_products", lambda query, key, value, out: out.copy_(-query))
    assert speak()[:2] == ("flash_attention", []) and "drops attention products: its error" in caplog.text


@on_x86
def test_tune_writes_a_file_that_another_machine_like_it_uses(tuning, tmp_path, monkeypatch, capsys):
    assert (
        main(
            [
                "tune",
                "--model",
                "random-small",
                "--device",
                "cpu",
                "--precision",
                "fp32",
                "-o",
                str(tmp_path / "out"),
            ]
        )
        == 0
    )
    assert "attention   384  30.0%  products" in capsys.readouterr().out and not (tmp_path / "cache").exists()
    tuning.clear()
    monkeypatch.setenv("OMNIVOICE_CACHE", str(tmp_path / "out"))
    assert speak()[0] == "attention_by_products" and not tuning


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_a_cpu_path_that_is_wrong_at_load_gives_way_to_the_plain_one(monkeypatch, precision):
    class Wrong(formats.Int8Weight):
        def multiply(self, x):
            return -super().multiply(x)

    expected = speak()[2]
    monkeypatch.setattr(formats, "PRODUCTS", dict.fromkeys(ways.PRODUCTS, torch.neg))
    monkeypatch.setattr(formats, "OneDnnInt8Weight", Wrong)
    _, (hindrance,), codes = speak(precision)
    assert "packed weights are off" in hindrance and "disagrees with plain float32" in hindrance
    assert precision == "int8" or (codes == expected).all()


@pytest.mark.skipif(torch.cuda.is_available() or not HAS_TRITON, reason="needs Triton's interpreter")
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_a_gpus_stack_checks_its_tiles(monkeypatch, caplog, precision):
    monkeypatch.setattr(processor, "has_native_bf16", lambda: False)
    monkeypatch.setattr(stack.GpuStack, "_replayable", lambda self, call: lambda: None)
    monkeypatch.setattr(stack.GpuStack, "build", lambda self, choices: None)
    layers = stack.GpuStack(
        RandomCheckpoint("small"), Placement.choose("cpu", precision), chip_of(89), False, [64]
    )
    layers.candidates = {"swiglu": [Tile(64, 192, 64), Tile(64, 64, 64, programs=-1)]}
    with torch.no_grad():
        search(layers)
        assert 0 < layers.run(layers.default).error < {"fp16": 0.005, "int8": 0.05}[precision]
    (dropped,) = caplog.messages
    assert "programs=-1" in dropped
