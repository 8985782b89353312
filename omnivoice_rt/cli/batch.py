"""Speak each row of a JSONL list into DIR/ID.wav.

A row has id and text, and may have voice, ref_audio, ref_text, language_id, or any option, such as speed.
Flags serve the rows that do not set them. Run again, it does only what is missing or has changed.
"""

from __future__ import annotations

import argparse
import logging
from pathlib import Path

from omnivoice_rt.cli import flags, inputs, speaker

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("list", type=Path, metavar="FILE", help="one JSON object a line")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="where the files go")
    inputs.add_list_flags(parser)
    flags.add_sample_rate_flag(parser)
    speaker.add_voice_flag(parser)
    speaker.add_cloning_flags(parser)
    flags.add_voices_flag(parser)
    flags.add_option_flags(parser)
    flags.add_model_flags(parser)


def run(args: argparse.Namespace) -> int:
    from tqdm.contrib.logging import tqdm_logging_redirect

    from omnivoice_rt.runtime.longform.batch import Batch
    from omnivoice_rt.runtime.longform.rows import BadRow

    def on_row(bad: BadRow | None) -> None:
        if bad:
            logger.error("%s:%d: %s", args.list, bad.line, bad.problem)
        bar.update()

    options, rows, voice = flags.given_options(args), inputs.read_list(args), speaker.saved_voice(args)
    with flags.open_synthesizer(args) as tts:
        tts.request(voice, options)  # A wrong flag is one error, not one for each row.
        cloning = speaker.cloning_options(args)
        batch = Batch(
            tts,
            args.output,
            options,
            voice=voice,
            cloning=cloning,
            sample_rate=args.sample_rate,
            overwrite=args.overwrite,
        )
        with tqdm_logging_redirect(total=len(rows), unit="row", disable=None, leave=False) as bar:
            batch.run(rows, on_row)
    logger.info("%d written, %d already done, %d failed.", batch.written, batch.skipped, len(batch.failed))
    return 1 if batch.failed else 0
