"""Speaks a batch list into a folder, skipping the rows that an earlier run finished."""

from __future__ import annotations

import functools
import hashlib
import logging
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omnivoice_rt.runtime.atomic import atomic_file, followed, remove_drafts
from omnivoice_rt.runtime.errors import InvalidRequest, OmniVoiceError
from omnivoice_rt.runtime.hashing import file_hash
from omnivoice_rt.runtime.longform.journal import Journal, digest, open_journal
from omnivoice_rt.runtime.longform.rows import BadRow, Row
from omnivoice_rt.runtime.voices.voice import Voice

if TYPE_CHECKING:
    from omnivoice_rt.runtime.speech import Speech
    from omnivoice_rt.runtime.synthesizer import Synthesizer

logger = logging.getLogger(__name__)

JOURNAL_NAME = ".omnivoice-rt.journal"

Task = tuple[Row, dict[str, Any]]
"""A row, and the arguments of `say` that speak it."""


class Batch:
    """`voice` and `options` serve the rows that have none of their own. `cloning` goes to `tts.clone`.

    Unless `overwrite`, it replaces only a file that it wrote itself and that is as it left it.
    `speak` takes the place of `tts.say_many`. Rows that were spoken with another `setup` are done again.
    """

    def __init__(
        self,
        tts: Synthesizer,
        folder: Path,
        options: Mapping[str, Any],
        *,
        voice: Voice | None = None,
        cloning: Mapping[str, Any] | None = None,
        sample_rate: int | None = None,
        overwrite: bool = False,
        speak: Callable[[Iterator[Task]], Iterator[Speech | OmniVoiceError]] | None = None,
        setup: Sequence[object] = (),
    ) -> None:
        self.written = self.skipped = 0
        self.failed: list[BadRow] = []
        self._tts, self._folder, self._options = tts, folder, options
        self._voice, self._cloning, self._sample_rate = voice, cloning or {}, sample_rate
        self._speak = speak or (
            lambda tasks: tts.say_many((task[1] for task in tasks), return_exceptions=True)
        )
        self._setup, self._overwrite = setup, overwrite
        self._voice_digest = functools.cache(lambda voice: voice and digest(voice.to_dict()))
        self._recording_digest = functools.cache(file_hash)
        self._cloned: dict[tuple[Path, str | None], Voice | InvalidRequest] = {}

    def run(self, rows: Sequence[Row | BadRow], on_row: Callable[[BadRow | None], object]) -> None:
        """`on_row` is called as each row is dealt with, with its problem if it has one."""
        self._on_row = on_row
        started: deque[tuple[Row, str]] = deque()
        with open_journal(self._folder / JOURNAL_NAME) as journal:
            remove_drafts(self._folder / row.file_name for row in rows if isinstance(row, Row))
            # The journal is read here, since `say_many` draws its requests on another thread.
            for speech in self._speak(self._tasks(list(self._undone(rows, journal)), started)):
                row, inputs = started.popleft()
                try:
                    if isinstance(speech, OmniVoiceError):
                        raise speech
                    self._save(row, inputs, speech, journal)
                except OmniVoiceError as error:
                    if self._tts.engine.failure:
                        raise
                    self._fail(BadRow(row.line, str(error)))
                    continue
                self.written += 1
                on_row(None)

    def _undone(self, rows: Sequence[Row | BadRow], journal: Journal) -> Iterator[tuple[Row, str]]:
        recordings = {row.recording for row in rows}
        for row in rows:
            if isinstance(row, BadRow):
                self._fail(row)
                continue
            try:
                output = self._folder / row.file_name
                if followed(output) in recordings or output.is_dir():
                    raise InvalidRequest("id", f"{output} is a folder, or one of the list's recordings")
                inputs = self._inputs(row)
                if self._receipt(row, journal).startswith(inputs.encode()):
                    self.skipped += 1
                    self._on_row(None)
                else:
                    yield row, inputs
            except (InvalidRequest, OSError) as error:
                self._fail(BadRow(row.line, str(error)))

    def _tasks(self, undone: list[tuple[Row, str]], started: deque[tuple[Row, str]]) -> Iterator[Task]:
        for row, inputs in undone:
            try:
                voice = self._voice_of(row)
            except InvalidRequest as error:
                self._fail(BadRow(row.line, str(error)))
                continue
            started.append((row, inputs))
            yield row, {**self._options, **row.options, "text": row.text, "voice": voice}

    def _save(self, row: Row, inputs: str, speech: Speech, journal: Journal) -> None:
        data = speech.encode("wav", self._sample_rate)
        # Both the old file and the new are recorded first, so that a crash leaves neither unaccounted for.
        receipt = f"{inputs} {hashlib.sha256(data).hexdigest()}".encode()
        journal.put(row.id, b"\n".join([receipt, self._receipt(row, journal)]).strip())
        with atomic_file(self._folder / row.file_name) as file:
            file.write(data)

    def _receipt(self, row: Row, journal: Journal) -> bytes:
        """The journal's "INPUTS HASH" for the row's file as it is now. Raises if it must be kept."""
        if not (output := self._folder / row.file_name).exists():
            return b""
        receipts, found = (journal.get(row.id) or b"").splitlines(), file_hash(output).encode()
        receipt = next((line for line in receipts if line.endswith(found)), b"")
        if not receipt and not self._overwrite:
            cause = "has been changed since it was written" if receipts else "was not written by this command"
            raise InvalidRequest("id", f"{output} {cause}; move it away, or replace it with --overwrite")
        return receipt

    def _inputs(self, row: Row) -> str:
        """A digest of everything that shapes the row's file."""
        voice: object = self._voice_digest(row.voice or self._voice)
        if row.recording:
            # Whisper has no part in a voice that came with its transcript.
            cloning = {**self._cloning, "asr_model": None} if row.transcript else self._cloning
            voice = [self._recording_digest(row.recording), row.transcript, cloning]
        options = {**self._options, **row.options}
        inputs = digest(self._tts.fingerprint, row.text, voice, options, self._sample_rate)
        return digest(inputs, *self._setup) if self._setup else inputs

    def _voice_of(self, row: Row) -> Voice | None:
        if row.recording is None:
            return row.voice or self._voice
        key = row.recording, row.transcript
        if key not in self._cloned:
            try:
                self._cloned[key] = voice = self._tts.clone(*key, **self._cloning)
                if row.transcript is None:
                    logger.info("Heard in %s: %s", row.recording.name, voice.transcript)
            except InvalidRequest as error:
                field = "ref_text" if error.field == "transcript" else "ref_audio"
                self._cloned[key] = InvalidRequest(field, error.problem)
        if isinstance(found := self._cloned[key], InvalidRequest):
            raise found.with_traceback(None)
        return found

    def _fail(self, row: BadRow) -> None:
        self.failed.append(row)
        self._on_row(row)
