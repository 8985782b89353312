"""Subtitles have short cues in the author's own words."""

from itertools import pairwise
from pathlib import Path

import pytest

from omnivoice_rt.runtime.longform.captions import short_cues
from omnivoice_rt.runtime.longform.cues import read_cues
from omnivoice_rt.runtime.options import Options
from omnivoice_rt.runtime.speech import Segment, Word
from omnivoice_rt.runtime.text.plan import plan_text

LONG = "When the fare rose to $45 in 1999, few people took the ferry. Most of them went round by road."


def lines(text, language="en"):
    (planned,) = plan_text(text, Options(language=language))
    words = tuple(Word(word.text, word.offset, at, at + 1) for at, word in enumerate(planned.words()))
    return [cue.text for cue in short_cues(Segment(planned.text, 0, len(words), None, words=words))]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("**Note**: pay **$5**, see [this](a.html).", "Note: pay $5, see this."),
        ('He said "*no*" - *Ann*\'s view', 'He said "no" - Ann\'s view'),
        ("A thou-\nsand caf&eacute;s, R&amp;D", "A thousand cafés, R&D"),
        ("**A**pples go a way away", "Apples go a way away"),
        ("1. Buy 2\n2. Sell", "1. Buy 2 2. Sell"),
        ("Quoi ? **Non** !", "Quoi ? Non !"),
        ("他有**25**个\n苹果。", "他有25个苹果。"),
    ],
)
def test_a_cue_shows_the_page(text, shown):
    assert lines(text, "zh" if "他" in text else "en") == [shown]


def test_cues_end_at_marks_where_they_can():
    assert lines(LONG) == [
        "When the fare rose to $45 in 1999,",
        "few people took the ferry.",
        "Most of them went round by road.",
    ]
    assert not any(
        line.endswith("Dr.") for line in lines("We all went to see Dr. Lee about it early the next day")
    )
    assert lines("早晨很安静，我们沿着河边慢慢地走，聊着下个星期的安排。", "zh") == [
        "早晨很安静，我们沿着河边慢慢地走，",
        "聊着下个星期的安排。",
    ]


def test_a_word_too_long_for_a_cue_stays_whole():
    assert lines(f"Say {'a' * 50} now") == ["Say", "a" * 50, "now"]


@pytest.mark.parametrize(
    ("name", "head", "start"), [("a.txt", "", 0.1), ("a.srt", "1\n00:01:00,000 --> 00:01:20,000\n", 60)]
)
def test_say_writes_them_for_a_text_and_for_a_dub(command, name, head, start):
    Path(name).write_text(head + LONG)
    assert (
        command("say", "-f", name, "-o", "b.wav", "--subtitles", "b.srt", "--language", "en", "--num-step", 1)
        == 0
    )
    cues = read_cues(Path("b.srt").read_text())
    assert [cue.text for cue in cues] == lines(LONG)
    assert cues[0].start == start
    assert all(one.start < one.end == following.start < following.end for one, following in pairwise(cues))
