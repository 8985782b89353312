"""A deployment against float32 PyTorch, on the same grids."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import save_file
from torch import Tensor

from omnivoice_rt.runtime.checkpoints.checkpoint import Checkpoint
from omnivoice_rt.runtime.checkpoints.files import TensorFiles
from omnivoice_rt.runtime.engine.job import Job
from omnivoice_rt.runtime.engine.probe import Probe, relative_error
from omnivoice_rt.runtime.model.model import Model
from omnivoice_rt.runtime.model.placement import Placement, strict_float32
from omnivoice_rt.runtime.options import Options

_FRAMES = (12, 50, 150)
_FILLED = {"early": 0.0, "middle": 0.3, "late": 0.9}
_STORED = ("text", "voice", "codes", "log_probabilities", "audio")


class Case(NamedTuple):
    """A probe, and what float32 PyTorch makes of it."""

    stage: str
    probe: Probe
    log_probabilities: Tensor
    audio: Tensor


class Agreement(NamedTuple):
    error: float
    """Of the log-probabilities, as a share of their spread, which differs much between models."""
    argmax: float
    """The share of cells whose likeliest code is the same."""
    snr: float
    """Of the decoder's samples, in dB."""


LIMITS = {
    "fp32": Agreement(0.001, 0.99, 70),
    "fp16": Agreement(0.02, 0.93, 40),
    "bf16": Agreement(0.15, 0.6, 20),
    "int8": Agreement(0.2, 0.6, 20),
}


@dataclass(frozen=True)
class Comparison:
    cases: Sequence[Case]
    rows: Sequence[Agreement]

    @property
    def overall(self) -> Agreement:
        """The worst error and SNR. One case has too few cells to judge argmax by, so all are pooled."""
        error, argmax, snr = torch.tensor(self.rows, dtype=torch.float64).T
        frames = torch.tensor([case.probe.job.frames for case in self.cases], dtype=torch.float64)
        return Agreement(float(error.max()), float(argmax @ frames / frames.sum()), float(snr.min()))

    def failures(self, limit: Agreement) -> list[str]:
        found = self.overall
        # NaN passes none of these.
        checks = {
            f"the backbone's relative error is {found.error:.2g}, over {limit.error:g}": (
                found.error <= limit.error
            ),
            f"argmax agreement is {found.argmax:.1%}, under {limit.argmax:.0%}": found.argmax >= limit.argmax,
            f"the decoder's SNR is {found.snr:.0f} dB, under {limit.snr:g}": found.snr >= limit.snr,
        }
        return [failure for failure, passed in checks.items() if not passed]


@torch.inference_mode()
def exact_cases(checkpoint: Checkpoint) -> list[Case]:
    """From the plain path, so that the CPU's fast ones are checked too. The shortest come first."""
    model, cases = Model(checkpoint, Placement(torch.device("cpu"), "fp32", pack=False)), []
    for seed, (frames, stage) in enumerate(itertools.product(_FRAMES, _FILLED)):
        probe = Probe.random(checkpoint.backbone, frames, _FILLED[stage], seed)
        cases.append(Case(stage, probe, probe.log_probabilities(model), probe.audio(model)))
    return cases


def save_cases(cases: Iterable[Case], path: Path) -> None:
    tensors = {}
    for index, (stage, probe, *results) in enumerate(cases):
        parts = probe.job.text_ids, probe.job.voice_codes, probe.codes, *results
        for name, part in zip(_STORED, parts, strict=True):
            tensors[f"{index:02}.{stage}.{name}"] = torch.as_tensor(part).contiguous()
    save_file(tensors, path)


def read_cases(path: Path) -> list[Case]:
    tensors, cases = TensorFiles(path), []
    for case in sorted({key.rpartition(".")[0] for key in tensors}):
        text, voice, codes, *results = (tensors[f"{case}.{name}"] for name in _STORED)
        job = Job(text.tolist(), voice.numpy(), codes.shape[1], Options(guidance_scale=2.0), seed=0)
        cases.append(Case(case.partition(".")[2], Probe(job, codes.numpy()), *results))
    return cases


def compare(model: Model, cases: Sequence[Case]) -> Comparison:
    rows = []
    for _, probe, expected, expected_audio in cases:
        with strict_float32:
            actual, audio = probe.log_probabilities(model), probe.audio(model)
        signal, noise = (expected_audio - expected_audio.mean()).norm(), (audio - expected_audio).norm()
        same = actual.argmax(-1) == expected.argmax(-1)
        snr = float(20 * torch.log10(signal / noise))
        rows.append(Agreement(relative_error(actual, expected), float(same.float().mean()), snr))
    return Comparison(cases, rows)
