"""The HTTP port."""

from __future__ import annotations

import asyncio
import contextlib
import socket
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import uvicorn
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from omnivoice_rt.runtime.errors import OmniVoiceError
from omnivoice_rt.server.http.app import build_app
from omnivoice_rt.server.http.speech import max_json_bytes
from omnivoice_rt.server.service import Service
from omnivoice_rt.server.settings import Settings

# Longer than proxies keep an idle connection (Traefik: 90 s), or one would send on it just as it closed.
KEEP_ALIVE = 120
# Left to itself the system takes megabytes at a time, and a slow reader would seem to have stalled.
UNSENT_BYTES = 1 << 17
PING_INTERVAL = 20.0


class _WebSocketProtocol(WebSocketsSansIOProtocol):
    def shutdown(self) -> None:
        """Uvicorn would close it in the middle of a sentence. A socket closes itself, between contexts."""


class _Uvicorn(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, idle_timeout: float) -> None:
        super().__init__(config)
        self._idle_timeout = idle_timeout
        self._waiting_since: dict[object, float] = {}

    async def on_tick(self, counter: int) -> bool:
        if counter % 5 == 0:
            self._end_unfinished_headers()
        return await super().on_tick(counter)

    def _end_unfinished_headers(self) -> None:
        """Uvicorn times a connection only from the end of a response to the next byte that arrives."""
        now, earlier, self._waiting_since = time.monotonic(), self._waiting_since, {}
        connection: Any
        for connection in list(self.server_state.connections):
            if isinstance(connection, _WebSocketProtocol):
                continue
            cycle = connection.cycle
            if (cycle is None or cycle.response_complete) and connection.timeout_keep_alive_task is None:
                since = self._waiting_since[cycle or connection] = earlier.get(cycle or connection, now)
                if now - since > self._idle_timeout:
                    connection.transport.close()

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The signals are `lifecycle.Server`'s."""
        yield


class HttpDoor:
    name = "http"

    def __init__(
        self,
        service: Service,
        port: int,
        voice_folder: Path,
        allowed_hosts: Iterable[str] = (),
        allowed_origins: Iterable[str] = (),
    ) -> None:
        self._settings, self._port = service.settings, port
        self._config = uvicorn.Config(
            build_app(service, voice_folder, allowed_hosts, allowed_origins),
            ssl_certfile=service.settings.tls_cert,
            ssl_keyfile=service.settings.tls_key,
            timeout_keep_alive=KEEP_ALIVE,
            lifespan="off",
            ws=_WebSocketProtocol,
            ws_max_size=max_json_bytes(service.settings),
            ws_per_message_deflate=False,
            # Pings keep a quiet socket open through proxies. The answer may wait behind unplayed audio.
            ws_ping_interval=PING_INTERVAL,
            ws_ping_timeout=None,
            log_level="warning",  # Below it, uvicorn logs a socket's address, which may hold a key.
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
        )

    async def start(self) -> int:
        listener = _listen(self._settings, self._port)
        self._config.load()
        self._server = _Uvicorn(self._config, self._settings.idle_timeout)
        self._serving = asyncio.create_task(self._server.serve([listener]))
        return listener.getsockname()[1]

    async def stop(self, grace: float) -> None:
        self._server.should_exit = True
        await asyncio.wait([self._serving], timeout=grace)
        for connection in list(self._server.server_state.connections):
            connection.transport.abort()


def _listen(settings: Settings, port: int) -> socket.socket:
    """Its connections inherit the options."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server(
            (settings.host, port), family=family, dualstack_ipv6=settings.host == "::"
        )
    except OSError:
        address = settings.address(port)
        raise OmniVoiceError(f"cannot listen on {address}: it is in use, or is not this machine's") from None
    # asyncio sets this only on sockets that it made. Without it, audio waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if hasattr(socket, "TCP_NOTSENT_LOWAT"):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, UNSENT_BYTES)
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # Closing waits for unsent audio, which a client may never read.
        milliseconds = min(int((settings.idle_timeout + KEEP_ALIVE) * 1000), 2**31 - 1)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)
    return listener
