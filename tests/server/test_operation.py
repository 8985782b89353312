"""Health, the drain, keys, TLS and logs."""

import json
import logging
import threading

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from omnivoice_rt import InvalidRequest
from omnivoice_rt.runtime.errors import CheckpointError
from omnivoice_rt.server.client import Client
from omnivoice_rt.server.health import State
from omnivoice_rt.server.keys import read_keys
from omnivoice_rt.server.logs import JsonFormatter
from omnivoice_rt.server.proto import omnivoice_pb2 as pb
from omnivoice_rt.server.proto.omnivoice_pb2_grpc import TextToSpeechStub
from omnivoice_rt.server.settings import Settings

SERVING, NOT_SERVING = HealthCheckResponse.SERVING, HealthCheckResponse.NOT_SERVING


def health(channel, service=""):
    return HealthStub(channel).Check(HealthCheckRequest(service=service)).status


def test_health_follows_the_servers_life_and_a_watcher_does_not_hold_it(serve, quick, channel, fails):
    loaded = threading.Event()
    server = serve(lambda: loaded.wait() and quick, keys=[], wait=False, drain_timeout=600)
    line = channel(server)
    statuses = (response.status for response in HealthStub(line).Watch(HealthCheckRequest()))
    assert (next(statuses), health(line, "liveness")) == (NOT_SERVING, SERVING)
    assert "loading" in fails("UNAVAILABLE", server.client.say, "Hi.")
    loaded.set()
    assert next(statuses) == health(line, "omnivoice.v1.TextToSpeech") == SERVING
    server.stop()
    assert list(statuses) == [NOT_SERVING]
    assert server.ended.result(60)


def test_calls_are_still_taken_for_a_while_after_health_turns(serve, channel, until):
    server = serve(drain_delay=600)
    server.stop()
    until(lambda: health(channel(server)) == NOT_SERVING)
    assert server.client.say("Hi.").audio
    server.stop()
    assert server.ended.result(60)


def test_a_drain_lets_open_calls_finish_and_takes_no_more(server, engine, story, until, fails):
    engine.hold()
    with server.client.converse(voice="ann") as talk:
        until(lambda: server.service.calls)
        server.stop()
        until(lambda: server.service.health.state is State.STOPPING)
        talk.feed(story(2))
        until(lambda: engine.held)
        fails("UNAVAILABLE", server.client.info)
        talk.end()
        engine.resume()
        assert "day one" in " ".join(s.text for reply in talk for s in reply.segments)
    assert server.ended.result(60)


def test_a_drain_has_a_limit(serve, until, fails):
    server = serve(drain_timeout=0.1)
    with server.client.converse() as talk:
        until(lambda: server.service.calls)
        server.stop()
        assert "stopping" in fails("UNAVAILABLE", next, talk)
    assert server.ended.result(60)


def test_an_idle_engine_has_not_hung_but_a_silent_busy_one_has(serve, engine, fails):
    server = serve(hang_timeout=0.2)
    with server.client.converse() as bystander:
        with pytest.raises(TimeoutError):
            server.ended.result(0.5)
        engine.hold()
        fails("UNAVAILABLE", server.client.say, "Hi.")
        assert "engine" in fails("UNAVAILABLE", next, bystander)
    assert server.ended.result(60) is False


def test_a_model_that_does_not_load_ends_the_server(serve):
    def load():
        raise CheckpointError("no such model")

    with pytest.raises(CheckpointError):
        serve(load).ended.result(60)


def test_every_method_needs_a_key_but_health_does_not(serve, channel, fails):
    server = serve(keys=["first", "second"])
    for key in "first", "second":
        with Client(server.address, api_key=key) as client:
            assert client.voices()
    line = channel(server)
    for method in pb.DESCRIPTOR.services_by_name["TextToSpeech"].methods:
        for value in "", "first", "Bearer", "Bearer firs", "Basic first":
            call = line.unary_stream(f"/omnivoice.v1.TextToSpeech/{method.name}")
            assert call(b"", metadata=[("authorization", value)]).code() == grpc.StatusCode.UNAUTHENTICATED
    assert health(line) == SERVING


def test_a_key_file_as_windows_saves_it(tmp_path):
    (path := tmp_path / "keys.txt").write_bytes(b"\xef\xbb\xbffirst \r\n\r\n# old\r\nsecond")
    assert read_keys(path) == ["first", "second"]
    path.write_text("# none yet\n")
    with pytest.raises(InvalidRequest, match="holds no key"):
        read_keys(path)


def test_tls(serve, tmp_path, fails):
    authority = pytest.importorskip("trustme").CA()
    issued, (ca, cert, key) = authority.issue_cert("127.0.0.1"), [str(tmp_path / name) for name in "abc"]
    for pem, path in (
        (authority.cert_pem, ca),
        (issued.cert_chain_pems[0], cert),
        (issued.private_key_pem, key),
    ):
        pem.write_to_path(path)
    server = serve(tls_cert=cert, tls_key=key)
    with Client(server.address, tls=ca) as client:
        assert client.say("Hi.").audio
    fails("UNAVAILABLE", server.client.info)
    with pytest.raises(InvalidRequest, match="its own key"):
        Settings(tls_cert=ca, tls_key=key)


@pytest.mark.parametrize("log_text", [False, True])
def test_each_call_has_one_line_with_its_id_and_no_secret(
    serve, channel, engine, caplog, monkeypatch, log_text
):
    caplog.set_level(logging.INFO, "omnivoice_rt")
    stub = TextToSpeechStub(channel(serve(keys=["hunter2"], log_text=log_text)))

    def ask(request_id, **options):
        metadata = [("authorization", "Bearer hunter2"), ("x-request-id", request_id)]
        request = pb.SynthesizeRequest(text="My secret.", config={"options": options})
        call = stub.Synthesize.future(request, metadata=metadata)
        assert "/srv" not in call.details()
        return dict(call.trailing_metadata())["x-request-id"], call.code().name

    def crash(_):
        raise RuntimeError("/srv: My secret.")

    outcomes = [ask("abc-1"), ask('no "id"', instruct="secret")]
    monkeypatch.setattr(engine, "submit", crash)
    outcomes.append(ask("abc-3"))
    lines = [JsonFormatter().format(record) for record in caplog.records if record.msg == "call"]
    calls = [json.loads(line) for line in lines]
    assert [(call["id"], call["code"]) for call in calls] == outcomes
    assert [code for _, code in outcomes] == ["OK", "INVALID_ARGUMENT", "INTERNAL"]
    assert (calls[0]["id"], calls[1]["field"], calls[2]["trace"][-1]) == ("abc-1", "instruct", "RuntimeError")
    assert calls[1]["id"].isalnum()
    assert [("secret" in line, "hunter2" in line) for line in lines] == [(log_text, False)] * 3
