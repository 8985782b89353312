import pytest

from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.runtime.options import Options
from omnivoice_rt.runtime.text.plan import Pace, StreamPlanner

VOICE = Pace("This is how I usually sound.", 45)
REPLY = (
    "Of course I can help, and it will only take a moment. Your train leaves at nine. "
    + "If the weather holds, you will see the coast by noon. Bring a coat. The wind is cold up there. " * 12
)


def test_segments_start_short_and_grow_to_the_aim(plan):
    segments = plan(REPLY, VOICE, streaming=True)
    assert segments[0].text == "Of course I can help,"
    assert all(segment.text[-1] in ",." for segment in segments)
    assert all(15 <= segment.frames / 25 <= 20 for segment in segments[-3:-1])


@pytest.mark.parametrize(("text", "speedup"), [(REPLY, 2), ("Right you are then, " + "on and on " * 200, 4)])
@pytest.mark.parametrize("pace", [VOICE, None])
def test_the_listener_never_runs_dry(plan, text, speedup, pace):
    first, *rest = plan(text, pace, streaming=True)
    buffered = first.frames
    for segment in rest:
        buffered -= segment.frames / speedup
        assert buffered >= 0
        buffered += segment.frames


def test_a_short_opener_is_never_a_segment_that_could_become_the_voice(texts):
    text = "Okay. I will put that in the calendar for next week. Anything else?"
    assert texts(text, streaming=True)[0] == "Okay. I will put that in the calendar for next week."


def test_a_last_word_stays_with_its_clause(texts):
    assert texts("Thank you very much, sir.", pace=VOICE, streaming=True) == ["Thank you very much, sir."]


def test_a_sentence_leaves_as_soon_as_the_next_begins():
    planner = StreamPlanner(Options(language="en"), VOICE)
    assert not [segment for character in "The ticket costs 4." for segment in planner.feed(character)]
    assert planner.pending
    assert not planner.feed("25 today. ")
    assert [segment.text for segment in planner.feed("E")] == ["The ticket costs four point two five today."]
    assert [segment.text for segment in planner.feed("njoy.") + planner.flush()] == ["Enjoy."]
    assert not planner.pending


def test_a_scrap_is_skipped_and_the_stream_goes_on():
    planner = StreamPlanner(Options())
    assert planner.feed("?! 🎉") + planner.flush() == []
    assert [segment.text for segment in planner.feed(" Hello.") + planner.flush()] == ["Hello."]


def test_a_flush_starts_short_again():
    planner = StreamPlanner(Options(), VOICE)
    turns = [planner.feed(REPLY) + planner.flush() for _ in range(2)]
    assert turns[0] == turns[1]


@pytest.mark.parametrize(
    ("begun", "rest", "text", "pause"),
    [
        ("[L EH1", " D] on", "[L EH1 D] on", 0),
        ('<break time="1.', '5s"/> on', "on", 1.5),
        ("<br", "eak/>on", "on", 0.5),
    ],
)
def test_an_idle_flush_never_splits_a_tag(begun, rest, text, pause):
    planner = StreamPlanner(Options())
    assert [segment.text for segment in planner.feed(f"We will {begun}") + planner.flush(idle=True)] == [
        "We will"
    ]
    assert not planner.pending
    assert [(segment.text, segment.pause_before) for segment in planner.feed(rest) + planner.flush()] == [
        (text, pause)
    ]


def said(segments):
    return " ".join(segment.text for segment in segments)


@pytest.mark.parametrize(
    ("begun", "first", "rest"),
    [
        ("Your total is $1", "Your total is", ",250.00 today."),
        ("Your total is $", "Your total is", "12."),
        ("It weighs 4.", "It weighs", "25 in all."),
        ("They paid $5 ", "They paid", "million for it."),
        ("Ring (555) 010", "Ring", "-4477 now."),
        ("We came 21s", "We came", "t that year."),
        ("Your PIN is 19", "Your PIN is", "84."),
        ("Doors open at 9:", "Doors open at", "05."),
    ],
)
def test_an_idle_flush_keeps_a_number_that_may_go_on(plan, begun, first, rest):
    planner = StreamPlanner(Options(language="en"))
    assert said(planner.feed(begun) + planner.flush(idle=True)) == first
    assert not planner.pending and not planner.flush(idle=True)
    assert planner.holds_number == any(map(str.isdigit, begun))
    assert f"{first} {said(planner.feed(rest) + planner.flush())}" == said(plan(begun + rest, language="en"))


@pytest.mark.parametrize("text", ["We have 12. ", "We have 12!", "We have 12 left", "We have 12\n\n"])
def test_a_finished_number_is_not_kept(text):
    planner = StreamPlanner(Options(language="en"))
    assert "twelve" in said(planner.feed(text) + planner.flush(idle=True))
    assert not planner.holds_number


def test_a_kept_number_can_be_let_go():
    planner = StreamPlanner(Options(language="en"))
    planner.feed("We have 12")
    assert planner.holds_number and said(planner.flush(idle=True)) == "We have"
    assert said(planner.flush(idle=True, keep_number=False)) == "twelve"
    assert not planner.holds_number


@pytest.mark.parametrize(
    "tag",
    [
        '<break time="1 second"/>',
        '<break time="1s"',
        '<break time="%s\n%d"/>',
        f"<break {'x' * 99}>",
        "<break a=1",
    ],
)
@pytest.mark.parametrize("normalize", [True, False])
def test_a_bad_break_is_dropped_with_a_warning(plan, stream, caplog, tag, normalize):
    text = "That was the first sentence. Now wait {} and go on. This is the last."
    assert stream(text.format(tag), normalize_text=normalize) == plan(text.format(""), streaming=True)
    (warning,) = caplog.messages
    assert warning.endswith(repr(tag[:80])) and "\n" not in warning


@pytest.mark.parametrize("tags", ['<break time="500s"/>', '<break time="70s"/>' * 2])
def test_too_long_a_pause_is_cut_with_a_warning(stream, caplog, tags):
    segments = stream([f"One {tags} two"])
    assert [(segment.pause_before, segment.text) for segment in segments] == [(0, "One"), (120, "two")]
    assert len(caplog.messages) == 1 and "120 s" in caplog.text


def test_a_stream_cannot_flood_the_log(stream, caplog):
    assert said(stream(["Go <break x=1>" * 50])) == " ".join(["Go"] * 50)
    assert len(caplog.messages) == 10


def test_a_piece_of_the_wrong_type_loses_nothing():
    planner = StreamPlanner(Options())
    planner.feed("Good ")
    with pytest.raises(InvalidRequest, match="must be str"):
        planner.feed(b"day")
    assert said(planner.feed("night.") + planner.flush()) == "Good night."


def test_a_break_at_the_end_is_still_owed():
    planner = StreamPlanner(Options())
    assert len(planner.feed('Goodbye. <break time="2s"/>') + planner.flush()) == 1
    assert planner.trailing_pause == 2


def test_streamed_text_has_no_duration():
    with pytest.raises(InvalidRequest, match=r"^duration: "):
        StreamPlanner(Options(duration=3))
