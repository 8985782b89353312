from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omnivoice_rt import InvalidRequest, Voice
from omnivoice_rt.runtime.audio.silence import find_sounds
from omnivoice_rt.runtime.longform.cues import read_cues
from omnivoice_rt.runtime.longform.subtitles import Cue, subtitle_file
from tests.fake_engine import tone

WORDS = "The ferry left the north pier before dawn."
VOICE = Voice([[0] * 60] * 8, WORDS)  # So WORDS take 60 frames, or 2.4 s.
DUB = ("say", "-f", "film.srt", "-o", "film.wav", "--voice", "me.voice")
CUES = [Cue("Salt & ice,\nApollo\n13", 1.0, 2.5), Cue("42", 3.0, 4.0), Cue("Is a < b?\nYes.", 61.0, 62.0)]
SRT = (
    "1\n00:00:01,000 --> 00:00:02,500\n{\\an8}<i>Salt</i> & ice,\nApollo\n13\n\n"
    "2\n00:00:03,000 --> 00:00:04,000\n42\n\n"
    '3\n00:01:01,000 --> 00:01:02,000\n- Is a < b?\n- <font color="red">Yes.</font>\n'
)
VTT = (
    "WEBVTT - A film\nKind: captions\n\nSTYLE\n::cue { color: red }\n\n"
    "01:01.000 --> 01:02.000 align:start\n<v Ann>Is <01:01.200>a &lt; <01:01.400><c.loud>b?</c>\n♪ Yes.\n\n"
    "NOTE from 00:01.000 to 00:02.000\nis not spoken\n\n"
    "opening\n00:00:01.000 --> 00:00:02.500\nSalt &amp; ice,\nApollo\n13\n\n"
    "00:03.000 --> 00:04.000\n<ruby>42<rt>forty-two</rt></ruby>"
)


@pytest.fixture
def engine(engine, command, tts, monkeypatch):
    """The fake one, answering with a tone between the model's own silences."""
    engine.sound = lambda job: np.pad(3 * tone(job)[4800:-480], (4800, 480))
    monkeypatch.setattr(tts, "engine", engine)
    VOICE.save("me.voice")
    return engine


def write_film(*cues):
    with subtitle_file(Path("film.srt")) as add:
        for cue in cues:
            add(Cue(*cue))


@pytest.mark.parametrize("text", [SRT, VTT], ids=["srt", "vtt"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", " \r\r\n"])
def test_cues_hold_only_their_words(text, line_end):
    assert read_cues(text.replace("\n", line_end)) == CUES


def test_other_shapes_of_subtitles_are_read_and_prose_is_not():
    assert read_cues(SRT.replace("\n\n", "\n")) == CUES
    styled = (
        "[Script Info]\n[V4+ Styles]\n[Events]\nDialogue: 0,0:00:03.00,0:00:04.00,Default,,0,0,0,,{\\i1}42"
    )
    assert read_cues(styled) == [CUES[1]]
    assert read_cues("At 10:30 --> we left.\n\nThe end.", Path("book.txt")) is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SRT.replace("00:00:03,000", "00:00:03"), "film.srt:8: "),
        (SRT + "\n4\n00:01:0", "film.srt:17: "),
        (SRT.replace("00:01:01", "25:01:01"), "24 hours"),
        ("Hello.", "has no cues"),
    ],
)
def test_damaged_times_are_named_and_not_spoken(text, cause):
    with pytest.raises(InvalidRequest, match=cause):
        read_cues(text, Path("film.srt"))


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.sampled_from([*SRT.splitlines(), *VTT.splitlines(), "[Script Info]", "00:00:01,0 --> "])))
def test_any_subtitles_are_refused_or_leave_no_times_to_speak(lines):
    try:
        cues = read_cues("\n".join(lines), Path("film.srt"))
    except InvalidRequest:
        return
    assert not any("-->" in cue.text for cue in cues)
    assert [cue.start for cue in cues] == sorted(cue.start for cue in cues)


def test_each_cue_starts_on_time_and_is_sped_up_only_as_it_must(command, engine, samples, caplog):
    # With time to spare, with the silence after it, with too little, and then with a sound and no words.
    write_film((WORDS, 1, 9), (WORDS, 10, 11), (WORDS, 13, 14), (WORDS, 15.2, 17.6), ("[Thunder]", 16, 20))
    assert command(*DUB, "--subtitles", "said.vtt") == 0
    audio = samples("film.wav")
    assert [job.frames for job in engine.jobs] == [60, 60, 55, 60]
    assert [start / 24_000 for start, _ in find_sounds(audio, 24_000, 0.1)] == [1, 10, 13, 15.2]
    assert len(audio) == 20 * 24_000 and "too long" not in caplog.text
    assert [cue.start for cue in read_cues(Path("said.vtt").read_text())] == [1, 10, 13, 15.2]
    assert (command(*DUB), len(engine.jobs)) == (0, 4)


def test_a_cue_that_cannot_fit_is_reported_and_makes_no_other_late(command, engine, samples, caplog):
    write_film((WORDS, 0, 0.5), (WORDS, 0.5, 4), (WORDS, 5, 6))
    assert command(*DUB) == 0
    audio = samples("film.wav")
    assert [job.frames for job in engine.jobs] == [47, 60, 47]
    assert "00:00:00.000 is 1.2 s too long" in caplog.text and "00:00:05.000 is 0.7 s too long" in caplog.text
    sounds = np.array(find_sounds(audio, 24_000, 0.1)) / 24_000
    assert sounds == pytest.approx(np.array([[0, 0.5 + 2.18], [5, 5 + 1.66]]), abs=0.011)
    assert np.abs(audio).max() < 0.9


def test_cues_that_overlap_on_screen_are_not_spoken_over_each_other(command, engine, samples):
    write_film((WORDS, 0, 5), (WORDS, 2, 5), (WORDS, 2, 9))
    assert (command(*DUB), [job.frames for job in engine.jobs]) == (0, [50, 60, 60])
    assert len(find_sounds(samples("film.wav"), 24_000, 0.1)) == 3


def test_a_dry_run_shows_a_dubs_times_and_what_will_not_fit(command, engine, capsys, caplog):
    write_film((WORDS, 1, 2), (WORDS, 2, 9))
    assert (command(*DUB, "--dry-run"), engine.jobs, Path("film.wav").exists()) == (0, [], False)
    assert capsys.readouterr().out.splitlines() == [
        f"00:00:01.000   1.9 s  {WORDS}",
        f"00:00:02.000   2.4 s  {WORDS}",
        "00:00:09.000 in all, in 2 segments",
    ]
    assert "00:00:01.000 is 0.9 s too long" in caplog.text


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        (WORDS, ["--duration", 3], "their own times"),
        (WORDS, ["--subtitles", "film.srt"], "also an input"),
        ("♪ ♪", [], "no cue has words"),
    ],
)
def test_a_mistake_in_dubbing_is_named(command, engine, capsys, text, flags, cause):
    write_film((text, 1, 2))
    assert command(*DUB, *flags) == 1
    assert cause in capsys.readouterr().err
