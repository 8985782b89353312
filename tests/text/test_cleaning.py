import codecs
import unicodedata

import pytest

from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.runtime.text.cleaning import clean_text, clean_transcript, with_final_stop
from omnivoice_rt.runtime.text.files import decode_text


@pytest.mark.parametrize(
    ("dirty", "clean"),
    [
        ("Shut the\nfront door.", "Shut the front door."),
        ("Shut  the \r\n\tfront\tdoor. ", "Shut the front door."),
        ("火车傍晚到达\n车站，\n我们下车。", "火车傍晚到达车站，我们下车。"),
        ("기차가\n도착했다.", "기차가 도착했다."),
        ("\ufeffThe sta\u00adtion \u200bis\u202a quiet\u200d.\x00", "The station is quiet."),
        ("\x1b[1;32mAll\xa0is\u2009well\x1b[0m.", "All is well."),
        ("Good night \ud83d all.", "Good night all."),
        (unicodedata.normalize("NFD", "기차가 도착했습니다."), "기차가 도착했습니다."),
        ("Cafe\u200b\u0301 noir.", "Café noir."),
    ],
)
def test_dirty_text_is_planned_as_its_clean_form(plan, dirty, clean):
    assert clean_text(dirty) == clean
    assert plan(dirty) == plan(clean)
    assert plan(dirty)[0].text == clean


@pytest.mark.parametrize(("text", "sign"), [("او کتاب می\u200cخواند.", "\u200c"), ("Это му́ка.", "\u0301")])
def test_spelling_signs_stay_and_take_no_time(plan, text, sign):
    (segment,) = plan(text)
    assert segment.text == text
    assert segment.frames == plan(text.replace(sign, ""))[0].frames


@pytest.mark.parametrize("gap", ["\n\n", "\r\n\r\n", "\r\r", " \n \t\n\n ", "\u2029", "\f"])
def test_paragraphs(gap):
    assert clean_text(f"{gap}One{gap}Two{gap}") == "One\n\nTwo"
    assert clean_transcript(f"Gate 12{gap}closes") == "Gate 12 closes"


@pytest.mark.parametrize("text", ["", " \n\t ", "?! 🎉", "\u200b\u0301", '<break time="1s"/>'])
def test_nothing_to_say(plan, text):
    with pytest.raises(InvalidRequest, match=r"^text: has nothing to say"):
        plan(text)


def test_a_pile_of_marks_cannot_swell_a_prompt(texts):
    (text,) = texts("x" + "\u0323\u0301" * 50_000 + " marks the spot")
    assert text.endswith(" marks the spot")
    assert len(text) < 50


@pytest.mark.parametrize("transcript", ["ठीक है।", "كيف حالك؟", "ሰላም።", "「はい」"])
def test_every_script_has_its_own_stop(transcript):
    assert with_final_stop(transcript) == transcript


def test_utf8_files():
    assert decode_text("Grüße".encode(), "a.txt") == decode_text(codecs.BOM_UTF8 + "Grüße".encode(), "a.txt")
    assert decode_text("Grüße".encode("utf-8-sig"), "a.txt") == "Grüße"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("Hallo\nGrüße".encode("cp1252"), "0xfc on line 2"),
        ("Добрый день".encode("utf-16-le"), "UTF-16"),
    ],
)
def test_other_encodings_are_named(data, cause):
    with pytest.raises(InvalidRequest, match=f"a.txt is not UTF-8.*{cause}"):
        decode_text(data, "a.txt")
