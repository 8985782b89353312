"""Speaks a text of any length into a file, and with a journal never renders a segment twice."""

from __future__ import annotations

import dataclasses
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm.contrib.logging import tqdm_logging_redirect

from omnivoice_rt.runtime.atomic import remove_drafts
from omnivoice_rt.runtime.longform.book_cache import BookCache
from omnivoice_rt.runtime.longform.dubbing import Dub
from omnivoice_rt.runtime.longform.journal import open_journal
from omnivoice_rt.runtime.longform.output import Output
from omnivoice_rt.runtime.longform.subtitles import Cue
from omnivoice_rt.runtime.speech import Chunk
from omnivoice_rt.runtime.text.plan import PlannedSegment
from omnivoice_rt.runtime.voices.voice import Voice

if TYPE_CHECKING:
    from omnivoice_rt.runtime.synthesizer import Synthesizer

PROGRESS_BAR = "{percentage:3.0f}%|{bar}| {n:.0f}/{total:.0f} s of speech [{elapsed}<{remaining}]"


@dataclasses.dataclass(frozen=True)
class BookReport:
    seconds: float
    seed: int
    journal: Path | None
    reused: int
    """Segments that came from the journal."""


def write_book(
    tts: Synthesizer,
    text: str | Sequence[Cue],
    output: Output,
    options: Mapping[str, Any],
    *,
    voice: Voice | None = None,
    resumable: bool = True,
) -> BookReport:
    """Write what `tts.say` would give, or dub cues, holding only a few segments' audio at a time."""
    request = tts.request(voice, options)
    frame_rate, dub = tts.checkpoint.codec.frame_rate, None
    if isinstance(text, str):
        segments = request.plan(text, live=False)
    else:
        segments = (dub := Dub(text, request, frame_rate)).segments
    journal = Path(f"{output.path}.journal") if resumable and output.path and len(segments) > 1 else None
    cache = None
    with open_journal(journal) if journal else nullcontext() as entries:
        if entries:
            cache = BookCache(entries, tts.fingerprint, segments)
            request.seed = cache.seed(request.seed, given=request.options.seed is not None)
            remove_drafts(filter(None, (output.path, output.subtitles)))
        with (
            tts.render(request, segments, live=False, cache=cache) as stream,
            closing(_with_progress(stream, segments, frame_rate)) as chunks,
        ):
            pieces = dub.arrange(chunks, tts.sample_rate) if dub else ((one.audio, [one]) for one in chunks)
            seconds = output.write(pieces, tts.sample_rate)
        if cache:
            cache.trim()
    return BookReport(seconds, request.seed, journal, cache.reused if cache else 0)


def _with_progress(
    chunks: Iterable[Chunk], plan: Sequence[PlannedSegment], frame_rate: float
) -> Generator[Chunk, None, None]:
    frames, scale = sum(segment.frames for segment in plan), 1 / frame_rate
    with tqdm_logging_redirect(
        total=frames, unit_scale=scale, bar_format=PROGRESS_BAR, disable=None, leave=False
    ) as bar:
        for chunk in chunks:
            yield chunk
            bar.update(chunk.frames)
