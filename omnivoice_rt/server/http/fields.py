"""Takes a request's own fields out one by one. What remains are the runtime's options."""

from __future__ import annotations

import asyncio
import contextlib
import json
from typing import Any
from urllib.parse import quote

import regex

from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.runtime.options import OPTIONS, Spec
from omnivoice_rt.runtime.text.attributes import find_attributes

# OpenAI's own limit.
MAX_PROSE_CHARACTERS = 4_096
# Parsing JSON holds the interpreter, and all but its strings are slow to parse. This much outside them, and
# as many strings, is more than any request needs.
MAX_JSON_STRUCTURE = 1 << 17
_JSON_STRING = regex.compile(rb'"(?:[^"\\]++|\\.)*+"?', regex.DOTALL)


async def json_object(body: bytes) -> dict[str, Any]:
    """Without its nulls, which mean the default."""
    if len(body) > MAX_JSON_STRUCTURE:
        structure = await asyncio.to_thread(_JSON_STRING.sub, b"s", body, MAX_JSON_STRUCTURE, concurrent=True)
        if len(structure) > MAX_JSON_STRUCTURE:
            raise InvalidRequest("body", "has more values than any request needs")
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise InvalidRequest("body", f"is not JSON in UTF-8 ({error})") from None
    if not isinstance(fields, dict):
        raise InvalidRequest("body", "must be a JSON object")
    return {name: value for name, value in fields.items() if value is not None}


class Fields:
    def __init__(self, values: dict[str, Any], *, from_form: bool = False) -> None:
        self._values, self._from_form = values, from_form

    def take(self, name: str, kind: type, default: Any = None, choices: tuple[str, ...] | None = None) -> Any:
        if name not in self._values:
            return default
        if kind is bytes and not isinstance(self._values[name], bytes):
            raise InvalidRequest(name, "must be a file, in a multipart form")
        return Spec(kind, "", choices=choices).checked(name, self._pop(name, kind))

    def need(self, name: str, kind: type) -> Any:
        if name not in self._values:
            raise InvalidRequest(name, "is required")
        return self.take(name, kind)

    def rest(self) -> dict[str, Any]:
        kinds = {name: OPTIONS[name].kind if name in OPTIONS else str for name in self._values}
        return {name: self._pop(name, kind) for name, kind in kinds.items()}

    def options(self, prose_field: str) -> tuple[dict[str, Any], dict[str, str]]:
        """The rest, with the attributes found in a field of prose, and headers that say what became of it."""
        prose = self.take(prose_field, str, "")
        if len(prose) > MAX_PROSE_CHARACTERS:
            raise InvalidRequest(prose_field, f"is longer than {MAX_PROSE_CHARACTERS:,} characters")
        options = self.rest()
        found, is_rest_unused = (
            (None, bool(prose)) if options.get("instruct", "") != "" else find_attributes(prose)
        )
        headers = {"x-instructions-unused": "true"} if is_rest_unused else {}
        if found:
            options["instruct"], headers["x-instructions-applied"] = found, quote(found, safe=", ")
        return options, headers

    def _pop(self, name: str, kind: type) -> Any:
        value = self._values.pop(name)
        if self._from_form and isinstance(value, str) and kind is not str:
            with contextlib.suppress(ValueError, RecursionError):  # The check then names the right kind.
                value = json.loads(value.lower() if kind is bool else value)
        return value
