"""What an operator can set, declared once. `serve` derives its flags and their variables from `Settings`."""

from __future__ import annotations

import dataclasses
import ipaddress
import math
import ssl
from dataclasses import dataclass
from typing import Any

from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.runtime.text.languages import optional_language
from omnivoice_rt.runtime.voices.transcription import DEFAULT_ASR_MODEL


def _setting(kind: type, default: Any, metavar: str | None, help: str, *, least: float | None = None) -> Any:
    return dataclasses.field(
        default=default, metadata={"kind": kind, "metavar": metavar, "help": help, "least": least}
    )


@dataclass(frozen=True)
class Settings:
    host: str = _setting(str, "127.0.0.1", "ADDRESS", "where to listen; any but loopback needs keys")
    tls_cert: str | None = _setting(str, None, "FILE", "the certificate chain, as PEM")
    tls_key: str | None = _setting(str, None, "FILE", "its private key, as PEM")

    default_voice: str | None = _setting(str, None, "NAME", "speaks the requests that ask for no voice")
    default_language: str | None = _setting(
        str, None, "LANGUAGE", "reads the numbers of requests that name no language"
    )
    cloning: bool = _setting(bool, True, None, "accept recordings, which keeps the voice encoder loaded")
    asr_model: str = _setting(str, DEFAULT_ASR_MODEL, "MODEL", "the Whisper that writes missing transcripts")

    max_wait: float = _setting(
        float, 30.0, "SECONDS", "work that may wait, at the device's measured rate", least=0.01
    )
    max_queue: int | None = _setting(
        int, None, "ROWS", "or else the rows times passes that may wait", least=1
    )
    max_calls: int = _setting(int, 4096, "N", "calls open at once, idle ones included", least=1)
    max_text: int = _setting(int, 1_000_000, "N", "characters in one message, once spelled out", least=1)
    max_reply: float = _setting(float, 1800.0, "SECONDS", "audio in a reply that is not streamed", least=1)
    max_reply_memory: int = _setting(int, 512, "MIB", "all such replies that are unread", least=1)
    max_upload: int = _setting(int, 48, "MIB", "the size of one message, recording included", least=1)
    max_voices: int = _setting(int, 10_000, "N", "stored voices", least=0)
    idle_timeout: float = _setting(
        float, 300.0, "SECONDS", "ends a call whose client neither writes nor reads", least=0.1
    )

    hang_timeout: float | None = _setting(
        float, None, "SECONDS", "a longer pass is a hang (default: 30 on a GPU, 180 on a CPU)", least=0.1
    )
    drain_delay: float | None = _setting(
        float,
        None,
        "SECONDS",
        "after SIGTERM, fail health checks but take calls this long (default: 5, and 0 on loopback)",
        least=0,
    )
    drain_timeout: float = _setting(float, 20.0, "SECONDS", "then give open calls this long", least=0)
    log_text: bool = _setting(bool, False, None, "log users' text and error messages, which may quote it")

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            least, value = field.metadata["least"], getattr(self, field.name)
            if least is not None and value is not None and not least <= value < math.inf:
                raise InvalidRequest(field.name, f"must be {least} or more")
        try:
            optional_language(self.default_language)
        except InvalidRequest as error:
            raise InvalidRequest("default_language", error.problem) from None
        if self.max_upload >= 2048:
            raise InvalidRequest("max_upload", "must be under 2048, which is the most that a message holds")
        if (self.tls_cert is None) != (self.tls_key is None):
            raise InvalidRequest("tls_key" if self.tls_cert else "tls_cert", "TLS needs both of its files")
        if self.tls_cert and self.tls_key:
            _check_tls(self.tls_cert, self.tls_key)

    @property
    def on_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def address(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"


def _check_tls(cert: str, key: str) -> None:
    """gRPC would report any fault in these as a port that it cannot bind."""
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert, key, password="")
    except ssl.SSLError:
        problem = f"{cert} and {key} must be a certificate and its own key, as PEM with no password"
        raise InvalidRequest("tls_cert", problem) from None
    except OSError as error:
        raise InvalidRequest("tls_cert", f"cannot read {cert} and {key}: {error.strerror}") from None
