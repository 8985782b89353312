"""Text comes in while audio goes out."""

from __future__ import annotations

import asyncio
import enum
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.server.speaking import BRIEF_SILENCE, Piece, Speaking

MAX_OPEN_FLUSHES = 10_000


class Signal(enum.Enum):
    """Sent by the client, and sent back to it once it has taken effect."""

    FLUSH = enum.auto()
    INTERRUPT = enum.auto()


class Conversation:
    def __init__(
        self,
        speaking: Speaking,
        take_text: Callable[[str], None],
        plan: Callable[[Callable[[], object]], Awaitable[object]],
    ) -> None:
        """`take_text` may refuse a piece of text, and `plan` runs a step of planning off the event loop."""
        self.speaking = speaking
        self._stream, self._take_text, self._plan = speaking.stream, take_text, plan
        # The lock is fair, and is asked for in the same step of the loop as a chunk is taken or an interrupt
        # made. So all that was taken before an interrupt goes out before its acknowledgement.
        self._turn = asyncio.Lock()
        self._frames_taken = 0
        self._flushes: deque[int] = deque()
        """For each flush that is not acknowledged yet, the count of frames that completes it."""

    async def run(
        self, commands: AsyncIterator[str | Signal], send: Callable[[Piece | Signal], Awaitable[None]]
    ) -> None:
        """Until the commands have ended and all of their audio is sent."""
        self._send = send
        tasks = [asyncio.create_task(self._listen(commands)), asyncio.create_task(self._speak())]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            del self._send

    async def _listen(self, commands: AsyncIterator[str | Signal]) -> None:
        async for command in commands:
            self.speaking.note_message()
            if command is Signal.INTERRUPT:
                await self._interrupt()
            elif command is Signal.FLUSH:
                await self._flush()
            else:
                await self._feed(command)
        await self._plan(self._stream.end)

    async def _feed(self, text: str) -> None:
        self._take_text(text)
        if text.strip():
            self.speaking.silence = BRIEF_SILENCE
        step = partial(next, self._stream.feed_in_steps(text), False)
        while await self._plan(step):
            pass

    async def _flush(self) -> None:
        if len(self._flushes) >= MAX_OPEN_FLUSHES:
            raise InvalidRequest("flush", f"{MAX_OPEN_FLUSHES} are waiting for their audio; read it first")
        await self._plan(self._stream.flush)
        if self._stream.pending_frames:
            self._flushes.append(self._frames_taken + self._stream.pending_frames)
        else:
            async with self._turn:
                await self._send(Signal.FLUSH)

    async def _interrupt(self) -> None:
        self._stream.interrupt()
        self._flushes.clear()
        self.speaking.silence = 0.0
        async with self._turn:
            if tail := await self.speaking.restart():
                await self._send(Piece(tail))
            await self._send(Signal.INTERRUPT)

    async def _speak(self) -> None:
        while chunk := await self.speaking.next_chunk():
            self._frames_taken += chunk.frames
            async with self._turn:
                async for piece in self.speaking.encode(chunk):
                    await self._send(piece)
                while self._flushes and self._flushes[0] <= self._frames_taken:
                    self._flushes.popleft()
                    await self._send(Signal.FLUSH)
        async with self._turn:
            if tail := await self.speaking.finish():
                await self._send(Piece(tail))
