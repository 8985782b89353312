"""Admission, and the ways in which a call ends early."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from omnivoice_rt.server.client import Client
from omnivoice_rt.server.proto import omnivoice_pb2 as pb
from omnivoice_rt.server.proto.omnivoice_pb2_grpc import TextToSpeechStub

STREAM = "omnivoice.v1.TextToSpeech.SynthesizeStream"


def start(channel, text, bulk=False, voice="ann", timeout=60, **options):
    request = pb.SynthesizeStreamRequest(text=text, bulk=bulk, config={"voice": voice, "options": options})
    return TextToSpeechStub(channel).SynthesizeStream(request, timeout=timeout)


def test_the_queue_is_bounded_by_work_and_spares_those_it_let_in(serve, channel, engine, story, until, fails):
    server = serve(max_queue=20_000)
    line = channel(server)
    engine.hold()
    with server.client.converse(voice="ann") as earlier:
        until(lambda: server.metric("omnivoice_open_calls") == 1)
        light = [start(line, "Hi.", num_step=1) for _ in range(20)]
        until(lambda: len(engine.held) == 20)
        heavy = start(line, story(3), num_step=128)
        until(lambda: server.metric("omnivoice_queue_fill") > 1)
        fails("RESOURCE_EXHAUSTED", list, server.client.stream("Hi.", num_step=1))
        fails("RESOURCE_EXHAUSTED", list, server.client.stream(["Hi."]))
        fails("RESOURCE_EXHAUSTED", server.client.design_voice, "bob")
        waiting = len(engine.held)
        earlier.feed("Still here.")
        earlier.end()
        until(lambda: len(engine.held) > waiting)
        engine.resume()
        assert all(list(call) for call in [earlier, heavy, *light])
    assert server.client.say("Hi.").audio


@pytest.mark.parametrize("voice", ["ann", ""])
def test_books_leave_room_for_a_conversation(serve, channel, engine, story, until, voice):
    server = serve()
    line = channel(server)
    engine.hold()
    books = [start(line, story(100), bulk=True, voice=voice) for _ in range(20)]
    until(lambda: server.metric("omnivoice_calls_total", method=STREAM, code="RESOURCE_EXHAUSTED") == 14)
    waiting, urgent = len(engine.held), start(line, "Hello.")
    until(lambda: len(engine.held) > waiting)
    assert min(engine.held.values(), key=lambda job: job.deadline) is engine.jobs[-1]
    for call in [*books, urgent]:
        call.cancel()
    until(lambda: not server.service.calls)
    engine.resume()
    assert server.client.say("Hi.").audio


@pytest.mark.parametrize(
    ("end", "code"), [("cancel", "CANCELLED"), ("hang up", "CANCELLED"), (None, "DEADLINE_EXCEEDED")]
)
def test_a_call_that_ends_early_frees_its_rows(server, channel, engine, story, until, end, code):
    line = channel(server)
    engine.hold()
    grpc.channel_ready_future(line).result()
    call = start(line, story(5), timeout=60 if end else 0.5)
    until(lambda: engine.jobs)
    if end:
        call.cancel() if end == "cancel" else line.close()
    until(lambda: server.metric("omnivoice_calls_total", method=STREAM, code=code))
    assert not engine.held


def test_a_book_cancelled_while_it_is_planned_is_not_spoken(server, quick, channel, engine, story, until):
    plan, may_plan = quick.render, threading.Barrier(2)
    engine.hold()

    def slow_plan(*arguments, **options):
        may_plan.wait()
        may_plan.wait()
        return plan(*arguments, **options)

    quick.render = slow_plan
    call = start(channel(server), story(50))
    may_plan.wait()
    call.cancel()
    until(lambda: not server.service.calls)
    may_plan.wait()
    until(lambda: engine.jobs and not engine.held)


def test_a_cancel_stops_the_real_engines_passes(serve, tts, channel, story, until):
    server, stats = serve(lambda: tts), tts.engine.stats
    call, segments = start(channel(server), story(3), num_step=256), stats.segments
    until(lambda: stats.backlog_rows)
    call.cancel()
    until(lambda: not stats.backlog_rows)
    assert stats.segments == segments


def test_a_stalled_reader_is_not_run_ahead_of_and_is_let_go(serve, channel, engine, story, until):
    server = serve(idle_timeout=0.3)
    call = start(channel(server, narrow=True), story(200))
    next(call)
    until(lambda: server.metric("omnivoice_calls_total", method=STREAM, code="DEADLINE_EXCEEDED"))
    assert len(engine.jobs) < 10
    with pytest.raises(grpc.RpcError, match="idle"):
        list(call)


def test_a_stalled_bulk_reader_keeps_nobody_out(serve, channel, story, until):
    server = serve(max_queue=100_000)
    next(stalled := start(channel(server, narrow=True), story(200), bulk=True))
    until(lambda: [call.awaits_client() for call in list(server.service.calls)] == [True])
    assert server.client.say("Hi.").audio
    assert stalled.is_active()


def test_only_the_clients_own_silence_counts_as_idle(serve, engine, until, fails):
    server = serve(idle_timeout=60)
    engine.hold()
    with server.client.converse(voice="ann") as talk, ThreadPoolExecutor() as threads:
        whole = threads.submit(server.client.say, "Hello.", voice="ann")
        talk.feed("Hello")
        talk.flush()
        until(lambda: len(engine.held) == 2)
        for call in list(server.service.calls):
            call.active_at -= 61
        time.sleep(0.3)
        engine.resume()
        assert whole.result().audio and next(talk).audio and next(talk) == "flushed"
        for call in list(server.service.calls):
            call.active_at -= 61
        assert "idle for 60 s" in fails("DEADLINE_EXCEEDED", next, talk)


def test_open_calls_are_limited(serve, until, fails):
    server = serve(max_calls=1)
    with server.client.converse(), Client(server.address) as other:
        until(lambda: server.service.calls)
        assert "too many calls" in fails("RESOURCE_EXHAUSTED", other.info)


def test_an_underrun_is_counted_when_the_engine_is_late(server, engine, until):
    list(server.client.stream("Hi.\n\nYes.", voice="ann"))
    assert server.metric("omnivoice_underruns_total") == 0
    engine.hold()
    with server.client.converse(voice="ann", speed=4, paragraph_pause=0) as talk:
        talk.feed("Hi.\n\nYes.\n\nNo.")
        talk.end()
        until(lambda: len(engine.held) == 2)
        engine.release()
        seconds = (len(next(talk).audio) + len(next(talk).audio)) / 48_000
        time.sleep(seconds + 0.05)
        engine.resume()
        list(talk)
    assert server.metric("omnivoice_underruns_total") == 1
    assert server.metric("omnivoice_first_audio_seconds_count") == server.metric("omnivoice_rtf_count") == 2
