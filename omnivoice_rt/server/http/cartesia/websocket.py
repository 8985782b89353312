"""GET /tts/websocket. Its handshake and each of its contexts are calls. The socket itself is not."""

from __future__ import annotations

import asyncio
import contextlib
import json
import secrets
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket

from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.server.calls import Call
from omnivoice_rt.server.health import State
from omnivoice_rt.server.http.cartesia.context import Context
from omnivoice_rt.server.http.cartesia.orders import FIELD_NAMES, Orders
from omnivoice_rt.server.http.errors import STATUSES, error_response, renamed
from omnivoice_rt.server.http.exchange import authorization_in, gone
from omnivoice_rt.server.http.fields import Fields, json_object
from omnivoice_rt.server.http.sites import Sites
from omnivoice_rt.server.service import Service
from omnivoice_rt.server.status import CallFailed, Code, failure_of

MAX_CONTEXTS = 1_024
MAX_ID_CHARACTERS = 256
# The close code that asks a client to connect again.
SERVICE_RESTART = 1012


@dataclass(eq=False)
class SocketEndpoint:
    """An ASGI application."""

    service: Service
    sites: Sites | None
    orders: Orders

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        connection = WebSocket(scope, receive, send)
        headers, query = connection.headers, connection.query_params
        key = query.get("api_key") or query.get("access_token")  # A browser cannot set a socket's headers.
        authorization = f"Bearer {key}" if key else authorization_in(headers)
        call = Call("GET /tts/websocket", headers.get("x-request-id"))
        try:
            with self.service.serving(call, authorization):
                if self.sites:
                    self.sites.check(headers)
        except CallFailed as failure:
            await connection.send_denial_response(error_response(failure))
        else:
            await connection.accept(headers=[(b"x-request-id", call.id.encode())])
            await Socket(self.service, self.orders, authorization, receive, send).run()


class Socket:
    """Hands each message to its context. A context that is not cancelled ends with one `done` or `error`."""

    def __init__(
        self, service: Service, orders: Orders, authorization: str | None, receive: Receive, send: Send
    ) -> None:
        self._service, self._orders, self._authorization = service, orders, authorization
        self._receive, self._send = receive, send
        self._open: dict[str, Context] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        """One for each context, until its last message is sent."""
        self._unfinished: dict[str, None] = {}
        """The ids whose last message said that more would follow, oldest first."""

    async def run(self) -> None:
        closer = asyncio.create_task(self._close_at_the_stop())
        try:
            with contextlib.suppress(CallFailed):  # The client has gone.
                while (message := await self._receive())["type"] == "websocket.receive":
                    await self._take(message.get("bytes") or message.get("text", "").encode())
                    await asyncio.sleep(0)  # A new context starts before the next message is read.
        finally:
            closer.cancel()
            for context in self._open.values():
                context.call.abort(gone())

    @property
    def _is_stopping(self) -> bool:
        return self._service.health.state in (State.STOPPING, State.FAILED)

    async def _close_at_the_stop(self) -> None:
        health = self._service.health
        while not self._is_stopping:
            await health.leaves(health.state)
        while self._tasks:
            await asyncio.wait(self._tasks)
        with contextlib.suppress(CallFailed):
            await self._write({"type": "websocket.close", "code": SERVICE_RESTART})

    async def _take(self, message: bytes) -> None:
        id = None
        try:
            fields = Fields(values := await json_object(message))
            if len(named := fields.take("context_id", str) or secrets.token_hex(16)) > MAX_ID_CHARACTERS:
                raise InvalidRequest("context_id", f"is longer than {MAX_ID_CHARACTERS} characters")
            id, was_begun = named, named in self._unfinished
            self._note(id, continues=values.get("continue") is True and not values.get("cancel"))
            if fields.take("cancel", bool):
                self._abort(id, CallFailed(Code.CANCELLED, "the context was cancelled"))
            elif id in self._open:
                self._open[id].add(fields)
            elif was_begun:
                pass  # It has failed, and the client has been told.
            elif len(self._tasks) >= MAX_CONTEXTS:
                raise CallFailed(Code.RESOURCE_EXHAUSTED, "this socket has too many open contexts")
            else:
                self._tasks.add(task := asyncio.create_task(self._serve(id, fields.rest())))
                task.add_done_callback(self._tasks.discard)
        except (InvalidRequest, CallFailed) as error:
            if not self._abort(id, failure_of(error)):
                await self._send_error(id, failure_of(error))

    def _note(self, id: str, *, continues: bool) -> None:
        self._unfinished.pop(id, None)
        if continues:
            self._unfinished[id] = None
        if len(self._unfinished) > MAX_CONTEXTS:
            del self._unfinished[next(iter(self._unfinished))]

    def _abort(self, id: str | None, failure: CallFailed) -> bool:
        """False if no such context is open."""
        if context := self._open.pop(id or "", None):
            context.call.abort(failure)
        return context is not None

    async def _serve(self, id: str, first: dict[str, Any]) -> None:
        context = self._open[id] = Context(id, self._service, self._send_text)
        try:
            with self._service.serving(context.call, self._authorization):
                if self._is_stopping:
                    raise CallFailed(Code.UNAVAILABLE, "the server is stopping")
                await context.speak(first, self._orders)
                await context.send_done()
        except CallFailed as failure:
            self._forget(context)
            # After a cancel, Cartesia's own client would take any message for another context's.
            if failure.code is not Code.CANCELLED:
                with contextlib.suppress(CallFailed):
                    await self._send_error(id, failure, context.call.id)
        else:
            self._forget(context)

    def _forget(self, context: Context) -> None:
        if self._open.get(context.id) is context:  # After a cancel, a new one may have its id.
            del self._open[context.id]

    async def _send_error(self, id: str | None, failure: CallFailed, request_id: str | None = None) -> None:
        status = STATUSES[failure.code]
        error = {
            "type": "error",
            "context_id": id,
            "done": False,  # LiveKit takes any message that is `done` for a success.
            "status_code": status,
            "title": HTTPStatus(status).phrase,
            "message": str(renamed(failure, FIELD_NAMES)),
            "error_code": failure.code.name.lower(),
            "request_id": request_id,
        }
        await self._send_text(json.dumps(error))

    async def _send_text(self, text: str) -> None:
        await self._write({"type": "websocket.send", "text": text})

    async def _write(self, message: dict[str, Any]) -> None:
        try:
            await self._send(message)
        except (OSError, RuntimeError):  # Uvicorn's errors for a socket that is lost, and for a closed one.
            raise gone() from None
        await asyncio.sleep(0)  # Sending to a quick reader never waits.
