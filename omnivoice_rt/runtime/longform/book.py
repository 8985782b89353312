"""Speaks a text of any length into a file, and with a journal never renders a segment twice."""

from __future__ import annotations

import dataclasses
import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from tqdm import tqdm

from omnivoice_rt.runtime.atomic import remove_drafts
from omnivoice_rt.runtime.engine.job import Job, Rendered
from omnivoice_rt.runtime.longform.journal import Journal, digest, open_journal
from omnivoice_rt.runtime.longform.output import Output, Piece
from omnivoice_rt.runtime.options import OPTIONS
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


class BookCache:
    """The segments of earlier runs, and the two choices that they all depend on: the seed and the sample."""

    def __init__(self, journal: Journal, fingerprint: str, segments: Sequence[PlannedSegment]) -> None:
        self._journal, self._fingerprint = journal, fingerprint
        self._used = {"seed", "sample", "texts"}
        self.reused = 0
        texts = {digest(segment.text)[:16] for segment in segments}
        # A text that shares nothing with the last one is another book, perhaps in another language.
        self._same_book = not texts.isdisjoint(json.loads(journal.get("texts") or "[]"))
        journal.put("texts", json.dumps(sorted(texts)).encode())

    def seed(self, seed: int, *, given: bool) -> int:
        return self._settled("seed", seed, insist=given)

    def sample(self, chosen: tuple[str, int]) -> tuple[str, int]:
        text, frames = self._settled("sample", chosen)
        return text, frames

    def rendered(self, job: Job) -> Rendered | None:
        key = self._key(job)
        if (saved := self._journal.get(key)) is None:
            return None
        self._used.add(key)
        self.reused += 1
        return Rendered(**np.load(io.BytesIO(saved)))

    def keep(self, job: Job, rendered: Rendered) -> None:
        if (key := self._key(job)) not in self._used:
            saved = io.BytesIO()
            np.savez(saved, codes=rendered.codes, audio=rendered.audio)
            self._journal.put(key, saved.getvalue())
            self._used.add(key)

    def drop_unused(self) -> None:
        self._journal.keep_only(self._used)

    def _settled(self, key: str, fresh: Any, *, insist: bool = False) -> Any:
        if self._same_book and not insist and (saved := self._journal.get(key)):
            return json.loads(saved)
        self._journal.put(key, json.dumps(fresh).encode())
        return fresh

    def _key(self, job: Job) -> str:
        sampling = {
            name: value
            for name, value in vars(job.options).items()
            if (spec := OPTIONS[name]).in_engine and not (spec.late and value == spec.default)
        }
        voice = None if job.voice_codes is None else job.voice_codes.tolist()
        return digest(self._fingerprint, list(job.text_ids), voice, job.frames, job.seed, sampling)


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
            for path in filter(None, (output.path, output.subtitles)):
                remove_drafts(path.parent, [path.name])
        with tts.render(request, segments, live=False, cache=cache) as chunks:
            seconds = output.write(_with_progress(chunks, segments, tts), tts.sample_rate)
        if cache:
            cache.drop_unused()
    return BookReport(seconds, request.seed, journal, cache.reused if cache else 0)


def _with_progress(
    chunks: Iterable[Chunk], plan: Sequence[PlannedSegment], tts: Synthesizer
) -> Iterator[Piece]:
    frames, scale = sum(segment.frames for segment in plan), 1 / tts.checkpoint.codec.frame_rate
    with tqdm(total=frames, unit_scale=scale, bar_format=PROGRESS_BAR, disable=None, leave=False) as bar:
        for chunk in chunks:
            yield chunk.audio, [chunk]
            bar.update(chunk.frames)
