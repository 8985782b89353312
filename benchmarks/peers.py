"""Times omnivoice-rt against other runtimes: one checkpoint, the same text, voice codes and frame counts.

    python benchmarks/peers.py --model random --json peers.json
    python benchmarks/peers.py --model random --num-step 8 --ours default precision=int8,preset=fast

Each runtime is warm in a process of its own, and they take turns. One that fails is recorded and left out.
"""

from __future__ import annotations

import argparse
import contextlib
import math
import random
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import torch

from benchmarks.peer_workers import OmniVoiceTriton, Ours, Reference, Worker
from omnivoice_rt.bench.cold_start import measure_cold_start
from omnivoice_rt.bench.machine import describe_machine
from omnivoice_rt.bench.report import Report, save_report, table
from omnivoice_rt.bench.speed import shortened
from omnivoice_rt.bench.suite import CLOCK
from omnivoice_rt.bench.timing import spread
from omnivoice_rt.bench.workloads import WORKLOADS, Line, Script, Workload, on_disk
from omnivoice_rt.runtime.checkpoints.hub import DEFAULT_MODEL, locate
from omnivoice_rt.runtime.checkpoints.opening import open_checkpoint
from omnivoice_rt.runtime.errors import OmniVoiceError
from omnivoice_rt.runtime.options import OPTIONS

PEERS = {
    "reference-fp16": (Reference, "fp16"),
    "reference-bf16": (Reference, "bf16"),
    "reference-fp32": (Reference, "fp32"),
    "omnivoice-triton": (OmniVoiceTriton, "fp16"),
}
MEASURES = ("repeated", "varied", "codec", "start", "long")
GPU_DEFAULTS = {
    "peers": ["reference-fp16", "omnivoice-triton"],
    "workloads": ["clone"],
    "at_once": [1, 8],
    "measures": MEASURES[:2],
    "turns": 5,
    "timeout": 45,
}
CPU_DEFAULTS = {
    "peers": ["reference-fp32", "reference-bf16"],
    "workloads": ["agent", "paper"],
    "at_once": [1],
    "measures": MEASURES[:4],
    "turns": 2,
    "timeout": 3600,
}
LOAD_PATIENCE = 5
"""Loading and warming up may take this many times `--timeout`."""
SETUP = ("backend", "precision", "model")


@dataclass(frozen=True)
class Case:
    """Each runtime gets `method(lines)` for each of `turns`, in rotating order."""

    name: str
    turns: Sequence[Sequence[Line]]
    method: str = "speak"
    repeated: bool = True


def cases(args: argparse.Namespace, script: Script) -> Iterator[Case]:
    for at_once in args.at_once:
        turns = args.turns if at_once == 1 else math.ceil(args.turns / 2)
        if "repeated" in args.measures:
            for name in args.workloads:
                yield Case(f"{name} x{at_once}", [[script.line(WORKLOADS[name])] * at_once] * turns)
        if "varied" in args.measures:
            lines = [script.line(workload) for workload in varied_workloads(turns * at_once)]
            groups = [lines[at : at + at_once] for at in range(0, len(lines), at_once)]
            # A runtime that prepares each shape pays for it in the first case, and not in the second.
            yield Case(f"varied x{at_once}, new", groups, repeated=False)
            if args.device != "cpu":
                yield Case(f"varied x{at_once}, seen", groups, repeated=False)
    if "codec" in args.measures:
        yield Case("codec alone", [[script.line(WORKLOADS["paper"])]] * max(args.turns, 3), "decode")


def varied_workloads(count: int) -> list[Workload]:
    """Sizes around `clone`'s."""
    rng = random.Random(count)
    return [Workload(rng.randint(135, 185), rng.randint(75, 220)) for _ in range(count)]


def take_turns(case: Case, workers: dict[str, Worker], frame_rate: float) -> dict[str, Any]:
    seconds: dict[str, list[float]] = {name: [] for name in workers}
    names = list(workers)
    for turn, lines in enumerate(case.turns):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            seconds[name].append(workers[name].ask(case.method, lines))
    audio = [sum(line.frames for line in lines) / frame_rate for lines in case.turns]
    results: dict[str, dict[str, Any]] = {}
    for name, times in seconds.items():
        if None not in times:
            rtfs = [time / length for time, length in zip(times, audio, strict=True)]
            rtf = statistics.median(rtfs) if case.repeated else sum(times) / sum(audio)
            results[name] = {"rtf": rtf, "spread": spread(rtfs), "seconds": times}
    peers = {name: result["rtf"] for name, result in results.items() if name in PEERS}
    ours = {name: result["rtf"] for name, result in results.items() if name not in PEERS}
    # The peer that failed might have been the best.
    best = min(peers.values()) if peers and len(peers) == len(PEERS.keys() & workers) else None
    return {
        "audio_seconds": audio,
        "runtimes": results,
        "speedup": {
            name: {peer: theirs / rtf for peer, theirs in peers.items()} for name, rtf in ours.items()
        },
        "speedup_over_best_peer": {name: best and best / rtf for name, rtf in ours.items()},
    }


def settings_of(text: str, args: argparse.Namespace) -> tuple[dict[str, Any], dict[str, Any]]:
    """The Synthesizer's arguments and the request options that `precision=int8,preset=fast` stands for."""
    setup, options = {"model": args.model, "device": args.device}, {}
    for name, _, value in (pair.partition("=") for pair in text.split(",") if pair != "default"):
        if name in SETUP:
            setup[name] = value
        elif name in ("preset", "prefix_refresh", "guidance_refresh"):
            options[name] = OPTIONS[name].checked(name, OPTIONS[name].kind(value))
        else:
            raise OmniVoiceError(f"--ours: {name!r} is not one of {', '.join(SETUP)}, preset or a refresh")
    return setup, options


def fresh_processes(args: argparse.Namespace, script: Script, setting: str, worker: Worker) -> dict[str, Any]:
    """Start-up and memory while streaming `paper`, and what ten times its text costs."""
    setup, options = settings_of(setting, args)
    once = script.line(WORKLOADS["paper"]).with_options(**options)
    result = measure_cold_start(setup, once)
    if "long" in args.measures:
        tenfold = replace(once, text=" ".join([once.text] * 10), frames=once.frames * 10)
        result["tenfold_streamed"] = measure_cold_start(setup, tenfold)
        before, long, after = (worker.ask("speak", [line]) for line in (once, tenfold, once))
        result["tenfold_time_ratio"] = None if worker.error else 2 * long / (before + after)
    return result


def warm_up(worker: Worker, plan: Sequence[Case]) -> Any:
    for case in plan:
        if case.repeated:
            for _ in range(2):
                worker.ask(case.method, shortened(case.turns[0]))
    if not any(case.repeated for case in plan) and plan:
        worker.ask("speak", shortened(plan[0].turns[0][:1]))
    return worker.ask("describe")


def compare(args: argparse.Namespace, cleanup: contextlib.ExitStack) -> Report:
    ours = {"ours" if setting == "default" else f"ours {setting}": setting for setting in args.ours}
    recipes: dict[str, tuple[Any, ...]] = {
        name: (Ours, *settings_of(one, args)) for name, one in ours.items()
    }
    recipes |= {name: (PEERS[name][0], args.model, args.device, PEERS[name][1]) for name in args.peers}
    workers = {name: Worker(LOAD_PATIENCE * args.timeout, *recipe) for name, recipe in recipes.items()}
    for worker in workers.values():
        cleanup.callback(worker.close)
    script = Script(open_checkpoint(args.model), {"num_step": args.num_step})
    plan = list(cases(args, script))
    report = describe_machine(args.device, ("transformers", "omnivoice", "omnivoice-triton"))
    report |= {
        "clock": CLOCK,
        "model": args.model,
        "num_step": args.num_step,
        "cases": {},
        "fresh_process": {},
    }
    for name in ours:  # Each loads alone, since a first start tunes by the clock.
        workers[name].ask("describe")
    with ThreadPoolExecutor(len(workers)) as pool:
        described = pool.map(lambda worker: warm_up(worker, plan), workers.values())
        report["runtimes"] = {name: about or {} for name, about in zip(workers, described, strict=True)}

    def record() -> None:
        report["errors"] = {name: worker.error for name, worker in workers.items() if worker.error}
        if args.json:
            save_report(report, args.json)

    for worker in workers.values():
        worker.timeout = args.timeout
    record()
    if args.wait:
        sys.stdin.read()
    for case in plan:
        print("timing", case.name, file=sys.stderr)
        report["cases"][case.name] = take_turns(case, workers, script.frame_rate)
        record()
    for name, worker in workers.items():
        report["runtimes"][name] |= worker.ask("memory") or {}
    if {"start", "long"} & set(args.measures):
        for name, setting in ours.items():
            if not workers[name].error:
                print("timing a fresh process of", name, file=sys.stderr)
                report["fresh_process"][name] = fresh_processes(args, script, setting, workers[name])
                record()
    record()
    return report


def render(report: Report) -> str:
    names = list(report["runtimes"])
    rtfs = [
        (name, *(case["runtimes"].get(runtime, {}).get("rtf") for runtime in names))
        for name, case in report["cases"].items()
    ]
    memory = [
        (f"peak {kind}, GiB", *(report["runtimes"][name].get(f"{kind}_gib") for name in names))
        for kind in ("resident", "device")
    ]
    sections = [f"{report['device']}, {report['num_step']} passes", table([("RTF", *names), *rtfs, *memory])]
    if peers := [name for name in names if name in PEERS]:
        speedups = [
            (f"{name}: {ours}", *map(over.get, peers))
            for name, case in report["cases"].items()
            for ours, over in case["speedup"].items()
        ]
        sections.append(table([("times as fast as", *peers), *speedups]))
    if fresh := report["fresh_process"]:
        header = ("fresh process", "ready, s", "first audio, s", "GiB", "GiB at 10x", "time at 10x")
        sections.append(table([header, *(_fresh_row(name, one) for name, one in fresh.items())]))
    sections += [
        f"{name} failed: {error.strip().splitlines()[-1]}" for name, error in report["errors"].items()
    ]
    return "\n\n".join(sections)


def _fresh_row(name: str, result: dict[str, Any]) -> tuple[Any, ...]:
    tenfold = result.get("tenfold_streamed", {}).get("resident_gib"), result.get("tenfold_time_ratio")
    return name, result["ready_s"], result["first_audio_s"], result["resident_gib"], *tenfold


def parse_arguments(words: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("--model", default=DEFAULT_MODEL, help="hub id, folder, or random")
    add("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    add(
        "--ours",
        nargs="+",
        default=["default"],
        metavar="SETTINGS",
        help="such as precision=fp32,preset=fast",
    )
    add("--peers", nargs="*", choices=tuple(PEERS))
    add("--workloads", nargs="+", choices=tuple(WORKLOADS))
    add("--at-once", nargs="+", type=int, metavar="N")
    add("--measures", nargs="+", choices=MEASURES, help="start: a fresh process; long: ten times the text")
    add("--turns", type=int, metavar="N", help="of each runtime in each case; batches get half as many")
    add("--num-step", type=int, default=32, metavar="N", help="passes, for every runtime alike")
    add("--timeout", type=float, metavar="S", help="give up on a runtime that takes longer over one turn")
    add("--wait", action="store_true", help="load and warm up, then time nothing until standard input ends")
    add("--json", type=Path, metavar="FILE")
    parser.set_defaults(**(CPU_DEFAULTS if parser.parse_args(words).device == "cpu" else GPU_DEFAULTS))
    return parser.parse_args(words)


def main(words: Sequence[str] | None = None) -> int:
    args = parse_arguments(words)
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as cleanup:
        try:
            args.model = str(locate(on_disk(args.model, Path(scratch))))
            report = compare(args, cleanup)
        except OmniVoiceError as error:
            sys.exit(str(error))
    print(render(report))
    return 1 if report["errors"] else 0


if __name__ == "__main__":
    sys.exit(main())
