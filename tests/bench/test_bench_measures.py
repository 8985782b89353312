import gzip
import subprocess

import pytest
from tokenizers import Tokenizer

from omnivoice_rt.bench.kernel_times import split_trace
from omnivoice_rt.bench.machine import find_commit
from omnivoice_rt.bench.speed import measure_speed
from omnivoice_rt.bench.timing import Repeats, spread
from omnivoice_rt.bench.workloads import WORKLOADS, Script
from omnivoice_rt.runtime.checkpoints.opening import open_checkpoint
from omnivoice_rt.runtime.options import Options
from omnivoice_rt.runtime.text.prompt import Prompter


@pytest.mark.parametrize(
    ("name", "prefix", "frames"), [("agent", 130, 50), ("clone", 160, 147), ("paper", 130, 250)]
)
def test_the_engine_does_the_stated_work(tts, name, prefix, frames):
    line = Script(tts.checkpoint, {"num_step": 3}).line(WORKLOADS[name])
    result = measure_speed(tts, [line, line], 2, Repeats(count=1))
    work = result["work"]
    assert (work["segments"], work["frames"], work["rows"]) == (2, 2 * frames, 2 * 3 * (prefix + 2 * frames))
    assert result["rtf"]["p50"] * result["audio_per_second"] == pytest.approx(1)


def test_workloads_keep_their_size_under_the_published_tokenizer(shared, monkeypatch):
    tokenizer = Tokenizer.from_str(
        gzip.decompress((shared / "checkpoint/tokenizer.json.gz").read_bytes()).decode()
    )
    checkpoint = open_checkpoint("random-small")
    monkeypatch.setattr(checkpoint, "tokenizer", lambda: tokenizer)
    script = Script(checkpoint, {})
    for workload in WORKLOADS.values():
        line = script.line(workload)
        ids = Prompter(tokenizer).ids(line.text, Options(**line.options), line.voice.transcript)
        assert len(ids) + line.voice.frames == workload.prefix_rows
        assert script.planned_frames(line.text, line.voice, line.options) == workload.frames


def test_first_audio_waits_for_the_whole_agent_workload(tts):
    line = Script(tts.checkpoint, {"num_step": 1}).line(WORKLOADS["agent"])
    assert [chunk.frames for chunk in tts.stream(line.text, **line.arguments)] == [50]


def test_a_listener_gets_the_speech_it_asks_for(tts):
    script = Script(tts.checkpoint, {"num_step": 1})
    line = script.prose(script.line(WORKLOADS["agent"]).voice, 9)
    chunks = list(tts.stream(line.text, **line.arguments))
    assert len(chunks) > 1
    assert 9 <= sum(len(chunk.audio) for chunk in chunks) / tts.sample_rate < 13


@pytest.mark.parametrize(("seconds_a_run", "runs"), [(0.0625, 32), (1.5, 3), (25, 2), (120, 1)])
def test_repeats_suit_the_machine(seconds_a_run, runs):
    wanted = [Repeats().wants_another(done, done * seconds_a_run) for done in range(1, 99)]
    assert wanted.index(False) + 1 == runs


def test_percentiles_are_observed_values():
    assert spread(range(1, 21)) == {"p50": 10.5, "p95": 19, "p99": 20, "min": 1, "max": 20, "count": 20}


def kernel(launch, name, ts, dur, grid=1):
    return {
        "cat": "kernel",
        "name": name,
        "ts": ts,
        "dur": dur,
        "args": {"correlation": launch, "grid": [grid]},
    }


def test_a_pass_is_told_from_the_codec_by_its_graph():
    trace = [
        {"ph": "M", "name": "process_name"},
        {"cat": "cuda_runtime", "name": "cudaGraphLaunch", "dur": 9},
    ]
    for launch in range(4):
        at = 100 * launch
        trace += [kernel(launch, "product", at, 10), kernel(launch, "norm", at + 12, 2)]
        trace += [kernel(launch, "product", at + 15, 20, grid=2)]
    trace += [kernel(7, "conv", 500, 30), kernel(7, "conv", 530, 30), kernel(8, "copy", 600, 1)]
    split = split_trace(trace, passes=4)
    assert (split["pass_us"], split["kernels_us"]) == (35, 32)
    assert [(one["name"], one["us"]) for one in split["pass"]] == [
        ("product", 20),
        ("product", 10),
        ("norm", 2),
    ]
    assert [(one["name"], one["calls"]) for one in split["rest_of_request"]] == [("conv", 2), ("copy", 1)]


def test_nested_operators_count_once():
    spans = [("linear", 0, 10), ("mm", 1, 8), ("silu", 10, 4), ("linear", 20, 12), ("mm", 20, 11)]
    trace = [{"cat": "cpu_op", "tid": 1, "name": name, "ts": ts, "dur": dur} for name, ts, dur in spans]
    assert [(one["name"], one["us"]) for one in split_trace(trace, 2)["pass"]] == [
        ("linear", 11),
        ("silu", 2),
    ]


def test_an_enclosing_repository_is_not_our_commit(tmp_path, monkeypatch):
    git = ["git", "-C", tmp_path, "-c", "user.name=t", "-c", "user.email=t@example.org"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "first"], check=True)
    (tmp_path / "site-packages").mkdir()
    monkeypatch.setenv("OMNIVOICE_COMMIT", "abc")
    assert find_commit(tmp_path) == subprocess.check_output([*git, "rev-parse", "HEAD"], text=True)[:12]
    assert find_commit(tmp_path / "site-packages") == "abc"
