"""What the server adds to a request's time in process, from pairs of the same request made both ways."""

import argparse
import base64
import json
import tempfile
import time

from server_process import VOICE, ServerProcess, add_voice, socket_message
from websockets.sync.client import connect

from omnivoice_rt import Synthesizer
from omnivoice_rt.bench.timing import spread
from omnivoice_rt.server.client import Client

TEXT = "Your table for two is ready by the window."
WARM_UP = 10


def milliseconds(ask, *arguments):
    start = time.perf_counter()
    replies = ask(*arguments)
    if hasattr(replies, "__next__"):
        next(replies)
    elapsed = time.perf_counter() - start
    if hasattr(replies, "__next__"):
        list(replies)
    return elapsed * 1000


def compare(local, remote, pairs):
    """The two take turns to go first."""
    times = {local: [], remote: []}
    for pair in range(WARM_UP + pairs):
        for ask in (local, remote) if pair % 2 else (remote, local):
            times[ask].append(milliseconds(ask, TEXT))
    here, there = times[local][WARM_UP:], times[remote][WARM_UP:]
    added = [served - direct for direct, served in zip(here, there, strict=True)]
    return {"in_process_ms": spread(here), "served_ms": spread(there), "added_ms": spread(added)}


def chunks(socket, text, options):
    """One context on a socket that is open already, as it is during a call."""
    socket.send(socket_message(text, "reply", **options))
    while (event := json.loads(socket.recv()))["type"] != "done":
        if event["type"] == "error":
            raise RuntimeError(event["message"])
        if event["type"] == "chunk":
            yield base64.b64decode(event["data"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="random-small")
    parser.add_argument("--pairs", type=int, default=300)
    parser.add_argument("--num-step", type=int, default=4, help="more passes add only their own jitter")
    args = parser.parse_args()
    options = {"language": "en", "seed": 0, "num_step": args.num_step}
    with tempfile.TemporaryDirectory() as voices:
        voice = add_voice(voices)
        with (
            ServerProcess(args.model, voices, "--no-cloning", "--http-port", 0) as server,
            Synthesizer(args.model) as tts,
            Client(server.address) as client,
            connect(server.socket_url, proxy=None) as socket,
        ):
            whole = compare(
                lambda text: tts.say(text, voice=voice, **options),
                lambda text: client.say(text, voice=VOICE, **options),
                args.pairs,
            )
            first_audio = compare(
                lambda text: tts.stream(text, voice=voice, **options),
                lambda text: client.stream(text, voice=VOICE, **options),
                args.pairs,
            )
            websocket = compare(
                lambda text: tts.stream(text, voice=voice, **options),
                lambda text: chunks(socket, text, options),
                args.pairs,
            )
    print(
        json.dumps({"whole": whole, "first_audio": first_audio, "websocket_first_audio": websocket}, indent=1)
    )


if __name__ == "__main__":
    main()
