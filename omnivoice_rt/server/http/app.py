"""Every route."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.routing import WebSocketRoute

from omnivoice_rt.server.health import State
from omnivoice_rt.server.http import speech, voices
from omnivoice_rt.server.http.cartesia import orders as cartesia
from omnivoice_rt.server.http.cartesia.one_request import send_bytes
from omnivoice_rt.server.http.cartesia.websocket import SocketEndpoint
from omnivoice_rt.server.http.errors import error_body, error_response, json_response
from omnivoice_rt.server.http.exchange import Endpoint, Method
from omnivoice_rt.server.http.models import ModelMethods
from omnivoice_rt.server.http.sites import Sites, checked_origin
from omnivoice_rt.server.http.stock import StockVoices
from omnivoice_rt.server.service import Service
from omnivoice_rt.server.status import CallFailed, Code

PAGE = Path(__file__).with_name("page")
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
PAGE_HEADERS = {
    "content-security-policy": (
        "default-src 'self'; media-src blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}
# Those of a reply that an allowed origin's page may read.
EXPOSED_HEADERS = (
    "x-request-id",
    "x-seed",
    "x-sample-rate",
    "x-instructions-applied",
    "x-instructions-unused",
    "retry-after",
)


def build_app(
    service: Service, voice_folder: Path, allowed_hosts: Iterable[str], allowed_origins: Iterable[str]
) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False, exception_handlers={HTTPException: _no_route})
    if origins := [checked_origin(origin, has_keys=bool(service.keys)) for origin in allowed_origins]:
        app.add_middleware(
            CORSMiddleware, origins, allow_methods=["*"], allow_headers=["*"], expose_headers=EXPOSED_HEADERS
        )
    # A browser never sends a key unasked, so where there are keys another site gains nothing from it.
    sites = None if service.keys else Sites(allowed_hosts, origins, on_loopback=service.settings.on_loopback)
    _add_api(app, service, sites, StockVoices(service, voice_folder))
    _add_operation(app, service, sites)
    _add_page(app)
    return app


def _add_api(app: FastAPI, service: Service, sites: Sites | None, stock: StockVoices) -> None:
    def add(verb: str, path: str, method: Method, field_names: Mapping[str, str] | None = None) -> None:
        endpoint: Any = Endpoint(service, sites, f"{verb} {path}", method, field_names or {})
        app.add_route(path.replace("{name}", "{name:path}"), endpoint, [verb])

    voice, model = voices.VoiceMethods(service, stock), ModelMethods(service)
    add("POST", "/v1/audio/speech", speech.SpeechMethods(service, voice).create, speech.FIELD_NAMES)
    add("POST", "/v1/audio/voices", voice.create, voices.FIELD_NAMES)
    add("GET", "/v1/audio/voices", voice.list)
    add("GET", "/v1/audio/voices/{name}", voice.get)
    add("DELETE", "/v1/audio/voices/{name}", voice.delete)
    add("GET", "/v1/audio/models", model.list_for_audio)
    add("GET", "/v1/models", model.list)
    add("GET", "/v1/models/{name}", model.get)
    add("GET", "/v1/info", model.info)
    orders = cartesia.Orders(service, voice)
    add("POST", "/tts/bytes", partial(send_bytes, service, orders), cartesia.FIELD_NAMES)
    app.router.routes.append(WebSocketRoute("/tts/websocket", SocketEndpoint(service, sites, orders)))


def _add_operation(app: FastAPI, service: Service, sites: Sites | None) -> None:
    """These are not calls: they answer while the model loads and under any load, and are not logged."""

    def state(is_well: bool) -> Response:
        return json_response({"status": service.health.state.value}, 200 if is_well else 503)

    @app.api_route("/health", methods=["GET", "HEAD"])
    async def ready() -> Response:
        return state(service.health.serving)

    @app.api_route("/health/live", methods=["GET", "HEAD"])
    async def live() -> Response:
        return state(service.health.state is not State.FAILED)

    @app.get("/metrics")
    async def metrics(request: Request) -> Response:
        try:
            service.keys.check(request.headers.get("authorization"))
            if sites:
                sites.check(request.headers)
        except CallFailed as failure:
            return error_response(failure)
        return Response(service.metrics.exposition(), media_type=service.metrics.media_type)


def _add_page(app: FastAPI) -> None:
    """It holds no secret, so it needs no key. It asks its user for one."""
    files = {path.name: path.read_bytes() for path in PAGE.iterdir() if path.suffix in MEDIA_TYPES}

    @app.get("/page/{name}")
    async def file(name: str) -> Response:
        if name not in files:
            raise HTTPException(404)
        return Response(files[name], headers=PAGE_HEADERS, media_type=MEDIA_TYPES[Path(name).suffix])

    @app.api_route("/", methods=["GET", "HEAD"])
    async def index() -> Response:
        return await file("index.html")


async def _no_route(request: Request, error: HTTPException) -> Response:
    problem = f"there is no {request.method} {request.scope['path']}; speech is at POST /v1/audio/speech"
    return json_response(error_body(CallFailed(Code.NOT_FOUND, problem)), error.status_code, error.headers)
