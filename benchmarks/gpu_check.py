"""Everything that needs a GPU, in runs of under ten minutes that need no network and no installed package.

    python benchmarks/gpu_check.py --json check.json --bench-json h100.json
    python benchmarks/gpu_check.py --json tune.json --stages tune
    python benchmarks/gpu_check.py --json paths.json --stages export verify paths

The checkpoint is written and the peers are loaded while the tests run. The timed stages then run one at a
time. A stage that fails or runs out of time keeps what it had measured, and the next one starts.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
# Seconds allowed, in the order of running. `peers` precedes `bench`, whose file takes in its figures.
LIMITS = {"tests": 300.0, "peers": 150.0, "bench": 400.0, "kernels": 90.0}
FIRST_STAGES = tuple(LIMITS)
LIMITS |= {"tune": 560.0, "export": 200.0, "verify": 120.0, "paths": 400.0}
SUMMARY_LINES = {"tests": 15, "peers": 25, "bench": 60, "kernels": 15, "tune": 150, "verify": 20, "paths": 8}
PYTEST_FLAGS = ("-q", "--tb=short", "--durations=5", "--continue-on-collection-errors")
WRITE_CHECKPOINT = (
    "import sys, pathlib; "
    "from omnivoice_rt.runtime.checkpoints.random_checkpoint import write_random_checkpoint; "
    "write_random_checkpoint(pathlib.Path(sys.argv[1]), size=sys.argv[2])"
)


class Process:
    """Python in a process group of its own, so that stopping it stops its workers too."""

    def __init__(self, log: Path, *arguments: object) -> None:
        self.log, self.command = log, [sys.executable, *map(str, arguments)]
        path = os.pathsep.join(filter(None, (str(ROOT), os.environ.get("PYTHONPATH"))))
        switches = dict.fromkeys(("PYTHONUNBUFFERED", "HF_HUB_OFFLINE", "TQDM_DISABLE"), "1")
        environment = os.environ | switches | {"PYTHONPATH": path}
        with log.open("wb") as output:
            self.child = subprocess.Popen(
                self.command,
                cwd=ROOT,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def finish(self, limit: float) -> dict[str, Any]:
        """Closes its input, which releases a process that waits for its turn, and waits `limit` seconds."""
        start = time.monotonic()
        try:
            self.child.communicate(timeout=max(limit, 0))
            status = "failed" if self.child.returncode else "passed"
        except subprocess.TimeoutExpired:
            status = "timed out"
            # Interrupted, pytest still reports the failures so far.
            self.child.send_signal(signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.child.wait(3)
        self.stop()
        return {
            "status": status,
            "seconds": round(time.monotonic() - start, 1),
            "command": shlex.join(self.command),
            "log": self.log.read_text(errors="replace").splitlines()[-2000:],
        }

    def stop(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.child.pid, signal.SIGKILL)
        self.child.wait()


class Check:
    def __init__(self, args: argparse.Namespace, scratch: Path, cleanup: contextlib.ExitStack) -> None:
        self.args, self.scratch, self.cleanup = args, scratch, cleanup
        self.model = args.model or scratch / f"random-{args.size}"
        self.start = time.monotonic()
        self.stages: dict[str, dict[str, Any]] = {}

    def run(self) -> None:
        chosen = self.args.stages
        tests = self.launch("tests") if "tests" in chosen else None
        if not self.args.model and set(chosen) - {"tests", "kernels"}:
            writer = self.spawn("checkpoint", "-c", WRITE_CHECKPOINT, self.model, self.args.size)
            self.finish("checkpoint", writer)
        peers = self.launch("peers") if "peers" in chosen else None
        if tests:
            self.finish("tests", tests)
        if peers:
            self.finish("peers", peers)
        for stage in tuple(LIMITS)[2:]:
            if stage in chosen:
                self.finish(stage, self.launch(stage))

    def launch(self, stage: str) -> Process:
        output = ("--json", self.result_file(stage))
        command, bundle = ("-m", "omnivoice_rt.cli.main"), self.scratch / "bundle"
        model = ("--model", self.model, "--device", self.args.device)
        measured = (*model, *output)
        peers = ("--peers", self.result_file("peers")) if self.result_file("peers").exists() else ()
        arguments = {
            "tests": ("-m", "pytest", "-m", "gpu", "-n", self.args.jobs, *PYTEST_FLAGS),
            "peers": ("benchmarks/peers.py", *measured, "--wait"),
            "bench": (*command, "bench", "--suite", "headline", *measured, *peers),
            "kernels": ("benchmarks/each_kernel.py", *output),
            "tune": (
                *command,
                "tune",
                *model,
                "-o",
                self.args.json.parent,
                "--seconds",
                self.args.tune_limit - 100,
            ),
            "export": (*command, "export", bundle, "--model", self.model, "--precision", "fp16"),
            "verify": (*command, "verify", "--model", bundle, "--device", "webgpu"),
            "paths": (
                "benchmarks/forced_paths.py",
                *measured,
                *(("--bundle", bundle) if bundle.exists() else ()),
                # A rehearsal's WebGPU is software, which would take far too long over every pass.
                *(("--num-step", 2, "--repeats", 1) if self.args.device == "cpu" else ()),
            ),
        }[stage]
        return self.spawn(stage, *arguments, *shlex.split(getattr(self.args, f"{stage}_args")))

    def spawn(self, stage: str, *arguments: object) -> Process:
        process = Process(self.scratch / f"{stage}.log", *arguments)
        self.cleanup.callback(process.stop)
        return process

    def finish(self, stage: str, process: Process) -> None:
        left = self.args.limit - (time.monotonic() - self.start)
        record = process.finish(min(left, getattr(self.args, f"{stage}_limit", left)))
        with contextlib.suppress(FileNotFoundError, ValueError):
            record["result"] = json.loads(self.result_file(stage).read_bytes())
        self.stages[stage] = record
        print(f"{time.monotonic() - self.start:5.0f} s  {stage} {record['status']}", flush=True)
        self.args.json.write_text(json.dumps({"format": 1, "stages": self.stages}, indent=1) + "\n")
        if stage == "bench" and self.args.bench_json and "result" in record:
            shutil.copyfile(self.result_file(stage), self.args.bench_json)

    def result_file(self, stage: str) -> Path:
        return self.scratch / f"{stage}.json"

    def summary(self) -> str:
        lines = []
        for stage, record in self.stages.items():
            lines += [f"--- {stage}", *(line[:130] for line in record["log"][-SUMMARY_LINES.get(stage, 5) :])]
        lines += [f"{stage}: {one['status']} in {one['seconds']} s" for stage, one in self.stages.items()]
        return "\n".join(lines)


def parse_arguments() -> argparse.Namespace:
    def path(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("--stages", nargs="+", choices=tuple(LIMITS), default=FIRST_STAGES)
    add("--json", type=path, default="gpu_check.json", metavar="FILE", help="every stage's log and result")
    add("--bench-json", type=path, metavar="FILE", help="also keep the file that `bench` wrote")
    add("--model", type=path, metavar="DIR", help="a checkpoint to use instead of writing one")
    add("--size", choices=("full", "small"), default="full", help="small is for a rehearsal")
    add("--device", default="cuda", help="cpu is for a rehearsal")
    add("--jobs", type=int, default=8, metavar="N", help="processes that share the tests")
    add("--limit", type=float, default=570, metavar="S", help="for the whole run (default: %(default)s)")
    for stage, seconds in LIMITS.items():
        add(f"--{stage}-limit", type=float, default=seconds, metavar="S", help="(default: %(default)s)")
        add(f"--{stage}-args", default="", metavar="ARGS", help=f"more arguments, as --{stage}-args='...'")
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    for output in filter(None, (args.json, args.bench_json)):
        output.parent.mkdir(parents=True, exist_ok=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as cleanup:
        check = Check(args, Path(scratch), cleanup)
        check.run()
    print(check.summary())
    return int(any(record["status"] != "passed" for record in check.stages.values()))


if __name__ == "__main__":
    sys.exit(main())
