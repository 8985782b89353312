import base64
import contextlib
import dataclasses
import gc
import json
import logging
import tracemalloc

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from omnivoice_rt.runtime.errors import EngineError

websockets = pytest.importorskip("websockets")
connect = pytest.importorskip("websockets.sync.client").connect

CONTEXT = "WS /tts/websocket"
RAW = {"container": "raw", "encoding": "pcm_s16le", "sample_rate": 24_000}
MORE = {"continue": True}


class Socket:
    def __init__(self, connection):
        self.connection = connection

    def send(self, transcript="Hello there.", **fields):
        request = {"context_id": "a", "transcript": transcript, "voice": "me", "output_format": RAW}
        self.connection.send(json.dumps(request | fields))

    def next(self):
        return json.loads(self.connection.recv(60))

    def until(self, *kinds):
        events = [self.next()]
        while events[-1]["type"] not in (kinds or ("done", "error")):
            events.append(self.next())
        return events

    def say(self, *arguments, **fields):
        self.send(*arguments, **fields)
        return self.until()

    def close_code(self):
        with pytest.raises(websockets.ConnectionClosed) as closed:
            self.next()
        return closed.value.rcvd.code


@pytest.fixture
def start(start, quick):
    return lambda **settings: start(tts=quick, **settings)


@pytest.fixture
def dial():
    with contextlib.ExitStack() as sockets:
        yield lambda server, query="", **arguments: Socket(
            sockets.enter_context(
                connect(server.socket_url + query, proxy=None, close_timeout=0.1, **arguments)
            )
        )


@pytest.fixture
def refusal(dial):
    def status(*arguments, **keywords):
        with pytest.raises(websockets.InvalidStatus) as refused:
            dial(*arguments, **keywords)
        return refused.value.response.status_code

    return status


def audio_of(events):
    return b"".join(base64.b64decode(event["data"]) for event in events if event["type"] == "chunk")


def test_with_no_buffer_delay_each_message_is_spoken_at_once(server, dial, monkeypatch):
    monkeypatch.setattr("omnivoice_rt.runtime.rendering.intake.Intake.seconds_to_flush", lambda _: None)
    socket, events = dial(server), []
    for text in "It is late.", "Go home":
        socket.send(text, **MORE, max_buffer_delay_ms=0, add_timestamps=True)
        events += socket.until("timestamps")
        assert events[-1]["word_timestamps"]["words"] == text.split()
    assert events[-1]["word_timestamps"]["start"][0] >= len(audio_of(events)) / 48_000 > 0
    assert {event["type"] for event in events + socket.say("")} == {"timestamps", "chunk", "done"}


def test_an_unfinished_sentence_waits_for_the_buffer_delay(server, dial, monkeypatch):
    waits, render = [], server.tts.render
    monkeypatch.setattr(
        server.tts, "render", lambda *a, **k: waits.append(k["idle_flush"]) or render(*a, **k)
    )
    (socket := dial(server)).send("Let me see", **MORE, max_buffer_delay_ms=20)
    assert socket.next()["type"] == "chunk" and waits == [0.02]


@pytest.mark.parametrize(("text", "size"), [("👍", 9_600), ("…", 9_600), (" ", 0)])
def test_text_with_no_word_is_no_error(server, dial, text, size):
    events = dial(server).say(text)
    assert (audio_of(events), events[-1]["type"]) == (bytes(size), "done")


def test_contexts_that_name_no_voice_share_one_speaker(server, dial):
    socket = dial(server)
    socket.say("First.", voice={"mode": "id", "id": None})
    socket.say("And second.", voice=None)
    design, first, second = server.engine.jobs
    assert design.voice_codes is None and np.array_equal(first.voice_codes, second.voice_codes)


def test_a_refusal_names_its_field_and_leaves_the_socket_open(server, dial):
    socket = dial(server)
    for fields, field in [
        ({"voice": "nobody"}, "voice"),
        ({"voice": {"mode": "embedding", "embedding": [0.1]}}, "voice"),
        ({"transcript": 7}, "transcript"),
        ({"transcript": "a" * 1_000_001}, "transcript"),
        ({"output_format": None}, "output_format"),
        ({"output_format": RAW | {"container": "wav"}}, "container"),
        ({"output_format": RAW | {"sample_rate": 1}}, "sample_rate"),
        ({"output_format": RAW | {"channels": 2}}, "output_format"),
        ({"generation_config": {"volume": 2}}, "volume"),
        ({"generation_config": {"speed": 9}}, "speed"),
        ({"speed": "fastest"}, "speed"),
        ({"max_buffer_delay_ms": -1}, "max_buffer_delay_ms"),
        ({"pronunciation_dict_id": "p"}, "pronunciation_dict_id"),
        ({"add_phoneme_timestamps": True}, "add_phoneme_timestamps"),
        ({"context_id": "a" * 257}, "context_id"),
        ({"num_steps": 4}, "num_steps"),
    ]:
        (error,) = socket.say(**fields)
        assert (error["status_code"], error["message"].split(":")[0], error["done"]) == (400, field, False)
    socket.connection.send("{")
    assert socket.next()["message"].startswith("body: is not JSON")
    assert audio_of(socket.say(speed="slow", add_phoneme_timestamps=False, context_id=None))


def test_no_value_in_any_field_is_the_server_s_failure(server, dial):
    names = [
        "transcript",
        "voice",
        "output_format",
        "generation_config",
        "flush",
        "speed",
        "locale",
        "\ud800",
    ]
    plain = (
        st.none() | st.booleans() | st.integers(-2, 3) | st.sampled_from([10**400, float("nan"), "\ud83d"])
    )
    keys = st.sampled_from(["id", "mode", "speed", "volume", "sample_rate", "encoding"])
    socket = dial(server)

    @settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
    @given(st.sampled_from([*names, "context_id"]), plain | st.lists(plain) | st.dictionaries(keys, plain))
    def check(name, value):
        assert socket.say(**{name: value})[-1]["status_code"] in (200, 400)

    check()


def test_a_failed_context_has_one_error_and_says_no_more(server, dial, story):
    server.engine.hold()
    (socket := dial(server)).send(story, **MORE)
    server.until(lambda: server.engine.held)
    next(iter(server.engine.held)).set_exception(EngineError("the audio is not finite"))
    error = socket.next()
    assert (error["context_id"], error["status_code"], error["error_code"]) == ("a", 500, "internal")
    server.engine.resume()
    socket.send("The rest.", **MORE)
    socket.send("")
    assert {event["context_id"] for event in socket.say(context_id="b")} == {"b"}
    assert audio_of(socket.say(context_id="a"))


def test_a_context_may_be_ended_twice_but_takes_no_text_after_its_end(server, dial):
    server.engine.hold()
    socket = dial(server)
    for text in "Hello.", "", "More.":
        socket.send(text)
    assert socket.next()["message"].startswith("context_id: its text has ended")
    assert server.calls("INVALID_ARGUMENT", CONTEXT) == 1


def test_a_cancelled_id_may_be_used_again_at_once(server, dial):
    socket = dial(server)
    socket.send("Never", **MORE, max_buffer_delay_ms=5_000)
    for id in "a", "unknown":
        socket.connection.send(json.dumps({"context_id": id, "cancel": True}))
    assert socket.say("Again.", add_timestamps=True)[0]["word_timestamps"]["words"] == ["Again."]


def test_an_idle_socket_holds_no_slot_and_outlasts_the_idle_timeout(start, dial):
    server = start(max_calls=1, idle_timeout=0.3)
    quiet, busy = dial(server), dial(server)
    assert not server.service.calls
    busy.send("", **MORE)
    assert busy.next()["status_code"] == 408
    server.service.settings = dataclasses.replace(server.service.settings, idle_timeout=300)
    assert audio_of(quiet.say()) and audio_of(busy.say(context_id="b"))


def test_contexts_are_limited_as_calls_are(start, dial, monkeypatch):
    server = start(max_calls=2)
    first, second = dial(server), dial(server)
    monkeypatch.setattr("omnivoice_rt.server.http.cartesia.websocket.MAX_CONTEXTS", 1)
    first.send("", **MORE)
    assert "open contexts" in first.say(context_id="b")[0]["message"]
    second.send("", **MORE)
    server.until(lambda: len(server.service.calls) == 2)
    monkeypatch.undo()
    assert first.say(context_id="c")[0]["status_code"] == server.speak().status_code == 429


def test_waiting_text_and_a_message_s_size_are_limited(start, dial):
    server = start(max_text=1_000)
    server.engine.hold()  # The stock voice is not made, so no text is planned.
    socket = dial(server)
    for _ in range(3):
        socket.send("a" * 1_000_000, **MORE, voice="nova")
    assert socket.next()["status_code"] == 429
    with contextlib.suppress(websockets.ConnectionClosed):
        socket.send("a" * 2_000_000)
    with pytest.raises(websockets.ConnectionClosedError):
        socket.next()
    server.engine.resume()


def test_a_closed_socket_frees_its_work_and_memory(server, dial, story, request):
    dial(server).say()
    gc.disable()
    tracemalloc.start()
    request.addfinalizer(gc.enable)
    request.addfinalizer(tracemalloc.stop)
    server.engine.allowed = 1
    socket = dial(server, max_queue=1)
    socket.send(f'<break time="120s"/>{story}', **MORE)
    server.until(lambda: server.engine.held and tracemalloc.get_traced_memory()[0] > 10e6)
    socket.connection.close()
    server.until(lambda: server.calls("CANCELLED", CONTEXT) and tracemalloc.get_traced_memory()[0] < 5e6)
    assert not server.engine.held and not server.service.calls


def test_a_key_comes_in_a_header_or_the_address_and_is_never_logged(start, dial, refusal, caplog):
    with caplog.at_level(logging.DEBUG):
        server, quiet = start(keys=["secret"]), {"logger": logging.Logger("client", logging.ERROR)}
        assert refusal(server, **quiet) == refusal(server, "?api_key=secret-not", **quiet) == 401
        for query, headers in [
            ("?api_key=secret", {}),
            ("?cartesia_version=2025-04-16&access_token=secret", {}),
            ("", {"x-api-key": "secret"}),
            ("", {"authorization": "Bearer secret"}),
        ]:
            assert audio_of(dial(server, query, additional_headers=headers, **quiet).say())
        server.until(lambda: server.calls("OK", CONTEXT) == 4)
    assert server.calls("UNAUTHENTICATED", "GET /tts/websocket") == 2
    assert CONTEXT in (logged := str([vars(record) for record in caplog.records])) and "secret" not in logged


def test_only_our_own_and_allowed_pages_are_let_in(start, dial, refusal):
    server = start(allowed_origins=["http://localhost:3000"])
    assert refusal(server, origin="http://other.test") == refusal(server, origin="null") == 403
    for origin in server.url, "http://localhost:3000":
        assert audio_of(dial(server, origin=origin).say())


def test_a_server_that_is_loading_takes_no_socket(start, refusal):
    server = start(loaded=False)
    assert refusal(server) == 503
    server.load()


def test_a_drain_closes_a_socket_between_contexts(server, dial, story):
    idle, busy = dial(server), dial(server)
    whole = audio_of(busy.say(story, seed=1))
    server.engine.hold()
    busy.send(story, seed=1)
    server.until(lambda: server.engine.held)
    server.stop()
    assert idle.close_code() == 1012
    assert busy.say(context_id="b")[0]["status_code"] == 503
    server.until(lambda: not server.is_listening())
    server.engine.resume()
    assert audio_of(busy.until()) == whole and busy.close_code() == 1012


def test_a_context_that_outlasts_the_drain_is_told(start, dial):
    server = start(drain_timeout=0.1)
    (socket := dial(server)).send("", **MORE)
    server.until(lambda: server.service.calls)
    server.stop()
    assert socket.next()["status_code"] == 503 and socket.close_code() == 1012
