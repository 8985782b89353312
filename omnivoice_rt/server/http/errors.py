"""Failures in OpenAI's shape."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from fastapi import Response

from omnivoice_rt.server.status import CallFailed, Code

STATUSES = {
    Code.INVALID_ARGUMENT: 400,
    Code.FAILED_PRECONDITION: 400,
    Code.UNAUTHENTICATED: 401,
    Code.PERMISSION_DENIED: 403,
    Code.NOT_FOUND: 404,
    Code.DEADLINE_EXCEEDED: 408,
    Code.ALREADY_EXISTS: 409,
    Code.OUT_OF_RANGE: 413,
    Code.RESOURCE_EXHAUSTED: 429,
    Code.CANCELLED: 499,
    Code.INTERNAL: 500,
    Code.UNAVAILABLE: 503,
}
HEADERS = {
    401: {"www-authenticate": "Bearer"},
    409: {"x-should-retry": "false"},  # OpenAI's clients take a 409 for a lock that will pass.
    429: {"retry-after": "1"},
    503: {"retry-after": "1"},
}


def json_response(body: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """In ASCII, since a message may quote half of a surrogate pair, which has no UTF-8."""
    return Response(json.dumps(body), status, headers, "application/json")


def error_body(failure: CallFailed) -> dict[str, Any]:
    status = STATUSES[failure.code]
    kind = (
        "server_error" if status >= 500 else "rate_limit_error" if status == 429 else "invalid_request_error"
    )
    code = "invalid_api_key" if status == 401 else failure.code.name.lower()
    return {"error": {"message": str(failure), "type": kind, "param": failure.field, "code": code}}


def error_response(failure: CallFailed) -> Response:
    status = STATUSES[failure.code]
    return json_response(error_body(failure), status, HEADERS.get(status))


def renamed(failure: CallFailed, field_names: Mapping[str, str]) -> CallFailed:
    """With its field as the request calls it."""
    name = field_names.get(failure.field or "")
    if name is None or not failure.is_our_field:
        return failure
    return CallFailed(failure.code, name + str(failure).removeprefix(failure.field or ""), name)
