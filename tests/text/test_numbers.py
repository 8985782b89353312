import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omnivoice_rt.runtime.text.numbers import (
    SPELLED_LANGUAGES,
    continues_after_dot,
    find_readings,
    has_readings,
    say_as,
    spell_numbers,
)


def test_spelled_text_is_planned_as_if_it_had_been_written_in_words(plan):
    assert plan("It cost $8,888 on May 5.", language="en") == plan(
        "It cost eight thousand eight hundred eighty-eight dollars on May fifth.", language="en"
    )


def test_a_scale_and_its_currency_stay_in_one_sentence(texts):
    assert texts("To 750 tys. zł.", language="pl") == ["To siedemset pięćdziesiąt tysięcy złotych."]


@pytest.mark.parametrize(
    ("written", "spoken"),
    [("Write to help@example.com.", "Write to help at example dot com."), ("I <3 you.", "I <3 you.")],
)
def test_a_planned_sentence_keeps_its_one_dot_and_its_heart(texts, written, spoken):
    assert texts(written, language="en") == [spoken]


def test_digits_stay_in_a_language_that_has_no_readings(texts):
    assert texts("బస్సులో 14 మంది", language="te") == ["బస్సులో 14 మంది"]


@pytest.mark.parametrize("number", ["7", "24", "365", "8,888", "$8,888", "45%", "14,200"])
def test_digits_that_stay_get_the_time_of_their_words(plan, number):
    text = f"The figure that they finally settled on was {number}."
    (left,), (spelled,) = plan(text, language="en", normalize_text=False), plan(text, language="en")
    assert left.text == text
    assert 0.9 < left.frames / spelled.frames < 1.3


def test_a_number_is_read_the_same_wherever_it_falls_in_a_long_clause(texts):
    for words in range(18, 42):
        text = "word " * words + "$2.5 million on May 5 in 1860 " + "word " * 15
        expected = "two point five million dollars on May fifth in eighteen sixty"
        assert expected in " ".join(texts(text, language="en"))


def test_a_reading_says_where_its_text_stands():
    text = "Pay ＄５ by ９:30, [sigh] ok?"
    assert [(text[start:end], reading) for start, end, reading in find_readings(text, "en")] == [
        ("＄５", "five dollars"),
        ("９:30", "nine thirty"),
    ]


@pytest.mark.parametrize(
    ("language", "written", "spoken"),
    [
        ("en", "[L EH1 D] 4 [question-en] [AH0", "[L EH1 D] four [question-en] [AH0"),
        ("zh", "去银HANG2取2元，ZHONG4要", "去银HANG2取两元，ZHONG4要"),
        ("en", "The word 重CHONG2 has 1 tone", "The word 重CHONG2 has one tone"),
    ],
)
def test_tags_phonemes_and_pinyin_stay_whole(language, written, spoken):
    assert spell_numbers(written, language) == spoken


PROSE = [
    "I think I can. When I left, Alice and I were tired, and so was I.",
    "Yesterday I met Malcolm X. The class I teach has a vitamin C drip, the IV and a type X plug.",
    "In the book I read, e.g. on Monday, nobody said XL or MIX.",
    "I ragazzi sono qui. Le ciel est bleu. Ce soir, Vivian dort.",
]


@pytest.mark.parametrize("language", sorted(SPELLED_LANGUAGES))
def test_prose_is_left_alone(language):
    assert [find_readings(text, language) for text in PROSE] == [[]] * len(PROSE)


def test_prose_loads_no_library():
    assert not has_readings("Maybe I can. Yesterday I left, and so did I. May I? It was late.")
    program = (
        "import sys; from omnivoice_rt.runtime.text.numbers import spell_numbers;"
        f"[spell_numbers(text, 'en') for text in {PROSE[:1]!r}];"
        "sys.exit('babel' in sys.modules or 'unicode_rbnf' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize(
    ("text", "kind", "language", "format", "spoken"),
    [
        ("2048", "digits", "en", None, "two zero four eight"),
        ("ab-1", "characters", "en", None, "A B dash one"),
        ("ab 12", "spell-out", "te", None, "A B 1 2"),
        ("1984", "cardinal", "en", None, "one thousand nine hundred eighty-four"),
        ("1.500", "number", "de", None, "eintausendfünfhundert"),
        ("21", "ordinal", "en", None, "twenty-first"),
        ("3", "ordinal", "pl", None, "trzeci"),
        ("5550104", "telephone", "es", None, "cinco cinco cinco cero uno cero cuatro"),
        ("01/02/2024", "date", "en", "dmy", "February first, twenty twenty-four"),
        ("01/02/2024", "date", "en", "mm/dd/yyyy", "January second, twenty twenty-four"),
        ("3-14", "date", "en", "md", "March fourteenth"),
        ("3-14", "date", "es", "md", "catorce de marzo"),
        ("3-14", "date", "zh", "md", "三月十四日"),
        ("1066", "date", "en", "y", "ten sixty-six"),
        ("13/13/2024", "date", "en", "dmy", "13/13/2024"),
        ("2/9", "fraction", "en", None, "two ninths"),
        ("2:30pm", "time", "en", "hms12", "two thirty pm"),
        ("$5", "unheard-of", "en", None, "five dollars"),
        ("many", "cardinal", "en", None, "many"),
        ("5", "cardinal", None, None, "5"),
    ],
)
def test_a_stated_kind_is_honoured(text, kind, language, format, spoken):
    assert say_as(text, kind, language, format) == spoken


@pytest.mark.parametrize(
    ("language", "before", "after", "continues"),
    [
        ("en", "See No. ", "5", True),
        ("en", "On Jan. ", "5", True),
        ("en", "We won. ", "5", False),
        ("de", "Es sind 5 Mio. ", "€", True),
        ("ru", "Это 5 тыс. ", "р", True),
        ("ru", "Это 5 руб. ", "О", False),
        ("pl", "Jest ok. ", "5", True),
        ("pl", "W 2019 r. ", "f", True),
        ("te", "No. ", "5", False),
    ],
)
def test_a_shortened_word_beside_a_number_ends_no_sentence(language, before, after, continues):
    assert continues_after_dot(before, after, language) == continues


PIECES = [
    *"0123456789012.,:-–/ $€%°'\"()x=+#@½٣３²",
    "th",
    "s",
    "pm",
    "h",
    "km",
    "000",
    " million",
    "IV",
    "年",
]


@settings(derandomize=True, deadline=None, max_examples=1500)
@given(st.lists(st.sampled_from(PIECES), max_size=16), st.sampled_from(sorted(SPELLED_LANGUAGES)))
def test_any_run_of_digits_and_signs_is_spelled_or_kept(pieces, language):
    text = f"ʘ {''.join(pieces)} ʘ"
    position = 2
    for start, end, reading in find_readings(text, language):
        assert position <= start < end <= len(text) - 2
        assert reading.strip() and not re.search(r"[\d{}\ufffc]", reading)
        position = end
