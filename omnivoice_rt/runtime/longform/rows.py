"""Reads a batch list: one JSON object a line, in the reference implementation's format."""

from __future__ import annotations

import functools
import json
import logging
import os
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omnivoice_rt.runtime.errors import InvalidRequest, OmniVoiceError, suggestion
from omnivoice_rt.runtime.longform.cells import as_kind, is_empty
from omnivoice_rt.runtime.options import OPTIONS, Options
from omnivoice_rt.runtime.text.files import decode_text

if TYPE_CHECKING:
    from omnivoice_rt.runtime.voices.store import VoiceStore
    from omnivoice_rt.runtime.voices.voice import Voice

logger = logging.getLogger(__name__)

FIELDS: dict[str, type] = {name: spec.kind for name, spec in OPTIONS.items()}
FIELDS |= dict.fromkeys(("id", "text", "voice", "ref_audio", "ref_text", "language_id", "language_name"), str)
MAX_ID_BYTES = 240
NOT_IN_NAMES = '/\\:*?"<>|' if os.name == "nt" else "/\\"


@dataclass(frozen=True)
class Row:
    line: int
    id: str
    text: str
    recording: Path | None
    transcript: str | None
    options: dict[str, Any]
    voice: Voice | None = None

    @property
    def file_name(self) -> str:
        return f"{self.id}.wav"


@dataclass(frozen=True)
class BadRow:
    line: int
    problem: str
    recording: Path | None = None


def read_rows(
    path: Path, voices: VoiceStore | None = None, encoding: str | None = None
) -> list[Row | BadRow]:
    """With no `voices`, a row that names one is bad."""
    content = decode_text(path.read_bytes(), str(path), encoding)
    if content.lstrip()[:1] == "[" or "{" not in content:
        found = "a JSON array" if content.lstrip()[:1] == "[" else "not JSON" if content.strip() else "empty"
        rule = 'it must have one JSON object on each line, as from to_json(orient="records", lines=True)'
        raise InvalidRequest("list", f"{path} is {found}; {rule}")
    find_voice = functools.cache(functools.partial(_find_voice, voices, path.parent))
    rows: list[Row | BadRow] = []
    lines_by_id: dict[str, int] = {}
    unknown: dict[str, int] = {}
    # Not splitlines: that also cuts at U+2028 and others, which a JSON string may hold.
    for number, line in enumerate(re.split(r"\r\n|\r|\n", content), 1):
        if not (line := line.lstrip("\ufeff").strip()):
            continue
        recording = None
        try:
            if not (fields := _parse_line(line)):
                continue
            recording = _find_file(fields.get("ref_audio"), path.parent)
            unknown = dict.fromkeys(fields.keys() - FIELDS.keys(), number) | unknown
            row = _make_row(number, fields, recording, find_voice)
            # Many file systems ignore case and Unicode form, so ids that differ only so would share a file.
            first = lines_by_id.setdefault(unicodedata.normalize("NFD", row.id).casefold(), number)
            if first != number:
                raise InvalidRequest("id", f"{row.id!r} is already used on line {first}")
            rows.append(row)
        except InvalidRequest as error:
            rows.append(BadRow(number, str(error), recording))
    if not rows:
        raise InvalidRequest("list", f"{path} has only empty rows")
    for name, number in unknown.items():
        logger.warning("%s:%d: the field %r is not used%s", path, number, name, suggestion(name, FIELDS))
    return rows


def _parse_line(line: str) -> dict[str, Any]:
    try:
        fields = json.loads(line, parse_constant=lambda name: None if name == "NaN" else float(name))
    except (ValueError, RecursionError) as error:
        cause = f"{error.msg}, at column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
        raise InvalidRequest("row", f"not valid JSON ({cause})") from None
    if not isinstance(fields, dict):
        raise InvalidRequest("row", "must be a JSON object")
    # A table's heading may have capitals, or spaces around it. The exact name comes first.
    fields = {name: value for name, value in fields.items() if not is_empty(value)}
    names = {name: name.strip().lower() for name in fields}
    names |= {name: name for name, plain in names.items() if plain not in FIELDS or plain in fields}
    return {names[name]: as_kind(value, FIELDS.get(names[name], object)) for name, value in fields.items()}


def _make_row(
    line: int, fields: dict[str, Any], recording: Path | None, find_voice: Callable[[str], Voice]
) -> Row:
    for name in ("id", "text"):
        if name not in fields:
            raise InvalidRequest(name, "is missing or empty")
    for name in ("text", "voice", "ref_audio", "ref_text", "language_id"):
        if not isinstance(fields.get(name, ""), str):
            raise InvalidRequest(name, "must be a string")
    if "ref_text" in fields and "ref_audio" not in fields:
        raise InvalidRequest("ref_audio", "is missing, though there is a ref_text")
    if "voice" in fields and "ref_audio" in fields:
        raise InvalidRequest("voice", "give either it or ref_audio, not both")
    if "ref_audio" in fields and recording is None:
        raise InvalidRequest("ref_audio", f"there is no file {fields['ref_audio'][:300]!r}")
    options = {name: value for name, value in fields.items() if name in OPTIONS}
    if "language_id" in fields:
        options["language"] = fields["language_id"]
    Options.parse(options)
    voice = find_voice(fields["voice"].strip()) if "voice" in fields else None
    id = _checked_id(fields["id"])
    return Row(line, id, fields["text"], recording, fields.get("ref_text"), options, voice)


def _checked_id(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise InvalidRequest("id", "must be a string or a number")
    name = str(value)
    unsafe = any(c in NOT_IN_NAMES or unicodedata.category(c) in ("Cc", "Cs") for c in name)
    if unsafe or len(name.encode()) > MAX_ID_BYTES:
        rule = f"it must have no slash or control character, and at most {MAX_ID_BYTES} bytes"
        raise InvalidRequest("id", f"{name[:80]!r} cannot be a file's name: {rule}")
    return name


def _find_file(name: Any, folder: Path) -> Path | None:
    """From the working folder, as the reference does, or else from the list's."""
    for written in (name, name.strip()) if isinstance(name, str) else ():
        for candidate in (Path(written), folder / written):
            if os.path.isfile(candidate):  # noqa: PTH113 (Path.is_file raises on an overlong name)
                return candidate.resolve()
    return None


def _find_voice(voices: VoiceStore | None, folder: Path, name: str) -> Voice:
    if voices is None:
        raise InvalidRequest("voice", "this command takes only --voice, or a row's ref_audio")
    try:
        return voices.find(name, _find_file(name, folder))
    except InvalidRequest:
        raise
    except (OmniVoiceError, OSError) as error:
        raise InvalidRequest("voice", str(error)) from None
