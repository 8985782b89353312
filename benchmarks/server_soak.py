"""Mixed good and bad requests, in calm spells and at ten times what the queue holds.

Each must get exactly one outcome, the one that its kind allows and that the server logged. Nothing may be
left open, and memory must stay flat. Exits with 1 otherwise. It also reports the longest that a health
check waited, which shows whether anything held the event loop.
"""

import argparse
import asyncio
import collections
import contextlib
import json
import random
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc
from riva.client.proto import riva_tts_pb2, riva_tts_pb2_grpc
from server_process import VOICE, ServerProcess, add_voice, socket_message
from websockets.asyncio.client import connect

from omnivoice_rt.server.proto import omnivoice_pb2 as pb
from omnivoice_rt.server.proto.omnivoice_pb2_grpc import TextToSpeechStub

PASSES, SENTENCE = 2, "Gate 12 is open."
# The queue holds about QUEUED such sentences.
QUEUED, MAX_QUEUE = 6, 3_000
CALM, OVERLOAD = 2, 10 * QUEUED
IDLE_TIMEOUT = 2.0
ROUNDS = 20
MOST_GROWTH = 0.05
# With no probing, a reader that stops holds the server up after 64 KiB.
NARROW_WINDOW = [("grpc.http2.bdp_probe", 0), ("grpc.use_local_subchannel_pool", 1)]
# Four minutes of audio for two words, and a thousand words that become hundreds of thousands.
PAUSES = 'Hi.<break time="120s"/>' * 2
BLOW_UP = {"num_step": 1, "language": "en", "pronunciations": {"a": "777777777777. " * 9}}
BAD = [
    {"text": PAUSES * 8},
    {"text": ""},
    {"text": "a" * 1_000_001},
    {"text": 'Wait <break time="soon"/> here.'},
    {"text": SENTENCE, "config": {"options": {"speed": float("nan")}}},
    {"text": SENTENCE, "config": {"options": {"num_step": 100_000}}},
    {"text": SENTENCE, "config": {"options": {"language": "Elvish"}}},
    {"text": SENTENCE, "config": {"sample_rate": 5}},
    {"text": SENTENCE, "config": {"encoding": 99}},
]


class Requests:
    """Each method is one kind of request. It returns once the call has ended, and raises what that does."""

    def __init__(self, channel, narrow, threaded, http):
        self._narrow_channel, self._http = narrow, http.rsplit(":", 1)
        self._stub, self._narrow = TextToSpeechStub(channel), TextToSpeechStub(narrow)
        self._riva = riva_tts_pb2_grpc.RivaSpeechSynthesisStub(channel)
        # grpc.aio loses a status that crosses a write, so a call with many writes goes by a thread.
        self._threaded, self._threads = TextToSpeechStub(threaded), ThreadPoolExecutor(OVERLOAD)
        self._random = random.Random(0)

    def _config(self, **options):
        encoding, rate = self._random.randrange(6), self._random.choice([0, 0, 8_000, 16_000])
        options = {"num_step": PASSES, "language": "en", **options}
        return pb.SpeechConfig(voice=VOICE, options=options, encoding=encoding, sample_rate=rate)

    def _stream(self, settings, sentences=1):
        request = pb.SynthesizeStreamRequest(text=f"{SENTENCE} " * sentences, config=self._config())
        return self._stub.SynthesizeStream(request, **settings)

    async def whole(self, **settings):
        request = pb.SynthesizeRequest(text=SENTENCE, config=self._config())
        assert (await self._stub.Synthesize(request, **settings)).audio

    async def stream(self, **settings):
        assert b"".join([reply.audio async for reply in self._stream(settings)])

    async def converse(self, **settings):
        commands = [{"config": self._config()}, {"text": f"{SENTENCE} " * 3}, {"interrupt": {}}]
        commands += [{"text": "Hello"}, {"flush": {}}]
        call = self._threaded.Converse(
            iter([pb.ConverseRequest(**command) for command in commands]), **settings
        )
        events = [
            event.WhichOneof("event") for event in await asyncio.wrap_future(self._threads.submit(list, call))
        ]
        assert events.count("interrupted") == events.count("flushed") == 1

    async def riva(self, **settings):
        options = {"num_step": str(PASSES)}
        request = riva_tts_pb2.SynthesizeSpeechRequest(
            text=SENTENCE, voice_name=VOICE, custom_configuration=options
        )
        assert [reply async for reply in self._riva.SynthesizeOnline(iter([request]), **settings)]

    async def voices(self, **settings):
        assert (await self._stub.ListVoices(pb.ListVoicesRequest(), **settings)).voices

    async def cancel(self, **settings):
        return await self._leave(self._stream(settings, sentences=20), self._random.uniform(0, 0.02))

    async def deadline(self, **settings):
        request = pb.SynthesizeRequest(text=SENTENCE, config=self._config(num_step=8))
        await self._stub.Synthesize(request, **settings | {"timeout": self._random.uniform(0.002, 0.02)})

    async def bad(self, **settings):
        await self._stub.Synthesize(pb.SynthesizeRequest(**self._random.choice(BAD)), **settings)

    async def stall(self, **settings):
        text = f'{SENTENCE} <break time="10s"/> ' * 50
        config = {"voice": VOICE, "options": {"num_step": 1}}
        call = self._narrow.SynthesizeStream(pb.SynthesizeStreamRequest(text=text, config=config), **settings)
        await call.read()
        return await self._leave(call, 2 * IDLE_TIMEOUT)

    async def unread(self, **settings):
        request = pb.SynthesizeRequest(text=PAUSES, config=self._config())
        ask = self._narrow_channel.unary_stream("/omnivoice.v1.TextToSpeech/Synthesize")
        return await self._leave(ask(request.SerializeToString(), **settings), IDLE_TIMEOUT)

    async def blow_up(self, **settings):
        request = pb.SynthesizeStreamRequest(text="a " * 1_000, config={"voice": VOICE, "options": BLOW_UP})
        return await self._leave(self._stub.SynthesizeStream(request, **settings), IDLE_TIMEOUT)

    async def book(self, **settings):
        config = self._config(preset="fast")
        request = pb.SynthesizeStreamRequest(text=f"{SENTENCE} " * 5_000, config=config, bulk=True)
        return await self._leave(self._stub.SynthesizeStream(request, **settings), IDLE_TIMEOUT)

    async def trickle(self, metadata, **_):
        """An upload that lasts longer than the idle timeout, and never stalls."""
        body = json.dumps({"input": SENTENCE, "voice": VOICE, "num_step": PASSES, "stream": False}).encode()
        headers = (
            f"x-request-id: {metadata[0][1]}\r\ncontent-length: {len(body)}\r\nconnection: close\r\n\r\n"
        )
        reply = await self._post(headers.encode(), *(body[at : at + 5] for at in range(0, len(body), 5)))
        return {b"200": "OK", b"408": "DEADLINE_EXCEEDED", b"429": "RESOURCE_EXHAUSTED"}.get(reply[9:12], "?")

    async def headers(self, **_):
        return "?" if await self._post(b"x-never-finished: ") else "DEADLINE_EXCEEDED"

    async def socket(self, metadata, **_):
        async with self._context(metadata, SENTENCE, "Hello", "") as socket:
            return await self._outcome(socket)

    async def socket_bad(self, metadata, **_):
        async with self._context(metadata, SENTENCE, "", speed=99) as socket:
            return await self._outcome(socket)

    async def socket_cancel(self, metadata, **_):
        async with self._context(metadata, f"{SENTENCE} " * 20) as socket:
            await asyncio.sleep(self._random.uniform(0, 0.02))
            await socket.send(json.dumps({"context_id": metadata[0][1], "cancel": True}))
        return "CANCELLED"

    async def socket_drop(self, metadata, **_):
        """It reads nothing, and then vanishes."""
        async with self._context(metadata, PAUSES) as socket:
            await asyncio.sleep(self._random.uniform(0, 2 * IDLE_TIMEOUT))
            socket.transport.abort()
        return "CANCELLED"

    async def socket_idle(self, metadata, **_):
        async with self._context(metadata, SENTENCE) as socket:
            return await self._outcome(socket)

    @contextlib.asynccontextmanager
    async def _context(self, metadata, *texts, **fields):
        """A socket on which these texts have been sent. An empty one ends the context."""
        encoding, rate = self._random.choice(
            [("pcm_s16le", 24_000), ("pcm_f32le", 44_100), ("pcm_mulaw", 8_000)]
        )
        url = f"ws://{':'.join(self._http)}/tts/websocket"
        async with connect(url, proxy=None, open_timeout=120, close_timeout=IDLE_TIMEOUT) as socket:
            for text in texts:
                more = {"continue": bool(text), "num_step": PASSES, "language": "en"}
                await socket.send(socket_message(text, metadata[0][1], encoding, rate, **more, **fields))
            yield socket

    async def _outcome(self, socket):
        while (event := json.loads(await asyncio.wait_for(socket.recv(), 120)))["type"] not in (
            "done",
            "error",
        ):
            pass
        return event.get("error_code", "ok").upper()

    async def _post(self, *parts):
        reader, writer = await asyncio.open_connection(*self._http)
        writer.write(b"POST /v1/audio/speech HTTP/1.1\r\nhost: localhost\r\n")
        for part in parts:
            writer.write(part)
            await asyncio.sleep(IDLE_TIMEOUT / 10)
        with contextlib.closing(writer):
            return await asyncio.wait_for(reader.read(), 120)

    async def _leave(self, call, seconds):
        await asyncio.sleep(seconds)
        call.cancel()
        return (await call.code()).name


# Each kind's share of the requests, and its outcomes besides a full queue.
KINDS = {
    "whole": (20, {"OK"}),
    "stream": (20, {"OK"}),
    "converse": (10, {"OK"}),
    "riva": (10, {"OK"}),
    "voices": (3, {"OK"}),
    "cancel": (12, {"CANCELLED"}),
    "deadline": (10, {"OK", "DEADLINE_EXCEEDED"}),
    "bad": (14, {"INVALID_ARGUMENT"}),
    "stall": (1, {"CANCELLED", "DEADLINE_EXCEEDED"}),
    "unread": (1, {"CANCELLED"}),
    "blow_up": (0.3, {"CANCELLED", "INVALID_ARGUMENT"}),
    "book": (0.3, {"CANCELLED"}),
    "trickle": (1, {"OK"}),
    "headers": (1, {"DEADLINE_EXCEEDED"}),
    "socket": (15, {"OK"}),
    "socket_bad": (3, {"INVALID_ARGUMENT"}),
    "socket_cancel": (6, {"CANCELLED"}),
    "socket_drop": (1, {"CANCELLED"}),
    "socket_idle": (1, {"DEADLINE_EXCEEDED"}),
}
# These take seconds, and go on beside the rest.
SLOW = {"stall", "unread", "blow_up", "book", "trickle", "headers", "socket_drop", "socket_idle"}
# The client ends these by itself, so the server may see them end otherwise, or never see them.
LEFT = {"CANCELLED", "DEADLINE_EXCEEDED"}


async def soak(server, count):
    drawn = random.Random(1).choices(list(KINDS), [share for share, _ in KINDS.values()], k=count)
    kinds = [*KINDS, *drawn][:count]
    outcomes, memory, stalled, waits = {}, [], [], []

    async def ask(number):
        settings = {"metadata": [("x-request-id", str(number))], "timeout": 120}
        try:
            outcomes[number] = await getattr(requests, kinds[number])(**settings) or "OK"
        except grpc.RpcError as error:
            outcomes[number] = error.code().name

    async def check_health(stub):
        while True:
            asked = time.monotonic()
            await stub.Check(health_pb2.HealthCheckRequest())
            waits.append(time.monotonic() - asked)
            await asyncio.sleep(0.05)

    async def work(numbers):
        for number in numbers:
            if kinds[number] in SLOW:
                stalled.append(asyncio.create_task(ask(number)))
            else:
                await ask(number)
                if outcomes[number] == "RESOURCE_EXHAUSTED":
                    await asyncio.sleep(0.1)

    async with (
        grpc.aio.insecure_channel(server.address) as channel,
        grpc.aio.insecure_channel(server.address, NARROW_WINDOW) as narrow,
    ):
        http = server.wait_for(event="listening", door="http")["address"]
        requests = Requests(channel, narrow, grpc.insecure_channel(server.address), http)
        health = asyncio.create_task(check_health(health_pb2_grpc.HealthStub(channel)))
        rounds = max(2, min(ROUNDS, count // 150))
        for turn in range(rounds):
            numbers = iter(range(turn, count, rounds))
            await asyncio.gather(*(work(numbers) for _ in range(OVERLOAD if turn % 2 else CALM)))
            memory.append(round(server.resident_mib()))
            print(f"round {turn + 1} of {rounds}: {memory[-1]} MiB", file=sys.stderr)
        await asyncio.gather(*stalled)
        health.cancel()
    return kinds, outcomes, memory, max(waits)


def faults_of(kinds, outcomes, events):
    logged = collections.defaultdict(list)
    for event in events:
        if event.get("event") == "call" and event["method"] != "GET /tts/websocket":
            logged[int(event["id"])].append(event["code"])
        if event.get("level") not in ("info", "warning"):
            yield f"the server logged {event}"
    for number, kind in enumerate(kinds):
        outcome, codes = outcomes[number], logged[number]
        agrees = len(codes) <= 1 if outcome in LEFT else codes == [outcome]
        if not agrees or outcome not in KINDS[kind][1] | {"RESOURCE_EXHAUSTED"}:
            yield f"request {number}, {kind}: the client saw {outcome}, and the server logged {codes}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="random-small")
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--max-wait", type=float, help="bound the queue in seconds of work, not in rows")
    args = parser.parse_args()
    flags = ["--max-wait", args.max_wait] if args.max_wait else ["--max-queue", MAX_QUEUE]
    flags += ["--no-cloning", "--http-port", 0, "--idle-timeout", IDLE_TIMEOUT, "--precision", "fp32"]
    with tempfile.TemporaryDirectory() as voices:
        add_voice(voices)
        with ServerProcess(args.model, voices, *flags) as server:
            kinds, outcomes, memory, wait = asyncio.run(soak(server, args.requests))
            time.sleep(0.5)
            gauges = ("omnivoice_open_calls", "omnivoice_queue_rows", "omnivoice_queue_fill")
            faults = [f"{name} is left at {value}" for name in gauges if (value := server.metric(name))]
            server.process.terminate()
            server.wait_for(event="stopping")
            faults += [f"it exited with {status}"] if (status := server.process.wait()) else []
    faults += faults_of(kinds, outcomes, server.events)
    if len(memory) == ROUNDS:  # The first quarter fills caches and pools.
        early, late = statistics.median(memory[5:10]), statistics.median(memory[-5:])
        faults += [f"memory grew from {early} to {late} MiB"] if late > early * (1 + MOST_GROWTH) else []
    counts = collections.Counter(f"{kind}: {outcomes[number]}" for number, kind in enumerate(kinds))
    report = {"outcomes": dict(sorted(counts.items())), "mib": memory, "longest_health_check": round(wait, 3)}
    print(json.dumps(report | {"faults": faults[:50]}, indent=1))
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
