"""Planning costs no more than the text that is spoken, counted in characters handled and never in time."""

import pickle

import pytest

from omnivoice_rt.runtime.options import Options
from omnivoice_rt.runtime.text import length, wording
from omnivoice_rt.runtime.text.plan import StreamPlanner, TextTooLong, plan_text

SWELLING = Options(language="en", pronunciations={"a": "777777777777. " * 9, "b": "word " * 25})


def counted(monkeypatch, owner, name):
    """The lengths of the texts that a function is given."""
    lengths, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda text, *rest: lengths.append(len(text)) or function(text, *rest))
    return lengths


@pytest.mark.parametrize("unit", ["a ", "b ", "777,777,777 and "])
@pytest.mark.parametrize("streaming", [False, True])
def test_each_spoken_character_is_weighed_a_few_times(monkeypatch, unit, streaming):
    weighed = counted(monkeypatch, length, "character_weights")
    segments = plan_text(unit * 64, SWELLING, streaming=streaming)
    assert sum(weighed) < 8 * sum(len(segment.text) for segment in segments)


@pytest.mark.parametrize("text", ["x" * 2001, "777 and " * 200, "a " * 1000, "b " * 17])
def test_the_limit_counts_spoken_text_and_refuses_early(monkeypatch, text):
    spelled = counted(monkeypatch, wording, "has_readings")
    with pytest.raises(TextTooLong, match=r"^text: is longer than 2,000") as refusal:
        plan_text(text, SWELLING, max_characters=2000)
    assert sum(spelled) < 2500
    assert pickle.loads(pickle.dumps(refusal.value)).limit == 2000


def test_text_at_the_limit_is_planned():
    assert plan_text("x" * 2000, SWELLING, max_characters=2000)


def test_a_stream_can_be_planned_a_little_at_a_time():
    text = "a " * 10 + "The end is near. " * 300
    planner = StreamPlanner(SWELLING)
    turns = [planner.feed(text, max_characters=1000)]
    while planner.unread:
        turns.append(planner.feed("", max_characters=1000))
    assert max(sum(len(segment.text) for segment in turn) for turn in turns) < 2000
    assert [segment for turn in turns for segment in turn] + planner.flush() == plan_text(
        text, SWELLING, streaming=True
    )


def test_a_flush_reads_what_was_left_unread():
    planner = StreamPlanner(SWELLING)
    segments = planner.feed("b " * 30, max_characters=1) + planner.feed("b.", max_characters=1)
    assert segments + planner.flush() == plan_text("b " * 30 + "b.", SWELLING, streaming=True)
