import asyncio
import contextlib
import gc
import json
import logging
import shutil
import socket
import ssl
import subprocess
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from omnivoice_rt.runtime.errors import EngineError, OmniVoiceError

httpx2 = pytest.importorskip("httpx2")
openai = pytest.importorskip("openai")


@contextlib.contextmanager
def raw_post(server, body=b"", path="/v1/audio/speech", **headers):
    """A connection on which a request has been sent, perhaps in part."""
    headers = {name.replace("_", "-"): value for name, value in headers.items()} or {
        "content-length": len(body)
    }
    lines = [
        f"POST {path} HTTP/1.1",
        "host: localhost",
        *(f"{name}: {value}" for name, value in headers.items()),
    ]
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.sendall("\r\n".join([*lines, "", ""]).encode() + body)
        yield connection


def status_on(connection):
    return int(connection.recv(1 << 16).split()[1])


@pytest.mark.parametrize(
    ("fields", "segments_made"), [({}, 0), ({}, 1), ({"stream_format": "sse"}, 1), ({"stream": False}, 0)]
)
def test_a_dropped_connection_cancels_the_work(server, story, fields, segments_made):
    server.engine.allowed = segments_made
    with raw_post(server, json.dumps(server.request(input=story, **fields)).encode()) as connection:
        assert not segments_made or status_on(connection) == 200
        server.until(lambda: server.engine.held)
    server.until(lambda: server.calls("CANCELLED"))
    assert all(future.cancelled() for future in server.engine.futures[segments_made:])
    assert not server.service.calls


def test_a_connection_dropped_within_its_body_is_no_failure(server):
    with raw_post(server, b'{"input":', content_length=100):
        server.until(lambda: server.service.calls)
    server.until(lambda: server.calls("CANCELLED"))


@pytest.mark.parametrize("stream_format", ["audio", "sse"])
def test_a_failure_before_the_first_audio_is_a_status(server, stream_format):
    server.engine.hold()
    with ThreadPoolExecutor(1) as threads:
        asked = threads.submit(server.speak, stream_format=stream_format, response_format="wav")
        server.until(lambda: server.engine.held)
        next(iter(server.engine.held)).set_exception(EngineError("the audio is not finite"))
    assert (asked.result().status_code, asked.result().json()["error"]["type"]) == (500, "server_error")


@pytest.mark.parametrize("stream_format", ["audio", "sse"])
def test_a_failure_after_the_first_audio_cannot_pass_for_its_end(server, story, stream_format):
    server.engine.allowed = 1
    body = server.request(input=story, stream_format=stream_format)
    events = server.openai.post(
        "/audio/speech", body=body, cast_to=object, stream=True, stream_cls=openai.Stream[object]
    )
    server.until(lambda: server.engine.held)
    next(iter(server.engine.held)).set_exception(EngineError("the audio is not finite"))
    received = []
    with pytest.raises(httpx2.RemoteProtocolError):
        for part in events.response.iter_bytes():
            received.append(part)
    if stream_format == "sse":
        last = json.loads(b"".join(received).splitlines()[-2].removeprefix(b"data: "))
        assert (last["type"], last["error"]["message"]) == ("error", "the audio is not finite")
    server.until(lambda: server.calls("INTERNAL"))


@pytest.mark.parametrize("path", ["/v1/audio/speech", "/v1/audio/voices"])
def test_a_body_past_the_limit_is_refused_before_its_end(start, path):
    server, form = start(max_upload=1), "multipart/form-data; boundary=x"
    with raw_post(server, path=path, content_type=form, content_length=(1 << 20) + 1) as connection:
        assert status_on(connection) == 413
    part = b'--x\r\ncontent-disposition: form-data; name="audio_sample"; filename="a"\r\n\r\n' + bytes(
        1 << 20
    )
    chunk = b"%x\r\n%s\r\n" % (len(part), part)
    with raw_post(server, chunk, path, content_type=form, transfer_encoding="chunked") as connection:
        assert status_on(connection) == 413


def test_a_client_that_stops_writing_or_reading_is_ended(start, story):
    server = start(idle_timeout=0.3)
    with raw_post(server, b"{", content_length=100) as connection:
        assert status_on(connection) == 408
    pauses = server.request(input='Hello. <break time="10s"/> ' * 40, response_format="f32", num_step=1)
    with raw_post(server, json.dumps(pauses).encode()):
        server.until(lambda: server.calls("DEADLINE_EXCEEDED") == 2)
    assert len(server.engine.jobs) < 40


def test_keys_cover_all_but_health_and_the_page(start):
    server = start(keys=["secret"])
    for path in ("/v1/models", "/v1/info", "/v1/audio/voices", "/v1/audio/voices/me", "/metrics"):
        assert server.http.get(path).status_code == 401
        assert server.http.get(path, headers={"authorization": "Bearer secret"}).status_code == 200
    with raw_post(server, path="/v1/audio/voices", content_length=100) as connection:
        assert status_on(connection) == 401
    with pytest.raises(openai.AuthenticationError) as raised:
        server.openai.with_options(api_key="wrong").audio.voices.delete("me")
    assert raised.value.code == "invalid_api_key" and "me" in server.store
    assert {server.http.get(path).status_code for path in ("/", "/page/main.js", "/health")} == {200}


def test_a_full_server_answers_429(start):
    server = start(max_calls=1)
    with raw_post(server, b"{", content_length=100):
        server.until(lambda: server.service.calls)
        refused = server.speak()
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        assert server.http.get("/health").status_code == 200


def test_calls_are_counted_and_logged_without_their_text(server, caplog):
    with caplog.at_level(logging.INFO):
        assert server.speak({"x-request-id": "r-1"}, input="A private word.").headers["x-request-id"] == "r-1"
        server.speak(private=1)
        server.http.get("/v1/audio/voices/private")
        server.until(lambda: not server.service.calls)
    ours = [record for record in caplog.records if record.name.startswith("omnivoice_rt")]
    assert [record.facts["code"] for record in ours] == ["OK", "INVALID_ARGUMENT", "NOT_FOUND"]
    metrics = server.http.get("/metrics").text
    assert ours[0].facts["id"] == "r-1" and "private" not in str([vars(record) for record in ours]) + metrics
    assert 'omnivoice_calls_total{code="OK",method="POST /v1/audio/speech"} 1.0' in metrics


def test_health_follows_loading_and_the_drain_and_open_streams_finish(start, story):
    server = start(loaded=False, drain_delay=1)

    def health():
        return [server.http.get(path).status_code for path in ("/health", "/health/live")]

    assert health() == [503, 200] and server.speak().status_code == 503
    server.load()
    assert health() == [200, 200]
    whole = server.speak(input=story, seed=1).content
    server.engine.allowed = 1
    with server.http.stream("POST", "/v1/audio/speech", json=server.request(input=story, seed=1)) as response:
        server.stop()
        server.until(lambda: not server.service.health.serving)
        assert health() == [503, 200]
        assert server.http.get("/v1/models").headers["connection"] == "close"
        server.until(lambda: server.service.health.state.value == "stopping")
        server.engine.resume()
        assert response.read() == whole


def test_a_call_that_outlasts_the_drain_is_told(start):
    server = start(drain_timeout=0.1)
    server.engine.hold()
    with raw_post(server, json.dumps(server.request()).encode()) as connection:
        server.until(lambda: server.engine.held)
        server.stop()
        assert status_on(connection) == 503


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_tls(start, tmp_path):
    cert, key = str(tmp_path / "cert.pem"), str(tmp_path / "key.pem")
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        ["openssl", *request.split(), "-keyout", key, "-out", cert], check=True, capture_output=True
    )
    server = start(tls_cert=cert, tls_key=key)
    with httpx2.Client(verify=ssl.create_default_context(cafile=cert), trust_env=False) as client:
        assert client.post(f"{server.url}/v1/audio/speech", json=server.request()).status_code == 200


def test_a_port_in_use_is_named(server):

    from omnivoice_rt.server.http.door import HttpDoor

    with pytest.raises(OmniVoiceError, match=f"127.0.0.1:{server.port}: it is in use"):
        asyncio.run(HttpDoor(server.service, server.port, server.store.folder).start())


def age(server, seconds):
    """Let that long pass for the one open call. It must not count as idle."""
    (call,) = server.service.calls
    call.active_at -= seconds
    assert not call.is_idle(server.service.settings.idle_timeout)
    return call, call.active_at


def test_a_steady_upload_may_last_longer_than_the_idle_timeout(server):
    body = json.dumps(server.request()).encode()
    with raw_post(server, content_length=len(body)) as connection:
        server.until(lambda: any(call.awaits_client() for call in list(server.service.calls)))
        for at in range(0, len(body), 20):
            call, aged = age(server, 200)
            connection.sendall(body[at : at + 20])
            server.until(lambda call=call, aged=aged: call.active_at > aged)
        assert status_on(connection) == 200


LONG_REPLY = {"input": 'Hi.<break time="120s"/>' * 2, "response_format": "f32", "sample_rate": 48_000}


@pytest.mark.parametrize("stream", [True, False])
def test_a_steady_download_may_last_longer_than_the_idle_timeout(server, stream):
    with server.http.stream(
        "POST", "/v1/audio/speech", json=server.request(**LONG_REPLY, stream=stream)
    ) as reply:
        parts = reply.iter_bytes(8 << 20)
        next(parts)
        for _ in range(3):
            age(server, 200)
            next(parts)
        assert list(parts)


@pytest.mark.parametrize("stream", [True, False])
def test_memory_returns_as_a_client_leaves_with_no_garbage_collection(server, request, stream):
    server.speak(**LONG_REPLY | {"input": "Hi."})
    gc.disable()
    tracemalloc.start()
    request.addfinalizer(gc.enable)
    request.addfinalizer(tracemalloc.stop)
    with raw_post(server, json.dumps(server.request(**LONG_REPLY, stream=stream)).encode()) as connection:
        assert status_on(connection) == 200
        server.until(lambda: tracemalloc.get_traced_memory()[0] > 10e6)
    server.until(lambda: tracemalloc.get_traced_memory()[0] < 5e6)


@pytest.mark.parametrize("after_a_request", [False, True])
@pytest.mark.parametrize("sent", [b"G", b"POST /v1/audio/speech HTTP/1.1\r\nhost: localhost\r\nx-slow: "])
def test_headers_that_never_finish_time_out(start, after_a_request, sent):
    server = start(idle_timeout=0.3)
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        if after_a_request:
            connection.sendall(b"HEAD /health HTTP/1.1\r\nhost: localhost\r\n\r\n")
            assert status_on(connection) == 200
        connection.sendall(sent)
        assert connection.recv(1) == b""


def test_json_that_is_slow_to_parse_is_refused_but_a_long_text_is_not(server):
    refused = server.speak(model=[[]] * 100_000)
    assert (refused.status_code, refused.json()["error"]["param"]) == (400, "body")
    assert server.speak(model='[],"\\' * 100_000).status_code == 200
