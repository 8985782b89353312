import shutil

import numpy as np
import pytest

from omnivoice_rt import OmniVoiceError, Synthesizer

CLIP = np.random.default_rng(0).uniform(-0.2, 0.2, 48_000).astype(np.float32), 24_000
FILES = ("model.safetensors", "audio_tokenizer/model.safetensors")


@pytest.fixture
def loaded(small_checkpoint, tmp_path):
    folder = shutil.copytree(small_checkpoint, tmp_path / "model")
    with Synthesizer(folder, device="cpu") as synthesizer:
        yield synthesizer, folder


def speak(tts, voice=None):
    return tts.say("Hello there.", voice=voice, seed=1, num_step=2).audio


def test_files_that_are_renamed_over_change_nothing(loaded, tts, outlier_checkpoint):
    (running, folder), voice = loaded, tts.clone(CLIP, "Some words.")
    before = speak(running)
    for name in FILES:
        shutil.copy(outlier_checkpoint / name, folder / "new")
        (folder / "new").replace(folder / name)
    assert (speak(running) == before).all() and speak(running, voice).any()
    for later_read in (lambda: running.clone(CLIP, "Some words."), lambda: running.fingerprint):
        with pytest.raises(OmniVoiceError, match="has changed since the model was opened"):
            later_read()


@pytest.mark.parametrize("cut", [False, True])
def test_a_file_that_is_written_over_is_an_error(loaded, outlier_checkpoint, cut):
    running, folder = loaded
    voice = running.clone(CLIP, "Some words.")
    for name in FILES:
        (folder / name).write_bytes(b"" if cut else (outlier_checkpoint / name).read_bytes())
    assert running.clone(CLIP, "Some words.") == voice
    with pytest.raises(OmniVoiceError, match=r"model\.safetensors has changed since"):
        speak(running)
