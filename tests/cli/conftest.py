import contextlib
import os
import signal
import subprocess
import sys
import wave
from concurrent.futures import wait

import numpy as np
import pytest
import torch

from omnivoice_rt.cli import flags
from omnivoice_rt.cli.main import main

# Runs the command, and dies as it is about to record its n-th segment or row.
KILLED = """
import itertools, os, signal, sys
from concurrent.futures import wait
from omnivoice_rt.cli.main import main
from omnivoice_rt.runtime.engine.engine import Engine
from omnivoice_rt.runtime.longform.journal import Journal
submit = Engine.submit
Engine.submit = lambda self, job: wait([submit(self, job)]).done.pop()
put, count = Journal.put, itertools.count(1)
def put_or_die(self, key, value):
    if key not in ("seed", "sample", "texts") and next(count) == int(sys.argv[1]):
        os.kill(os.getpid(), signal.SIGKILL)
    put(self, key, value)
Journal.put = put_or_die
main(sys.argv[2:])
"""


@pytest.fixture
def command(tts, tmp_path, monkeypatch):
    """Runs a command in `tmp_path`, on the session's synthesizer, and gives its exit status.

    Jobs run one at a time. Which of them share a pass depends on timing, and changes their rounding.
    """
    pytest.importorskip("av")
    submit = tts.engine.submit
    monkeypatch.setattr(tts.engine, "submit", lambda job: wait([submit(job)]).done.pop())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMNIVOICE_VOICES", str(tmp_path / "voices"))
    monkeypatch.setattr(flags, "open_synthesizer", lambda args: contextlib.nullcontext(tts))
    return lambda *words: main([str(word) for word in words])


@pytest.fixture
def jobs(command, tts, monkeypatch):
    """The jobs that reach the engine."""
    seen, submit = [], tts.engine.submit
    monkeypatch.setattr(tts.engine, "submit", lambda job: seen.append(job) or submit(job))
    return seen


@pytest.fixture
def killed(small_checkpoint, pytestconfig):
    if not hasattr(signal, "SIGKILL"):
        pytest.skip("needs SIGKILL")

    def run(at, *words):
        words = [at, *words, "--model", small_checkpoint, "--device", "cpu", "--precision", "fp32"]
        process = subprocess.run(
            [sys.executable, "-c", KILLED, *map(str, words)],
            cwd=pytestconfig.rootpath,
            env={**os.environ, "OMP_NUM_THREADS": str(torch.get_num_threads())},
        )
        assert process.returncode == -signal.SIGKILL

    return run


@pytest.fixture
def samples():
    def read(path):
        with wave.open(str(path)) as file:
            return np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768

    return read


@pytest.fixture
def recording(tmp_path):
    """Two seconds of noise, in a file with an accent in its name."""
    pytest.importorskip("transformers")
    with wave.open(str(path := tmp_path / "Zoë.wav"), "wb") as file:
        file.setparams((1, 2, 24_000, 0, "NONE", ""))
        file.writeframes(np.random.default_rng(0).integers(-5000, 5000, 48_000, dtype=np.int16).tobytes())
    return path
