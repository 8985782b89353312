"""Speaks the rows with one setting, one at a time and against the clock."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import json
import logging
import platform
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from omnivoice_rt.evaluation.takes import Column, Setting, Take
from omnivoice_rt.runtime.errors import CheckpointError, InvalidRequest, OmniVoiceError
from omnivoice_rt.runtime.longform.batch import Batch, Task
from omnivoice_rt.runtime.longform.journal import Journal, digest, open_journal
from omnivoice_rt.runtime.longform.rows import BadRow, Row
from omnivoice_rt.runtime.speech import Speech
from omnivoice_rt.runtime.voices.voice import Voice

if TYPE_CHECKING:
    from omnivoice_rt.runtime.synthesizer import Synthesizer

logger = logging.getLogger(__name__)

TIMINGS_NAME = ".omnivoice-rt.timings"


def speak_column(
    tts: Synthesizer,
    setting: Setting,
    rows: Sequence[Row],
    output: Path,
    options: Mapping[str, Any],
    on_row: Callable[[BadRow | None], object],
    **batching: Any,
) -> Column:
    """A setting's options come before a row's, and a row's before `options`. `batching` goes to `Batch`."""
    folder = output / setting.folder_name
    setup = {**setting.loading, "random_weights": tts.checkpoint.is_random}
    setup |= {name: getattr(tts.engine, name) for name in ("device", "backend", "precision")}
    with open_journal(folder / TIMINGS_NAME) as timings:
        speak = functools.partial(_speak_timed, tts, timings)
        batch = Batch(tts, folder, options, speak=speak, setup=(setup, platform.node()), **batching)
        batch.run([_with_setting(row, setting, options.get("seed", 0)) for row in rows], on_row)
        failed = {bad.line: Take(failure=bad.problem) for bad in batch.failed}
        takes = [
            failed.get(row.line) or Take(folder / row.file_name, **json.loads(timings.get(row.id) or "{}"))
            for row in rows
        ]
    if batch.skipped:
        logger.info("%s: %d rows and their times are from an earlier run.", setting.name, batch.skipped)
    return Column(setting.name, takes, {**setup, "options": {**options, **setting.options}})


def _with_setting(row: Row, setting: Setting, seed: int) -> Row:
    """The seed depends on the id and on no setting: takes are paired, and repeated texts still differ."""
    seed = int(digest(seed, row.id)[:7], 16)
    return dataclasses.replace(row, options={"seed": seed, **row.options, **setting.options})


def _speak_timed(
    tts: Synthesizer, timings: Journal, tasks: Iterator[Task]
) -> Iterator[Speech | OmniVoiceError]:
    """A row's voice is cloned as it is drawn, and its file is saved after: both are off the clock."""
    is_warm = False
    for row, request in tasks:
        is_warm = is_warm or isinstance(next(tts.say_many([request], return_exceptions=True)), Speech)
        start = time.perf_counter()
        (result,) = tts.say_many([request], return_exceptions=True)
        seconds = time.perf_counter() - start
        if isinstance(result, Speech):
            generated = sum(segment.frames for segment in result.segments) / tts.checkpoint.codec.frame_rate
            timing = {"seed": result.seed, "seconds": seconds, "generated_seconds": generated}
            timings.put(row.id, json.dumps(timing).encode())
        yield result


@torch.inference_mode()
def save_prompts(tts: Synthesizer, paths: Mapping[Voice, Path]) -> None:
    """A saved voice keeps no recording, so its codes are decoded to stand for one."""
    try:
        codec = tts.checkpoint.higgs()
    except CheckpointError as error:
        remedy = "use a model that has it, or --speaker-model none"
        raise CheckpointError(
            f"similarity to a saved voice needs the whole codec ({error}); {remedy}"
        ) from error
    for voice, path in paths.items():
        with contextlib.suppress(InvalidRequest):  # Another codec's voice fails its own rows.
            tts.request(voice, {})
            audio = codec.decode(torch.tensor(voice.codes, dtype=torch.long)[None]).audio_values
            Speech(audio.flatten().numpy(), tts.sample_rate, 0, []).save(path)
