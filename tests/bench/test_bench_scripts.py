import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks import peers
from omnivoice_rt.bench.workloads import WORKLOADS, Line, Script
from omnivoice_rt.runtime.checkpoints.opening import open_checkpoint

ROOT = Path(__file__).parents[2]


def run_script(name, output, *words):
    command = [
        sys.executable,
        ROOT / "benchmarks" / name,
        "--device",
        "cpu",
        "--json",
        output,
        *map(str, words),
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    return done, json.loads(output.read_text())


def test_the_reference_gets_the_same_rows_and_passes(omnivoice, small_checkpoint):
    line = Script(open_checkpoint(small_checkpoint), {"num_step": 2}).line(WORKLOADS["clone"])
    peer, shapes = peers.Reference(str(small_checkpoint), "cpu", "fp32"), []
    peer.model.register_forward_pre_hook(
        lambda _, __, given: shapes.append(given["input_ids"].shape), with_kwargs=True
    )
    peer.speak([line, line])
    assert shapes == [(4, 8, 160 + 147)] * 2


def test_runtimes_take_turns_and_a_failed_peer_leaves_no_best():
    order = []

    def worker(name, seconds):
        return SimpleNamespace(ask=lambda *_: order.append(name) or seconds)

    workers = {
        name: worker(name, s) for name, s in [("ours", 1), ("reference-fp16", 6), ("omnivoice-triton", 3)]
    }
    case = peers.Case("two turns", [[Line("Hi.", None, 50)]] * 2)
    result = peers.take_turns(case, workers, 25)
    assert order == [*workers, "reference-fp16", "omnivoice-triton", "ours"]
    assert (result["runtimes"]["ours"]["rtf"], result["speedup_over_best_peer"]) == (0.5, {"ours": 3})

    result = peers.take_turns(case, workers | {"omnivoice-triton": worker("failed", None)}, 25)
    assert (result["speedup"], result["speedup_over_best_peer"]) == (
        {"ours": {"reference-fp16": 6}},
        {"ours": None},
    )


def test_a_peer_that_cannot_load_is_recorded(tmp_path, small_checkpoint):
    words = ["--model", small_checkpoint, "--num-step", 1, "--turns", 1, "--workloads", "agent"]
    words += ["--peers", "omnivoice-triton", "--measures", "repeated", "varied"]
    done, report = run_script("peers.py", tmp_path / "peers.json", *words)
    assert (done.returncode, list(report["errors"])) == (1, ["omnivoice-triton"])
    assert {name: list(case["runtimes"]) for name, case in report["cases"].items()} == {
        "agent x1": ["ours"],
        "varied x1, new": ["ours"],
    }


@pytest.mark.skipif(os.name != "posix", reason="it uses process groups")
def test_the_gpu_check_goes_on_past_a_failure_and_a_time_limit(tmp_path):
    words = ["--stages", "tests", "peers", "bench", "--model", tmp_path, "--peers-limit", 0]
    done, check = run_script(
        "gpu_check.py", tmp_path / "check.json", *words, "--tests-args=--bad", "--bench-args=-h"
    )
    statuses = {stage: record["status"] for stage, record in check["stages"].items()}
    assert (done.returncode, statuses) == (1, {"tests": "failed", "peers": "timed out", "bench": "passed"})
    assert done.stdout.splitlines()[-1].startswith("bench: passed")
