"""The client's side of Converse."""

from __future__ import annotations

import asyncio
import contextlib
import queue
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc

from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.server.client.messages import INTERRUPTED, Reply, as_our_errors, sendable
from omnivoice_rt.server.proto import omnivoice_pb2 as pb
from omnivoice_rt.server.proto.omnivoice_pb2_grpc import TextToSpeechStub


class Conversation:
    """An iterator and an async iterator of `Reply`, FLUSHED and INTERRUPTED, for one reader.

    Any thread may write to it, and writing never waits. It runs on threads even under asyncio, because
    grpc.aio replaces the server's status with INTERNAL whenever a write crosses it.
    """

    def __init__(
        self, channel: grpc.Channel, config: pb.SpeechConfig, settings: Mapping[str, Any], *, live: bool
    ) -> None:
        requests: queue.SimpleQueue[pb.ConverseRequest | None] = queue.SimpleQueue()
        self._config, self._send = config, requests.put
        self._interrupts_sent = self._interrupts_done = 0
        self._source_failure: Exception | None = None
        self._reader = ThreadPoolExecutor(1, "omnivoice-reader")
        self._reading: asyncio.Future[pb.ConverseResponse | None] | None = None
        self._takes_text = True
        requests.put(pb.ConverseRequest(config=config, bulk=not live))
        self._call = TextToSpeechStub(channel).Converse(iter(requests.get, None), **settings)
        self._call.add_done_callback(lambda _: requests.put(None))

    def feed(self, text: str) -> None:
        """Add text, cut anywhere."""
        if not self._takes_text:
            raise InvalidRequest("text", "the conversation is closed, or its text has ended")
        self._send(pb.ConverseRequest(text=sendable(text)))

    def flush(self) -> None:
        """Speak all the text so far. FLUSHED follows its audio."""
        self._send(pb.ConverseRequest(flush=pb.Flush()))

    def interrupt(self) -> None:
        """Drop all that has not been read, what is on its way included. The next event is INTERRUPTED."""
        self._interrupts_sent += 1
        self._send(pb.ConverseRequest(interrupt=pb.Interrupt()))

    def end(self) -> None:
        """No more text will come. The events end after the last audio."""
        self._takes_text = False
        self._send(None)

    def close(self) -> None:
        """Stop now, and free the server's work."""
        self._takes_text = False
        self._call.cancel()

    def feed_all(self, source: Iterable[str]) -> None:
        with self._feeding():
            for text in source:
                if self._call.done():
                    break
                self.feed(text)

    async def feed_all_async(self, source: AsyncIterable[str]) -> None:
        with self._feeding():
            async for text in source:
                self.feed(text)

    def __iter__(self) -> Conversation:
        return self

    def __next__(self) -> Reply | str:
        while (response := self._read()) is not None:
            if event := self._event(response):
                return event
        raise StopIteration

    async def __aiter__(self) -> AsyncIterator[Reply | str]:
        try:
            while (event := await anext(self, None)) is not None:
                yield event
        except asyncio.CancelledError:
            self.close()
            raise

    async def __anext__(self) -> Reply | str:
        """If it is cancelled, as a timeout does, the next one gets what it was reading."""
        while True:
            self._reading = self._reading or asyncio.wrap_future(self._reader.submit(self._read))
            await asyncio.wait([self._reading])
            reading, self._reading = self._reading, None
            if (response := reading.result()) is None:
                raise StopAsyncIteration
            if event := self._event(response):
                return event

    def __enter__(self) -> Conversation:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Conversation:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def _read(self) -> pb.ConverseResponse | None:
        with as_our_errors():
            try:
                return next(self._call, None)
            except grpc.RpcError:
                if not self._call.cancelled():
                    raise
        if self._source_failure:
            raise self._source_failure
        return None

    def _event(self, response: pb.ConverseResponse) -> Reply | str | None:
        kind = response.WhichOneof("event")
        if kind == INTERRUPTED:
            self._interrupts_done += 1
        elif self._interrupts_done < self._interrupts_sent:
            return None
        return Reply.of(response.speech, self._config) if kind == "speech" else kind

    @contextlib.contextmanager
    def _feeding(self) -> Iterator[None]:
        """The text ends with its source. If that fails, the reader gets its error."""
        try:
            yield
        except Exception as error:
            self._source_failure = error if self._takes_text else None
            self.close()
        self.end()
