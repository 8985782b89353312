"""`serve` in a process of its own, with the real engine."""

import json
import signal
import subprocess
import sys

import pytest

from benchmarks.server_process import ServerProcess
from omnivoice_rt.server.client import CallFailed, Client

pytestmark = pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX signals")

# A pass with a segment of 13 passes meets its fault, and so does the second voice that is written.
SABOTAGED = """
import itertools, os, sys, time
from omnivoice_rt.cli.main import main
from omnivoice_rt.runtime.backends.pytorch.runners import ExactRunner
run_pass, sync, syncs = ExactRunner.run_pass, os.fsync, itertools.count()
def faulty_pass(self, batch):
    if batch.jobs[0].job.options.num_step == 13:
        exec(sys.argv[1])
    run_pass(self, batch)
ExactRunner.run_pass = faulty_pass
os.fsync = lambda file: os.kill(os.getpid(), 9) if next(syncs) == 2 else sync(file)
sys.exit(main(sys.argv[2:]))
"""


@pytest.fixture
def process(small_checkpoint, store):
    def start(*flags, fault=""):
        flags = (*flags, "--no-cloning", "--device", "cpu")
        return ServerProcess(small_checkpoint, store.folder, *flags, program=("-c", SABOTAGED, fault))

    return start


def test_sigterm_drains_and_exits_cleanly(process, monkeypatch):
    monkeypatch.setenv("OMNIVOICE_API_KEY", "first,second")
    with process() as server, Client(server.address, api_key="second") as client:
        talk = client.converse(voice="ann", num_step=2)
        talk.flush()
        next(talk)
        server.process.terminate()
        server.wait_for(event="stopping")
        assert (server.metric("omnivoice_serving"), server.metric("omnivoice_open_calls")) == (0, 1)
        talk.feed("Goodbye.")
        talk.end()
        assert [segment.text for reply in talk for segment in reply.segments] == ["Goodbye."]
        assert server.process.wait(60) == 0
    assert all("event" in line for line in server.events)


@pytest.mark.parametrize(("fault", "flags"), [("1 / 0", ()), ("time.sleep(999)", ("--hang-timeout", 0.5))])
def test_a_dead_or_hung_engine_fails_every_call_and_the_process(process, fails, fault, flags):
    with process(*flags, fault=fault) as server, Client(server.address) as client:
        bystander = client.converse()
        bystander.flush()
        next(bystander)
        assert "engine has failed" in fails("UNAVAILABLE", client.say, "Hi.", num_step=13)
        assert "engine has failed" in fails("UNAVAILABLE", next, bystander)
        assert server.process.wait(60) == 1
        server.wait_for(level="critical")


def test_kill_9_while_a_voice_is_replaced_loses_none(process, store):
    before = store.get("ann")
    with process() as server, Client(server.address) as client:
        client.design_voice("bob", "male", num_step=1)
        with pytest.raises(CallFailed):
            client.design_voice("ann", "female", num_step=1, replace=True)
        assert server.process.wait(60) == -signal.SIGKILL
    assert (store.names(), store.get("ann"), store.get("bob").instruct) == (["ann", "bob"], before, "male")


def test_a_short_soak(small_checkpoint, pytestconfig):
    command = [sys.executable, "benchmarks/server_soak.py", "--model", small_checkpoint, "--requests", "300"]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, stdout=subprocess.PIPE)
    report = json.loads(done.stdout)
    assert (report["faults"], done.returncode, sum(report["outcomes"].values())) == ([], 0, 300)
    assert {"stream: OK", "stream: RESOURCE_EXHAUSTED", "cancel: CANCELLED"} < set(report["outcomes"])
