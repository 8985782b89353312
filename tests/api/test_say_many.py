import itertools
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from omnivoice_rt import InvalidRequest, Speech
from omnivoice_rt.runtime.errors import EngineError


def test_a_small_list_is_submitted_at_once_and_returned_in_order(quick, engine):
    engine.hold()
    texts = [f"Line {letter}." for letter in "abcdefgh"]
    with ThreadPoolExecutor(1) as pool:
        results = pool.submit(list, quick.say_many(texts))
        for _ in texts:
            engine.arrivals.get(timeout=30)
        engine.futures[3].set_exception(EngineError("out of memory"))
        for index in (7, 6, 5, 4, 2, 1, 0):
            engine.finish(index)
        with pytest.raises(EngineError, match="out of memory"):
            results.result()
    engine.resume()
    assert [speech.segments[0].text for speech in quick.say_many(texts)] == texts


def test_endless_requests_are_read_only_a_little_ahead_and_closing_cancels_them(quick, engine, voice):
    results = quick.say_many(itertools.repeat("Good morning to you all."), voice=voice, read_in_thread=False)
    next(results)
    engine.hold()
    ahead = len(engine.jobs)
    assert 2 * engine.batch_rows < sum(job.rows for job in engine.jobs) < 5 * engine.batch_rows
    for _ in range(10):
        next(results)
    results.close()
    assert [future.cancelled() for future in engine.futures[ahead:]] == [True] * 10


def test_long_requests_with_no_voice_all_finish(quick, story):
    assert [len(speech.segments) for speech in quick.say_many([story(70), "Hi.", story(70)])] == [70, 1, 70]


def test_a_failed_request_harms_no_other(tts):
    requests = [
        "One.",
        {"text": "Two.", "speed": 99},
        "Good morning \ud83d everyone.",
        {},
        {"text": "Five.", "seed": 2},
    ]
    results = list(tts.say_many(requests, return_exceptions=True, num_step=1, seed=1))
    assert [type(result) for result in results] == [Speech, InvalidRequest, Speech, InvalidRequest, Speech]
    assert results[2].segments[0].text == "Good morning everyone."
    assert (results[0].seed, results[4].seed) == (1, 2)


def test_one_text_is_not_taken_for_a_list_of_letters(quick):
    with pytest.raises(InvalidRequest, match=r"^requests"):
        next(quick.say_many("Hello."))


@pytest.mark.parametrize("wrong", [{"text": "Hi."}, b"Hi.", None])
def test_what_holds_no_requests_is_refused(quick, wrong):
    with pytest.raises(InvalidRequest, match=f"^requests: .* not {type(wrong).__name__}$"):
        next(quick.say_many(wrong))


def test_a_source_may_wait_for_each_result(quick):
    requests, heard = queue.SimpleQueue(), []
    requests.put("Line a.")
    for speech, then in zip(quick.say_many(iter(requests.get, None)), ["Line b.", None], strict=True):
        heard.append(speech.segments[0].text)
        requests.put(then)
    assert heard == ["Line a.", "Line b."]


@pytest.mark.parametrize("in_thread", [True, False])
def test_a_source_that_raises_loses_no_result(quick, in_thread):
    def broken():
        request = {}
        for request["text"] in "One.", "Two.":
            readers.append(threading.current_thread())
            yield request
        raise KeyError("the database")

    heard, readers = [], []
    with pytest.raises(KeyError):
        for speech in quick.say_many(broken(), read_in_thread=in_thread, return_exceptions=True):
            heard.append(speech.segments[0].text)
    assert heard == ["One.", "Two."]
    assert (threading.current_thread() not in readers) == in_thread


def test_a_thread_reads_only_a_little_ahead_and_lets_its_source_go(quick, voice):
    read, released = itertools.count(), threading.Event()

    def endless():
        try:
            while True:
                yield f"Good morning to you all, for time {next(read)}."
        finally:
            released.set()

    results = quick.say_many(endless(), voice=voice)
    for _ in range(200):
        next(results)
    results.close()
    assert released.wait(30)
    assert next(read) < 200 + 150
