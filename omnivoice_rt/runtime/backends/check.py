"""Comparing a backend with known results, for one pass over the same grid."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from safetensors.numpy import load_file, save_file

from omnivoice_rt.runtime.checkpoints.bundle import Bundle
from omnivoice_rt.runtime.checkpoints.config import BackboneConfig
from omnivoice_rt.runtime.checkpoints.manifest import PROBES
from omnivoice_rt.runtime.engine.active import ActiveJob
from omnivoice_rt.runtime.engine.backend import Backend
from omnivoice_rt.runtime.engine.job import Job
from omnivoice_rt.runtime.engine.limits import Limits
from omnivoice_rt.runtime.engine.tables import PackedPass
from omnivoice_rt.runtime.errors import EngineError
from omnivoice_rt.runtime.options import Options

PROBE_LIMITS = Limits(512, 512)
_STORED = ("text", "voice", "codes", "log_probabilities", "audio")


class Probe(NamedTuple):
    job: Job
    codes: NDArray[np.int32]
    """The target part-way through its passes, [codebooks, frames]."""

    @classmethod
    def random(cls, config: BackboneConfig, frames: int, filled: float, seed: int = 0) -> Probe:
        """A made-up prompt, and a target with this share of its cells filled, early codebooks first."""
        random = np.random.default_rng(seed)
        text = random.integers(min(10_000, config.text_vocab), size=12 + frames // 5).tolist()
        voice, codes = random.integers(config.mask_id, size=(2, config.codebooks, frames), dtype=np.int32)
        turn = (np.arange(config.codebooks)[:, None] + random.random(codes.shape)) / config.codebooks
        codes[turn >= filled] = config.mask_id
        return cls(Job(text, voice[:, :75], frames, Options(), seed), codes)

    def admitted(self, backend: Backend) -> PackedPass:
        """Its pass. It takes the first grid rows, so no engine may be using the backend."""
        active = ActiveJob.start(self.job, backend.config)
        active.grid_rows, active.first_grid[self.job.prefix_rows :] = (
            range(len(active.first_grid)),
            self.codes.T,
        )
        backend.admit(active)
        return PackedPass([active])


class Case(NamedTuple):
    """A probe, and what a backend makes of it."""

    stage: str
    probe: Probe
    log_probabilities: NDArray[np.float32]
    audio: NDArray[np.float32]
    """The prompt's voice, decoded."""

    @classmethod
    def of(cls, backend: Backend, probe: Probe, stage: str = "") -> Case:
        log_probabilities, start = backend.log_probabilities(probe.admitted(backend)), backend.fence()
        rendered = backend.read_out(range(len(probe.job.text_ids), probe.job.prefix_rows))
        backend.fence().seconds_since(start)
        return cls(stage, probe, log_probabilities, rendered().audio)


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
    # On the trained weights, 8-bit models that sound right share only half of their likeliest codes.
    "int8": Agreement(0.2, 0, 20),
}


@dataclass(frozen=True)
class Comparison:
    cases: Sequence[Case]
    rows: Sequence[Agreement]

    @property
    def overall(self) -> Agreement:
        """The worst error and SNR. One case has too few cells to judge argmax by, so all are pooled."""
        error, argmax, snr = np.array(self.rows).T
        frames = np.array([case.probe.job.frames for case in self.cases])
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


def relative_error(actual: ArrayLike, expected: ArrayLike) -> float:
    """The error against the spread along the last axis, which a constant offset cannot flatter."""
    actual, expected = (np.asarray(side).astype(np.float64) for side in (actual, expected))
    spread = expected - expected.mean(-1, keepdims=True)
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(spread))


def compare(backend: Backend, cases: Sequence[Case]) -> Comparison:
    rows = []
    for _, probe, expected, expected_audio in cases:
        *_, actual, audio = Case.of(backend, probe)
        same = actual.argmax(-1) == expected.argmax(-1)
        with np.errstate(all="ignore"):
            snr = -20 * np.log10(relative_error(audio, expected_audio))
            rows.append(Agreement(relative_error(actual, expected), float(same.mean()), float(snr)))
    return Comparison(cases, rows)


def require_agreement(backend: Backend, case: Case) -> None:
    """It is to catch a wrong path, not to grade a right one, so it is more lenient than `verify`."""
    limit = LIMITS[backend.precision]
    if failures := compare(backend, [case]).failures(Agreement(max(0.2, 3 * limit.error), 0, limit.snr / 2)):
        raise EngineError(
            f"{backend.name} on {backend.device} disagrees with plain float32: {'; '.join(failures)}. "
            "`omnivoice-rt verify` shows more, and a wider precision may mend it"
        )


def require_likely_codes(codes: NDArray[np.integer], case: Case, where: str) -> None:
    """`codes` is the case's target with every masked cell filled, which is all that a graph gives back."""
    scores = case.log_probabilities[..., :-1]
    masked = scores.shape[-1] == case.probe.codes.T
    chosen = np.take_along_axis(scores, np.clip(codes, 0, scores.shape[-1] - 1)[..., None], -1)[..., 0]
    # In standard deviations below the likeliest. A code that is taken at random lies about 3 below.
    if not (shortfall := ((scores.max(-1) - chosen) / scores.std(-1))[masked].mean()) < 1:
        raise EngineError(f"{where} chooses unlikely codes, {shortfall:.1f} deviations from the best")


def save_cases(cases: Iterable[Case], path: Path) -> None:
    tensors = {}
    for index, (stage, probe, *results) in enumerate(cases):
        parts = probe.job.text_ids, probe.job.voice_codes, probe.codes, *results
        for name, part in zip(_STORED, parts, strict=True):
            tensors[f"{index:02}.{stage}.{name}"] = np.ascontiguousarray(part)
    save_file(tensors, path)


def stored_cases(bundle: Bundle) -> list[Case]:
    """The float32 results that it was given at export."""
    with bundle.unchanged():
        tensors, cases = load_file(bundle.folder / PROBES), []
    for case in sorted({key.rpartition(".")[0] for key in tensors}):
        text, voice, codes, *results = (tensors[f"{case}.{name}"] for name in _STORED)
        job = Job(text.tolist(), voice, codes.shape[1], Options(guidance_scale=2.0), seed=0)
        cases.append(Case(case.partition(".")[2], Probe(job, codes), *results))
    return cases
