import json
import shutil
import subprocess

import numpy as np
import pytest
import torch

from omnivoice_rt.cli import eval as eval_command
from omnivoice_rt.cli.main import main
from omnivoice_rt.runtime.audio.recording import read_recording
from omnivoice_rt.runtime.errors import CheckpointError
from omnivoice_rt.runtime.voices.cloning import resample
from omnivoice_rt.runtime.voices.transcription import Whisper

WHISPER = "openai/whisper-tiny"
BANDS = 32
TRAINING_TEXT = (
    "Pack my box with five dozen jugs, and then we shall go over the hill to visit a quiet village. "
    "Nobody knew why the old judge had chosen such a strange yellow house. She thought about it often, "
    "while rain fell on the roof and children played football outside. Could you bring me some fresh water?"
)


@pytest.fixture(scope="session")
def espeak():
    pytest.importorskip("av")
    if not shutil.which("espeak-ng"):
        pytest.skip("needs espeak-ng")

    def speak(text, path, voice="en-us"):
        path.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["espeak-ng", "-v", voice, "-s", "140", "-w", path, text], check=True)
        return path

    return speak


@pytest.fixture(scope="session")
def whisper():
    pytest.importorskip("transformers")
    try:
        return Whisper(WHISPER, torch.device("cpu"))
    except CheckpointError as error:
        pytest.skip(f"needs {WHISPER}: {error}")


def measure_spectrum(model):
    """Band-pass filters, rectified and averaged. Every later layer hands its input on."""
    for name, values in model.named_parameters():
        values.fill_(name.endswith(("norm.weight", "original1", "weight_v")))
    filters, average = (layer.conv.weight for layer in model.wavlm.feature_extractor.conv_layers)
    phases = 2 * np.pi * np.geomspace(70, 1000, BANDS)[:, None, None] * np.arange(400) / 16_000
    filters.copy_(torch.from_numpy(np.sin(phases) * np.hanning(400)))
    average.copy_(torch.eye(BANDS)[:, :, None] / 32)
    for layer in (model.wavlm.feature_projection.projection, model.projector, model.tdnn[0].kernel):
        layer.weight.copy_(torch.eye(BANDS))


@pytest.fixture(scope="session")
def speaker_model(espeak, tmp_path_factory):
    """A very small WavLM x-vector model that tells three of espeak-ng's voices apart.

    Gradient descent would grow each processor's rounding into another model. So the layers are set to
    measure a spectrum, and the last one is solved for by ridge regression, which has one answer.
    """
    transformers = pytest.importorskip("transformers")
    folder, voices = tmp_path_factory.mktemp("speakers"), ("en-us", "en-us+f4", "en-us+whisper")
    clips = [
        torch.from_numpy(resample(*read_recording(espeak(TRAINING_TEXT, folder / "a.wav", voice)), 16_000))
        for voice in voices
    ]
    config = transformers.WavLMConfig(
        hidden_size=BANDS,
        intermediate_size=BANDS,
        num_hidden_layers=1,
        num_attention_heads=1,
        feat_extract_norm="layer",
        conv_dim=(BANDS, BANDS),
        conv_kernel=(400, 32),
        conv_stride=(10, 32),
        tdnn_dim=(BANDS,),
        tdnn_kernel=(1,),
        tdnn_dilation=(1,),
        xvector_output_dim=len(voices),
        num_conv_pos_embeddings=4,
    )
    model = transformers.WavLMForXVector(config).eval().requires_grad_(False)
    measure_spectrum(model)
    crops = [clip.unfold(0, 32_000, 8_000) for clip in clips]
    head, spectra = model.feature_extractor, []
    with head.register_forward_pre_hook(lambda _, inputs: spectra.append(inputs[0].double())):
        model(torch.cat(crops))
    labels = torch.cat([torch.full([len(some)], label) for label, some in enumerate(crops)])
    targets, mean = torch.eye(len(voices)).double()[labels] - 1 / len(voices), spectra[0].mean(0)
    centred = spectra[0] - mean
    weight = torch.linalg.solve(centred.T @ centred + 10 * torch.eye(2 * BANDS), centred.T @ targets)
    head.weight.copy_(weight.T)
    head.bias.copy_(-mean @ weight)
    model.save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor(do_normalize=False, return_attention_mask=True).save_pretrained(
        folder
    )
    return str(folder)


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    """Runs the command on these rows in `tmp_path`, and gives its exit status and its JSON."""
    for package in ("av", "jiwer", "opencc", "transformers"):
        pytest.importorskip(package)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMNIVOICE_VOICES", str(tmp_path / "voices"))

    def run(rows, *words):
        (tmp_path / "list.jsonl").write_text("\n".join(map(json.dumps, rows)))
        status = main(
            ["eval", "list.jsonl", "-o", "out", "--device", "cpu", "--asr-model", WHISPER, *map(str, words)]
        )
        result = tmp_path / "out" / eval_command.JSON_NAME
        return status, json.loads(result.read_text("utf-8")) if result.exists() else None

    return run
