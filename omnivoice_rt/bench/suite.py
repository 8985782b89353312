"""Which measurements a benchmark takes, in what order, and the report that they fill."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from omnivoice_rt.bench.cold_start import measure_cold_start
from omnivoice_rt.bench.kernel_times import profile_request
from omnivoice_rt.bench.machine import describe_machine, matrix_ceiling, peak_memory
from omnivoice_rt.bench.report import Report
from omnivoice_rt.bench.speed import measure_first_audio, measure_speed, speak, wait_until_idle
from omnivoice_rt.bench.streams import Crowd, Source, most_held
from omnivoice_rt.bench.timing import Repeats
from omnivoice_rt.bench.workloads import WORKLOADS, Line, Script
from omnivoice_rt.runtime.options import Options

if TYPE_CHECKING:
    from omnivoice_rt.runtime.synthesizer import Synthesizer

CLOCK = (
    "Wall time from text in to post-processed samples on the host, through the public API, with the model "
    "warm and the voice prepared. It covers text planning, tokenizing, every pass, the codec and "
    "post-processing, and not loading, voice encoding or writing a file. RTF is that time over the length of "
    "the generated frames, before trimming and padding."
)
CROWD = Crowd()
HEADLINE = {
    "clone_rtf": ("runs", "clone x1", "rtf", "p50"),
    "clone_x8_rtf": ("runs", "clone x8", "rtf", "p50"),
    "first_audio_ms": ("first_audio_ms", "p50"),
    "streams": ("streams", "held"),
    "sustained_streams": ("sustained_streams", "held"),
    "peak_gib": ("cold_start", "device_gib"),
    "cold_start_s": ("cold_start", "first_audio_s"),
    "speedup_over_best_peer": ("peers", "cases", "clone x1", "speedup_over_best_peer", "ours"),
    "fast_clone_x8_rtf": ("runs", "clone x8, fast", "rtf", "p50"),
    "int8_clone_rtf": ("int8", "clone x1", "rtf", "p50"),
    "int8_fast_clone_x8_rtf": ("int8", "clone x8, fast", "rtf", "p50"),
}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    """One row of the table: `lines`, spoken `at_once` at a time."""

    name: str
    lines: Sequence[Line]
    at_once: int


def workload_run(script: Script, workload: str, at_once: int, label: str = "", **options: Any) -> Run:
    line = script.line(WORKLOADS[workload]).with_options(**options)
    return Run(f"{workload} x{at_once}{label and ', '}{label}", [line] * at_once, at_once)


def grid_runs(script: Script, workloads: Sequence[str], at_once: Sequence[int]) -> list[Run]:
    return [
        workload_run(script, workload, count, f"{passes} passes", num_step=passes)
        for workload in workloads
        for passes in (16, 32)
        for count in at_once
    ]


def headline_runs(script: Script) -> list[Run]:
    exact = [("clone", 1), ("clone", 8), ("agent", 1), ("paper", 1)]
    runs = [workload_run(script, workload, at_once) for workload, at_once in exact]
    return [*runs, workload_run(script, "clone", 8, "fast", preset="fast")]


def headline(report: Report) -> dict[str, float | None]:
    """The main figures; one that was not measured is None."""
    figures = {}
    for name, keys in HEADLINE.items():
        found: Any = report
        for key in keys:
            found = None if found is None else found.get(key)
        figures[name] = found
    return figures


@dataclass(frozen=True)
class Benchmark:
    tts: Synthesizer
    setup: Mapping[str, Any]
    """The arguments that made `tts`."""
    script: Script
    runs: Sequence[Run]
    streamed: Sequence[Line]
    """What first audio is measured on. The fresh process speaks the first."""
    repeats: Repeats
    stream_counts: Sequence[int]

    def describe(self) -> Report:
        engine = self.tts.engine
        chosen = {name: getattr(engine, name) for name in ("device", "backend", "precision", "kernels")}
        settings = {**self.setup, **chosen, "repeats": self.repeats.count, "seconds": self.repeats.seconds}
        settings |= {"passes": Options(**self.script.options).num_step, "options": self.script.options}
        date = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        return describe_machine(engine.device) | {"date": date, "settings": settings, "clock": CLOCK}

    def measure(self, measures: Collection[str], on_progress: Callable[[Report], None]) -> Report:
        """Takes each measurement in turn. One that fails is recorded under `errors`, and the rest go on."""
        report: Report = self.describe() | {"runs": {}, "errors": {}}
        engine = self.tts.engine

        @contextmanager
        def step(name: str) -> Iterator[None]:
            log.info("measuring %s", name)
            try:
                wait_until_idle(self.tts)
                yield
            except Exception as error:
                report["errors"][name] = f"{type(error).__name__}: {error}"
            on_progress(report)

        if "speed" in measures:
            with step("the matrix ceiling"):
                report["ceiling"] = matrix_ceiling(engine.device, engine.precision)
            for run in self.runs:
                with step(run.name):
                    result = measure_speed(self.tts, run.lines, run.at_once, self.repeats)
                    report["runs"][run.name] = result
                    if "ceiling" in report:
                        result["share_of_ceiling"] = result["tflops"] / report["ceiling"]["tflops"]
                    report["memory"] = peak_memory(engine.device)
        first_audio = partial(measure_first_audio, self.tts, self.streamed, self.repeats)
        # The profiler comes last, because it slows what follows it.
        others: dict[str, tuple[str, Callable[[], object]]] = {
            "first-audio": ("first_audio_ms", first_audio),
            "cold-start": ("cold_start", partial(measure_cold_start, self.setup, self.streamed[0])),
            "streams": ("streams", partial(most_held, self.stream_counts, self.stream_trial)),
            "sustained-streams": ("sustained_streams", self.sustained_streams),
            "int8": ("int8", self.int8_runs),
            "kernels": ("kernels", self.profile),
        }
        for name, (section, take) in others.items():
            if name in measures:
                with step(name):
                    report[section] = take()
        return report

    def stream_trial(self, count: int) -> dict[str, Any]:
        voice = self.script.line(WORKLOADS["agent"]).voice
        assert voice is not None

        async def source(line: Line) -> Source:
            async with self.tts.stream(line.text, **line.arguments) as chunks:
                async for chunk in chunks:
                    yield len(chunk.audio) / self.tts.sample_rate

        wait_until_idle(self.tts)
        return asyncio.run(CROWD.listen(count, lambda seconds: source(self.script.prose(voice, seconds))))

    def sustained_streams(self) -> dict[str, Any]:
        from omnivoice_rt.bench import own_server, server

        voice = self.script.line(WORKLOADS["agent"]).voice
        assert voice is not None
        with own_server.serving(self.setup, voice) as address:
            config = {"voice": own_server.VOICE, **self.script.options}
            return most_held(self.stream_counts, server.ServerLoad({"address": address}, config, True).trial)

    def int8_runs(self) -> dict[str, Any]:
        runs = (
            workload_run(self.script, "clone", 1),
            workload_run(self.script, "clone", 8, "fast", preset="fast"),
        )
        with type(self.tts)(**{**self.setup, "precision": "int8"}) as tts:
            return {run.name: measure_speed(tts, run.lines, run.at_once, self.repeats) for run in runs}

    def profile(self) -> dict[str, Any]:
        run = self.runs[0]
        request = partial(speak, self.tts, run.lines[: run.at_once])
        return {"run": run.name} | profile_request(request, self.tts.engine.device, self.tts.engine.stats)
