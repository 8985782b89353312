"""A context: the messages of one reply on a socket, and the audio that they become. It is one call."""

from __future__ import annotations

import asyncio
import base64
import json
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.runtime.options import Spec
from omnivoice_rt.server.calls import Call
from omnivoice_rt.server.conversation import Signal
from omnivoice_rt.server.http.cartesia.orders import Orders
from omnivoice_rt.server.http.fields import Fields
from omnivoice_rt.server.service import Service
from omnivoice_rt.server.speaking import Piece
from omnivoice_rt.server.status import CallFailed, Code

# Whole samples in any encoding. As base64 it is 64 KiB, far below what clients accept in a message.
CHUNK_BYTES = 3 << 14
# A message that waits to be planned counts as its text and this many characters more.
MESSAGE_CHARACTERS = 64
# Those that may wait, beyond one message of the largest size.
SPARE_CHARACTERS = 1 << 21
BUFFER_DELAY = Spec(int, "", bounds=(0, 5_000))


class Context:
    """Its first message sets the voice, the format and the options. Later ones only add text."""

    def __init__(self, id: str, service: Service, send: Callable[[str], Awaitable[None]]) -> None:
        self.id, self._service, self._send = id, service, send
        self.call = Call("WS /tts/websocket", id)
        self._commands: asyncio.Queue[str | Signal | None] = asyncio.Queue()
        self._waiting_characters = 0
        self._has_ended = self._is_timed = False
        self._buffer_delay: int | None = None
        self._flushes: deque[bool] = deque()
        """For each flush under way, whether the client asked for it, and so is told of it."""
        self._flush_id = 1
        self._sent_at = self.call.started

    async def speak(self, first: dict[str, Any], orders: Orders) -> None:
        """Until all of its audio is sent."""
        fields = Fields(first)
        self._is_timed = fields.take("add_timestamps", bool, False)
        if (delay := fields.take("max_buffer_delay_ms", int)) is not None:
            self._buffer_delay = BUFFER_DELAY.checked("max_buffer_delay_ms", delay)
        self.add(fields)
        order = await orders.read(fields.rest(), ("raw",))
        idle_flush = delay / 1000 if delay else None
        conversation = await self._service.converse(self.call, order, idle_flush=idle_flush)
        await conversation.run(self._take_commands(), self._send_event)

    def add(self, fields: Fields) -> None:
        text, flushes = fields.take("transcript", str, ""), fields.take("flush", bool, False)
        continues = fields.take("continue", bool, False)
        if self._has_ended:
            if text.strip():
                raise InvalidRequest("context_id", "its text has ended; send more in a new context")
            return
        self._waiting_characters += len(text) + MESSAGE_CHARACTERS
        if self._waiting_characters > self._service.settings.max_text + SPARE_CHARACTERS:
            raise CallFailed(Code.RESOURCE_EXHAUSTED, "too much text is waiting; read the audio first")
        self._commands.put_nowait(text)
        if flushes or (continues and self._buffer_delay == 0 and text.strip()):
            self._flushes.append(flushes)
            self._commands.put_nowait(Signal.FLUSH)
        if not continues:
            self._has_ended = True
            self._commands.put_nowait(None)

    async def send_done(self) -> None:
        await self._write(self._message("done", done=True, status_code=200))

    async def _take_commands(self) -> AsyncIterator[str | Signal]:
        while (command := await self._commands.get()) is not None:
            if isinstance(command, str):
                self._waiting_characters -= len(command) + MESSAGE_CHARACTERS
            yield command

    async def _send_event(self, event: Piece | Signal) -> None:
        if isinstance(event, Piece):
            await self._send_piece(event)
        elif self._flushes.popleft():
            await self._write(self._message("flush_done", flush_done=True, flush_id=self._flush_id))
            self._flush_id += 1

    async def _send_piece(self, piece: Piece) -> None:
        """Words go before their audio, since LiveKit hands them on with the frame that comes next."""
        if self._is_timed and (words := [word for segment in piece.segments for word in segment.words]):
            times = {
                "words": [word.text for word in words],
                "start": [word.start for word in words],
                "end": [word.end for word in words],
            }
            await self._write(self._message("timestamps", word_timestamps=times, flush_id=self._flush_id))
        for at in range(0, len(piece.audio), CHUNK_BYTES):
            step_time = round((time.monotonic() - self._sent_at) * 1000, 3)
            head = self._message("chunk", step_time=step_time, flush_id=self._flush_id)
            data = base64.b64encode(piece.audio[at : at + CHUNK_BYTES]).decode()
            await self._write(f'{head[:-1]}, "data": "{data}"}}')  # json.dumps would search it for escapes.

    def _message(self, kind: str, **fields: Any) -> str:
        return json.dumps({"type": kind, "context_id": self.id, "done": False, "status_code": 206} | fields)

    async def _write(self, message: str) -> None:
        await self._send(message)
        self.call.active_at = self._sent_at = time.monotonic()
