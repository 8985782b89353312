"""Measures the estimate of word times on Piper's speech, against wav2vec2's forced alignment.

python benchmarks/word_times.py --piper PIPER_ENVIRONMENT/bin/piper --cache FOLDER [--tuning]

Install `piper-tts` in an environment of its own, and torchaudio in this one. The first run downloads the
models, speaks and aligns; the folder keeps the results. word_times.txt has a segment a line, written by a
language model. The estimate's constants were fitted to the lines before the blank one, in the first two
voices (--tuning), and it is measured on the lines after it, in all three.
"""

from __future__ import annotations

import argparse
import functools
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import torch
from huggingface_hub import hf_hub_download
from torchaudio.functional import forced_align, merge_tokens, resample

from omnivoice_rt.runtime.options import Options
from omnivoice_rt.runtime.text.plan import PlannedSegment, plan_text

VOICES = ("en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high")
ALIGNER = "facebook/wav2vec2-base-960h"
RATE, ALIGNER_RATE, ALIGNER_FRAME = 24_000, 16_000, 0.02


def speak(piper: str, voice: str, texts: list[str]) -> Iterator[np.ndarray]:
    path = f"en/{voice.replace('-', '/')}/{voice}.onnx"
    model, _ = (hf_hub_download("rhasspy/piper-voices", path + suffix) for suffix in ("", ".json"))
    with tempfile.TemporaryDirectory() as folder:
        command = [piper, "--model", model, "--output-dir", folder]
        subprocess.run(command, input="\n".join(texts), text=True, check=True, capture_output=True)
        for file in sorted(Path(folder).iterdir(), key=lambda file: int(file.stem)):
            audio, rate = soundfile.read(file, dtype="float32")
            yield resample(torch.from_numpy(audio), rate, RATE).numpy()


@functools.cache
def aligner() -> tuple[Any, dict[str, int]]:
    from transformers import AutoModelForCTC, AutoTokenizer

    return AutoModelForCTC.from_pretrained(ALIGNER).eval(), AutoTokenizer.from_pretrained(ALIGNER).get_vocab()


def align(audio: np.ndarray, text: str) -> np.ndarray:
    """[characters, 2]: the seconds at which each letter of `text` starts and ends, and NaN for the rest."""

    model, vocabulary = aligner()
    spelled = text.upper().replace("-", " ").replace(" ", "|")
    signs = [(at, sign) for at, sign in enumerate(spelled) if sign in vocabulary]
    samples = resample(torch.from_numpy(audio), RATE, ALIGNER_RATE)
    with torch.inference_mode():
        scores = model(((samples - samples.mean()) / samples.std())[None]).logits.log_softmax(-1)
    path, likelihood = forced_align(scores, torch.tensor([[vocabulary[sign] for _, sign in signs]]))
    times = np.full((len(text), 2), np.nan)
    for (at, sign), span in zip(signs, merge_tokens(path[0], likelihood[0]), strict=True):
        if sign.isalpha():
            times[at] = span.start * ALIGNER_FRAME, span.end * ALIGNER_FRAME
    return times


def recordings(
    piper: str, cache: Path, voice: str, *, tuning: bool
) -> Iterator[tuple[PlannedSegment, np.ndarray, np.ndarray]]:
    lines = Path(__file__).with_suffix(".txt").read_text().split("\n\n")[not tuning].splitlines()
    segments = [segment for line in lines for segment in plan_text(line, Options(language="en"))]
    files = [cache / f"{voice}-{'tuning' if tuning else 'test'}-{n}.npz" for n in range(len(segments))]
    if not files[-1].exists():
        cache.mkdir(parents=True, exist_ok=True)
        speech = speak(piper, voice, [segment.text for segment in segments])
        for file, segment, audio in zip(files, segments, speech, strict=True):
            np.savez(file, audio=audio, times=align(audio, segment.text))
    for file, segment in zip(files, segments, strict=True):
        with np.load(file) as kept:
            yield segment, kept["audio"], kept["times"]
