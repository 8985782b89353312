"""From a request's text to the segments that the model speaks, each with its length and its pause."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain

from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.runtime.options import Options
from omnivoice_rt.runtime.text.attributes import resolve_instruct
from omnivoice_rt.runtime.text.breaks import Faults, Pause
from omnivoice_rt.runtime.text.cleaning import is_speakable
from omnivoice_rt.runtime.text.duration import frames_to_fill, share_frames
from omnivoice_rt.runtime.text.growing import GrowingCutter
from omnivoice_rt.runtime.text.length import DEFAULT_PACE, Pace, Ruler, weigh
from omnivoice_rt.runtime.text.markup.reader import MarkupReader
from omnivoice_rt.runtime.text.phrases import End, Phrase, PhraseReader
from omnivoice_rt.runtime.text.whole import WholeCutter
from omnivoice_rt.runtime.text.wording import Wording
from omnivoice_rt.runtime.text.words import Original, WrittenWord

__all__ = [
    "MAX_TEXT_CHARACTERS",
    "NothingToSay",
    "Pace",
    "PlannedSegment",
    "StreamPlanner",
    "TextTooLong",
    "plan_text",
    "warm_up",
]

MAX_TEXT_CHARACTERS = 20_000_000
_MOST_STRETCH = 10  # past it, a duration would cut long text into syllables, or overfill its prompts


class TextTooLong(InvalidRequest):
    def __init__(self, limit: int) -> None:
        super().__init__("text", f"is longer than {limit:,} characters, once spelled out")
        self.limit = limit
        self.args = (limit,)


class NothingToSay(InvalidRequest):
    def __init__(self) -> None:
        super().__init__("text", "has nothing to say: it needs a letter or a digit")
        self.args = ()


@dataclass(frozen=True)
class PlannedSegment:
    text: str
    frames: int
    pause_before: float = 0.0
    """Seconds of exact silence; 0 is an ordinary join."""
    pause_after: float = 0.0
    """Only the last segment has one, from a trailing <break>."""
    _original: Original | None = field(default=None, repr=False, compare=False)
    _position: int = field(default=0, repr=False, compare=False)

    def words(self) -> list[WrittenWord]:
        """The caller's words that `text` is the reading of."""
        return self._original.words(self._position, len(self.text)) if self._original else []


def plan_text(
    text: str,
    options: Options,
    pace: Pace | None = None,
    *,
    frame_rate: float = 25.0,
    streaming: bool = False,
    max_frames: int | None = None,
    default_language: str | None = None,
    max_characters: int = MAX_TEXT_CHARACTERS,
) -> list[PlannedSegment]:
    """The segments of a whole text. With `streaming` they are those that a `StreamPlanner` gives.

    Numbers are read in `default_language` if the options name none. Work stops with `TextTooLong` as soon as
    the text passes `max_characters`, as written or as spoken.
    """
    ruler = _ruler(options, pace, frame_rate, max_frames)
    faults = Faults(mends=False)
    reader = _reader(options, pace, default_language, faults)
    # Kept only if they are cut twice: going over a book's worth, the garbage collector stops every thread.
    phrases: Iterable[Phrase] = _read(text, reader, max_characters)

    def cut(ruler: Ruler, streaming: bool) -> list[PlannedSegment]:
        cutter = GrowingCutter(ruler, has_voice=pace is not None) if streaming else WholeCutter(ruler)
        assembler = _Assembler(cutter, ruler, options.paragraph_pause, faults, reader.original)
        if not (segments := assembler.add(phrases) + assembler.finish()):
            raise NothingToSay
        if assembler.pause.breaks:
            segments[-1] = replace(segments[-1], pause_after=assembler.pause.breaks)
        return segments

    if options.duration is None:
        return cut(ruler, streaming)

    phrases = list(phrases)
    uncut = cut(replace(ruler, speed=1.0, max_frames=2**62), streaming=False)
    pauses = sum(segment.pause_before + segment.pause_after for segment in uncut)
    total = frames_to_fill(options.duration, pauses, frame_rate)
    speed = sum(weigh(segment.text) for segment in uncut) / ruler.weight_per_frame / total
    natural = sum(segment.frames for segment in uncut)
    if max(total, natural) > ruler.max_frames and not 1 / _MOST_STRETCH <= total / natural <= _MOST_STRETCH:
        raise InvalidRequest(
            "duration", f"is too far from the {natural / frame_rate:.1f} s that this text takes"
        )
    ruler, streaming = replace(ruler, speed=speed), streaming and speed >= 1 / _MOST_STRETCH
    # Rounding and dropped scraps can leave too few segments to hold the total. Slower speech is cut finer.
    while len(segments := cut(ruler, streaming)) * ruler.max_frames < total and ruler.speed > speed / 4:
        ruler = replace(ruler, speed=ruler.speed * 0.8)
    shares = share_frames(total, [ruler.estimate(segment.text) for segment in segments], ruler.max_frames)
    return [replace(segment, frames=share) for segment, share in zip(segments, shares, strict=True)]


def warm_up() -> None:
    """Load the libraries that the first texts with sentences, links and numbers would wait for."""
    plan_text("Hello there. This is [the first](a.html) of 12 texts that we have to read.", Options())


class StreamPlanner:
    """Plans text that arrives in pieces, and refuses none. Only the text and the flushes matter."""

    def __init__(
        self,
        options: Options,
        pace: Pace | None = None,
        *,
        frame_rate: float = 25.0,
        max_frames: int | None = None,
        default_language: str | None = None,
        offset: int = 0,
    ) -> None:
        """`offset` is that of its first character, if the caller's text began earlier."""
        if options.duration is not None:
            raise InvalidRequest("duration", "cannot be set for text that arrives in pieces")
        ruler = _ruler(options, pace, frame_rate, max_frames)
        faults = Faults(mends=True)
        self._reader = _reader(options, pace, default_language, faults, offset)
        self._cutter = GrowingCutter(ruler, has_voice=pace is not None)
        self._assembler = _Assembler(
            self._cutter, ruler, options.paragraph_pause, faults, self._reader.original
        )
        self.unread = False
        """Whether the last `feed` stopped early. The next one, even of "", or a flush goes on from there."""

    def feed(self, piece: str, max_characters: int | None = None) -> list[PlannedSegment]:
        """The segments that `piece` completes, or those of about its first `max_characters` as spoken."""
        segments, spoken = [], 0
        for phrase in self._reader.feed(_checked(piece)):
            segments += self._assembler.add([phrase])
            spoken += len(phrase.text) + 1
            if max_characters is not None and spoken >= max_characters:
                self.unread = True
                return segments
        self.unread = False
        return segments

    def flush(self, *, idle: bool = False, keep_number: bool = True) -> list[PlannedSegment]:
        """Everything held; the next segment is short again.

        An `idle` flush keeps back a half-written tag and, if `keep_number`, a number that may be unfinished.
        """
        phrases = self._reader.flush(idle=idle, keep_number=keep_number)
        segments = self._assembler.add(phrases) + self._assembler.finish()
        self._cutter.restart()
        self.unread = False
        return segments

    @property
    def pending(self) -> bool:
        """Whether an idle flush would give a segment."""
        return is_speakable(self._cutter.held) or self._reader.pending

    @property
    def holds_number(self) -> bool:
        """Whether the text ends in a number that an idle flush keeps back."""
        return self._reader.holds_number

    @property
    def trailing_pause(self) -> float:
        """Seconds of <break> since the last segment. The next segment takes them; at the end, none does."""
        return self._assembler.pause.breaks or 0.0


class _Assembler:
    """Passes phrases to a cutter, and gives what comes out its frames and pauses. Scraps are dropped."""

    def __init__(
        self,
        cutter: WholeCutter | GrowingCutter,
        ruler: Ruler,
        paragraph_pause: float,
        faults: Faults,
        original: Original,
    ) -> None:
        self._cutter = cutter
        self._ruler = ruler
        self._paragraph_pause = paragraph_pause
        self._original = original
        self._position = 0  # in the spoken text, all of which a cutter gives back
        self._has_spoken = False
        self.pause = Pause(faults)

    def add(self, phrases: Iterable[Phrase]) -> list[PlannedSegment]:
        segments = []
        for phrase in phrases:
            segments += self._planned(self._cutter.add(phrase))
            if phrase.end >= End.PARAGRAPH:
                segments += self.finish()
            if phrase.end == End.BREAK:
                self.pause.add_break(phrase.break_seconds)
            elif phrase.end == End.PARAGRAPH and self._has_spoken:
                self.pause.paragraph = self._paragraph_pause
        return segments

    def finish(self) -> list[PlannedSegment]:
        return self._planned(self._cutter.finish())

    def _planned(self, texts: list[str]) -> list[PlannedSegment]:
        segments = []
        for cut in texts:
            self._position += len(cut)
            if is_speakable(text := cut.strip()):
                frames, position = self._ruler.frames(text), self._position - len(cut.lstrip())
                segments.append(
                    PlannedSegment(text, frames, self.pause.take(), 0.0, self._original, position)
                )
                self._has_spoken = True
        return segments


def _ruler(options: Options, pace: Pace | None, frame_rate: float, max_frames: int | None) -> Ruler:
    if options.instruct:
        resolve_instruct(options.instruct, "")  # fails the request now, not at its first prompt
    limit = int(options.audio_chunk_threshold * frame_rate)
    return Ruler(
        weight_per_frame=(pace or DEFAULT_PACE).weight_per_frame,
        speed=options.speed,
        frame_rate=frame_rate,
        max_frames=limit if max_frames is None else max(1, min(limit, max_frames)),
        aim_seconds=options.audio_chunk_duration,
    )


def _reader(
    options: Options, pace: Pace | None, default_language: str | None, faults: Faults, offset: int = 0
) -> PhraseReader:
    wording = Wording(options, default_language, pace.transcript if pace else "")
    return PhraseReader(MarkupReader(wording, faults), wording, offset)


def _read(text: str, reader: PhraseReader, max_characters: int) -> Iterator[Phrase]:
    if len(_checked(text)) > max_characters:
        raise TextTooLong(max_characters)
    spoken = 0
    for phrase in chain(reader.feed(text), reader.flush()):
        if (spoken := spoken + len(phrase.text)) > max_characters:
            raise TextTooLong(max_characters)
        yield phrase


def _checked(text: object) -> str:
    if not isinstance(text, str):
        raise InvalidRequest("text", f"must be str, not {type(text).__name__}")
    return text
