import asyncio
import contextlib
import importlib.util
import threading
import time
from concurrent.futures import Future
from types import SimpleNamespace

import numpy as np
import pytest

from omnivoice_rt import Speech, Voice, VoiceStore
from tests.fake_engine import tone

NEEDED = ("av", "grpc", "grpc_health", "grpc_reflection", "prometheus_client", "psutil", "riva")
if missing := [name for name in NEEDED if importlib.util.find_spec(name) is None]:
    pytest.skip(f"needs the server extra: {', '.join(missing)}", allow_module_level=True)


@pytest.fixture
def until():
    def wait(condition):
        for _ in range(6_000):
            if result := condition():
                return result
            time.sleep(0.005)
        raise AssertionError("it never happened")

    return wait


@pytest.fixture
def store(tmp_path):
    codes = np.random.default_rng(0).integers(0, 1024, (8, 60))
    (voices := VoiceStore(tmp_path / "voices")).add("ann", Voice(codes, "The ferry leaves the pier at dawn."))
    return voices


@pytest.fixture
def recording():
    pytest.importorskip("transformers")
    return Speech(np.random.default_rng(0).normal(0, 0.1, 36_000), 24_000, 0, []).encode("wav")


@pytest.fixture
def serve(quick, engine, store, until):
    """Starts a server on a thread of this process: on the fake engine, unless `load` gives another.

    Its queue has a fixed bound, since the default one follows the machine's speed.
    """
    from omnivoice_rt.server.client import Client
    from omnivoice_rt.server.keys import Keys
    from omnivoice_rt.server.lifecycle import Server
    from omnivoice_rt.server.rpc.door import GrpcDoor
    from omnivoice_rt.server.service import Service
    from omnivoice_rt.server.settings import Settings

    def start(load=lambda: quick, keys=(), wait=True, pronunciations=None, **settings):
        running, ended = SimpleNamespace(server=None), Future()

        async def run():
            service = Service(
                Settings(**{"cloning": False, "max_queue": 4_000_000, **settings}),
                store,
                Keys(keys),
                pronunciations,
            )
            loop, server = asyncio.get_running_loop(), Server(service, [GrpcDoor(service, 0)])
            running.service, running.ended = service, ended
            running.metric = lambda name, **labels: service.metrics.registry.get_sample_value(name, labels)
            running.stop = lambda: ended.done() or loop.call_soon_threadsafe(server.stop)
            running.server = server
            try:
                ended.set_result(await server.run(load))
            except Exception as error:
                ended.set_exception(error)

        (thread := threading.Thread(target=asyncio.run, args=(run(),))).start()
        until(lambda: running.server and running.server.ports)
        cleanup.callback(thread.join)
        for _ in range(2):
            cleanup.callback(running.stop)
        running.address = f"127.0.0.1:{running.server.ports['grpc']}"
        running.client = cleanup.enter_context(Client(running.address, timeout=60))
        if wait:
            until(lambda: running.service.health.serving or ended.done())
            engine.forget()
        return running

    engine.sound = tone
    with contextlib.ExitStack() as cleanup:
        yield start


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def client(server):
    return server.client


@pytest.fixture
def channel():
    """Opens bare channels. A `narrow` one holds the server up 64 KiB after its reader stops."""
    import grpc

    def open_channel(server, narrow=False):
        options = [("grpc.http2.bdp_probe", int(not narrow)), ("grpc.use_local_subchannel_pool", 1)]
        return channels.enter_context(grpc.insecure_channel(server.address, options))

    with contextlib.ExitStack() as channels:
        yield open_channel


@pytest.fixture
def fails():
    """The error of a call that must end with `code`."""
    from omnivoice_rt.server.client import CallFailed

    def check(code, call, *arguments, **keywords):
        with pytest.raises(CallFailed) as caught:
            call(*arguments, **keywords)
        assert caught.value.code.name == code
        return str(caught.value)

    return check


@pytest.fixture
def story():
    """`count` paragraphs, each one segment of about 4 s."""
    sentence = "On day {} the ferry left the north pier and crossed the grey water."
    return lambda count: "\n\n".join(map(sentence.format, range(count)))
