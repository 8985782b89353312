import dataclasses
import json
import re
import shlex
from pathlib import Path

import pytest

from omnivoice_rt import OmniVoiceError
from omnivoice_rt.bench.streams import Crowd
from omnivoice_rt.cli.main import build_parser, main
from omnivoice_rt.server.settings import Settings

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def command(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("omnivoice_rt.server.logs.log_as_json", lambda _: None)
    monkeypatch.setattr("omnivoice_rt.server.lifecycle.Server.stop_on_signals", lambda _: None)
    return lambda line: main([*shlex.split(line), "--voices", str(store.folder)])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--host 0.0.0.0", "--no-auth"),
        ("--host ''", "--no-auth"),
        ("--api-key ''", "api_key"),
        ("--api-key k --no-auth", "--no-auth"),
        ("--tls-cert a.pem", "--tls-key"),
        ("--tls-cert a.pem --tls-key b.pem", "cannot read"),
        ("--drain-timeout nan", "--drain-timeout"),
        ("--default-language Elvish", "--default-language"),
        ("--pronunciations SQL", "'SQL' must be WORD=SPOKEN"),
        ("--pronunciations SQL=", "reading"),
        ("--pronunciations-file none.txt", "none.txt"),
        ("--default-voice bob", "the voices are ann"),
    ],
)
def test_a_wrong_start_is_refused_before_any_port_opens(command, capsys, monkeypatch, flags, message):
    monkeypatch.setattr("omnivoice_rt.cli.serve.open_doors", lambda *_: pytest.fail("it went on"))
    assert command(f"serve {flags}") == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_pronunciations_come_from_a_file_and_from_flags(command, monkeypatch, encoding):
    def open_doors(service, _):
        found.append(service.options({}).pronunciations)
        raise OmniVoiceError("that is far enough")

    found = []
    monkeypatch.setattr("omnivoice_rt.cli.serve.open_doors", open_doors)
    Path("words.txt").write_bytes("Zoë = Zo-ee\r\n\r\nSQL=ess cue ell\r\nC#=see sharp".encode(encoding))
    command("serve --pronunciations-file words.txt --pronunciations SQL=sequel")
    assert found == [{"Zoë": "Zo-ee", "SQL": "sequel", "C#": "see sharp"}]


def test_a_port_is_never_shared(server, command, capsys):
    assert command(f"serve --grpc-port {server.server.ports['grpc']}") == 1
    assert "in use" in capsys.readouterr().err


def test_every_flag_has_a_variable(monkeypatch):
    for name, value in ("GRPC_PORT", "7"), ("CLONING", "false"), ("MODEL", "m"), ("MAX_QUEUE", "9"):
        monkeypatch.setenv(f"OMNIVOICE_{name}", value)
    args = build_parser("serve").parse_args(["serve", "--max-queue", "8"])
    assert (args.grpc_port, args.cloning, args.model, args.max_queue) == (7, False, "m", 8)


def test_say_on_a_server_writes_what_it_would_by_itself(serve, quick, command, story, monkeypatch, capsys):
    address = serve(keys=["k"]).address
    monkeypatch.setattr("omnivoice_rt.cli.flags.open_synthesizer", lambda _: quick)
    monkeypatch.setattr(quick, "close", lambda: None)
    say = f"say '{story(3)}' --voice ann --seed 1 --sample-rate 8000"
    assert command(f"{say} -o here.wav --subtitles here.srt") == 0
    assert command(f"{say} -o there.wav --subtitles there.srt --server {address} --api-key k") == 0
    for suffix in "wav", "srt":
        assert Path(f"there.{suffix}").read_bytes() == Path(f"here.{suffix}").read_bytes()
    for flags, message in ("", "API key"), ("--api-key k --device cpu", "--device"):
        assert command(f"{say} -o none.wav --server {address} {flags}") == 1
        assert message in capsys.readouterr().err
    assert not list(Path().glob("*none*"))


def test_bench_reports_a_servers_streams(server, command, store, monkeypatch, capsys):
    monkeypatch.setattr("omnivoice_rt.bench.server.Crowd", lambda: Crowd(window=0.1, tail=(8, 9), grace=60))
    assert command(f"bench --server {server.address} --streams 3 --json out.json") == 0
    (trial,) = json.loads(Path("out.json").read_text())["streams"]["trials"]
    assert (trial["first_audio_ms"]["count"], trial["errors"]) == (3, [])
    assert (
        3 * 8 < trial["audio_seconds"] == pytest.approx(server.metric("omnivoice_audio_seconds_total"), abs=8)
    )
    assert "underruns" in capsys.readouterr().out
    assert store.names() == ["ann"]


def test_the_manual_has_every_setting_and_metric(server):
    page = (DOCS / "operation.md").read_text("utf-8")
    flags = [field.name.replace("_", "-") for field in dataclasses.fields(Settings)]
    metrics = [
        family.name for family in server.service.metrics.registry.collect() if "omnivoice" in family.name
    ]
    assert [name for name in [*flags, *metrics] if name not in page] == []


def test_the_manuals_examples_run(serve, command, recording):
    address, page = serve(cloning=True).address, (DOCS / "grpc.md").read_text("utf-8")
    Path("me.m4a").write_bytes(recording)
    exec(
        "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)).replace("127.0.0.1:50051", address), {}
    )
    assert Path("hello.wav").stat().st_size > 10_000
