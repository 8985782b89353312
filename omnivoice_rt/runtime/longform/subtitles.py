"""Writes SRT and WebVTT."""

from __future__ import annotations

import html
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from omnivoice_rt.runtime.atomic import atomic_file
from omnivoice_rt.runtime.errors import InvalidRequest


class Cue(NamedTuple):
    text: str
    start: float
    end: float


def is_vtt(path: Path) -> bool:
    if path.suffix.lower() not in (".srt", ".vtt"):
        raise InvalidRequest("subtitles", f"{path.name!r} must end in .srt or .vtt")
    return path.suffix.lower() == ".vtt"


@contextmanager
def subtitle_file(path: Path) -> Iterator[Callable[[Cue], None]]:
    """A function that adds a cue. The file appears when the block succeeds."""
    vtt, numbers = is_vtt(path), itertools.count(1)

    def add(cue: Cue) -> None:
        times = f"{timestamp(cue.start, vtt)} --> {timestamp(cue.end, vtt)}"
        # SRT has no escapes. Look-alikes keep the text from being read as a tag or as a cue's times.
        text = html.escape(cue.text, quote=False) if vtt else cue.text.translate(_SRT_BRACKETS)
        file.write(f"{next(numbers)}\n{times}\n{text}\n\n".encode())

    with atomic_file(path) as file:
        file.write(b"WEBVTT\n\n" if vtt else b"")
        yield add


_SRT_BRACKETS = str.maketrans("<>", "＜＞")


def timestamp(seconds: float, vtt: bool = True) -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{'.' if vtt else ','}{milliseconds:03}"
