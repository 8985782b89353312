"""What a book's journal holds: segments, and for each version of the text its seed and its speaker.

a job's digest        the segment's codes and samples, as .npz
texts, seed, sample   of the last run: its segments' hashes, its seed, and what its speaker first said
version DIGEST        the same three, of an earlier text
order, largest        the keys from least to most lately used, and the bytes of the largest run
"""

from __future__ import annotations

import io
import json
import logging
import zipfile
from collections.abc import Sequence
from typing import Any

import numpy as np

from omnivoice_rt.runtime.engine.job import Job, Rendered
from omnivoice_rt.runtime.longform.journal import Journal, digest
from omnivoice_rt.runtime.options import OPTIONS
from omnivoice_rt.runtime.text.plan import PlannedSegment

logger = logging.getLogger(__name__)

# A journal may grow to twice its largest run, or to this, before it forgets anything.
LEAST_BYTES_KEPT = 1 << 30


class BookCache:
    """The segments of earlier runs, and the two choices that they all depend on: the seed and the sample."""

    def __init__(self, journal: Journal, fingerprint: str, segments: Sequence[PlannedSegment]) -> None:
        self._journal, self._fingerprint = journal, fingerprint
        self._used: dict[str, None] = {}
        self.reused = 0
        if journal.get("largest") is None:
            journal.update({"largest": _json(sum(journal.sizes().values()))})
        self._open_version({digest(segment.text)[:16] for segment in segments})

    def seed(self, seed: int, *, given: bool) -> int:
        if not given and isinstance(saved := self._read("seed"), int):
            return saved
        self._journal.put("seed", _json(seed))
        return seed

    def sample(self, chosen: tuple[str, int]) -> tuple[str, int]:
        match self._read("sample"):
            case [str(text), int(frames)] if frames > 0:
                return text, frames
        self._journal.put("sample", _json(chosen))
        return chosen

    def rendered(self, job: Job) -> Rendered | None:
        key = self._key(job)
        if (saved := self._journal.get(key)) is None:
            return None
        try:
            # Reading a whole member checks its CRC, which np.load alone may stop short of.
            with zipfile.ZipFile(io.BytesIO(saved)) as archive:
                codes, audio = (
                    np.load(io.BytesIO(archive.read(f"{name}.npy"))) for name in ("codes", "audio")
                )
        except Exception:  # zipfile and NumPy raise many kinds between them.
            logger.warning("A segment in the journal is damaged, and is rendered again.")
            return None
        self._used[key] = None
        self.reused += 1
        return Rendered(codes, audio)

    def keep(self, job: Job, rendered: Rendered) -> None:
        if (key := self._key(job)) not in self._used:
            saved = io.BytesIO()
            np.savez(saved, codes=rendered.codes, audio=rendered.audio)
            self._journal.put(key, saved.getvalue())
            self._used[key] = None

    def trim(self) -> None:
        """After a whole run, forget what has gone unused the longest until the journal is within bounds."""
        sizes, largest = self._journal.sizes(), self._read("largest")
        largest = max(largest if isinstance(largest, int) else 0, sum(sizes[key] for key in self._used))
        ranks = {key: rank for rank, key in enumerate(_strings(self._read("order")))}
        # An entry with no rank was written since the last whole run.
        order = sorted(
            (key for key in sizes if key not in ("texts", "seed", "sample", "order", "largest")),
            key=lambda key: (key in self._used, ranks.get(key, len(ranks))),
        )
        room, kept = max(2 * largest, LEAST_BYTES_KEPT), []
        while order and (room := room - sizes[order[-1]]) >= 0:
            kept.append(order.pop())
        self._journal.update({**dict.fromkeys(order), "order": _json(kept[::-1]), "largest": _json(largest)})

    def _open_version(self, texts: set[str]) -> None:
        """File the last run's choices away, and take up those of the version that is most like this text."""
        last = {name: self._read(name) for name in ("texts", "seed", "sample")}
        earlier = [self._read(key) for key in self._journal.sizes() if key.startswith("version ")]

        def likeness(version: dict[str, Any]) -> float:
            theirs = _strings(version.get("texts"))
            return len(texts.intersection(theirs)) / len(texts.union(theirs))

        # A text that shares nothing with any of them is another book, perhaps in another language.
        versions = [{}, last, *(one for one in reversed(earlier) if isinstance(one, dict))]
        chosen = {**max(versions, key=likeness), "texts": sorted(texts)}
        entries = {name: _json(chosen[name]) if chosen.get(name) is not None else None for name in last}
        if last["texts"] not in (None, chosen["texts"]):
            entries[f"version {digest(last['texts'])}"] = _json(last)
        self._journal.update({**entries, f"version {digest(chosen['texts'])}": None})

    def _read(self, key: str) -> Any:
        try:
            return json.loads(self._journal.get(key) or "null")
        except ValueError:
            logger.warning("The journal's record of its %s is damaged, and is made again.", key.split()[0])
            return None

    def _key(self, job: Job) -> str:
        sampling = {
            name: value
            for name, value in vars(job.options).items()
            if (spec := OPTIONS[name]).in_engine and not (spec.late and value == spec.default)
        }
        voice = None if job.voice_codes is None else job.voice_codes.tolist()
        return digest(self._fingerprint, list(job.text_ids), voice, job.frames, job.seed, sampling)


def _json(value: object) -> bytes:
    return json.dumps(value).encode()


def _strings(saved: Any) -> list[str]:
    return [item for item in saved if isinstance(item, str)] if isinstance(saved, list) else []
