import random
import statistics

import pytest

from omnivoice_rt.runtime.options import Options
from omnivoice_rt.runtime.text import plan as planning
from omnivoice_rt.runtime.text.breaks import Faults
from omnivoice_rt.runtime.text.phrases import End


def sentences(text, language):
    reader = planning._reader(
        Options(language=language, normalize_text=False), None, None, Faults(mends=False)
    )
    phrases = [*reader.feed(text), *reader.flush()]
    marked = "".join(phrase.text + "|" * (phrase.end == End.SENTENCE) for phrase in phrases)
    return [sentence.strip() for sentence in marked.split("|")]


def prose(count, seed=0):
    rng = random.Random(seed)
    words = ["river", "stone", "a", "walked", "under", "the", "evening", "slowly,", "and", "light", "over"]
    return [" ".join(["Then", *rng.choices(words, k=rng.randint(2, 25)), "ended."]) for _ in range(count)]


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("hi", ["गाड़ी देर से आई।", "भीड़ बहुत थी।", "हम खड़े रहे।"]),
        ("ar", ["متى يصل القطار؟", "لا أعرف، فالطريق طويل."]),
        ("zh", ["她放下了书。", "“天已经黑了。”", "没有人回答！"]),
        ("km", ["សួស្តី។", "សុខសប្បាយទេ"]),
        ("en", ["Our guide (Prof. A. B. Lind) led the way."]),
        (
            "en",
            ["It weighs 6.25 tonnes.", "Mail a.b@example.com or see https://example.com/A.Html?Q.", "Go."],
        ),
        ("en", ['"Stop!" he said.', "The U.S. Army left. [sigh]", "We stayed."]),
        ("en", ['"We must leave.', 'Go now!" he said.', '"Fine."', "They went."]),
        ("en", ["**Read this.**", "It matters."]),
        ("en", ["1. Open the lid.", "2. Pour."]),
        ("de", ["Der 2. Platz ist gut.", "„Ja.“", "Er ging."]),
        ("fr", ["« Viens ici ! »", "Il partit."]),
    ],
)
def test_sentences(language, expected):
    assert sentences(("" if language == "zh" else " ").join(expected), language) == expected


@pytest.mark.parametrize(
    ("text", "seconds", "joint", "endings"),
    [
        (
            "we walked along the ridge until the light went and then we made camp by the stream " * 2,
            4,
            " ",
            "",
        ),
        ("รถไฟออกจากสถานีตอนเช้า ฝนตกหนักมาก ผู้โดยสารนั่งรออยู่ในรถ", 3, " ", ""),
        ("朝早く駅を出て、昼には山へ着き、夜には家へ帰りました。", 3, "", "、。"),
        ("We packed the tents, crossed the river at noon, and slept in the old barn.", 3, " ", ",."),
    ],
)
def test_a_long_sentence_is_cut_at_its_strongest_boundaries(plan, text, seconds, joint, endings):
    segments = plan(text, audio_chunk_threshold=seconds)
    assert len(segments) > 1
    assert joint.join(segment.text for segment in segments) == text.strip()
    assert all(segment.frames <= seconds * 25 and segment.text[0].isalpha() for segment in segments)
    assert not endings or all(segment.text[-1] in endings for segment in segments)


@pytest.mark.parametrize(
    "span", ["6.25", "14,200", "10:45", "[L EH1 D Z]", "so [laughter]", "www.a.example/b,c"]
)
@pytest.mark.parametrize("streaming", [False, True])
def test_spans_stay_whole(texts, span, streaming):
    for words in range(45):
        text = "word " * words + span + " and a few more words" * 4
        parts = texts(text, audio_chunk_threshold=4, streaming=streaming, normalize_text=False)
        assert any(span in part for part in parts), words


def test_a_word_too_long_is_cut_between_graphemes(texts):
    word = "เมื่อน้ำไหลเข้าเรือ" * 30
    for seconds in (1, 1.2, 1.4, 2):
        parts = texts(word, audio_chunk_threshold=seconds)
        assert "".join(parts) == word
        assert all(part[0].isalpha() and part[0] != "ำ" and part[-1] not in "เไ" for part in parts)


def test_a_tag_is_not_left_alone(texts):
    text = "[sigh] That was a very near thing indeed. [laughter] We are all still here though. [laughter]"
    for streaming in (False, True):
        assert texts(text, audio_chunk_duration=1, audio_chunk_threshold=4, streaming=streaming) == [
            "[sigh] That was a very near thing indeed. [laughter]",
            "We are all still here though. [laughter]",
        ]


def test_speed_is_applied_once(plan):
    sentence = "The last train leaves the valley at nine."
    segments = plan(f"{sentence} " * 4, speed=1.5, audio_chunk_threshold=2.5)
    assert segments == plan(sentence, speed=1.5) * 4
    assert segments[0].frames == pytest.approx(plan(sentence)[0].frames / 1.5, abs=1)


def test_long_text_is_cut_between_sentences_near_the_aim(plan):
    segments = plan(" ".join(prose(600)))
    seconds = [segment.frames / 25 for segment in segments]
    assert all(segment.text.endswith("ended.") for segment in segments)
    assert 12 < statistics.mean(seconds) < 18
    assert min(seconds) > 3 and max(seconds) <= 30


def test_an_edit_moves_only_nearby_cuts(plan):
    book = prose(300)
    before = set(plan(" ".join(book)))
    for place in range(0, 300, 15):
        for edit in ([], prose(2, seed=place + 1)):
            after = set(plan(" ".join(book[:place] + edit + book[place + 1 :])))
            assert after != before and len(after - before) <= 5


def test_the_engine_can_lower_the_limit():
    segments = planning.plan_text(" ".join(prose(10)), Options(), max_frames=120)
    assert 60 < max(segment.frames for segment in segments) <= 120
