"""How many real-time streams the server carries by itself, with a stand-in that takes 50 ms a segment.

All else is real: planning, tokenizing, trimming, encoding, gRPC or the WebSocket, metrics and logs.
"""

import argparse
import base64
import contextlib
import json
import math
import tempfile

from server_process import STAND_IN, VOICE, ServerProcess, add_voice, socket_message
from websockets.asyncio.client import connect

from omnivoice_rt.bench.server import SAMPLE_BYTES, SENTENCE, SPARE, ServerLoad
from omnivoice_rt.server.http.cartesia import orders
from omnivoice_rt.server.proto.conversions import ENCODINGS


class SocketLoad(ServerLoad):
    """Each listener has a socket, opened off the clock, and sends its text a sentence at a time."""

    def __init__(self, server, config):
        super().__init__({"address": server.address}, config)
        self._url, format, rate = server.socket_url, config["format"], config["sample_rate"] or 24_000
        encoding = next(theirs for theirs, ours in orders.ENCODINGS.items() if ours == format)
        self._fields = {"encoding": encoding, "sample_rate": rate, "language": "en"}
        self._bytes_a_second = SAMPLE_BYTES[format] * rate

    async def _trial(self, count):
        async with contextlib.AsyncExitStack() as stack:
            sockets = [await stack.enter_async_context(connect(self._url, proxy=None)) for _ in range(count)]
            return await self.crowd.listen(count, lambda seconds: self._listener(sockets.pop(), seconds))

    async def _listener(self, socket, seconds):
        for text in [SENTENCE] * math.ceil(SPARE * seconds / self._sentence_seconds) + [""]:
            await socket.send(socket_message(text, "reply", **self._fields, **{"continue": bool(text)}))
        while (event := json.loads(await socket.recv()))["type"] != "done":
            if event["type"] == "error":
                raise RuntimeError(event["message"])
            if event["type"] == "chunk":
                yield len(base64.b64decode(event["data"])) / self._bytes_a_second


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, nargs="+", default=[500])
    parser.add_argument("--format", choices=ENCODINGS, default="pcm")
    parser.add_argument("--sample-rate", type=int)
    parser.add_argument("--websocket", action="store_true", help="in place of gRPC")
    args = parser.parse_args()
    if args.websocket and args.format not in SAMPLE_BYTES:
        parser.error("the WebSocket carries only bare samples")
    config = {"voice": VOICE, "format": args.format, "sample_rate": args.sample_rate}
    with tempfile.TemporaryDirectory() as voices:
        add_voice(voices)
        with ServerProcess(
            "random-small", voices, "--no-cloning", "--http-port", 0, program=STAND_IN
        ) as server:
            load = (
                SocketLoad(server, config)
                if args.websocket
                else ServerLoad({"address": server.address}, config)
            )
            for count in args.streams:
                before = server.cpu_seconds()
                trial = load.trial(count)
                spent = server.cpu_seconds() - before
                # Unlike the others, these figures mean something on a busy machine too.
                cost = {"server_cpu_seconds": spent, "streams_per_core": trial["audio_seconds"] / spent}
                print(json.dumps(trial | cost, indent=1))


if __name__ == "__main__":
    main()
