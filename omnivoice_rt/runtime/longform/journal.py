"""What a long job has finished, kept so that it survives `kill -9`."""

from __future__ import annotations

import hashlib
import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from omnivoice_rt.runtime.errors import OmniVoiceError

FORMAT_VERSION = 1


class Journal:
    """Bytes by key. Each `put` is kept whole or not at all."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def get(self, key: str) -> bytes | None:
        query = "SELECT CAST(value AS BLOB) FROM entries WHERE key = ?"
        row = self._database.execute(query, (key,)).fetchone()
        return row and row[0]

    def put(self, key: str, value: bytes) -> None:
        self._database.execute("INSERT OR REPLACE INTO entries VALUES (?, ?)", (key, value))

    def update(self, entries: Mapping[str, bytes | None]) -> None:
        """Keep all of these changes or none. None deletes an entry."""
        with self._database:
            self._database.execute("BEGIN")
            for key, value in entries.items():
                self._database.execute("DELETE FROM entries WHERE key = ?", (key,))
                if value is not None:
                    self._database.execute("INSERT INTO entries VALUES (?, ?)", (key, value))

    def sizes(self) -> dict[str, int]:
        """The bytes of each entry, in the order that they were written."""
        return dict(
            self._database.execute("SELECT key, ifnull(length(value), 0) FROM entries ORDER BY rowid")
        )


@contextmanager
def open_journal(path: Path) -> Iterator[Journal]:
    """The journal at `path`, new if need be. No other process can open it meanwhile."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as database:
            database.execute("PRAGMA locking_mode = EXCLUSIVE")
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise OmniVoiceError(f"{path} has format version {version}, which needs a newer omnivoice-rt")
            database.executescript(
                f"""PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
                CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB);
                PRAGMA user_version = {FORMAT_VERSION};"""
            )
            yield Journal(database)
    except sqlite3.OperationalError as error:
        cause = "another run is writing the same output" if "locked" in str(error) else error
        raise OmniVoiceError(f"{path}: {cause}") from error
    except sqlite3.DatabaseError as error:
        raise OmniVoiceError(f"{path} is damaged; delete it to start afresh") from error


def digest(*parts: object) -> str:
    """A key for any values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
