"""Speak a text into an audio file.

The text is the argument, a file (-f), or standard input. Subtitles are dubbed, each cue at its time. A file's
finished segments are kept in OUTPUT.journal, so that after a crash or an edit the same command renders only
what is missing or changed.
"""

from __future__ import annotations

import argparse
import itertools
import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omnivoice_rt.cli import flags, inputs, remote, speaker
from omnivoice_rt.cli.printing import print_text
from omnivoice_rt.runtime.atomic import followed
from omnivoice_rt.runtime.audio.formats import FORMATS, format_of
from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.runtime.longform.subtitles import is_vtt

if TYPE_CHECKING:
    from omnivoice_rt.runtime.longform.output import Output
    from omnivoice_rt.runtime.longform.subtitles import Cue

logger = logging.getLogger(__name__)

WROTE = "Wrote %s: %.1f s, seed %d."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = parser.add_mutually_exclusive_group()
    text.add_argument("text", nargs="?", metavar="TEXT", help="what to say")
    text.add_argument("-f", "--file", type=Path, help="a text of any length, or subtitles to dub")
    add = parser.add_argument
    help = ".wav, .flac, .mp3, .m4a, .opus, ...; - is standard output"
    add("-o", "--output", type=Path, metavar="FILE", help=help)
    add("--format", choices=tuple(FORMATS), help="in place of the suffix's (default for -o -: wav)")
    add("--dry-run", action="store_true", help="only print what will be said, and for how long; needs no -o")
    parser.set_defaults(wrong_usage=parser.error)
    inputs.add_encoding_flag(parser)
    flags.add_sample_rate_flag(parser)
    add("--subtitles", type=Path, metavar="FILE", help="also write an .srt or .vtt file")
    add("--no-journal", action="store_true", help="neither read nor write OUTPUT.journal")
    who = parser.add_mutually_exclusive_group()
    speaker.add_voice_flag(who)
    speaker.add_cloning_flags(parser, who)
    flags.add_voices_flag(parser)
    flags.add_option_flags(parser)
    flags.add_model_flags(parser)
    remote.add_server_flags(parser)


def read_text(args: argparse.Namespace) -> str:
    from omnivoice_rt.runtime.text.files import decode_text

    if args.text not in (None, "-"):
        return args.text
    if args.file not in (None, Path("-")):
        return decode_text(args.file.read_bytes(), str(args.file), args.encoding)
    if sys.stdin.isatty() and not (args.text or args.file):
        raise InvalidRequest("text", "give it as an argument, with -f FILE, or on standard input")
    return decode_text(sys.stdin.buffer.read(), "standard input", args.encoding)


def checked_output(args: argparse.Namespace) -> Output:
    from omnivoice_rt.runtime.longform.output import Output

    if args.output is None:
        args.wrong_usage("the following arguments are required: -o/--output")
    path = None if args.output == Path("-") else args.output
    if path is None and sys.stdout.isatty():
        raise InvalidRequest("output", "standard output is a terminal; pipe the audio, or name a file")
    if args.subtitles:
        is_vtt(args.subtitles)
    read = {followed(path) for path in (args.file, args.audio) if path}
    for output in filter(None, (path, args.subtitles)):
        if followed(output) in read:
            raise InvalidRequest("output", f"{output} is also an input, and would be overwritten")
    return Output(path, args.format or (format_of(path) if path else "wav"), args.sample_rate, args.subtitles)


def dry_run(args: argparse.Namespace, text: str | list[Cue], options: dict[str, Any]) -> None:
    from omnivoice_rt.runtime.longform.preview import preview, voice_with_pace

    voice, recording = speaker.saved_voice(args), speaker.read_audio_flag(args)
    if recording and args.transcript:
        voice = voice_with_pace(recording, args.transcript, preprocess_prompt=args.preprocess_prompt)
    elif recording:
        logger.warning("With no --transcript the voice's pace is unknown, so these times are at a usual one.")
    print_text("\n".join(preview(text, voice, options)))


def say_on_server(args: argparse.Namespace, text: str, output: Output, options: dict[str, Any]) -> None:
    from omnivoice_rt.server.client import Client

    who = {name: getattr(args, name) for name in ("voice", "audio", "transcript", "preprocess_prompt")}
    with Client(**remote.connection(args)) as client:
        first = next(replies := client.stream(text, live=False, format="f32", **who, **options))
        pieces = ((reply.samples, reply.segments) for reply in itertools.chain([first], replies))
        logger.info(WROTE, output, output.write(pieces, first.sample_rate), first.seed)


def say_here(
    args: argparse.Namespace, text: str | list[Cue], output: Output, options: dict[str, Any]
) -> None:
    from omnivoice_rt.runtime.longform.book import write_book

    voice, recording = speaker.saved_voice(args), speaker.read_audio_flag(args)
    with flags.open_synthesizer(args) as tts:
        voice = speaker.clone_with(tts.clone, recording, args) if recording else voice
        resumable = args.file is not None and not args.no_journal
        report = write_book(tts, text, output, options, voice=voice, resumable=resumable)
    logger.info(WROTE, output, report.seconds, report.seed)
    if report.journal:
        logger.info(
            "Reused %d segments from %s, which speeds up the next edit.", report.reused, report.journal
        )


def run(args: argparse.Namespace) -> None:
    from omnivoice_rt.runtime.longform.cues import read_cues

    output = None if args.dry_run else checked_output(args)
    options, written = flags.given_options(args), read_text(args)
    text = read_cues(written, args.file) or written
    if args.server and not (output and isinstance(text, str)):
        job = "dubbing" if output else "--dry-run"
        raise InvalidRequest("--server", f"does not go with {job}, which needs the voice's pace here")
    if output is None:
        dry_run(args, text, options)
    elif args.server:
        say_on_server(args, written, output, options)
    else:
        say_here(args, text, output, options)
