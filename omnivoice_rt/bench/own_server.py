"""A server in a process of its own, for a measure that must go through gRPC."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from omnivoice_rt.runtime.errors import EngineError
from omnivoice_rt.runtime.voices.store import VoiceStore
from omnivoice_rt.runtime.voices.voice import Voice

VOICE = "bench"


@contextlib.contextmanager
def serving(setup: Mapping[str, Any], voice: Voice) -> Iterator[str]:
    """Its address, once it is ready. `setup` has the arguments of a `Synthesizer`."""
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in setup.items() if value is not None]
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        VoiceStore(folder).add(VOICE, voice)
        command = [sys.executable, "-m", "omnivoice_rt.cli.main", "serve", "--grpc-port=0", "--no-cloning"]
        # The user's variables for `serve`, such as a key or a port, are for another server.
        kept = ("OMNIVOICE_TRITON", "OMNIVOICE_TUNE", "OMNIVOICE_CACHE")
        environment = {k: v for k, v in os.environ.items() if k in kept or not k.startswith("OMNIVOICE_")}
        with subprocess.Popen(
            [*command, f"--voices={folder}", *flags], stderr=log, env=environment
        ) as server:
            try:
                yield _address(server, Path(log.name))
            finally:
                server.kill()


def _address(server: subprocess.Popen[bytes], log: Path) -> str:
    while server.poll() is None:
        events = [json.loads(line) for line in log.read_text().split("\n")[:-1] if line.startswith("{")]
        if any(event.get("event") == "serving" for event in events):
            return next(event["address"] for event in events if event.get("door") == "grpc")
        time.sleep(0.1)
    cause = log.read_text().strip().rpartition("\n")[2]
    raise EngineError(f"the server ended with status {server.returncode}: {cause}")
