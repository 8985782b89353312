import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omnivoice_rt.bench.report import compare, load_report, save_report
from omnivoice_rt.cli.main import main
from omnivoice_rt.runtime.errors import InvalidRequest

QUICK = ["bench", "--model", "random-small", "--device", "cpu", "--precision", "fp32", "--repeats", "1"]


def bench(path, *words):
    return main([*QUICK, "--json", str(path), *map(str, words)]), json.loads(path.read_text())


def result(rtf=0.5, **changes):
    runs = {"clone x1": {"rtf": {"p50": rtf, "min": rtf - 0.05, "max": rtf + 0.05}}}
    facts = {"device": "A card", "commit": "abc", "versions": {"torch": "2.8"}}
    return facts | {"settings": {"device": "cuda:0", "options": {}}, "runs": runs} | changes


def test_the_headline(tmp_path, small_checkpoint, monkeypatch, capsys):
    from omnivoice_rt.bench import machine, streams, suite

    monkeypatch.setattr(suite, "CROWD", streams.Crowd(window=0.01, tail=(2, 3), grace=60))
    cases = {"clone x1": {"speedup_over_best_peer": {"ours": 2.5}}}
    save_report(machine.describe_machine("cpu") | {"cases": cases}, tmp_path / "peers.json")
    words = ["--suite", "headline", "--num-step", 1, "--streams", 2, "--peers", tmp_path / "peers.json"]
    status, report = bench(tmp_path / "out.json", *words, "--model", small_checkpoint)

    assert (status, report["errors"]) == (0, {})
    headline = report["headline"]
    assert headline["speedup_over_best_peer"] == 2.5
    assert [name for name, value in headline.items() if value is None] == ["peak_gib"]
    assert headline["clone_x8_rtf"] == report["runs"]["clone x8"]["rtf"]["p50"]
    assert report["runs"]["clone x8"]["work"]["frames"] == 8 * 147
    assert report["cold_start"]["imported_s"] < report["cold_start"]["ready_s"] < headline["cold_start_s"]
    assert report["streams"]["trials"][0]["audio_seconds"] > 4
    assert any("attention" in operator["name"] for operator in report["kernels"]["pass"])
    assert "clone x8, fast" in capsys.readouterr().out
    assert "clone_rtf" in compare(tmp_path / "out.json", tmp_path / "out.json")


def test_the_grid_and_its_chart(tmp_path):
    pytest.importorskip("matplotlib", reason="draws the chart")
    words = ["--suite", "grid", "--workloads", "agent", "--at-once", 1, "--measures", "speed"]
    _, report = bench(tmp_path / "out.json", *words, "--chart", tmp_path / "chart.svg")
    passes = {name: run["work"]["passes"] for name, run in report["runs"].items()}
    assert passes == {"agent x1, 16 passes": 16, "agent x1, 32 passes": 32}
    assert "agent x1, 32 passes" in (tmp_path / "chart.svg").read_text()


def test_a_batch_list_with_options_of_its_own(tmp_path):
    rows = [
        {"id": 1, "text": "Hello.", "duration": 1},
        {"id": 2, "text": "Bye.", "duration": 2, "num_step": 3},
    ]
    (tmp_path / "list.jsonl").write_text("\n".join(map(json.dumps, rows)))
    words = ["--requests", tmp_path / "list.jsonl", "--num-step", 1, "--measures", "speed", "first-audio"]
    _, report = bench(tmp_path / "out.json", *words)
    work = report["runs"]["list x1"]["work"]
    assert (work["segments"], work["passes"], report["first_audio_ms"]["count"]) == (2, 4, 2)


def test_a_failed_measurement_is_recorded_and_the_rest_go_on(tmp_path, monkeypatch):
    monkeypatch.setattr("omnivoice_rt.bench.suite.matrix_ceiling", lambda *_: 1 / 0)
    status, report = bench(
        tmp_path / "out.json", "--workloads", "agent", "--num-step", 1, "--measures", "speed"
    )
    assert (status, list(report["errors"]), list(report["runs"])) == (1, ["the matrix ceiling"], ["agent x1"])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--suite", "grid", "--num-step", "8"], "--num-step"),
        (["--suite", "headline", "--preset", "fast"], "--preset"),
        (["--voice", "me"], "--voice"),
        (["--requests", "list.jsonl"], "list.jsonl:2: text: is missing"),
        (["--peers", "list.jsonl"], "is not JSON"),
        (["--peers", "peers.json"], "measured on A card"),
        (["--json", "."], "--json"),
    ],
)
def test_a_mistake_is_one_line(tmp_path, monkeypatch, capsys, words, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "list.jsonl").write_text('{"id": 1, "text": "Hello."}\n{"id": 2}\n')
    save_report(result(cases={}), tmp_path / "peers.json")
    assert main([*QUICK, *words]) == 1
    assert cause in capsys.readouterr().err.splitlines()[-1]


def test_compare_shows_what_differs_and_what_is_noise(tmp_path, capsys):
    fast = {"device": "cuda:0", "options": {"preset": "fast"}}
    for name, report in {
        "a": result(),
        "b": result(0.25, settings=fast, device="B card"),
        "c": result(0.55),
    }.items():
        save_report(report, tmp_path / name)
    assert main(["bench", "compare", str(tmp_path / "a"), str(tmp_path / "b")]) == 0
    rows = [" ".join(row.split()) for row in capsys.readouterr().out.splitlines()[1:]]
    assert rows == ["hardware A card B card", "preset - fast", "clone x1: RTF 0.5 0.25 0.50"]
    assert compare(tmp_path / "a", tmp_path / "c").endswith("(within the spread) 1.10")


def test_a_newer_result_is_refused(tmp_path):
    save_report(result(format=2), tmp_path / "new.json")
    with pytest.raises(InvalidRequest, match="needs a newer"):
        load_report(tmp_path / "new.json")


ANY_JSON = st.recursive(
    st.none() | st.floats() | st.integers() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["rtf", "p50", "options"]), inner)
    ),
    max_leaves=4,
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sampled_from([*result(), "format", "headline", "first_audio_ms"]), ANY_JSON)
def test_a_damaged_result_is_compared_or_named(tmp_path_factory, key, value):
    path = tmp_path_factory.getbasetemp() / "damaged.json"
    path.write_text(json.dumps({"format": 1} | result() | {key: value}))
    try:
        assert "B / A" in compare(path, path)
    except InvalidRequest as error:
        assert error.field == str(path)
