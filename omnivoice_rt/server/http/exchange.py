"""Turns a plain method into an HTTP endpoint whose calls all go through `Service.serving`."""

from __future__ import annotations

import asyncio
import contextlib
import json
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from fastapi import Request, Response
from starlette.datastructures import Headers, UploadFile
from starlette.exceptions import HTTPException
from starlette.types import Message, Receive, Scope, Send

from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.server.calls import Call
from omnivoice_rt.server.http.errors import error_body, error_response, renamed
from omnivoice_rt.server.http.fields import json_object
from omnivoice_rt.server.http.sites import Sites
from omnivoice_rt.server.lifecycle import LAST_WORDS
from omnivoice_rt.server.service import Service
from omnivoice_rt.server.status import CallFailed, Code

EVENT_STREAM = "text/event-stream"
MAX_FORM_FIELDS = 64
# A client that takes this much within the idle timeout has not stalled.
WRITE_BYTES = 1 << 16


class Exchange:
    """A call, its request and its response. FastAPI would read a whole body before the key was checked."""

    def __init__(self, call: Call, scope: Scope, receive: Receive, send: Send) -> None:
        self.call, self.headers, self.path = call, Headers(scope=scope), scope["path_params"]
        self.reply_headers = {"x-request-id": call.id, "x-content-type-options": "nosniff"}
        self._scope, self._receive, self._send = scope, receive, send
        self._media_type: str | None = None

    async def json(self, max_bytes: int) -> dict[str, Any]:
        with self._reading(max_bytes) as request:
            body = await request.body()
        return await json_object(body)

    async def form(self, max_bytes: int) -> dict[str, str | bytes]:
        """A file's value is its bytes. Empty fields are left out."""
        with self._reading(max_bytes) as request:
            try:
                async with request.form(max_files=1, max_fields=MAX_FORM_FIELDS) as form:
                    return {
                        name: await value.read() if isinstance(value, UploadFile) else value
                        for name, value in form.items()
                        if value
                    }
            except (HTTPException, ValueError) as error:
                raise InvalidRequest("body", f"is not a valid form ({error})") from None

    async def reply(self, response: Response) -> None:
        await self.start(response.headers, response.status_code)
        await self.write(response.body)
        await self.end()

    async def start(self, headers: Mapping[str, str], status: int = 200) -> None:
        raw = Headers({**self.reply_headers, **headers}).raw
        await self._send({"type": "http.response.start", "status": status, "headers": raw})
        self._media_type = headers["content-type"]

    async def write(self, data: bytes | memoryview) -> None:
        for at in range(0, len(data), WRITE_BYTES):
            if at:  # Sending to a quick reader never waits, and would hold the event loop to the end.
                await asyncio.sleep(0)
            message = {
                "type": "http.response.body",
                "body": bytes(data[at : at + WRITE_BYTES]),
                "more_body": True,
            }
            await self.call.from_client(self._send(message))

    async def write_event(self, event: Mapping[str, Any]) -> None:
        await self.write(f"data: {json.dumps(event)}\n\n".encode())

    async def end(self) -> None:
        await self.call.from_client(self._send({"type": "http.response.body"}))

    async def fail(self, failure: CallFailed) -> None:
        """A reply that has begun is left without its last chunk, so that no client takes it for whole."""
        if self._media_type is None:
            await self.reply(error_response(failure))
        elif self._media_type == EVENT_STREAM:
            await self.write_event({"type": "error", **error_body(failure)})

    @contextlib.contextmanager
    def _reading(self, max_bytes: int) -> Iterator[Request]:
        """The request, cut off past `max_bytes`. Once it is read, a lost connection ends the call."""
        declared, received = int(self.headers.get("content-length", 0)), 0

        def check_size() -> None:
            if max(declared, received) > max_bytes:
                raise CallFailed(Code.OUT_OF_RANGE, f"body: is larger than {max_bytes:,} bytes", "body")

        async def receive() -> Message:
            nonlocal received
            message = await self.call.from_client(self._receive())
            if message["type"] == "http.disconnect":
                raise gone()
            received += len(message.get("body", b""))
            check_size()
            return message

        check_size()
        yield Request(self._scope, receive)
        self.call.resources.callback(asyncio.create_task(self._watch_connection()).cancel)

    async def _watch_connection(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self.call.abort(gone())


Method = Callable[[Exchange], Awaitable[Response | None]]
"""It returns its one response, or writes its own."""


@dataclass(eq=False)
class Endpoint:
    """An ASGI application for one route."""

    service: Service
    sites: Sites | None
    name: str
    method: Method
    field_names: Mapping[str, str]
    """What the request calls the fields that the runtime's errors name."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        call = Call(self.name, Headers(scope=scope).get("x-request-id"))
        exchange = Exchange(call, scope, receive, send)
        if not self.service.health.serving:
            exchange.reply_headers["connection"] = "close"
        try:
            with self.service.serving(call, authorization_in(exchange.headers)):
                if self.sites:
                    self.sites.check(exchange.headers)
                if (response := await self.method(exchange)) is not None:
                    await exchange.reply(response)
        except CallFailed as failure:
            with contextlib.suppress(asyncio.TimeoutError):  # The client may have stopped reading.
                await asyncio.wait_for(exchange.fail(renamed(failure, self.field_names)), LAST_WORDS)


def authorization_in(headers: Headers) -> str | None:
    """Cartesia's clients send their key in a header of its own."""
    key = headers.get("x-api-key")
    return headers.get("authorization", key and f"Bearer {key}")


def gone() -> CallFailed:
    return CallFailed(Code.CANCELLED, "the connection was closed")
