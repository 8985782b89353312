"""Speaks a text of any length into a file, and with a journal never renders a segment twice."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from omnivoice_rt.runtime.atomic import remove_drafts
from omnivoice_rt.runtime.longform.book_cache import BookCache
from omnivoice_rt.runtime.longform.journal import open_journal
from omnivoice_rt.runtime.longform.output import Output, Piece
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
    text: str,
    output: Output,
    options: Mapping[str, Any],
    *,
    voice: Voice | None = None,
    resumable: bool = True,
) -> BookReport:
    """Write what `tts.say` would give, holding only a few segments' audio at a time."""
    request = tts.request(voice, options)
    segments = request.plan(text, live=False)
    journal = Path(f"{output.path}.journal") if resumable and len(segments) > 1 else None
    cache = None
    with open_journal(journal) if journal else nullcontext() as entries:
        if entries:
            cache = BookCache(entries, tts.fingerprint, segments)
            request.seed = cache.seed(request.seed, given=request.options.seed is not None)
            remove_drafts(filter(None, (output.path, output.subtitles)))
        with tts.render(request, segments, live=False, cache=cache) as chunks:
            seconds = output.write(_with_progress(chunks, segments, tts), tts.sample_rate)
        if cache:
            cache.trim()
    return BookReport(seconds, request.seed, journal, cache.reused if cache else 0)


def _with_progress(
    chunks: Iterable[Chunk], plan: Sequence[PlannedSegment], tts: Synthesizer
) -> Iterator[Piece]:
    frames, scale = sum(segment.frames for segment in plan), 1 / tts.checkpoint.codec.frame_rate
    with tqdm(total=frames, unit_scale=scale, bar_format=PROGRESS_BAR, disable=None, leave=False) as bar:
        for chunk in chunks:
            yield chunk.audio, [chunk]
            bar.update(chunk.frames)
