"""Reads subtitles as cues: what is to be said, and when."""

from __future__ import annotations

import html
import re
from pathlib import Path

from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.runtime.longform.subtitles import Cue

SUFFIXES = (".srt", ".vtt", ".ass", ".ssa")
LATEST_SECONDS = 86_400

_TIMES = re.compile(r"\s*-?\d+:[\d:,. ]{0,20}[-–—]+ ?>|.{0,20}--> *\d+:\d")
_NOT_A_CUE = re.compile(r"(WEBVTT|NOTE|STYLE|REGION)(\s|$)")
_WORD_TIME = re.compile(r"<[\d:]{5,12}\.\d{3}>")
_STYLING = re.compile(r"<rt>[^<]*|</?(?:[bcisuv]|font|lang|ruby|rt)(?:[.\s][^<>]*)?>|[♪♫]", re.IGNORECASE)
_SPEAKERS_DASH = re.compile(r"^[-–—](?!\d)\s*")


def read_cues(text: str, file: Path | None = None) -> list[Cue] | None:
    """The cues in order of time. None if neither its start nor its `file`'s name marks it as subtitles."""
    start = [line for line in text[:1000].splitlines() if line.strip()][:2] or [""]
    format = (
        "vtt" if start[0].lstrip().startswith("WEBVTT") else "ass" if "[Script Info]" in start[0] else None
    )
    if not format and (any(map(_TIMES.match, start)) or (file and file.suffix.lower() in SUFFIXES)):
        format = "vtt" if file and file.suffix.lower() == ".vtt" else "srt"
    if not format:
        return None

    import pysubs2

    source = str(file or "the subtitles")
    lines = re.split(r"\r*\n|\r", _WORD_TIME.sub("", text.replace("\ufeff", "")))
    plain = "\n".join(lines if format == "ass" else _numbered(lines, format, source))
    try:
        events = pysubs2.SSAFile.from_string(plain, None if format == "ass" else format, keep_html_tags=True)
    except (pysubs2.Pysubs2Error, ValueError, LookupError) as error:
        raise InvalidRequest("text", f"{source} cannot be read as subtitles ({error})") from None
    cues = [Cue(_words(one.plaintext), one.start / 1000, one.end / 1000) for one in events if one.is_text]
    if not cues:
        raise InvalidRequest("text", f"{source} has no cues, such as 00:00:01,000 --> 00:00:02,500")
    if not all(0 <= cue.start <= LATEST_SECONDS >= cue.end for cue in cues):
        raise InvalidRequest("text", f"{source} has a cue that is not within the first 24 hours")
    return sorted(cues, key=lambda cue: cue.start)


def _numbered(lines: list[str], format: str, source: str) -> list[str]:
    """Only the cues, each followed by a number.

    pysubs2 takes all that lies between two lines of times for words, but for a last number. It would speak
    WebVTT's comments and cue names and any damaged times, and drop the end of "Apollo\\n13".
    """
    from pysubs2.formats import SubripFormat, WebVTTFormat

    stamp = (WebVTTFormat if format == "vtt" else SubripFormat).TIMESTAMP
    block: list[str] = []
    kept: list[str] = []
    for number, line in enumerate([*map(str.strip, lines), ""], 1):
        is_comment = format == "vtt" and _NOT_A_CUE.match(block[0] if block else line)
        follows_number = len(block) == 1 and block[0].isdecimal() and re.match(r"\d+:", line)
        if not line:
            kept += [] if is_comment else block
            block = []
        elif _TIMES.match(line) or follows_number or (len(stamp.findall(line)) == 2 and not is_comment):
            if len(stamp.findall(line)) != 2:
                raise InvalidRequest("text", f"{source}:{number}: {line[:80]!r} is not a cue's start and end")
            has_name = block and (block[-1].isdecimal() or (format == "vtt" and len(block) == 1))
            kept += [*([] if is_comment else block[:-1] if has_name else block), "", "0"]
            block = [line]
        else:
            block.append(line)
    return [*kept, "", "0"]


def _words(text: str) -> str:
    lines = html.unescape(_STYLING.sub("", text)).splitlines()
    return "\n".join(filter(None, (_SPEAKERS_DASH.sub("", line.strip()) for line in lines)))
