"""The flags that choose who speaks."""

from __future__ import annotations

import argparse
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.runtime.voices.transcription import DEFAULT_ASR_MODEL

if TYPE_CHECKING:
    from omnivoice_rt.runtime.voices.voice import Voice

logger = logging.getLogger(__name__)


def add_cloning_flags(parser: argparse.ArgumentParser, source: Any = None) -> None:
    """`--audio` joins `source`, the group of ways to name a voice. With no group it is left out."""
    add = parser.add_argument_group("cloning").add_argument
    if source is not None:
        source.add_argument(
            "--audio", type=Path, metavar="FILE", help="a recording to clone; 3 to 10 s is best"
        )
        add("--transcript", metavar="TEXT", help="the words in the recording; without it Whisper writes them")
    add("--asr-model", default=DEFAULT_ASR_MODEL, metavar="MODEL", help="the Whisper (default: %(default)s)")
    help = "shorten a recording's silences and end its transcript with a stop"
    add("--preprocess-prompt", action=argparse.BooleanOptionalAction, default=True, help=help)


def cloning_options(args: argparse.Namespace) -> dict[str, Any]:
    return {"preprocess_prompt": args.preprocess_prompt, "asr_model": args.asr_model}


def read_audio_flag(args: argparse.Namespace) -> Any:
    """The samples of `--audio`, read before the model loads so that a wrong file fails at once."""
    from omnivoice_rt.runtime.audio.recording import read_recording

    if args.audio is None and args.transcript is not None:
        raise InvalidRequest("transcript", "it needs the recording too, as --audio FILE")
    return args.audio and read_recording(args.audio)


def clone_with(clone: Callable[..., Voice], recording: Any, args: argparse.Namespace) -> Voice:
    voice = clone(recording, args.transcript, **cloning_options(args))
    if args.transcript is None:
        logger.info("Heard: %s\nIf that is not exactly what was said, give --transcript.", voice.transcript)
    return voice


def add_voice_flag(group: Any) -> None:
    group.add_argument("--voice", metavar="NAME", help="a saved voice's name, or a voice file")


def saved_voice(args: argparse.Namespace) -> Voice | None:
    from omnivoice_rt.runtime.voices.store import VoiceStore

    if args.voice is None:
        return None
    file = Path(args.voice) if os.path.isfile(args.voice) else None  # noqa: PTH113
    return VoiceStore(args.voices).find(args.voice, file)
