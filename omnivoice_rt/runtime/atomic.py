"""Files that appear whole or not at all."""

from __future__ import annotations

import errno
import hashlib
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

DRAFT_SUFFIX = ".partial"


@contextmanager
def atomic_file(path: Path, *, replace: bool = True) -> Iterator[BinaryIO]:
    """A hidden draft that becomes `path` when the block succeeds. Unless `replace`, that must be free.

    As with an ordinary write, a symbolic link is followed, and a file keeps its mode and its owner.
    """
    if path.exists() and not path.is_file():
        raise OSError(errno.EINVAL, "is not a regular file", str(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    target = followed(path) if replace else path
    draft = target.with_name(f"{_draft_prefix(target.name)}-{secrets.token_hex(6)}{DRAFT_SUFFIX}")
    try:
        with draft.open("x+b") as file:
            _copy_access(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        # A link fails where the name is taken, so of two processes exactly one wins.
        (os.replace if replace else os.link)(draft, target)
        sync_folder(target.parent)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            error.filename, error.filename2 = str(path), None
        raise
    finally:
        draft.unlink(missing_ok=True)


def followed(path: Path) -> Path:
    """Where a write to `path` lands. `Path.resolve` would raise RuntimeError on a loop of links."""
    return Path(os.path.realpath(path))


def remove_drafts(paths: Iterable[Path]) -> None:
    """Clear away what a killed process left of these files. Nobody else may be writing them."""
    prefixes = {path.with_name(_draft_prefix(path.name)) for path in map(followed, paths)}
    for folder in {prefix.parent for prefix in prefixes}:
        for draft in folder.glob(f".*{DRAFT_SUFFIX}"):
            if folder / draft.name.partition("-")[0] in prefixes:
                draft.unlink()


def sync_folder(folder: Path) -> None:
    """Make a folder's new and removed names survive a power cut. Windows cannot open a folder."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _copy_access(old: Path, draft: Path) -> None:
    try:
        status = old.stat()
    except FileNotFoundError:
        return
    # Only root may give a file away, and some file systems have neither owners nor modes.
    if os.name == "posix":
        for owner in (-1, status.st_uid):
            with suppress(OSError):
                os.chown(draft, owner, status.st_gid)
    with suppress(OSError):
        draft.chmod(status.st_mode & 0o777)


def _draft_prefix(name: str) -> str:
    return "." + hashlib.sha256(os.fsencode(name)).hexdigest()[:12]
