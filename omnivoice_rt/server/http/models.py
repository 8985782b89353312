"""/v1/models, and all else that the page needs to know of the server."""

from __future__ import annotations

import time
from typing import Any

from fastapi import Response

from omnivoice_rt.runtime.text.attributes import ATTRIBUTE_GROUPS
from omnivoice_rt.runtime.text.languages import LANGUAGES
from omnivoice_rt.server.http.errors import json_response
from omnivoice_rt.server.http.exchange import Exchange
from omnivoice_rt.server.service import Service


class ModelMethods:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._started = int(time.time())

    async def list(self, _: Exchange) -> Response:
        return json_response({"object": "list", "data": [self._model(self._service.model_name)]})

    async def list_for_audio(self, _: Exchange) -> Response:
        """As Open WebUI reads it."""
        return json_response({"models": [self._model(self._service.model_name)]})

    async def get(self, exchange: Exchange) -> Response:
        """Every name is the one model's."""
        return json_response(self._model(exchange.path["name"]))

    async def info(self, _: Exchange) -> Response:
        return json_response(self._service.facts() | {"languages": LANGUAGES, "attributes": ATTRIBUTE_GROUPS})

    def _model(self, name: str) -> dict[str, Any]:
        return {"id": name, "object": "model", "created": self._started, "owned_by": "omnivoice-rt"}
