"""Real-time listeners on a running server. No model is loaded here."""

from __future__ import annotations

import asyncio
import contextlib
import math
import secrets
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from omnivoice_rt.bench.report import Report, table
from omnivoice_rt.bench.streams import Crowd, Source, SteadyCrowd, most_held
from omnivoice_rt.server.client import AsyncClient, Client

SENTENCE = "We took the early train to the coast, walked out along the wall, and watched the boats come in. "
SAMPLE_BYTES = {"pcm": 2, "f32": 4, "mulaw": 1, "alaw": 1}
# Trimming makes each take a little different, and a listener must not end early.
SPARE = 1.1


class ServerLoad:
    """`connection` has the arguments of a `Client`, and `config` those of its `stream`."""

    def __init__(
        self, connection: Mapping[str, Any], config: Mapping[str, Any], sustained: bool = False
    ) -> None:
        self._connection, self._config = connection, {"language": "en", **config}
        self.crowd, self._sustained = SteadyCrowd() if sustained else Crowd(), sustained
        with Client(**connection) as client:
            *_, last = (one for reply in client.stream(SENTENCE, **self._config) for one in reply.segments)
        self._sentence_seconds = last.end

    def trial(self, count: int) -> dict[str, Any]:
        """The crowd's starts are a Poisson process, given their count."""
        return asyncio.run(self._trial(count))

    async def _trial(self, count: int) -> dict[str, Any]:
        async with AsyncClient(**self._connection) as client:
            await client.info()  # It connects, off the clock.
            return await self.crowd.listen(count, lambda seconds: self._listener(client, seconds))

    async def _listener(self, client: AsyncClient, seconds: float) -> Source:
        sentences, words, heard = seconds / self._sentence_seconds, SENTENCE.split(), 0.0
        text = SENTENCE * math.ceil(SPARE * sentences)
        if self._sustained:  # Its load is in its lengths, so they are not rounded up to a sentence.
            text = " ".join(text.split()[: math.ceil(sentences * len(words))]).rstrip(",.") + "."
        async with contextlib.aclosing(client.stream(text, **self._config)) as replies:
            async for reply in replies:
                if reply.format in SAMPLE_BYTES:
                    yield len(reply.audio) / SAMPLE_BYTES[reply.format] / reply.sample_rate
                elif reply.segments:
                    before, heard = heard, reply.segments[-1].end
                    yield heard - before


def measure(
    connection: Mapping[str, Any],
    voice: str | None,
    options: Mapping[str, Any],
    counts: Sequence[int],
    sustained: bool = False,
) -> Report:
    with Client(**connection) as client:
        info = client.info()
        with _some_voice(client, voice or info.default_voice) as name:
            streams = most_held(counts, ServerLoad(connection, {"voice": name, **options}, sustained).trial)
    settings = {"model": info.model, "backend": info.backend, "precision": info.precision, "options": options}
    settings["sustained"] = sustained
    return {"device": f"{info.device} at {connection['address']}", "settings": settings, "streams": streams}


def render_trials(streams: Mapping[str, Any]) -> str:
    percentiles = ("p50", "p95", "p99")
    rows: list[Sequence[Any]] = [("listeners", "held", "underruns", "first audio, ms: p50", "p95", "p99")]
    for trial in streams["trials"]:
        times = [trial["first_audio_ms"] and trial["first_audio_ms"][name] for name in percentiles]
        rows.append(
            (str(trial["listeners"]), "yes" if trial["held"] else "no", str(trial["starved"]), *times)
        )
    errors = sorted({error for trial in streams["trials"] for error in trial["errors"]})
    return "\n".join([table(rows), *errors, "", f"real-time streams held: {streams['held']}"])


@contextlib.contextmanager
def _some_voice(client: Client, name: str) -> Iterator[str]:
    """With no voice, each stream would first have to make one, which is not how a product runs."""
    if name:
        yield name
        return
    client.design_voice(name := f"bench-{secrets.token_hex(4)}", seed=0)
    try:
        yield name
    finally:
        client.delete_voice(name)
