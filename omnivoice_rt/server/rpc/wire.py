"""Large protobuf messages, read and written without holding up the event loop.

Protobuf holds the interpreter for as long as it works, so a thread alone would not help.
"""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from itertools import islice
from typing import Any

from google.protobuf.message import DecodeError, Message

from omnivoice_rt.runtime.errors import InvalidRequest

SMALL_BYTES = 1 << 16
# Text and audio are only copied, and it is fields that take time. A full table of pronunciations is 15,000.
MAX_FIELDS = 1 << 15
VARINT, DELIMITED = 0, 2
FIXED_BYTES = {1: 8, 5: 4}


async def parse(data: bytes, kind: type[Message]) -> Any:
    def parse_large() -> Message:
        if any(islice(_fields(memoryview(data), kind.DESCRIPTOR), MAX_FIELDS, None)):
            raise InvalidRequest("request", "has more values than any request needs")
        return kind.FromString(data)

    try:
        return kind.FromString(data) if len(data) <= SMALL_BYTES else await asyncio.to_thread(parse_large)
    except DecodeError:
        raise InvalidRequest("request", f"is not a valid {kind.__name__}") from None


def with_audio(message: Message, audio: bytes) -> bytes:
    """`message`, serialised with this `audio`. Joining large bytes lets other threads run."""
    key = message.DESCRIPTOR.fields_by_name["audio"].number << 3 | DELIMITED
    return b"".join([_varint(key), _varint(len(audio)), audio, message.SerializeToString()])


def _fields(data: memoryview, descriptor: Any) -> Iterator[bool]:
    """True for each field, those of inner messages included."""
    while data:
        key, data = _take_varint(data)
        yield True
        if (wire_type := key & 7) == VARINT:
            _, data = _take_varint(data)
        elif wire_type == DELIMITED:
            size, data = _take_varint(data)
            field = descriptor.fields_by_number.get(key >> 3)
            if field and field.message_type:
                yield from _fields(data[:size], field.message_type)
            data = data[size:]
        else:
            data = data[FIXED_BYTES.get(wire_type, 0) :]


def _take_varint(data: memoryview) -> tuple[int, memoryview]:
    """Seven bits a byte, the lowest first. The top bit says that more follow."""
    value = 0
    for count, byte in enumerate(data[:10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, data[count + 1 :]
    raise DecodeError


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
