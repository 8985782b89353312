import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omnivoice_rt.runtime.text.numbers import SPELLED_LANGUAGES, spell_numbers


def test_spelled_text_is_planned_as_if_it_had_been_written_in_words(plan):
    assert plan("It cost $8,888 on May 5.", language="en") == plan(
        "It cost eight thousand eight hundred eighty-eight dollars on May fifth.", language="en"
    )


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


@settings(derandomize=True, deadline=None, max_examples=400)
@given(
    st.lists(
        st.sampled_from([*"0123456789012.,:-–/ $%()x٣３²", "th", "s", "pm", "000", " million"]), max_size=24
    ),
    st.sampled_from(["en"] * 8 + sorted(SPELLED_LANGUAGES)),
)
def test_any_run_of_digits_and_signs_is_spelled_or_kept(parts, language):
    text = "".join(parts)
    spoken = spell_numbers(f"ʘ {text} ʘ", language)
    assert spoken.startswith("ʘ ") and spoken.endswith(" ʘ")
    assert not re.search(r"\d", text) or any(map(str.isalnum, spoken[1:-1]))
    assert len(re.findall(r"\d", spoken)) <= len(re.findall(r"\d", text))
