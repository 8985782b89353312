import platform
import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs GNU OpenMP")

SET_UP = """
import os, time, torch
from omnivoice_rt.kernels.cpu.teams import dismiss_team

def threads():
    return set(os.listdir("/proc/self/task"))

def start_team():
    before = threads()
    torch.ones(1 << 20).exp()
    return threads() - before

def ends(team):
    while team & threads():
        time.sleep(0.01)

torch.set_num_threads(3)
"""


def run(program):
    subprocess.run([sys.executable, "-c", SET_UP + textwrap.dedent(program)], check=True, timeout=120)


def test_speaking_ends_the_callers_team_and_its_ops_go_on_as_before():
    run("""
        from omnivoice_rt import Synthesizer
        os.environ["OMP_NUM_THREADS"] = "3"
        with Synthesizer("random-small", device="cpu") as tts:
            dismiss_team()
            assert len(team := start_team()) == 2
            tts.say("Hi.", num_step=1)
            ends(team)
            assert len(start_team()) == 2
    """)


def test_a_forked_child_does_not_wait_for_its_parents_team():
    run("""
        assert start_team()
        if not (child := os.fork()):
            import signal
            signal.alarm(60)
            dismiss_team()
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
    """)
