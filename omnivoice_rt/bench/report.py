"""A result as a file, as a table, and beside another."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from omnivoice_rt.runtime.atomic import atomic_file
from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.runtime.text.files import decode_text

FORMAT_VERSION = 1
Report = dict[str, Any]


def save_report(report: Report, path: Path) -> None:
    with atomic_file(path) as file:
        file.write(json.dumps({"format": FORMAT_VERSION, **report}, indent=1).encode() + b"\n")


def load_report(path: Path, needs: str = "runs") -> Report:
    """A file that `save_report` wrote, which must hold the section that `needs` names."""
    try:
        report = json.loads(decode_text(path.read_bytes(), str(path)))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InvalidRequest(str(path), f"is not JSON: {error}") from None
    version = report.get("format") if isinstance(report, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InvalidRequest(str(path), f"has format version {version}, which needs a newer omnivoice-rt")
    if version != FORMAT_VERSION or not isinstance(report.get(needs), dict):
        raise InvalidRequest(str(path), f"is not a benchmark's result with `{needs}`")
    return report


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.3g}" if abs(value) < 100 else f"{value:.0f}"


def table(rows: Sequence[Sequence[Any]]) -> str:
    """Aligned columns: the first to the left, the others to the right."""
    cells = [[cell if isinstance(cell, str) else number(cell) for cell in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in cells)


def title(report: Report) -> str:
    settings = report["settings"]
    options = [f"{name}={value}" for name, value in settings["options"].items()]
    return ", ".join([report["device"], settings["backend"], settings["precision"], *options])


def render(report: Report) -> str:
    sections = [title(report)]
    if report["runs"]:
        header = ("", "RTF", "min", "max", "runs", "audio s/s", "TFLOP/s", "% of ceiling")
        rows = [_run_row(name, run) for name, run in report["runs"].items()]
        sections.append(table([(*header, "passes ms", "codec ms", "host ms"), *rows]))
    for key, label in (("streams", "listeners"), ("sustained_streams", "sustained listeners")):
        if trials := report.get(key, {}).get("trials"):
            columns = (label, "held", "playing at once", "starved", "first audio p95, ms")
            sections.append(table([columns, *map(_trial_row, trials)]))
    if runs := report.get("int8"):
        sections.append(table([("int8", "RTF"), *((name, run["rtf"]["p50"]) for name, run in runs.items())]))
    if kernels := report.get("kernels", {}).get("pass"):
        largest = [
            (f"{one['name'][:50]} {one['grid'] or ''}", one["calls"], one["us"]) for one in kernels[:8]
        ]
        sections.append(table([("one pass", "calls", "us"), *largest]))
    if figures := dict(_figures(report)):
        sections.append(table(list(figures.items())))
    sections += [f"{measure} failed: {error}" for measure, error in report["errors"].items()]
    return "\n\n".join(sections)


def _run_row(name: str, run: Mapping[str, Any]) -> tuple[Any, ...]:
    rtf, share = run["rtf"], run.get("share_of_ceiling")
    speed = (rtf["p50"], rtf["min"], rtf["max"], rtf["count"], run["audio_per_second"], run["tflops"])
    return (name, *speed, share and 100 * share, *run["stages_ms"].values())


def _trial_row(trial: Mapping[str, Any]) -> tuple[Any, ...]:
    p95 = trial["first_audio_ms"] and trial["first_audio_ms"]["p95"]
    return (
        trial["listeners"],
        "yes" if trial["held"] else "no",
        trial["playing_at_once"],
        trial["starved"],
        p95,
    )


def _figures(report: Report) -> Iterator[tuple[str, float]]:
    """The single figures of a report, by name."""
    wanted = {
        "first_audio_ms": {name: f"first audio {name}, ms" for name in ("p50", "p95", "p99")},
        "ceiling": {"tflops": "matrix ceiling, TFLOP/s"},
        "kernels": {"pass_us": "one pass, us"},
        "memory": {"resident_gib": "peak resident, GiB", "device_gib": "peak on the device, GiB"},
        "cold_start": {
            "ready_s": "fresh process: ready, s",
            "first_audio_s": "fresh process: first audio, s",
            "resident_gib": "fresh process: peak resident, GiB",
            "device_gib": "fresh process: peak on the device, GiB",
        },
        "headline": {name: name for name in report.get("headline", ())},
    }
    for section, labels in wanted.items():
        for key, label in labels.items():
            if (value := report.get(section, {}).get(key)) is not None:
                yield label, value


def compare(first: Path, second: Path) -> str:
    """Two results side by side, after whatever differs in how they were measured."""
    (facts_a, figures_a, ranges_a), (facts_b, figures_b, ranges_b) = _comparable(first), _comparable(second)
    rows: list[tuple[Any, ...]] = [("", f"A: {first.name}", f"B: {second.name}", "B / A")]
    for name in facts_a | facts_b:
        if facts_a.get(name) != facts_b.get(name):
            rows.append((name, facts_a.get(name), facts_b.get(name), ""))
    for name in figures_a | figures_b:
        a, b = figures_a.get(name), figures_b.get(name)
        ratio = f"{b / a:.2f}" if a and b is not None else "-"
        if name in ranges_a and name in ranges_b:
            (low_a, high_a), (low_b, high_b) = ranges_a[name], ranges_b[name]
            ratio = f"(within the spread) {ratio}" if low_a <= high_b and low_b <= high_a else ratio
        rows.append((name, a, b, ratio))
    return table(rows)


def _comparable(path: Path) -> tuple[dict[str, str], dict[str, float], dict[str, tuple[float, float]]]:
    report = load_report(path)
    try:
        settings = dict(report["settings"])
        facts = {"hardware": report["device"], "commit": report["commit"], **report["versions"]}
        facts |= settings.pop("options") | settings
        rtfs = {f"{name}: RTF": run["rtf"] for name, run in report["runs"].items()}
        figures = {name: rtf["p50"] for name, rtf in rtfs.items()} | dict(_figures(report))
        return (
            {name: str(value) for name, value in facts.items()},
            {name: float(value) for name, value in figures.items()},
            {name: (float(rtf["min"]), float(rtf["max"])) for name, rtf in rtfs.items()},
        )
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise InvalidRequest(str(path), f"is a damaged result ({error!r})") from None
