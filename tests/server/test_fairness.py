"""One call must not harm the others."""

import asyncio
import gc
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
import riva.client

from omnivoice_rt import InvalidRequest
from omnivoice_rt.runtime.rendering import request as planning
from omnivoice_rt.runtime.text.plan import StreamPlanner
from omnivoice_rt.server.calls import BYTES_A_TIMEOUT
from omnivoice_rt.server.proto import omnivoice_pb2 as pb
from omnivoice_rt.server.proto.omnivoice_pb2_grpc import TextToSpeechStub
from omnivoice_rt.server.workers import Worker

WHOLE, STREAM = (f"omnivoice.v1.TextToSpeech.{name}" for name in ("Synthesize", "SynthesizeStream"))
# Four minutes, and 46 MB.
PAUSES = {
    "text": 'Hi.<break time="120s"/>' * 2,
    "config": {"encoding": "ENCODING_PCM_F32", "sample_rate": 48_000},
}


def start(channel, text, bulk=False, **options):
    request = pb.SynthesizeStreamRequest(text=text, bulk=bulk, config={"voice": "ann", "options": options})
    return TextToSpeechStub(channel).SynthesizeStream(request, timeout=60)


def unread(channel, method=WHOLE, **request):
    """A call whose reply nobody takes from the connection."""
    path = "/" + "/".join(method.rsplit(".", 1))
    return channel.unary_stream(path)(pb.SynthesizeRequest(**request).SerializeToString(), timeout=60)


def until_unread(server, until, count):
    until(
        lambda: (
            [call._message_bytes > 40e6 and "characters" in call.facts for call in list(server.service.calls)]
            == [True] * count
        )
    )


def test_no_text_is_planned_on_the_event_loop(server, monkeypatch):
    def watched(name, plan):
        def run(*arguments, **keywords):
            seen.add((name, asyncio._get_running_loop()))
            return plan(*arguments, **keywords)

        return run

    seen, names = set(), ["plan_text", "__init__", "feed", "flush"]
    for name in names:
        home = planning if name == "plan_text" else StreamPlanner
        monkeypatch.setattr(home, name, watched(name, getattr(home, name)))
    server.client.say("Hi.")
    with server.client.converse(voice="ann") as talk:
        talk.interrupt()
        talk.feed("Until it goes idle")
        assert next(talk) == "interrupted" and next(talk).audio
        talk.flush()
        talk.end()
        list(talk)
    assert seen == {(name, None) for name in names}


def test_long_texts_hold_up_no_short_one_and_are_admitted(server, channel, story, until, monkeypatch):
    def plan_text(text, *arguments, plan=planning.plan_text, **keywords):
        if len(text) > 100_000:
            begun.append(text)
            may_plan.wait()
        return plan(text[:3_000], *arguments, **keywords)

    begun, may_plan, line = [], threading.Event(), channel(server)
    monkeypatch.setattr(planning, "plan_text", plan_text)
    try:
        books = [start(line, "Word " * 200_000, bulk=True) for _ in range(4)]
        until(lambda: server.metric("omnivoice_calls_total", method=STREAM, code="RESOURCE_EXHAUSTED") == 2)
        assert list(server.client.stream(story(30), voice="ann"))
        for book in books:
            book.cancel()
        until(lambda: not server.service.calls)
    finally:
        may_plan.set()
    assert list(start(line, "Last " * 30_000, bulk=True))
    assert [text[:4] for text in begun] == ["Word", "Last"]


def test_a_text_that_grows_is_planned_and_limited_as_the_long_text_that_it_is(serve, monkeypatch, engine):
    def plan_text(text, *arguments, plan=planning.plan_text, **keywords):
        threads[keywords["max_characters"]] = threading.current_thread()
        return plan(text, *arguments, **keywords)

    client, threads = serve(max_text=20_000).client, {}
    monkeypatch.setattr(planning, "plan_text", plan_text)
    with pytest.raises(InvalidRequest, match="longer than 20,000 characters, once spelled out"):
        list(client.stream("a " * 1_000, language="en", pronunciations={"a": "777777777777. " * 9}))
    assert list(threads) == [4_000, 20_000] and len(set(threads.values())) == 2
    assert not engine.jobs


def test_a_worker_serves_listeners_first():
    async def main():
        worker, busy, done = Worker("test"), threading.Event(), []
        work = [worker.run(busy.wait, live=True)]
        work += [worker.run(lambda name=name: done.append(name), live=name.isupper()) for name in "abCdE"]
        busy.set()
        await asyncio.gather(*work)
        return "".join(done)

    assert asyncio.run(main()) == "CEabd"


def test_a_voice_made_for_a_listener_is_live_and_one_made_to_be_stored_is_not(server, engine):
    server.client.design_voice("bob", "male")
    service = riva.client.SpeechSynthesisService(riva.client.Auth(uri=server.address))
    list(service.synthesize_online("Hello."))
    assert [job.live for job in engine.jobs] == [False, True, True]


@pytest.mark.parametrize("live", [True, False])
def test_pieces_of_text_are_as_urgent_as_their_client_says(client, engine, live):
    assert list(client.stream(["Hel", "lo."], voice="ann", live=live))
    assert [job.live for job in engine.jobs] == [live]


def test_the_default_bound_is_seconds_of_work_at_the_latest_rate(serve, channel, engine, until, fails):
    server = serve(max_queue=None)
    engine.stats.rows, engine.stats.pass_seconds, engine.stats.codec_seconds = 1e6, 0.75, 0.25
    line = channel(server)
    engine.hold()
    calls = [start(line, "Hello there.") for _ in range(5)]
    until(lambda: len(engine.held) == 5 and server.metric("omnivoice_queue_fill"))
    assert server.metric("omnivoice_queue_fill") == pytest.approx(engine.stats.backlog_rows / 30e6)

    engine.stats.pass_seconds += 1_000
    engine.stats.rows += 1_000
    engine.stats.codec_seconds += 1
    fails("RESOURCE_EXHAUSTED", list, server.client.stream("Hi."))
    engine.resume()
    assert all(list(call) for call in calls)
    until(lambda: not server.service.calls)
    assert server.client.say("An idle server accepts it, however slow it is.").audio


def test_a_book_that_is_more_than_the_bound_shuts_no_listener_out(
    serve, channel, engine, story, until, fails
):
    server = serve(max_queue=5_000)
    line = channel(server)
    engine.hold()
    calls = [start(line, story(5), bulk=True)]
    until(lambda: len(engine.held) == 5)
    calls.append(start(line, "Hello there, this is a listener."))
    until(lambda: len(engine.held) == 6)
    fails("RESOURCE_EXHAUSTED", list, server.client.stream("Hi."))


def test_pauses_count_towards_a_reply_before_anything_is_rendered(client, engine):
    with pytest.raises(InvalidRequest, match="too long for one reply"):
        client.say('Hi.<break time="120s"/>' * 15)
    assert not engine.jobs


def test_unread_replies_are_bounded_by_their_memory(serve, channel, engine, until, fails):
    server = serve(max_reply_memory=100)
    calls = [unread(channel(server, narrow=True), **PAUSES) for _ in range(2)]
    until_unread(server, until, 2)
    jobs, large = len(engine.jobs), {"format": "f32", "sample_rate": 48_000}
    assert "too much audio" in fails("RESOURCE_EXHAUSTED", server.client.say, PAUSES["text"], **large)
    assert len(engine.jobs) == jobs and server.metric("omnivoice_queue_fill") > 0.85
    assert server.client.say("Hi.").audio
    for call in calls:
        call.cancel()
    until(lambda: server.metric("omnivoice_queue_fill") == 0)


@pytest.mark.parametrize("idles", [False, True])
def test_memory_returns_as_a_client_leaves_with_no_garbage_collection(server, channel, until, request, idles):
    gc.disable()
    tracemalloc.start()
    request.addfinalizer(gc.enable)
    request.addfinalizer(tracemalloc.stop)
    call = unread(channel(server, narrow=True), **PAUSES)
    until_unread(server, until, 1)
    assert tracemalloc.get_traced_memory()[0] > 40e6
    if idles:
        next(iter(server.service.calls)).active_at -= 1e6
        until(lambda: not server.service.calls)
        assert server.metric("omnivoice_queue_fill") > 0.08
    call.cancel()
    until(lambda: tracemalloc.get_traced_memory()[0] < 5e6 and not server.metric("omnivoice_queue_fill"))


def test_a_large_message_has_longer_to_arrive_than_a_small_one(server, channel, until):
    call = unread(channel(server, narrow=True), **PAUSES)
    until_unread(server, until, 1)
    (ours,), timeouts = server.service.calls, 46_000_000 // BYTES_A_TIMEOUT
    ours.active_at -= 300 * timeouts
    assert not ours.is_idle(300)
    ours.active_at -= 301
    until(lambda: server.metric("omnivoice_calls_total", method=WHOLE, code="DEADLINE_EXCEEDED"))
    call.cancel()


def test_a_listeners_recording_is_cloned_before_those_that_wait_to_be_stored(
    serve, quick, store, until, monkeypatch
):
    def clone(audio, *_, **__):
        order.append(audio)
        may_clone.wait()
        return store.get("ann")

    server, order, may_clone = serve(), [], threading.Event()
    client, voices = server.client, server.service.voices
    monkeypatch.setattr(quick, "clone", clone)
    voices.cannot_clone = None
    with ThreadPoolExecutor() as threads:
        for count, name in enumerate("ab", 1):
            threads.submit(client.clone_voice, name, name.encode(), "Hi.")
            until(lambda count=count: len(voices._made) == count and order)
        threads.submit(list, client.stream("Hi.", audio=b"live", transcript="Hi."))
        until(lambda: len(voices._made) == 3)
        may_clone.set()
    assert order == [b"a", b"live", b"b"]
