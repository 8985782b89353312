"""Three CPU replicas behind Traefik, configured as in deploy/, under load over gRPC and HTTP at once.

It checks that the load spreads, that a rolling restart loses no request, and that `kill -9` loses only the
requests which that replica had in flight. It needs `traefik` on PATH, and listens on loopback alone.
"""

from __future__ import annotations

import argparse
import contextlib
import http.client
import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import grpc
import yaml

from omnivoice_rt.server.proto import omnivoice_pb2 as pb
from omnivoice_rt.server.proto.omnivoice_pb2_grpc import TextToSpeechStub

TRAEFIK = Path(__file__).parents[1] / "deploy" / "traefik"
HOST, KEY, DOORS = "127.0.0.1", "replicas", ("http", "grpc")
TEXT, OPTIONS = "Good morning. The ferry leaves at dawn.", {"num_step": 2}
DRAIN_DELAY = 2.5
# Seconds for the proxy to see that a dead replica's connections have closed.
CLOSING = 0.1
Ports = dict[str, int]


@dataclass(frozen=True)
class Outcome:
    id: str
    began: float
    error: str | None


class Replica:
    def __init__(self, ports: Ports, flags: list[str], log: Path) -> None:
        self.ports, self._log = ports, log
        flags = [*flags, *(f"--{door}-port={port}" for door, port in ports.items())]
        self._command = [sys.executable, "-m", "omnivoice_rt.cli.main", "serve", *flags]

    def start(self) -> None:
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                self._command, stderr=log, env=os.environ | {"OMP_NUM_THREADS": "1"}
            )

    def events(self) -> list[dict]:
        """Since its last start."""
        assert self.process.poll() is None, f"a replica has stopped: {self._log.read_text()[-2000:]}"
        return [json.loads(line) for line in self._log.read_text().split("\n")[:-1] if line.startswith("{")]

    def served(self) -> Counter[str]:
        """By door, which is the start of a request's id."""
        return Counter(event["id"].partition("-")[0] for event in self.events() if event.get("code") == "OK")

    def is_serving(self) -> bool:
        return any(event["event"] == "serving" for event in self.events())


class Load:
    """Clients that ask again `pause` seconds after each answer, with no retries and one gRPC channel."""

    def __init__(self, ports: Ports, clients: int, pause: float) -> None:
        self.outcomes: list[Outcome] = []
        self._ports, self._pause, self._stopped = ports, pause, threading.Event()
        self._channel = grpc.insecure_channel(f"{HOST}:{ports['grpc']}", [("grpc.enable_retries", 0)])
        self._threads = [threading.Thread(target=self._run, args=(door,)) for door in DOORS * clients]
        for thread in self._threads:
            thread.start()

    def lost(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.error]

    def close(self) -> None:
        self._stopped.set()
        for thread in self._threads:
            thread.join()
        self._channel.close()

    def _run(self, door: str) -> None:
        ask = self._over_http if door == "http" else self._over_grpc
        while not self._stopped.wait(self._pause):
            id, began = f"{door}-{secrets.token_hex(8)}", time.monotonic()
            try:
                error = None if ask({"authorization": f"Bearer {KEY}", "x-request-id": id}) else "no audio"
            except (OSError, http.client.HTTPException, grpc.RpcError) as failure:
                error = " ".join(repr(failure).split())[:200]
            self.outcomes.append(Outcome(id, began, error))

    def _over_http(self, headers: dict[str, str]) -> bytes:
        body = {"input": TEXT, "voice": "shared", "response_format": "pcm", **OPTIONS}
        return fetch(self._ports["http"], "POST", "/v1/audio/speech", body, headers)

    def _over_grpc(self, headers: dict[str, str]) -> bytes:
        config = pb.SpeechConfig(voice="shared", options=pb.Options(**OPTIONS))
        call = TextToSpeechStub(self._channel).SynthesizeStream(
            pb.SynthesizeStreamRequest(text=TEXT, config=config), metadata=list(headers.items()), timeout=60
        )
        return b"".join(reply.audio for reply in call)


def fetch(port: int, verb: str, path: str, body: dict | None = None, headers: dict | None = None) -> bytes:
    headers = {"content-type": "application/json", "authorization": f"Bearer {KEY}", **(headers or {})}
    with contextlib.closing(http.client.HTTPConnection(HOST, port, timeout=60)) as connection:
        connection.request(verb, path, body and json.dumps(body), headers)
        response = connection.getresponse()
        if response.status != 200:
            raise http.client.HTTPException(response.status, response.read())
        return response.read()


def until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


def free_ports(count: int) -> list[Ports]:
    with contextlib.ExitStack() as held:
        return [
            {door: held.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for door in DOORS}
            for _ in range(count)
        ]


def start_traefik(ports: Ports, replicas: list[Replica], folder: Path) -> subprocess.Popen[bytes]:
    """Only its addresses differ from the deployment's."""
    settings = yaml.safe_load((TRAEFIK / "traefik.yaml").read_text())
    settings["providers"]["file"]["filename"] = str(TRAEFIK / "routes.yaml")
    environment = dict(os.environ)
    for door in DOORS:
        settings["entryPoints"][door]["address"] = f"{HOST}:{ports[door]}"
        environment[f"{door.upper()}_REPLICAS"] = ",".join(f"{HOST}:{one.ports[door]}" for one in replicas)
    (folder / "traefik.yaml").write_text(yaml.safe_dump(settings))
    return subprocess.Popen(["traefik", f"--configFile={folder / 'traefik.yaml'}"], env=environment)


@contextlib.contextmanager
def cluster(model: Path, folder: Path) -> Iterator[tuple[Ports, list[Replica]]]:
    """Traefik's ports, and the replicas behind it. A voice has been made through one of them."""
    flags = [f"--model={model}", f"--voices={folder / 'voices'}", f"--api-key={KEY}", f"--host={HOST}"]
    flags += ["--device=cpu", "--precision=fp32", "--no-cloning", f"--drain-delay={DRAIN_DELAY}"]
    front, *behind = free_ports(4)
    replicas = [Replica(ports, flags, folder / f"{number}.log") for number, ports in enumerate(behind)]

    def is_routed() -> bool:
        with contextlib.suppress(OSError, http.client.HTTPException):
            return bool(fetch(front["http"], "GET", "/health"))
        return False

    with contextlib.ExitStack() as running:
        for replica in replicas:
            replica.start()
            running.callback(lambda replica=replica: (replica.process.kill(), replica.process.wait()))
        until(lambda: all(replica.is_serving() for replica in replicas))
        running.callback(running.enter_context(start_traefik(front, replicas, folder)).kill)
        until(is_routed)
        fetch(front["http"], "POST", "/v1/audio/voices", {"name": "shared", "instruct": "female", **OPTIONS})
        yield front, replicas


def carry_on(replicas: list[Replica], requests: int) -> list[dict[str, int]]:
    """Wait until each has served that many more by each door, and say how many it did."""
    before = [replica.served() for replica in replicas]

    def since() -> list[dict[str, int]]:
        counts = [replica.served() - earlier for replica, earlier in zip(replicas, before, strict=True)]
        return [{door: count[door] for door in DOORS} for count in counts]

    until(lambda: all(min(served.values()) >= requests for served in since()))
    return since()


def restart_each(replicas: list[Replica], load: Load, requests: int) -> dict[str, object]:
    with contextlib.closing(load):
        spread = carry_on(replicas, requests)
        for replica in replicas:
            replica.process.terminate()
            assert replica.process.wait() == 0, "a replica did not drain"
            replica.start()
            carry_on(replicas, requests)
    assert not load.lost(), f"the restart lost {load.lost()}"
    return {"spread": spread, "requests": len(load.outcomes), "lost": len(load.lost())}


def kill_one(replicas: list[Replica], load: Load, requests: int) -> dict[str, object]:
    victim, *others = replicas
    with contextlib.closing(load):
        carry_on(replicas, requests)
        until(lambda: b"omnivoice_open_calls 0.0" not in fetch(victim.ports["http"], "GET", "/metrics"))
        victim.process.kill()
        victim.process.wait()
        died = time.monotonic()
        time.sleep(DRAIN_DELAY)  # Until the health checks have noticed.
        carry_on(others, requests)
    elsewhere = {event.get("id") for replica in others for event in replica.events()}
    wrongly = [one for one in load.lost() if one.began > died + CLOSING or one.id in elsewhere]
    assert not wrongly, f"these were not in flight on the replica that died: {wrongly}"
    return {"requests": len(load.outcomes), "lost": len(load.lost())}


def prove(
    model: Path, folder: Path, requests: int, clients: int, pause: float = 0
) -> dict[str, dict[str, object]]:
    with cluster(model, folder) as (front, replicas):
        return {
            "rolling restart": restart_each(replicas, Load(front, clients, pause), requests),
            "kill -9": kill_one(replicas, Load(front, clients, pause), requests),
        }


def main() -> None:
    from omnivoice_rt.runtime.checkpoints.random_checkpoint import write_random_checkpoint

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=50, help="for each replica, door and stage")
    parser.add_argument("--clients", type=int, default=6, help="at once, for each door")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        model = write_random_checkpoint(Path(folder, "model"))
        print(json.dumps(prove(model, Path(folder), args.requests, args.clients), indent=2))


if __name__ == "__main__":
    main()
