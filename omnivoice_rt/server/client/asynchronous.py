"""The client for asyncio."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterable, Callable
from functools import cached_property
from typing import Any

import grpc

from omnivoice_rt.runtime.errors import check_text_source
from omnivoice_rt.server.client.common import Connection
from omnivoice_rt.server.client.conversation import Conversation
from omnivoice_rt.server.client.messages import Reply, as_our_errors, config_message


class AsyncClient(Connection, contextlib.AbstractAsyncContextManager["AsyncClient"]):
    """Make it inside the loop that will use it."""

    _grpc = grpc.aio

    async def stream(
        self, text: str | AsyncIterable[str], *, live: bool = True, **config: Any
    ) -> AsyncGenerator[Reply]:
        """Audio as it is ready, from a string or from pieces of text. Closing it cancels the call."""
        check_text_source(text)
        with contextlib.ExitStack() as cleanup, as_our_errors():
            if isinstance(text, str):
                call = self._start_stream(text, live, message := config_message(**config))
                cleanup.callback(call.cancel)
                async for response in call:
                    yield Reply.of(response, message)
            else:
                conversation = self.converse(live=live, **config)
                cleanup.callback(conversation.close)
                cleanup.callback(asyncio.create_task(conversation.feed_all_async(text)).cancel)
                async for event in conversation:
                    if isinstance(event, Reply):
                        yield event

    def converse(self, *, live: bool = True, **config: Any) -> Conversation:
        return Conversation(self._threaded_channel, config_message(**config), self._call_settings, live=live)

    async def close(self) -> None:
        self._threaded_channel.close()
        await super().close()

    @cached_property
    def _threaded_channel(self) -> grpc.Channel:
        return self._open(grpc)

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _ask(
        self, method: Any, request: Any, convert: Callable[[Any], Any] = lambda response: response
    ) -> Any:
        with as_our_errors():
            return convert(await method(request, **self._call_settings))
