import asyncio
import contextlib
import copy
import io
import socket
import threading
import time

import numpy as np
import pytest

from omnivoice_rt import Voice, VoiceStore
from omnivoice_rt.runtime.audio.encoding import encode_audio
from tests.fake_engine import FakeEngine


class Running:
    """A server with its HTTP door alone, on a thread of this process."""

    def __init__(self, tts, folder, keys=(), allowed_hosts=(), allowed_origins=(), loaded=True, **settings):
        import httpx2
        import openai

        from omnivoice_rt.server.http.door import HttpDoor
        from omnivoice_rt.server.keys import Keys
        from omnivoice_rt.server.lifecycle import Server
        from omnivoice_rt.server.service import Service
        from omnivoice_rt.server.settings import Settings

        self.tts, self.store, self.may_load = copy.copy(tts), VoiceStore(folder), threading.Event()
        self.engine = self.tts.engine = FakeEngine(tts.engine)
        self.service = Service(
            Settings(**{"max_queue": 4_000_000, **settings}), VoiceStore(folder), Keys(keys)
        )
        self._server = Server(
            self.service, [HttpDoor(self.service, 0, folder, allowed_hosts, allowed_origins)]
        )
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()))
        self._thread.start()
        self.until(lambda: self._server.ports)
        self.port = self._server.ports["http"]
        self.url = f"{'https' if 'tls_cert' in settings else 'http'}://127.0.0.1:{self.port}"
        self.http = httpx2.Client(base_url=self.url, trust_env=False, timeout=60)
        self.socket_url = f"{self.url.replace('http', 'ws')}/tts/websocket"
        api_key = keys[0] if keys else "unused"
        self.openai = openai.OpenAI(
            base_url=f"{self.url}/v1", api_key=api_key, max_retries=0, http_client=self.http
        )
        if loaded:
            self.load()

    async def _run(self):
        self._loop = asyncio.get_running_loop()
        await self._server.run(lambda: self.may_load.wait() and self.tts)

    def load(self):
        self.may_load.set()
        self.until(lambda: self.service.health.serving)
        self.engine.forget()

    def stop(self):
        with contextlib.suppress(RuntimeError):  # It has stopped already.
            self._loop.call_soon_threadsafe(self._server.stop)

    def close(self):
        self.http.close()
        self.stop()
        self.stop()
        self._thread.join()

    def is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def speak(self, headers=None, **fields):
        return self.http.post("/v1/audio/speech", json=self.request(**fields), headers=headers)

    def calls(self, code, method="POST /v1/audio/speech"):
        labels = {"method": method, "code": code}
        return self.service.metrics.registry.get_sample_value("omnivoice_calls_total", labels) or 0

    @staticmethod
    def request(**fields):
        return {"input": "Hello there.", "voice": "me", "response_format": "pcm", "num_step": 2} | fields

    @staticmethod
    def until(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline, "it never came to pass"
            time.sleep(0.005)


@pytest.fixture
def voice():
    return Voice(np.random.default_rng(0).integers(0, 1024, (8, 40)), "The ferry leaves at dawn.")


@pytest.fixture
def start(tts, tmp_path, voice):
    """Starts servers. Their folder holds the voice "me"."""
    for module in ("fastapi", "uvicorn", "python_multipart", "prometheus_client", "websockets", "openai"):
        pytest.importorskip(module, reason='needs pip install ".[test]"')
    VoiceStore(tmp_path / "voices").add("me", voice)
    with contextlib.ExitStack() as servers:

        def start(folder=tmp_path / "voices", tts=tts, **settings):
            return servers.enter_context(contextlib.closing(Running(tts, folder, **settings)))

        yield start


@pytest.fixture
def server(start):
    return start()


@pytest.fixture
def story():
    return (
        "Good morning, everyone. The ferry leaves the north pier at dawn. Bring a coat, and some bread too."
    )


@pytest.fixture(scope="session")
def recording():
    """Two seconds of a warbling tone, as a WAV file."""
    time = np.arange(48_000) / 24_000
    return encode_audio(np.sin(2 * np.pi * 220 * time) * (0.3 + 0.1 * np.sin(20 * time)), 24_000, "wav")


@pytest.fixture(scope="session")
def decode():
    def decode(data):
        """FFmpeg's name for the codec, the rate and the samples."""
        import av

        with av.open(io.BytesIO(data)) as container:
            frames = list(container.decode(audio=0))
            codec = container.streams.audio[0].codec_context.codec.canonical_name
        samples = np.concatenate([frame.to_ndarray()[0] for frame in frames])
        return codec, frames[0].sample_rate, samples / (32768 if samples.dtype == np.int16 else 1)

    return decode
