"""Measure speed, latency and memory on this machine.

`--model random` needs no download, and is as fast as the real weights.
"""

from __future__ import annotations

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from omnivoice_rt.cli import flags, remote, speaker
from omnivoice_rt.runtime.errors import InvalidRequest

if TYPE_CHECKING:
    from omnivoice_rt.bench.report import Report
    from omnivoice_rt.bench.suite import Run
    from omnivoice_rt.bench.workloads import Script

WORKLOADS = ("agent", "clone", "paper")
MEASURES = ("speed", "first-audio", "cold-start", "streams", "sustained-streams", "int8", "kernels")
SETUP = ("model", "device", "backend", "precision", "lora", "max_memory")
SCHEDULE = ("num_step", "guidance_scale", "t_shift", "layer_penalty_factor")
TEMPERATURES = ("position_temperature", "class_temperature")
REUSE = ("preset", "prefix_refresh", "guidance_refresh")
# What each suite decides for itself.
FIXED = {
    "workloads": (),
    "grid": ("num_step", "requests"),
    "headline": (*REUSE, "workloads", "at_once", "requests"),
}
Number = TypeVar("Number", int, float)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("what to measure").add_argument
    add(
        "--suite", choices=tuple(FIXED), default="workloads", help="grid: the paper's; headline: the README's"
    )
    add("--workloads", nargs="+", choices=WORKLOADS, help="default: all, and paper for the grid")
    add("--requests", type=Path, metavar="FILE", help="time a batch list (JSONL) instead of the workloads")
    add("--at-once", nargs="+", type=_up_to(int, 1024), metavar="N", help="default: 1; 1 2 4 8 for the grid")
    add("--measures", nargs="+", choices=MEASURES, help="default: the first three, and all for the headline")
    add("--repeats", type=_up_to(int, 10**6), metavar="N", help="timed runs of each row")
    add("--seconds", type=_up_to(float, 86_400), default=2.0, metavar="S", help="or: time each row this long")
    counts = (25, 50, 75, 100, 125, 150, 200)
    add("--streams", nargs="+", type=_up_to(int, 10**4), default=counts, metavar="N", help="listeners to try")
    add = parser.add_argument_group("output").add_argument
    add("--json", type=Path, metavar="FILE", help="write every figure, after each measurement")
    add("--chart", type=Path, metavar="FILE", help="draw the table as .png, .svg or .pdf")
    add("--peers", type=Path, metavar="FILE", help="take in what benchmarks/peers.py measured on this device")
    speaker.add_voice_flag(parser)
    flags.add_voices_flag(parser)
    flags.add_option_flags(parser, *SCHEDULE, *TEMPERATURES, *REUSE)
    flags.add_model_flags(parser)
    remote.add_server_flags(parser)
    actions = parser.add_subparsers(dest="action", metavar="[compare A B]")
    compare = actions.add_parser("compare", help="set two results of --json side by side")
    compare.add_argument("results", nargs=2, type=Path, metavar="FILE")


def run(args: argparse.Namespace) -> int:
    from omnivoice_rt.bench.report import compare, render

    if args.action == "compare":
        print(compare(*args.results))
        return 0
    if args.server:
        return _measure_server(args)
    _check(args)
    with tempfile.TemporaryDirectory() as scratch:
        report = _measure(args, Path(scratch))
    print(render(report))
    if args.chart and report["runs"]:
        from omnivoice_rt.bench.chart import save_chart

        save_chart(report, args.chart)
    return 1 if report["errors"] else 0


def _check(args: argparse.Namespace) -> None:
    """Refuses now what would otherwise fail, or be ignored, minutes later."""
    for name in FIXED[args.suite]:
        if getattr(args, name) is not None:
            raise InvalidRequest(flags.flag_of(name), f"does not go with --suite {args.suite}")
    if args.requests and args.workloads:
        raise InvalidRequest("--workloads", "does not go with --requests")
    if args.json and args.json.is_dir():
        raise InvalidRequest("--json", f"{args.json} is a folder")
    if args.voice and not args.requests:
        raise InvalidRequest("--voice", "is for --requests; a workload has a voice of its own")
    if args.chart:
        from omnivoice_rt.bench.chart import SUFFIXES

        if args.chart.suffix.lower() not in SUFFIXES:
            raise InvalidRequest("--chart", f"must end in one of {', '.join(SUFFIXES)}")
        if args.measures and "speed" not in args.measures:
            raise InvalidRequest("--chart", "draws speed, which --measures leaves out")


def _measure_server(args: argparse.Namespace) -> int:
    from omnivoice_rt.bench.report import save_report, title
    from omnivoice_rt.bench.server import measure, render_trials

    for name in ("suite", "workloads", "requests", "at_once", "repeats", "chart", "peers"):
        if getattr(args, name) not in (None, "workloads"):
            raise InvalidRequest(flags.flag_of(name), "does not go with --server, which measures streams")
    if args.measures not in (None, ["streams"], ["sustained-streams"]):
        raise InvalidRequest("--measures", "with --server, must be either streams or sustained-streams")
    sustained = args.measures == ["sustained-streams"]
    report = measure(remote.connection(args), args.voice, flags.given_options(args), args.streams, sustained)
    print(title(report), render_trials(report["streams"]), sep="\n\n")
    if args.json:
        save_report(report, args.json)
    return 0


def _measure(args: argparse.Namespace, scratch: Path) -> Report:
    from omnivoice_rt import Synthesizer, VoiceStore
    from omnivoice_rt.bench import suite
    from omnivoice_rt.bench.batch_list import BatchList
    from omnivoice_rt.bench.report import load_report, save_report
    from omnivoice_rt.bench.timing import Repeats
    from omnivoice_rt.bench.workloads import WORKLOADS, Script, on_disk

    options, is_headline = flags.given_options(args), args.suite == "headline"
    listed = (
        BatchList(args.requests, speaker.saved_voice(args), VoiceStore(args.voices))
        if args.requests
        else None
    )
    peers = load_report(args.peers, needs="cases") if args.peers else None
    setup = {name: getattr(args, name) for name in SETUP}
    if is_headline:
        setup["model"] = on_disk(args.model, scratch)

    def record(report: Report) -> None:
        report["settings"] |= {"suite": args.suite, "model": args.model}
        if peers:
            report["peers"] = _from_same_device(peers, report)
        if is_headline:
            report["headline"] = suite.headline(report)
        if args.json:
            save_report(report, args.json)

    with Synthesizer(**setup) as tts:
        script = Script(tts.checkpoint, options)
        if listed:
            streamed = listed.lines(tts, options)
            runs = [suite.Run(f"list x{count}", streamed, count) for count in args.at_once or [1]]
        else:
            streamed, runs = [script.line(WORKLOADS["agent"])], _runs(args, script)
        repeats = Repeats(args.repeats, args.seconds)
        benchmark = suite.Benchmark(tts, setup, script, runs, streamed, repeats, args.streams)
        return benchmark.measure(args.measures or (MEASURES if is_headline else MEASURES[:3]), record)


def _runs(args: argparse.Namespace, script: Script) -> list[Run]:
    from omnivoice_rt.bench import suite

    if args.suite == "headline":
        return suite.headline_runs(script)
    if args.suite == "grid":
        return suite.grid_runs(script, args.workloads or ["paper"], args.at_once or (1, 2, 4, 8))
    names, counts = args.workloads or WORKLOADS, args.at_once or [1]
    return [suite.workload_run(script, name, count) for name in names for count in counts]


def _from_same_device(peers: Report, report: Report) -> dict[str, Any]:
    if peers.get("device") != report["device"]:
        raise InvalidRequest("--peers", f"was measured on {peers.get('device')}, not on {report['device']}")
    return peers


def _up_to(kind: Callable[[str], Number], most: int) -> Callable[[str], Number]:
    def number(text: str) -> Number:
        if not 0 < (value := kind(text)) <= most:
            raise argparse.ArgumentTypeError(f"must be above 0 and at most {most}")
        return value

    return number
