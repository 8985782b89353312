"""Named voices in a folder that several processes may share."""

from __future__ import annotations

import contextlib
import hashlib
import json
import logging
import os
import re
import unicodedata
from pathlib import Path

from omnivoice_rt.runtime.atomic import atomic_file, sync_folder
from omnivoice_rt.runtime.errors import InvalidRequest, OmniVoiceError
from omnivoice_rt.runtime.voices.voice import Voice

logger = logging.getLogger(__name__)

MAX_NAME_CHARACTERS = 100
SUFFIX = ".voice"
NAMES_IN_ERROR = 30
# Controls, line breaks, halves of surrogate pairs, byte order marks, and what reorders the text after it.
# `isprintable` would also refuse the spaces and joiners that many scripts are spelled with.
_NOT_IN_A_NAME = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff]")


class UnknownVoice(InvalidRequest):
    """No voice has that name."""


class VoiceExists(InvalidRequest):
    """The name is taken."""


def checked_name(name: str) -> str:
    """`name` as the store keeps it."""
    fits = isinstance(name, str) and 0 < len(name) <= MAX_NAME_CHARACTERS
    is_visible = fits and any(unicodedata.category(one) not in ("Zs", "Cf") for one in name)
    if not is_visible or _NOT_IN_A_NAME.search(name) or name != name.strip():
        rule = f"must be 1 to {MAX_NAME_CHARACTERS} printable characters, with no space at either end"
        raise InvalidRequest("name", rule)
    return unicodedata.normalize("NFC", name)


class VoiceStore:
    """One file a voice, called after a hash of its name, so that no name is ever part of a path."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self._read_files: dict[Path, tuple[tuple[int, ...], str, Voice]] = {}

    def add(self, name: str, voice: Voice, *, replace: bool = False) -> None:
        """Of several processes that add one name without `replace`, all but one get VoiceExists."""
        name = checked_name(name)
        try:
            with atomic_file(self._path(name), replace=replace) as file:
                file.write(json.dumps({"name": name, **voice.to_dict()}).encode())
        except FileExistsError:
            if name not in self:  # The folder's own name is taken, by a file.
                raise
            raise VoiceExists("name", f"there is already a voice called {name!r}") from None

    def get(self, name: str) -> Voice:
        try:
            return self._read(self._path(name))[1]
        except FileNotFoundError:
            raise self._unknown(name) from None

    def find(self, name: str, file: Path | None) -> Voice:
        """The voice of that name, or else the one in `file`, if the name is also a file's."""
        return Voice.load(file) if file and name not in self else self.get(name)

    def remove(self, name: str) -> None:
        path = self._path(name)
        try:
            path.unlink()
        except FileNotFoundError:
            raise self._unknown(name) from None
        self._read_files.pop(path, None)
        sync_folder(self.folder)

    def items(self) -> list[tuple[str, Voice]]:
        """Every voice, by name. A file that cannot be read is logged and hides no other."""
        paths = set(self.folder.glob(f"*{SUFFIX}"))
        for gone in set(self._read_files) - paths:
            self._read_files.pop(gone, None)
        found = {}
        for path in paths:
            try:
                with contextlib.suppress(FileNotFoundError):
                    name, found[name] = self._read(path)
            except OmniVoiceError as error:
                logger.warning("%s", error)
        return sorted(found.items())

    def names(self) -> list[str]:
        return [name for name, _ in self.items()]

    def __contains__(self, name: str) -> bool:
        return self._path(name).exists()

    def _path(self, name: str) -> Path:
        key = unicodedata.normalize("NFC", name).encode(errors="surrogatepass")
        return self.folder / (hashlib.sha256(key).hexdigest()[:32] + SUFFIX)

    def _read(self, path: Path) -> tuple[str, Voice]:
        # Opening the file, unlike a stat of its path, makes a network file system look again.
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            stamp = (status.st_ino, status.st_mtime_ns, status.st_size)
            known = self._read_files.get(path)
            if known is None or known[0] != stamp:
                known = self._read_files[path] = (stamp, *self._parse(path, file.read()))
        return known[1:]

    def _parse(self, path: Path, data: bytes) -> tuple[str, Voice]:
        try:
            saved = json.loads(data)
            voice = Voice.from_dict(saved)
            if "name" in saved and self._path(saved["name"]) == path:
                return saved["name"], voice
            problem = "it was copied into the folder; add it with `voice add NAME --file FILE`"
        except InvalidRequest as error:
            problem = error.problem
        except (ValueError, KeyError, TypeError):
            problem = "it is damaged"
        raise OmniVoiceError(f"the voice file {path.name} cannot be used: {problem}")

    def _unknown(self, name: str) -> UnknownVoice:
        names = self.names()
        listed = ", ".join(names[:NAMES_IN_ERROR]) + (", ..." if len(names) > NAMES_IN_ERROR else "")
        known = f"the voices are {listed}" if names else "none has been added yet"
        return UnknownVoice("voice", f"there is no voice called {name[:MAX_NAME_CHARACTERS]!r}; {known}")
