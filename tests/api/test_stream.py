import asyncio
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from omnivoice_rt import InvalidRequest
from omnivoice_rt.runtime.errors import EngineError
from omnivoice_rt.runtime.text.plan import StreamPlanner

REPLY = (
    'Sure, that works. The fare is 4.50 today, and the ferry leaves at dawn. Thank you. <break time="1s"/>'
)


async def letters(text):
    for letter in text:
        await asyncio.sleep(0)
        yield letter


@pytest.mark.parametrize("read", [lambda s: s.collect(), lambda s: asyncio.run(s.collect_async())])
@pytest.mark.parametrize("source", [list, iter, letters])
def test_every_source_and_reader_gets_the_audio_of_the_whole_text(quick, voice, source, read):
    whole = quick.stream(REPLY, voice=voice, seed=1).collect()
    pieces = read(quick.stream(source(REPLY), voice=voice, seed=1, idle_flush=None))
    assert len(whole.segments) > 1
    assert [(s.text, s.start, s.end) for s in pieces.segments] == [
        (s.text, s.start, s.end) for s in whole.segments
    ]
    np.testing.assert_array_equal(pieces.audio, whole.audio)


def test_the_seed_is_known_first_and_there_is_no_leading_pad(tts, voice):
    stream = tts.stream(REPLY, voice=voice, num_step=1)
    seed, chunks = stream.seed, list(stream)
    assert (chunks[0].start, chunks[0].codes.shape[0]) == (0, 8)
    assert chunks[0].audio[:240].all()
    again = tts.stream(REPLY, voice=voice, num_step=1, seed=seed).collect()
    np.testing.assert_allclose(again.audio, np.concatenate([chunk.audio for chunk in chunks]), atol=1e-4)


def test_a_short_opener_is_never_the_voice_and_never_in_another(quick, engine):
    stream = quick.open_stream(language="en")
    for text in ("Sure.", "I can move that booking to the afternoon for you."):
        stream.feed(text)
        stream.flush()
        assert next(stream).text == text
    sample, opener, rest = engine.jobs
    assert sample.frames >= 75
    assert opener.voice_codes is rest.voice_codes is not None
    assert rest.frames == quick.plan(text, language="en")[0].frames


def test_deadlines_follow_the_listener_and_whole_work_gives_way(quick, engine, voice, story):
    engine.hold()
    before = time.monotonic()
    streams = [quick.stream(story(5), voice=voice), quick.stream("Hello.", voice=voice, live=False)]
    first, second, whole = engine.jobs
    assert before <= first.deadline <= time.monotonic()
    assert second.deadline >= first.deadline + first.frames / 25
    assert whole.deadline > first.deadline + 2
    assert streams[1].pending_frames == whole.frames


def test_it_does_not_run_far_ahead_of_its_reader(quick, engine, voice):
    read, released = itertools.count(), threading.Event()

    def endless():
        try:
            while True:
                yield f"This is line {next(read)} of many.\n\n"
        finally:
            released.set()

    with quick.stream(endless(), voice=voice) as stream:
        for taken in range(1, 30):
            next(stream)
            assert len(engine.jobs) <= taken + 2
    assert released.wait(30)
    assert next(read) < 30 + 15


def test_closing_or_dropping_frees_the_rows(quick, engine, voice, story):
    engine.hold()
    with quick.stream(story(5), voice=voice) as stream:
        pass
    assert list(stream) == []
    quick.stream(story(5))
    assert [future.cancelled() for future in engine.futures] == [True] * 3


def test_cancelling_the_reader_frees_the_rows_and_stops_the_source(quick, engine, voice, story):
    engine.hold()

    async def main():
        started, stopped = asyncio.Event(), asyncio.Event()

        async def source():
            try:
                yield story(3)
                started.set()
                await asyncio.Event().wait()
            finally:
                stopped.set()

        reader = asyncio.create_task(quick.stream(source(), voice=voice).collect_async())
        await started.wait()
        reader.cancel()
        await asyncio.wait_for(stopped.wait(), 30)

    asyncio.run(main())
    assert [future.cancelled() for future in engine.futures] == [True] * 2


def test_many_async_streams_use_no_threads(quick, engine, voice):
    engine.hold()

    async def main():
        threads = set(threading.enumerate())
        readers = asyncio.gather(
            *(quick.stream(letters("Hi."), voice=voice).collect_async() for _ in range(200))
        )
        while len(engine.jobs) < 200:
            await asyncio.sleep(0)
        assert set(threading.enumerate()) <= threads
        threading.Thread(target=lambda: [engine.finish(index) for index in range(200)]).start()
        return await readers

    assert [speech.segments[0].text for speech in asyncio.run(main())] == ["Hi."] * 200


def test_an_async_reader_fills_the_engine_a_few_segments_at_a_time(quick, engine, story):
    async def main():
        engine.hold()
        reader, counts = asyncio.create_task(quick.stream(story(25), live=False).collect_async()), [1]
        engine.release()
        while counts[-1] < 25:
            await asyncio.sleep(0)
            counts.append(len(engine.jobs))
        reader.cancel()
        return counts

    assert max(np.diff(asyncio.run(main()))) <= 16


def test_nothing_from_before_an_interrupt_follows_it(quick, engine, story):
    stream = quick.open_stream()
    stream.feed(story(6) + " And half a sen")
    first = next(stream)
    stream.interrupt()
    stream.feed("Something else.")
    stream.end()
    (after,) = stream
    assert (after.text, after.start) == ("Something else.", first.end)
    np.testing.assert_array_equal(engine.jobs[-1].voice_codes, first.codes)
    with pytest.raises(InvalidRequest, match="already ended"):
        stream.feed("More.")


@pytest.mark.parametrize("read", [next, lambda stream: asyncio.run(stream.__anext__())])
def test_an_unfinished_sentence_is_spoken_once_the_text_goes_idle(quick, voice, read):
    stream = quick.open_stream(voice=voice, idle_flush=0.02)
    threading.Timer(0.02, stream.feed, ["Let me look that up"]).start()
    assert read(stream).text == "Let me look that up"


def test_a_scrap_is_skipped_and_the_stream_stays_open(quick, engine, voice):
    stream = quick.open_stream(voice=voice)
    stream.feed("... 🙂")
    stream.flush()
    assert not engine.jobs
    stream.feed("Hello.")
    stream.end()
    assert [chunk.text for chunk in stream] == ["Hello."]


def test_failures_of_the_source_and_of_the_engine_reach_the_reader(quick, engine, voice, story):
    def broken():
        yield "One moment"
        raise ConnectionError("the language model went away")

    with pytest.raises(ConnectionError):
        quick.stream(broken(), voice=voice).collect()
    with pytest.raises(InvalidRequest, match=r"^text"):
        quick.stream([b"bytes"], voice=voice).collect()
    engine.hold()
    stream = quick.stream(story(4), voice=voice)
    engine.futures[0].set_exception(EngineError("no audio"))
    with pytest.raises(EngineError):
        next(stream)
    assert engine.futures[1].cancelled()


@pytest.mark.parametrize(
    "wrong",
    [
        {"duration": 3},
        {"language": "Klingon"},
        {"instruct": "femail"},
        {"idle_flush": 0},
        {"idle_flush": "1"},
    ],
)
def test_a_wrong_option_fails_before_any_text(quick, wrong):
    with pytest.raises(InvalidRequest, match=f"^{next(iter(wrong))}"):
        quick.open_stream(**wrong)


def test_pushed_text_cannot_pile_up_without_end(quick, voice, story):
    stream = quick.open_stream(voice=voice)
    with pytest.raises(InvalidRequest, match="read the audio first"):
        for _ in range(100):
            stream.feed(story(100))


@pytest.mark.parametrize("wrong", [{"text": "Hi"}, {"Hi"}, b"Hi", bytearray(b"Hi"), 7, None])
def test_what_is_no_source_of_text_is_refused(quick, wrong):
    with pytest.raises(InvalidRequest, match=f"^text: .* not {type(wrong).__name__}$"):
        quick.stream(wrong)


def test_a_piece_of_the_wrong_type_is_refused_and_the_stream_goes_on(quick, voice):
    stream = quick.open_stream(voice=voice)
    stream.feed("Good ")
    with pytest.raises(InvalidRequest, match="not NoneType"):
        stream.feed(None)
    stream.feed("day.")
    stream.end()
    assert [chunk.text for chunk in stream] == ["Good day."]


@pytest.mark.parametrize("pushed", [True, False])
def test_a_read_that_times_out_loses_nothing(quick, engine, voice, pushed):
    async def main():
        engine.hold()
        stream = quick.open_stream(voice=voice) if pushed else quick.stream("Hello.", voice=voice)
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(anext(stream), 0.01)
        engine.resume()
        if pushed:
            stream.feed("Hello.")
            stream.end()
        return [chunk.text async for chunk in stream]

    assert asyncio.run(main()) == ["Hello."]


def test_a_closed_stream_refuses_text(quick, voice):
    async def main():
        stream = quick.open_stream(voice=voice)
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(stream.collect_async(), 0.01)
        with pytest.raises(InvalidRequest, match="is closed"):
            stream.feed("Hello.")

    asyncio.run(main())


def test_one_huge_piece_is_planned_only_a_little_ahead_of_its_reader(quick, voice, story):
    with quick.stream([story(5_000), " The end."], voice=voice) as stream:
        next(stream)
        assert stream.pending_frames < 100 * 100


def test_a_piece_that_grows_is_planned_only_a_little_ahead_too(quick, voice):
    with quick.stream(["a " * 1_000], voice=voice, pronunciations={"a": "Many more words. " * 7}) as stream:
        next(stream)
        assert stream.pending_frames < 200 * 100


def test_an_interrupt_drops_the_rest_of_a_huge_piece(quick, voice, story):
    stream = quick.stream([story(500), "The end."], voice=voice)
    next(stream)
    stream.interrupt()
    assert [chunk.text for chunk in stream] == ["The end."]


@pytest.mark.parametrize(("time", "pause"), [("1 second", 0.1), ("900s", 120)])
def test_a_bad_break_is_mended_with_a_warning_and_loses_nothing(quick, voice, caplog, time, pause):
    stream = quick.open_stream(voice=voice)
    for piece in "All is well with us. ", f'<break time="{time}"/>', "And so it goes on.":
        stream.feed(piece)
    stream.end()
    first, second = stream
    assert (first.text, second.text) == ("All is well with us.", "And so it goes on.")
    assert second.start - first.end == pytest.approx(pause)
    assert "<break>" in caplog.text


@pytest.mark.parametrize(
    ("rest", "wait", "said"),
    [(",250.00 today.", 600, "one thousand two hundred"), (None, 0.01, "one dollar")],
)
def test_an_idle_flush_holds_a_last_number_back_for_longer(quick, voice, monkeypatch, rest, wait, said):
    monkeypatch.setattr("omnivoice_rt.runtime.rendering.intake.NUMBER_WAIT", wait)
    stream = quick.open_stream(voice=voice, language="en", idle_flush=0.01)
    stream.feed("Your total is $1")
    assert next(stream).text == "Your total is"
    if rest:
        stream.feed(rest)
    assert next(stream).text.startswith(said)


def test_a_segment_that_overfills_the_prompt_does_not_end_a_stream(quick, engine, voice, monkeypatch, caplog):
    def submit(job, accept=engine.submit):
        if len(job.text_ids) > most:
            raise InvalidRequest("text", "too large")
        return accept(job)

    quick.say("Yes, it is so.", voice=voice)
    most = len(engine.jobs[0].text_ids)
    monkeypatch.setattr(engine, "submit", submit)
    assert len(quick.stream(["This is far more than it takes.\n\nYes."], voice=voice).collect().segments) == 2
    assert "cut in half" in caplog.text
    with pytest.raises(InvalidRequest, match="too large"):
        quick.say("This is far more than it takes.", voice=voice)


def test_planning_holds_up_neither_the_reader_nor_an_interrupt(quick, voice, monkeypatch):
    stream, gate, feed = quick.open_stream(voice=voice), threading.Barrier(2), StreamPlanner.feed
    stream.feed("First.")
    stream.flush()
    with monkeypatch.context() as patch, ThreadPoolExecutor(1) as writer:
        patch.setattr(StreamPlanner, "feed", lambda *a, **k: [gate.wait(), gate.wait(), feed(*a, **k)][-1])
        fed = writer.submit(stream.feed, "Too late.\n\nAnd more")
        gate.wait()
        assert next(stream).text == "First."
        stream.interrupt()
        gate.wait()
        fed.result()
    stream.feed("Last.")
    stream.end()
    assert [chunk.text for chunk in stream] == ["Last."]
