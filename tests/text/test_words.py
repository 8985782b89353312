"""The caller's own words behind each segment."""

import re
import unicodedata
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omnivoice_rt.runtime.options import Options
from omnivoice_rt.runtime.text.plan import StreamPlanner
from tests.text.test_markup_properties import BAD, HIDING, SIGNS, mixtures

ENTRIES = {"nginx": "engine x", "New York": "Noo Yawk", "r2": "are 2", "🎉": "hooray", "big": "very " * 25}
REWRITTEN = [
    *["\x1b[31m", "\x1b", "\u200b", "\ufeff", "\f", "\r", "\u2029", "\xa0", "e\u0301", "\u0301", "\u200d"],
    *[" nginx ", "New York", " r2", " big" * 5, "$5 million", "May 5, 2024", "河水", "น้ำเย็น", "🔟", "\u0640"],
    *['<img alt="a &amp; b">', '<sub alias="one two">x</sub>', "<a@b.example>", "\\*", "\n> [!NOTE]\n"],
]
texts = mixtures(SIGNS + HIDING + BAD + REWRITTEN * 2)
options = st.fixed_dictionaries(
    {
        "language": st.sampled_from([None, "en", "zh"]),
        "pronunciations": st.sampled_from([None, ENTRIES]),
        "normalize_text": st.sampled_from([True, True, False]),
        "audio_chunk_threshold": st.sampled_from([1.0, 30.0]),
    }
)
quick = settings(derandomize=True, deadline=None, max_examples=200)


def readings(segments):
    """Each word, and what it is spoken as where that differs."""
    pairs = [(word.text, one.text[word.first : word.last]) for one in segments for word in one.words()]
    return [written if written == spoken else (written, spoken) for written, spoken in pairs]


def check(text, segments):
    end = 0
    for segment in segments:
        last = 0
        for word in segment.words():
            assert word.text and word.text == word.text.strip()
            assert (
                word.offset >= end and text[word.offset : (end := word.offset + len(word.text))] == word.text
            )
            assert last <= word.first <= word.last <= len(segment.text)
            last = word.last
            if re.fullmatch("Qq[a-j]{3}", word.text) and word.text in segment.text:
                assert word.text[2] in segment.text[word.first : word.last]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("  Pay\t$45,\r\nplease. ", ["Pay", ("$45,", "forty-five dollars,"), "please."]),
        ("\ufeff\x1b[1mRed\x1b[0m  al\u200bert", ["Red", ("al\u200bert", "alert")]),
        ("Use nginx on r2.", ["Use", ("nginx", "engine x"), "on", ("r2.", "are two.")]),
        ("# Title\n1) **Bold**, [link](a.html)", ["Title", ("1)", "One"), "Bold", ",", "link"]),
        ("A thou-\nsand caf&eacute;s", ["A", ("thou-\nsand", "thousand"), ("caf&eacute;s", "cafés")]),
        ('Ask <sub alias="doctor"><b>Dr.</b></sub> Lee', ["Ask", ("Dr.", "doctor"), "Lee"]),
        ('Go <say-as interpret-as="ordinal">2</say-as>', ["Go", ("2", "second")]),
        ("Code <spell>AB12</spell> now", ["Code", ("AB12", "A B one two"), "now"]),
        ('See <img src="a.png" alt="cats"> now', ["See", "cats", "now"]),
        ('Yes<break time="1s"/>no 🎉 [sigh]', ["Yes", "no", ("🎉", "hooray"), "[sigh]"]),
        ("Cafe\u0301 au lait", [("Cafe\u0301", "Café"), "au", "lait"]),
        ("\u200d Go \u0301 on", ["Go", "\u0301", "on"]),
        ("Wait—what - now", ["Wait—", "what", "-", "now"]),
    ],
)
def test_words_are_as_written(plan, text, expected):
    segments = plan(text, language="en", pronunciations=ENTRIES)
    assert readings(segments) == expected
    check(text, segments)


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("他说：“好，有25个App。”", "zh", ["他", "说：", "“好，", "有", ("25", "二十五"), "个", "App。”"]),
        ("「コーヒー」を\nちょっと。", "ja", ["「コー", "ヒー」", "を", "ちょっ", "と。"]),
        ("**好**，走吧", "zh", ["好", "，", "走", "吧"]),
        ("ไปน้ำ มา", "th", ["ไป", "น้ำ", "มา"]),
        ("བོད་སྐད།", "bo", ["བོད་", "སྐད།"]),
    ],
)
def test_scripts_without_spaces_go_by_character(plan, text, language, expected):
    assert readings(plan(text, language=language)) == expected


def test_words_that_are_read_as_one_share_their_reading(plan):
    (segment,) = plan("I owe **$5** million in New York", language="en", pronunciations=ENTRIES)
    written, spoken = zip(*(pair for pair in readings([segment]) if isinstance(pair, tuple)), strict=True)
    assert written == ("$5", "million", "New", "York")
    assert "".join(spoken) == "five million dollarsNoo Yawk" and all(spoken)


def test_a_reading_that_is_cut_gives_its_word_once(plan):
    segments = plan("A big cat.", pronunciations=ENTRIES, audio_chunk_threshold=2)
    assert len(segments) > 2
    assert [word.text for segment in segments for word in segment.words()] == ["A", "big", "cat."]


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("extra", [{}, {"duration": 500}])
def test_a_long_text_keeps_every_word(plan, streaming, extra):
    text = unicodedata.normalize("NFD", "Việt paid $12,\r\nthen  left. " * 9 + "\n\n") * 20
    segments = plan(text, streaming=streaming, language="en", **extra)
    assert [word.text for segment in segments for word in segment.words()] == text.split()
    check(text, segments)


@quick
@given(texts, options, st.lists(st.integers(0, 300)))
def test_pieces_do_not_matter(stream, text, options, cuts):
    whole = stream([text], **options)
    check(text, whole)
    for pieces in (text, [text[a:b] for a, b in pairwise([0, *sorted(cuts), None])]):
        assert [one.words() for one in stream(pieces, **options)] == [one.words() for one in whole]


@quick
@given(mixtures(SIGNS + REWRITTEN), st.sampled_from([None, ENTRIES]))
def test_each_spoken_word_is_given(stream, text, entries):
    segments = stream([text], language="sw", pronunciations=entries)
    check(text, segments)
    for segment in segments:
        written = " ".join(word.text for word in segment.words())
        assert set(re.findall("Qq[a-j]{3}", segment.text)) <= set(re.findall("Qq[a-j]{3}", written))


@quick
@given(texts, options, st.integers(1, 30), st.booleans())
def test_offsets_hold_across_flushes(text, options, size, idle):
    planner, segments = StreamPlanner(Options(**options), offset=7), []
    for start in range(0, len(text), size):
        segments += planner.feed(text[start : start + size]) + planner.flush(idle=idle)
    check("earlier" + text, segments + planner.flush())
