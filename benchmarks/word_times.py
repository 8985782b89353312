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
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import torch
from huggingface_hub import hf_hub_download
from torchaudio.functional import forced_align, merge_tokens, resample

from omnivoice_rt.runtime.audio.word_times import estimate_times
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


def best_milliseconds(work: Callable[[], object]) -> float:
    return min(timeit.repeat(work, timer=time.process_time, number=5, repeat=10)) * 200


def measure(
    segment: PlannedSegment, audio: np.ndarray, letters: np.ndarray
) -> tuple[np.ndarray, list[float]]:
    """[words, 2] errors in ms; and the segment's seconds, then the ms to estimate and to find its words."""
    spans = [(word.first, word.last) for word in segment.words()]
    estimate = functools.partial(estimate_times, audio, RATE, segment.text, spans)
    aligned = [(np.nanmin(letters[first:last]), np.nanmax(letters[first:last])) for first, last in spans]
    costs = [len(audio) / RATE, best_milliseconds(estimate), best_milliseconds(segment.words)]
    return 1000 * np.abs(np.subtract(estimate(), aligned)), costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--piper", default="piper", help="Piper's command")
    parser.add_argument("--cache", type=Path, required=True, help="a folder for the speech and its alignment")
    parser.add_argument("--tuning", action="store_true", help="measure on what the constants were fitted to")
    arguments = parser.parse_args()
    results = {
        voice: [
            measure(*one)
            for one in recordings(arguments.piper, arguments.cache, voice, tuning=arguments.tuning)
        ]
        for voice in (VOICES[:2] if arguments.tuning else VOICES)
    }
    results["all"] = [result for each in results.values() for result in each]
    print(f"{'error in ms':<24}{'words':>6}{'start p50':>11}{'p90':>6}{'end p50':>11}{'p90':>6}")
    for name, measured in results.items():
        errors = np.concatenate([errors for errors, _ in measured])
        columns = "".join(
            f"{p50:>11.0f}{p90:>6.0f}" for p50, p90 in np.percentile(errors, [50, 90], axis=0).T
        )
        print(f"{name:<24}{len(errors):>6}{columns}")
    costs = np.array([costs for _, costs in results["all"]]).T
    for name, values in zip(
        ("seconds of speech", "ms to estimate", "ms to find the words"), costs, strict=True
    ):
        print(f"a segment's {name}: median {np.median(values):.3f}, most {values.max():.3f}")


if __name__ == "__main__":
    main()
