"""Compare a deployment with float32 PyTorch on the same grids, and then speak a sentence with it.

The exit status is 1 if it is further off than its precision explains.
"""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from omnivoice_rt.cli import flags
from omnivoice_rt.runtime.errors import InvalidRequest

if TYPE_CHECKING:
    from omnivoice_rt.runtime.backends.check import Agreement, Case
    from omnivoice_rt.runtime.checkpoints.checkpoint import Checkpoint

_SENTENCE = "It costs $12."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    help = (
        "the checkpoint to compare with, and to merge --lora into (default: the model, or a bundle's probes)"
    )
    parser.add_argument("--against", metavar="MODEL", help=help)
    flags.add_model_flags(parser)


def run(args: argparse.Namespace) -> int:
    from omnivoice_rt.runtime.backends.check import LIMITS, compare
    from omnivoice_rt.runtime.backends.choosing import choose_backend, describe, limits_for
    from omnivoice_rt.runtime.checkpoints.opening import open_checkpoint

    checkpoint = open_checkpoint(args.model, None if args.against else args.lora)
    backend = choose_backend(checkpoint, args.device, args.backend, args.precision, args.max_memory)
    limits = limits_for(backend, args.max_memory)
    cases = _expected(checkpoint, open_checkpoint(args.against, args.lora) if args.against else checkpoint)
    with backend.open(limits, checked=False):
        comparison = compare(backend, cases)

    print(f"{checkpoint.name}: {describe(backend)}\n")
    print(f"{'frames':>7}  {'pass':6}  {'log-prob error':>14}  {'argmax':>7}  {'decoder SNR':>11}")
    for case, row in zip(cases, comparison.rows, strict=True):
        _print_row(str(case.probe.job.frames), case.stage, row)
    _print_row("overall", "", comparison.overall)
    _print_row("limit", "", limit := LIMITS[backend.precision])
    failures = comparison.failures(limit) or _speak(args)
    print(f"\nFAILED: {'; '.join(failures)}" if failures else "\nPassed.")
    return 1 if failures else 0


def _speak(args: argparse.Namespace) -> list[str]:
    """As `say` would, which takes libraries that the grids do not. A fault in one is raised."""
    settings = argparse.Namespace(**vars(args) | {"lora": None if args.against else args.lora})
    with flags.open_synthesizer(settings) as tts:
        speech = tts.say(_SENTENCE, language="en", seed=0, num_step=8)
    print(f"\nSpoke {speech.segments[0].text!r}: {speech.duration:.1f} s, {len(speech.encode()):,} bytes.")
    return [] if speech.audio.any() else ["the sentence came out silent"]


def _expected(checkpoint: Checkpoint, reference: Checkpoint) -> list[Case]:
    from omnivoice_rt.runtime.backends.check import stored_cases
    from omnivoice_rt.runtime.checkpoints.bundle import Bundle

    if (reference.backbone, reference.codec) != (checkpoint.backbone, checkpoint.codec):
        raise InvalidRequest("against", f"{reference.name} has other sizes than {checkpoint.name}")
    if isinstance(reference, Bundle):
        return stored_cases(reference)
    from omnivoice_rt.runtime.backends.pytorch.exact import exact_cases

    return exact_cases(reference)


def _print_row(frames: str, stage: str, row: Agreement) -> None:
    print(f"{frames:>7}  {stage:6}  {row.error:14.1e}  {row.argmax:7.1%}  {row.snr:8.1f} dB")
