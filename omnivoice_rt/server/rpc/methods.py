"""Turns a class of plain methods into a gRPC service whose calls all go through `Service.serving`."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any, ClassVar

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.server.calls import Call
from omnivoice_rt.server.rpc.wire import parse
from omnivoice_rt.server.service import Service
from omnivoice_rt.server.status import CallFailed

Response = Message | bytes
"""A message, which may be serialised already."""


class Rpc:
    """A call, and its messages."""

    def __init__(self, call: Call, context: grpc.aio.ServicerContext, request_type: type[Message]) -> None:
        self.call = call
        self._context, self._request_type = context, request_type

    async def read(self) -> Any:
        """The next request, or None after the last."""
        data = await self._context.read()
        return None if data is grpc.aio.EOF else await parse(data, self._request_type)

    async def rest(self) -> AsyncIterator[Any]:
        while (request := await self.read()) is not None:
            yield request

    async def write(self, response: Response) -> None:
        try:
            await self._context.write(_serialised(response))
            self.call.active_at = time.monotonic()
        except grpc.aio.BaseError:  # The client has gone, and gRPC has yet to cancel this task.
            raise asyncio.CancelledError from None

    async def reply(self, response: Response) -> None:
        """The one response. gRPC keeps it until the client reads it or leaves, even past the call's end."""
        data = _serialised(response)
        self.call.sending = sending = asyncio.create_task(self.write(data))
        await self.call.from_client(asyncio.shield(sending), len(data))


def _serialised(response: Response) -> bytes:
    return response if isinstance(response, bytes) else response.SerializeToString()


Method = Callable[[Rpc, Any], Awaitable[Response | None]]
"""Takes the first request. It returns its one reply, or writes many."""


class Methods:
    """It has a `Method` of each name in its descriptor."""

    descriptor: ServiceDescriptor
    uploads: ClassVar[tuple[str, ...]] = ()
    """The methods whose request may take longer than the idle timeout to arrive."""
    keyless_replies: ClassVar[Mapping[str, Message]] = {}
    """A fixed reply, by method, for a client that sends no key where one is needed."""


def handler_for(service: Service, methods: Methods) -> grpc.GenericRpcHandler:
    """Every method is declared a stream both ways, which is the same on the wire.

    gRPC would otherwise take in and parse a whole request before its key or any limit could be checked.
    """
    handlers: dict[str, grpc.RpcMethodHandler] = {
        method.name: grpc.stream_stream_rpc_method_handler(_served(service, methods, method))
        for method in methods.descriptor.methods
    }
    return grpc.method_handlers_generic_handler(methods.descriptor.full_name, handlers)


def _served(service: Service, methods: Methods, descriptor: MethodDescriptor) -> Callable[..., Any]:
    name, request_type = descriptor.full_name, GetMessageClass(descriptor.input_type)
    method: Method = getattr(methods, descriptor.name)
    keyless_reply = methods.keyless_replies.get(descriptor.name) if service.keys else None
    expected_bytes = service.settings.max_upload << 20 if descriptor.name in methods.uploads else 0

    async def serve(_requests: object, context: Any) -> None:
        metadata = dict(context.invocation_metadata())
        if keyless_reply is not None and "authorization" not in metadata:
            await context.write(keyless_reply.SerializeToString())
            return
        call = Call(name, metadata.get("x-request-id"), context.time_remaining())
        context.set_trailing_metadata((("x-request-id", call.id),))
        try:
            with service.serving(call, metadata.get("authorization")):
                rpc = Rpc(call, context, request_type)
                if (request := await call.from_client(rpc.read(), expected_bytes)) is None:
                    raise InvalidRequest("request", "the call ended before its first message")
                if (reply := await method(rpc, request)) is not None:
                    await rpc.reply(reply)
        except CallFailed as failure:
            context.set_code(grpc.StatusCode[failure.code.name])
            context.set_details(str(failure))

    return serve
