"""Each segment's words, and the estimate of their times."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omnivoice_rt.runtime.audio.word_times import estimate_times

RATE = 24_000
TEXT = "# Hello\r\n\r\nThat is **$45**, Ann.<break time='1s'/> 好的。"


def sounds(*seconds):
    """Silence and sound in turn."""
    parts = [np.full(round(length * RATE), index % 2, np.float32) for index, length in enumerate(seconds)]
    return np.concatenate(parts)


def times_of(text, audio, word=r"\S+"):
    return estimate_times(audio, RATE, text, [found.span() for found in re.finditer(word, text)])


def written(text, segments):
    """The words, once it is checked that they lie in order in the text and in their segments."""
    for segment in segments:
        times = [
            segment.start,
            *(time for word in segment.words for time in (word.start, word.end)),
            segment.end,
        ]
        assert times == sorted(times)
    words = [word for segment in segments for word in segment.words]
    assert [text[word.offset : word.offset + len(word.text)] for word in words] == [
        word.text for word in words
    ]
    assert [word.offset for word in words] == sorted({word.offset for word in words})
    return [word.text for word in words]


def test_a_pause_goes_to_the_mark_near_it():
    times = times_of("Well, so it was all true.", sounds(0.2, 0.7, 0.4, 1.0, 0.3))
    assert times[0] == pytest.approx((0.2, 0.9))
    assert (times[1][0], times[-1][1]) == pytest.approx((1.3, 2.3))


def test_a_pause_goes_to_a_mark_with_no_space_after_it():
    times = times_of("好，走吧。", sounds(0, 0.6, 0.5, 0.6), word=r"\w\W?")
    assert (times[0][1], times[1][0]) == pytest.approx((0.6, 1.1))


def test_a_long_pause_needs_no_mark_and_a_short_one_does():
    assert times_of("aaaa bbbb", sounds(0, 0.6, 0.6, 0.4)) == [(0, 0.6), (1.2, 1.6)]
    (_, end), (start, _) = times_of("aaaa bbbb", sounds(0, 0.6, 0.12, 0.4))
    assert end == start


def test_longer_words_take_longer():
    short, long = (end - start for start, end in times_of("an elephant", sounds(0, 1)))
    assert long > 2 * short


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.text('ab ,.好。\u0301-"', max_size=40), st.lists(st.floats(0, 0.7), min_size=1, max_size=12), st.data()
)
def test_times_are_in_order_and_inside_any_audio(text, seconds, data):
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)), max_size=20)))
    spans = zip(cuts[::2], cuts[1::2], strict=False)
    audio = sounds(*seconds)
    times = [0, *np.ravel(estimate_times(audio, RATE, text, spans)), len(audio) / RATE]
    assert times == sorted(times)


@pytest.mark.parametrize("extra", [{}, {"duration": 6}, {"postprocess_output": False}])
def test_speech_has_the_callers_words(tts, extra):
    speech = tts.say(TEXT, language="en", num_step=1, **extra)
    assert written(TEXT, speech.segments) == ["Hello", "That", "is", "$45", ",", "Ann.", "好", "的。"]
    for segment in speech.segments:
        assert segment.words[-1].end - segment.words[0].start > (segment.end - segment.start) / 2


def test_a_stream_has_the_same_words_however_it_is_cut(tts):
    whole, pieces = (
        list(tts.stream(text, seed=1, num_step=1, idle_flush=None)) for text in (TEXT, iter(TEXT))
    )
    assert written(TEXT, pieces) == written(TEXT, whole) != []


def test_offsets_count_all_that_was_fed(tts):
    long = "Never heard. " * 400
    with tts.open_stream(num_step=1, idle_flush=None) as stream:
        stream.feed("Hi th")
        stream.flush()
        chunks = [next(stream)]
        stream.feed("ere, and")
        stream.interrupt()
        next(steps := stream.feed_in_steps(long))
        stream.interrupt()
        stream.feed(" So, yes.")
        assert not list(steps)
        stream.end()
        chunks += stream
    assert written(f"Hi there, and{long} So, yes.", chunks) == ["Hi", "th", "So,", "yes."]
