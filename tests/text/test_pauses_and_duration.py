import pytest

from omnivoice_rt.runtime.errors import InvalidRequest


def timeline(segments):
    return [part for s in segments for part in (s.pause_before, s.text, s.pause_after) if part]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The Pass\n\nSnow fell all night.", ["The Pass", 0.6, "Snow fell all night."]),
        ('Wait here. <break time="1500ms"/> Now run.', ["Wait here.", 1.5, "Now run."]),
        ("<break time='2s' />Go<BREAK TIME=.5s></break>", [2, "Go", 0.5]),
        ('One<break/><break time=“1s”/>two<break strength="weak"/>three', ["One", 1.5, "two", 0.25, "three"]),
        ('One.\n\n<break time="0.1s"/>\n\nTwo.', ["One.", 0.1, "Two."]),
        ("* * *\n\nOne.\n\n* * *\n\nTwo.\n\n---", ["One.", 0.6, "Two."]),
        ("Find <breakfast> or <break in", ["Find breakfast or <break in"]),
    ],
)
@pytest.mark.parametrize("streaming", [False, True])
def test_pauses(plan, text, expected, streaming):
    assert timeline(plan(text, language="en", streaming=streaming)) == expected


def test_paragraph_pause_is_an_option(plan):
    assert timeline(plan("One.\n\nTwo.", paragraph_pause=2)) == ["One.", 2, "Two."]


@pytest.mark.parametrize(
    "tag",
    [
        *(f'<break time="{time}"/>' for time in ("5", "-1s", "soon", "", "1e9s", "121s")),
        '<break length="1s"/>',
        '<break time="1s" and no end',
        '<break time="70s"/>' * 2,
    ],
)
def test_a_bad_break_is_not_read_aloud(plan, tag):
    with pytest.raises(InvalidRequest, match=r"^text: .*<break>"):
        plan(f"One {tag} two")


@pytest.mark.parametrize(("duration", "frames"), [(4.6, 115), (0.28, 7), (2.01, 51), (30, 750)])
def test_duration_sets_the_frames_and_overrides_speed(plan, duration, frames):
    assert [segment.frames for segment in plan("The gate opens at six.", duration=duration, speed=2)] == [
        frames
    ]


@pytest.mark.parametrize("duration", [9.99, 31, 60, 123.456, 200])
@pytest.mark.parametrize("streaming", [False, True])
def test_duration_covers_segments_and_pauses(plan, duration, streaming):
    text = "Notes\n\n" + "The road bends north, past the mill. " * 20 + '<break time="333ms"/> Stop.<break/>'
    segments = plan(text, duration=duration, streaming=streaming)
    seconds = sum(segment.frames / 25 + segment.pause_before + segment.pause_after for segment in segments)
    assert -1e-9 < seconds - duration < 0.04
    assert all(1 <= segment.frames <= 750 for segment in segments)
    rates = [segment.frames / len(segment.text) for segment in segments if len(segment.text) >= 36]
    assert max(rates) < 1.25 * min(rates)


@pytest.mark.parametrize(
    ("text", "duration"),
    [('One <break time="2s"/> two', 2), ("One\n\ntwo\n\nthree", 1.25), ("Hi.", 100), ("and so on " * 99, 2)],
)
def test_an_impossible_duration(plan, text, duration):
    with pytest.raises(InvalidRequest, match=r"^duration: "):
        plan(text, duration=duration)
