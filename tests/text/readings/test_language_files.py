import pytest
import regex

from omnivoice_rt.runtime.text.numbers import SPELLED_LANGUAGES, spell_numbers
from omnivoice_rt.runtime.text.readings.language import load
from omnivoice_rt.runtime.text.readings.patterns import Place

LANGUAGES = sorted(SPELLED_LANGUAGES)


@pytest.mark.parametrize("name", LANGUAGES)
def test_every_unit_and_currency_has_a_name_in_words(name):
    language = load(name)
    units = {*language.data["units"].values(), *language.data["currencies"].values()} - {""}
    names = {language.names.noun(unit, count) for unit in units for count in ("one", "few", "many", "other")}
    assert {name for name in names if not regex.fullmatch(r"[\p{L}\p{M}\p{Cf} ’-]+", name)} == set()


@pytest.mark.parametrize("name", LANGUAGES)
def test_different_numbers_have_different_words(name):
    numbers = {
        *range(130),
        *(first * 10**power + last for power in range(2, 15) for first in (1, 2, 5) for last in (0, 7)),
    }
    words = {load(name).say("plain", str(number), Place()) for number in numbers}
    assert len(words) == len(numbers)
    assert not any(regex.search(r"\d", reading) for reading in words)


@pytest.mark.parametrize("name", LANGUAGES)
@pytest.mark.parametrize(
    "written", ["35", "-7", "35%", "35 km", "35 €", "35°C", "2024-03-14", "9:30", "a@b.com"]
)
def test_every_language_reads_the_everyday_forms(name, written):
    assert not regex.search(r"[\d%€°@:]", spell_numbers(written, name))
