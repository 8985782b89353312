"""What holds for any Unicode text."""

import re
import unicodedata
from itertools import pairwise

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from omnivoice_rt.runtime.text.cleaning import clean_text, is_speakable
from omnivoice_rt.runtime.text.length import Pace, weigh

FRAGMENTS = [
    *" \n\r\t.,!?…—。，、।؟\"'“”«»()[]<>\u0301\u200d\u200b\ud83d\xa0",
    *[". ", ", ", "\r\n", "\n\n", "Dr. ", "U.S. ", "3.75", "$1,200", "May 5", "12. ", "[sigh]", "[R IY1 D]"],
    *[
        "It rained",
        "the long road home ",
        "New York",
        "我们回家",
        "น้ำขึ้น",
        "नमस्ते",
        "\u1112\u1161\u11ab",
        "👩‍🔧",
    ],
    *[
        "a@b.example",
        "https://a.example/b.C",
        "x" * 70,
        "and so on " * 9,
        "." * 70,
        "\x1b[0m",
        "\x1b",
        " " * 70,
    ],
]
PARTS = st.one_of(st.sampled_from(FRAGMENTS), st.sampled_from(FRAGMENTS), st.text(max_size=8))
TEXT = st.lists(PARTS, min_size=8, max_size=60).map("".join)
TEXT_WITH_BREAKS = st.lists(PARTS | st.just('<break time="0.5s"/>'), min_size=8, max_size=60).map("".join)
SECONDS = st.sampled_from([1, 2.5, 6, 30])
PACES = st.sampled_from([None, Pace("A slow voice.", 60)])
quick = settings(derandomize=True, deadline=None, max_examples=250)


def letters(text):
    return [c for c in unicodedata.normalize("NFD", text) if c.isalnum() and is_speakable(c)]


@quick
@given(TEXT, SECONDS, PACES, st.sampled_from([0.25, 1, 4]), st.booleans())
def test_cutting_loses_and_repeats_nothing(plan, text, seconds, pace, speed, streaming):
    assume(is_speakable(plain := re.sub("\x1b\\[[0-9;]*m", "", text)))
    segments = plan(text, pace, streaming, audio_chunk_threshold=seconds, speed=speed, normalize_text=False)
    assert letters("".join(segment.text for segment in segments)) == letters(plain)
    for segment in segments:
        assert segment.text == segment.text.strip() and is_speakable(segment.text)
        assert 1 <= segment.frames <= seconds * 25
        # The frames were not merely capped: the text fits in them.
        needed = weigh(segment.text) / (pace or Pace()).weight_per_frame / speed
        assert needed < segment.frames + 1 or len(segment.text) == 1


@quick
@given(
    TEXT_WITH_BREAKS, SECONDS, PACES, st.lists(st.integers(0, 800)), st.sampled_from([None, "en", "de", "zh"])
)
def test_pieces_do_not_matter(plan, stream, text, seconds, pace, cuts, language):
    text += " End."
    options = {
        "language": language,
        "audio_chunk_threshold": seconds,
        "pronunciations": {"Dr. New York": "N Y"},
    }
    whole = plan(text, pace, streaming=True, **options)
    assert stream(text, pace, **options) == whole
    assert stream([text[a:b] for a, b in pairwise([0, *sorted(cuts), None])], pace, **options) == whole


@quick
@given(TEXT_WITH_BREAKS, st.sampled_from([4, 30]), st.floats(0.5, 3), st.booleans())
def test_any_reasonable_duration_is_met(plan, text, seconds, stretch, streaming):
    text += " End."
    natural = plan(text, audio_chunk_threshold=seconds)
    pauses = sum(segment.pause_before for segment in natural)
    duration = pauses + stretch * sum(segment.frames for segment in natural) / 25
    segments = plan(text, None, streaming, audio_chunk_threshold=seconds, duration=duration)
    assert -1e-6 < sum(segment.frames for segment in segments) / 25 + pauses - duration < 0.04
    assert all(1 <= segment.frames <= seconds * 25 for segment in segments)


@quick
@given(TEXT)
def test_cleaning_twice_changes_nothing(text):
    assert clean_text(clean_text(text)) == clean_text(text)
