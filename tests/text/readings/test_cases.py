"""Sentences in every language. A line of cases/ is the text and its reading, or text that stays as it is.

The readings are model-labelled: no native speaker has read them.
"""

import json
from pathlib import Path

import pytest

from omnivoice_rt.runtime.text.languages import resolve_language
from omnivoice_rt.runtime.text.numbers import SPELLED_LANGUAGES, find_readings, spell_numbers

CASES = Path(__file__).parent / "cases"


def cases(language):
    rows = [line.split("\t") for line in (CASES / f"{language}.tsv").read_text("utf-8").splitlines()]
    return {row[0]: row[-1] for row in rows}


@pytest.mark.parametrize("language", sorted(SPELLED_LANGUAGES))
def test_sentences(language):
    expected = cases(language)
    assert {written: spell_numbers(written, language) for written in expected} == expected


@pytest.mark.parametrize("language", sorted(SPELLED_LANGUAGES))
def test_words_are_not_read_again(language):
    spoken = [text for text in cases(language).values() if not any(map(str.isdigit, text))]
    assert [text for text in spoken if find_readings(text, language)] == []


# Where our wording differs from the shared file's, and is as fair.
OTHER_WORDINGS = {
    "$19/mo": ("a month", "per month"),
    "june 1871": ("June", "june"),
    "2*3*4": ("2*3*4", "two times three times four"),
}
MARKUP = ("markdown", "emoji", "tags reach the model", "hyphenated line end", "footnote mark", "ssml")


def test_the_shared_cases(shared):
    rows = map(json.loads, (shared / "spoken-cases.jsonl").read_text("utf-8").splitlines())
    rows = [row for row in rows if row["language"] and row["kind"] not in MARKUP]
    assert len(rows) > 40
    for row in rows:
        right = row["right"]
        for mark, (theirs, ours) in OTHER_WORDINGS.items():
            right = right.replace(theirs, ours) if mark in row["text"] else right
        assert spell_numbers(row["text"], resolve_language(row["language"])) == right
