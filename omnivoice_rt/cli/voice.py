"""Add, list and remove saved voices."""

from __future__ import annotations

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from omnivoice_rt.cli import flags, speaker
from omnivoice_rt.cli.printing import print_text
from omnivoice_rt.runtime.errors import InvalidRequest

if TYPE_CHECKING:
    from omnivoice_rt.runtime.voices.store import VoiceStore
    from omnivoice_rt.runtime.voices.voice import Voice

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    adding = actions.add_parser("add", help="clone, design or import a voice")
    listing = actions.add_parser("list", help="show each voice's name and what it says")
    removing = actions.add_parser("remove", help="delete a voice")
    for action, act in ((adding, add), (listing, show), (removing, remove)):
        action.set_defaults(act=act)
        flags.add_voices_flag(action)
    for action in (adding, removing):
        action.add_argument("name", metavar="NAME")

    source = adding.add_mutually_exclusive_group(required=True)
    source.add_argument("--instruct", metavar="TEXT", help="design it from attributes: 'female, low pitch'")
    source.add_argument("--file", type=Path, help="import a voice file, or the reference's .pt")
    speaker.add_cloning_flags(adding, source)
    adding.add_argument("--text", help="what a designed voice says, in 3 to 10 s")
    adding.add_argument("--replace", action="store_true", help="take the place of a voice with this name")
    flags.add_option_flags(adding, "language", "seed", "speed", "num_step")
    flags.add_model_flags(adding)


def run(args: argparse.Namespace) -> None:
    from omnivoice_rt.runtime.voices.store import VoiceStore

    args.act(VoiceStore(args.voices), args)


def add(store: VoiceStore, args: argparse.Namespace) -> None:
    from omnivoice_rt.runtime.voices.store import checked_name

    if checked_name(args.name) in store and not args.replace:
        raise InvalidRequest("name", f"there is already a voice called {args.name!r}; --replace replaces it")
    store.add(args.name, _make_voice(args), replace=args.replace)
    logger.info("Added %s to %s.", args.name, store.folder)


def _make_voice(args: argparse.Namespace) -> Voice:
    from omnivoice_rt.runtime.voices.voice import Voice

    if args.text is not None and args.instruct is None:
        raise InvalidRequest("text", "is for a designed voice; a recording's words are its --transcript")
    if recording := speaker.read_audio_flag(args):
        from omnivoice_rt.runtime.checkpoints.opening import open_checkpoint
        from omnivoice_rt.runtime.voices.cloning import Cloner

        return speaker.clone_with(Cloner(open_checkpoint(args.model), args.device).clone, recording, args)
    if args.file:
        return Voice.load(args.file)
    options = flags.given_options(args)
    with flags.open_synthesizer(args) as tts:
        return tts.design(text=args.text, **options)


def show(store: VoiceStore, args: argparse.Namespace) -> None:
    from omnivoice_rt.runtime.text.cleaning import clean_transcript

    voices = store.items()
    width = max((len(name) for name, _ in voices), default=0)
    for name, voice in voices:
        described = f"({voice.instruct}) {voice.transcript}" if voice.instruct else voice.transcript
        print_text(f"{name:{width}}  {clean_transcript(described)}")
    if not voices:
        logger.info("There are no voices in %s.", store.folder)


def remove(store: VoiceStore, args: argparse.Namespace) -> None:
    store.remove(args.name)
