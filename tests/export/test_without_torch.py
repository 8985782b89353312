"""A bundle on NumPy and ONNX Runtime alone: our commands, and a program that is not ours."""

import importlib.util
import json
import os
import re
import subprocess
import sys
import wave
import zipfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

from omnivoice_rt import Synthesizer, Voice
from omnivoice_rt.runtime.errors import CheckpointError

EXAMPLE = Path(__file__).parents[2] / "examples" / "speak.py"
ABSENT = ("torch", "triton", "transformers", "onnx", "onnxscript", "huggingface_hub")
VOICE = Voice(np.random.default_rng(0).integers(1024, size=(8, 30)), "This is my voice.", 0.8)


@pytest.fixture
def alone(tmp_path, pytestconfig):
    """Runs Python in `tmp_path`, where neither it nor its children can import what such an install lacks."""

    def run(*words, absent=ABSENT):
        (tmp_path / "sitecustomize.py").write_text(f"import sys\nsys.modules.update(dict.fromkeys({absent}))")
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join([str(tmp_path), str(pytestconfig.rootpath)])
        }
        command = [sys.executable, *map(str, words)]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    return run


@pytest.fixture
def version_1(tmp_path):
    """As the first release exported it, with what that release made of it in said.json."""
    pytest.importorskip("onnxruntime")
    zipfile.ZipFile(Path(__file__).with_name("version-1.zip")).extractall(tmp_path / "old")
    return tmp_path / "old"


def test_codes_equal_pytorchs(exports, bundle, alone, tmp_path):
    VOICE.save(tmp_path / "voice.json")
    requests = [
        {"text": text, "seed": seed, "num_step": 10, "preset": preset}
        for seed, (text, preset) in enumerate([("Hi.", "exact"), ("Hello there.", "fast"), ("Bye.", "exact")])
    ]
    program = f"""
from omnivoice_rt import Synthesizer, Voice
tts, voice = Synthesizer({str(bundle)!r}, device="cpu"), Voice.load("voice.json")
said = [tts.say(voice=voice, **one) for one in {requests}] + list(tts.say_many({requests}, voice=voice))
print([speech.segments[0].codes.tolist() for speech in said])
"""
    with Synthesizer(exports.plain, lora=exports.lora, device="cpu", precision="fp32") as tts:
        expected = [tts.say(voice=VOICE, **request).segments[0].codes.tolist() for request in requests]
    assert (result := alone("-c", program)).returncode == 0, result.stderr
    assert json.loads(result.stdout) == 2 * expected


def test_every_command_that_speaks(bundle, alone, tmp_path):
    pytest.importorskip("grpc")
    (tmp_path / "list.jsonl").write_text('{"id": "one", "text": "Hello."}\n')
    commands = [
        "voice add me --instruct female --voices voices --num-step 2",
        "say Hello. --voice me --voices voices --num-step 2 -o hello.wav",
        "batch list.jsonl -o out --num-step 2",
        "verify",
        "bench --workloads agent --repeats 1 --num-step 2 --measures speed cold-start kernels",
    ]
    program = f"""
import omnivoice_rt.server.client, omnivoice_rt.server.lifecycle
from omnivoice_rt.cli.main import main
for command in {commands}:
    assert main([*command.split(), "--model", {str(bundle)!r}, "--device", "cpu"]) == 0, command
"""
    assert (result := alone("-c", program)).returncode == 0, result.stderr + result.stdout
    assert "Running onnx on cpu in fp32, with onnxruntime kernels." in result.stderr
    assert (tmp_path / "hello.wav").exists() and (tmp_path / "out" / "one.wav").exists()


def test_what_needs_torch_says_so(exports, bundle, version_1, alone):
    program = f"""
from omnivoice_rt import OmniVoiceError, Synthesizer
from omnivoice_rt.cli.main import main
for model in {[str(exports.plain), str(version_1)]}:
    assert main(["say", "Hello.", "--model", model, "-o", "hello.wav"]) == 1
try:
    Synthesizer({str(bundle)!r}, device="cpu").clone("me.wav", "Some words.")
except OmniVoiceError as error:
    print(error)
"""
    assert (result := alone("-c", program)).returncode == 0, result.stderr
    assert "needs PyTorch, without which only a bundle runs" in result.stderr
    assert "format 1, which needs PyTorch" in result.stderr and "cloning needs PyTorch" in result.stdout


def test_a_bundle_of_format_1_says_what_it_did(version_1):
    said = json.loads((version_1 / "said.json").read_text())
    with Synthesizer(version_1) as tts:
        speech = tts.say("Hello.", seed=1, num_step=4, duration=0.2, postprocess_output=False)
        assert {"codes": speech.segments[0].codes.tolist(), "codec_id": tts.checkpoint.codec_id} == said
        if (maps := Path("/proc/self/maps")).exists() and not version("onnxruntime").startswith("1.23"):
            assert str(version_1) not in maps.read_text()
    with pytest.raises(CheckpointError, match="export it again"):
        Synthesizer(version_1, device="webgpu")


@pytest.mark.parametrize(
    ("precision", "text", "voice"),
    [
        ("fp32", "Hi.", None),
        ("fp32", "We took the early train, and it was late!", VOICE),
        ("fp16", "Hi.", VOICE),
    ],
)
def test_the_example_gives_our_codes(exports, precision, text, voice):
    spec, bundle = (
        importlib.util.spec_from_file_location("speak", EXAMPLE),
        exports.bundle(precision, "fused"),
    )
    spec.loader.exec_module(example := importlib.util.module_from_spec(spec))
    with Synthesizer(bundle, device="cpu") as tts:
        (segment,) = tts.say(text, voice=voice, seed=7).segments
    assert np.array_equal(example.generate(bundle, text, voice and voice.to_dict(), seed=7).T, segment.codes)


def test_the_example_imports_nothing_of_ours(bundle, alone, tmp_path):
    VOICE.save(tmp_path / "voice.json")
    result = alone(
        EXAMPLE, bundle, "Hi.", "hi.wav", "voice.json", absent=(*ABSENT, "omnivoice_rt", "safetensors")
    )
    assert result.returncode == 0, result.stderr
    with wave.open(str(tmp_path / "hi.wav")) as file:
        assert file.getframerate() == 24_000 and any(file.readframes(file.getnframes()))


def test_the_documented_install_lists_every_requirement_but_pytorchs(pytestconfig):
    tomllib = pytest.importorskip("tomllib")
    project = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())["project"]
    page = (pytestconfig.rootpath / "docs" / "edge.md").read_text()
    core, server = (
        set(line.split()) for line in re.findall(r"^pip install ((?:av|fastapi) [^&\n]+)", page, re.M)
    )

    def names(requirements):
        return {re.match(r"[\w-]+", requirement)[0] for requirement in requirements}

    extras, for_checkpoints = project["optional-dependencies"], {"huggingface-hub", "torch", "triton-windows"}
    assert core == names(project["dependencies"] + extras["onnx"]) - for_checkpoints
    assert server == names(extras["server"])
