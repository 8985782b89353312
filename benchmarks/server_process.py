"""A server in a process of its own, for the server's benchmarks and tests.

Run as a script, it is `omnivoice-rt` with a stand-in for the model's passes.
"""

import contextlib
import json
import queue
import subprocess
import sys
import threading
import time
import urllib.request
from concurrent.futures import Future
from pathlib import Path

import numpy as np
import psutil

from omnivoice_rt import Voice, VoiceStore
from omnivoice_rt.runtime.engine.job import EngineStats, Rendered

VOICE = "narrator"
REAL, STAND_IN = ("-m", "omnivoice_rt.cli.main"), (__file__,)


def add_voice(folder):
    """Three seconds of random codes, which cost what a real voice does."""
    codes = np.random.default_rng(0).integers(0, 1024, (8, 75))
    VoiceStore(folder).add(VOICE, voice := Voice(codes, "The ferry leaves the north pier at dawn, as ever."))
    return voice


def socket_message(text, context_id, encoding="pcm_s16le", sample_rate=24_000, **fields):
    """A WebSocket request as the voice-agent frameworks send it, with word times."""
    output = {"container": "raw", "encoding": encoding, "sample_rate": sample_rate}
    request = {"context_id": context_id, "transcript": text, "voice": VOICE, "output_format": output}
    return json.dumps(request | {"add_timestamps": True, "max_buffer_delay_ms": 0} | fields)


class ServerProcess:
    """`events` holds the log so far."""

    def __init__(self, model, voices, *flags, program=REAL):
        command = [sys.executable, *program, "serve", "--model", model, "--voices", voices, *flags]
        command += ["--grpc-port", 0, "--metrics-port", 0]
        self.process = subprocess.Popen(
            list(map(str, command)), stderr=subprocess.PIPE, text=True, cwd=Path(__file__).parents[1]
        )
        self.events, self._logged, self._ended = [], threading.Condition(), False
        threading.Thread(target=self._read_log, daemon=True).start()

    def __enter__(self):
        try:
            self.address = self.wait_for(event="listening", door="grpc")["address"]
            self._metrics_address = self.wait_for(event="listening", door="metrics")["address"]
            self.wait_for(event="serving")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def wait_for(self, **facts):
        def find():
            return next((event for event in self.events if facts.items() <= event.items()), None)

        with self._logged:
            self._logged.wait_for(lambda: find() or self._ended, timeout=240)
            if found := find():
                return found
        raise RuntimeError(f"the server never logged {facts}; its last words: {self.events[-10:]}")

    @property
    def socket_url(self):
        return f"ws://{self.wait_for(event='listening', door='http')['address']}/tts/websocket"

    def metric(self, name):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{self._metrics_address}/metrics") as response:
            lines = response.read().decode().splitlines()
        return next(float(line.split()[1]) for line in lines if line.startswith(f"{name} "))

    def cpu_seconds(self):
        return sum(psutil.Process(self.process.pid).cpu_times()[:2])

    def resident_mib(self):
        return psutil.Process(self.process.pid).memory_info().rss / 2**20

    def _read_log(self):
        with self.process.stderr as lines:
            for line in lines:
                try:
                    event = json.loads(line)
                except ValueError:
                    event = {"unstructured": line}
                with self._logged:
                    self.events.append(event)
                    self._logged.notify_all()
        with self._logged:
            self._ended = True
            self._logged.notify_all()


class StandInEngine:
    """Answers every job with noise, from a thread of its own, after `delay` seconds."""

    max_rows = batch_rows = 4096
    device, backend, precision, failure = "cpu", "stand-in", "fp32", None

    def __init__(self, delay):
        self.stats, self._delay, self._jobs = EngineStats(), delay, queue.SimpleQueue()
        self._noise = np.random.default_rng(0).normal(0, 0.1, 1500 * 960).astype(np.float32)
        threading.Thread(target=self._answer, daemon=True).start()

    def submit(self, job):
        self._jobs.put((time.monotonic() + self._delay, job, future := Future()))
        return future

    def close(self):
        self._jobs.put(None)

    def _answer(self):
        for due, job, future in iter(self._jobs.get, None):
            time.sleep(max(0, due - time.monotonic()))
            if future.set_running_or_notify_cancel():
                codes = np.zeros((8, job.frames), np.int32)
                future.set_result(Rendered(codes, self._noise[: job.frames * 960].copy()))


if __name__ == "__main__":
    from omnivoice_rt.cli.main import main
    from omnivoice_rt.runtime import synthesizer

    synthesizer.start_engine = lambda *_: StandInEngine(delay=0.05)
    with contextlib.suppress(KeyboardInterrupt):
        sys.exit(main())
