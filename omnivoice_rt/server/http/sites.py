"""Keeps other sites' pages from using a server that has no keys through its user's browser."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterable, Mapping
from urllib.parse import urlsplit

from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.server.status import CallFailed, Code

DEFAULT_PORTS = {"http": ":80", "https": ":443"}
_ORIGIN = re.compile(r"([a-z][a-z0-9+.-]*)://([a-z0-9._-]+|\[[0-9a-f:.]+\])(:[0-9]+)?/?")


class Sites:
    """Forwarding headers are never read: a page that has rebound its name can write them as it likes."""

    def __init__(
        self, allowed_hosts: Iterable[str], allowed_origins: Iterable[str] = (), *, on_loopback: bool
    ) -> None:
        self._origins = set(allowed_origins)
        self._allowed = {_host_name(host) for host in allowed_hosts} - {""}
        self._on_loopback = on_loopback

    def check(self, headers: Mapping[str, str]) -> None:
        host, origin = headers.get("host", "localhost"), headers.get("origin")
        # A site can point its own name at this address, and is then the same origin. Off loopback, programs
        # reach the server by names that it cannot know, so only browsers are held to the list.
        if (self._on_loopback or origin is not None) and not self._is_ours(_host_name(host)):
            problem = "with no API keys, the server answers to this host name only if --allow-host gives it"
            raise CallFailed(Code.PERMISSION_DENIED, problem)
        if site := headers.get("sec-fetch-site"):
            is_own_page = site in ("same-origin", "none")
        else:  # Browsers send that header only to HTTPS and to loopback.
            source = (origin or "").partition("://")[2]
            is_own_page = origin is None or source == host or _host_name(source) in self._allowed
        if not is_own_page and origin not in self._origins:
            problem = "another site's page may use this server only if --allow-origin gives its origin"
            raise CallFailed(Code.PERMISSION_DENIED, problem)

    def _is_ours(self, name: str) -> bool:
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return name in self._allowed or name.rpartition(".")[2] == "localhost"
        return True


def checked_origin(text: str, *, has_keys: bool) -> str:
    """As a browser writes it: in lower case, with no path and no default port."""
    if text == "*":
        if not has_keys:
            raise InvalidRequest("--allow-origin", "* would let every site use the server, so it needs keys")
        return text
    if not (match := _ORIGIN.fullmatch(text.lower())):
        raise InvalidRequest("--allow-origin", f"{text!r} must be an origin, such as http://localhost:3000")
    scheme, host, port = match.groups("")
    return f"{scheme}://{host}{'' if port == DEFAULT_PORTS.get(scheme) else port}"


def _host_name(address: str) -> str:
    """Without its scheme and port, in lower case. Empty if it has none."""
    try:
        return urlsplit(address if "://" in address else f"//{address}").hostname or ""
    except ValueError:
        return ""
