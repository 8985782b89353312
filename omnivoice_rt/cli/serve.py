"""Serve speech over gRPC (omnivoice.v1 and Riva's protocol) and HTTP (OpenAI's and Cartesia's, and a page).

Every flag can also be set by the variable named after it.
"""

from __future__ import annotations

import argparse
import dataclasses
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING

from omnivoice_rt.cli import flags
from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.server.settings import Settings

if TYPE_CHECKING:
    from omnivoice_rt.server.keys import Keys
    from omnivoice_rt.server.lifecycle import Door
    from omnivoice_rt.server.service import Service


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("ports (0 takes a free one, which the log names)").add_argument
    add("--grpc-port", type=port, default=50051, metavar="PORT", help="default: %(default)s")
    add("--http-port", type=port, metavar="PORT", help="OpenAI's API, Cartesia's WebSocket, and a page")
    add("--metrics-port", type=port, metavar="PORT", help="Prometheus metrics, in plain HTTP with no key")
    add = parser.add_argument_group("keys").add_argument
    add(
        "--api-key",
        action="append",
        metavar="KEY",
        help="may be repeated; `ps` shows it, unlike the variable",
    )
    add("--api-key-file", type=Path, metavar="FILE", help="one key a line")
    add("--no-auth", action="store_true", help="go without keys on an address that is not loopback")
    add(
        "--allow-host",
        action="append",
        metavar="NAME",
        help="with no keys, a host name that HTTP answers to, such as a proxy's; may be repeated",
    )
    add(
        "--allow-origin",
        action="append",
        metavar="ORIGIN",
        help="a site whose pages may call the HTTP port, such as http://localhost:3000; may be repeated",
    )
    add = parser.add_argument_group("service").add_argument
    for field in dataclasses.fields(Settings):
        flag, kind, help = flags.flag_of(field.name), field.metadata["kind"], field.metadata["help"]
        help += "" if field.default is None else " (default: %(default)s)"
        if kind is bool:
            add(flag, action=argparse.BooleanOptionalAction, default=field.default, help=help)
        else:
            add(flag, type=kind, default=field.default, metavar=field.metadata["metavar"], help=help)
    add("--pronunciations", action="append", metavar="WORD=SPOKEN", help="for every request; may be repeated")
    add("--pronunciations-file", type=Path, metavar="FILE", help="the same, one a line")
    add("--log-level", choices=("info", "warning", "error"), default="info", help="info has a line a call")
    flags.add_voices_flag(parser)
    flags.add_model_flags(parser)
    flags.from_environment(parser)


def open_doors(service: Service, args: argparse.Namespace) -> list[Door]:
    """One for each port that was asked for."""
    from omnivoice_rt.server.metrics import MetricsDoor
    from omnivoice_rt.server.rpc.door import GrpcDoor

    doors: list[Door] = [GrpcDoor(service, args.grpc_port)]
    if args.http_port is not None:
        from omnivoice_rt.server.http.door import HttpDoor

        allowed = args.allow_host or (), args.allow_origin or ()
        doors.append(HttpDoor(service, args.http_port, args.voices, *allowed))
    if args.metrics_port is not None:
        doors.append(MetricsDoor(service.metrics, args.host, args.metrics_port, service.until_idle))
    return doors


def run(args: argparse.Namespace) -> None:
    import asyncio

    from omnivoice_rt.runtime.voices.store import VoiceStore
    from omnivoice_rt.server.lifecycle import Server
    from omnivoice_rt.server.logs import log_as_json
    from omnivoice_rt.server.service import Service

    settings, store = _settings(args), VoiceStore(args.voices)
    keys, pronunciations = _keys(args, settings), _pronunciations(args)
    if settings.default_voice:
        store.get(settings.default_voice)  # A wrong name fails now, not once the model has loaded.

    async def serve() -> None:
        service = Service(settings, store, keys, pronunciations)
        server = Server(service, open_doors(service, args))
        server.stop_on_signals()
        ended_well = await server.run(lambda: flags.open_synthesizer(args))
        # An ordinary exit would wait for a hung engine, a download or a clone. None has anything to save.
        logging.shutdown()
        os._exit(0 if ended_well else 1)

    # These libraries write to standard error by themselves, and not as JSON.
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    log_as_json(args.log_level)
    asyncio.run(serve())


def port(text: str) -> int:
    if not 0 <= (number := int(text)) <= 65_535:
        raise argparse.ArgumentTypeError("must be from 0 to 65535")
    return number


def _settings(args: argparse.Namespace) -> Settings:
    try:
        return Settings(**{field.name: getattr(args, field.name) for field in dataclasses.fields(Settings)})
    except InvalidRequest as error:
        raise InvalidRequest(flags.flag_of(error.field), error.problem) from None


def _pronunciations(args: argparse.Namespace) -> dict[str, str]:
    from omnivoice_rt.runtime.text.files import decode_text
    from omnivoice_rt.runtime.text.pronunciations import compile_pronunciations

    path, entries = args.pronunciations_file, {}
    lines = decode_text(path.read_bytes(), str(path)).splitlines() if path else []
    for line in filter(str.strip, [*lines, *(args.pronunciations or ())]):
        word, equals, reading = line.partition("=")
        if not equals:
            raise InvalidRequest("pronunciations", f"{line[:100]!r} must be WORD=SPOKEN")
        entries[word.strip()] = reading.strip()
    compile_pronunciations(entries)  # A wrong entry fails now, not in every call.
    return entries


def _keys(args: argparse.Namespace, settings: Settings) -> Keys:
    from omnivoice_rt.server.keys import Keys, read_keys

    keys = Keys([*(args.api_key or ()), *(read_keys(args.api_key_file) if args.api_key_file else ())])
    if keys and args.no_auth:
        raise InvalidRequest("--no-auth", "does not go with API keys")
    if not (keys or args.no_auth or settings.on_loopback):
        problem = (
            "other machines can reach it, so give --api-key-file or OMNIVOICE_API_KEY, or else --no-auth"
        )
        raise InvalidRequest("--host", problem)
    return keys
