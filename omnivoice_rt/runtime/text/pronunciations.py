"""Replacing words by the respellings or phonemes that a request gives for them."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import accumulate

import regex

from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.runtime.text.cleaning import clean_transcript, is_speakable
from omnivoice_rt.runtime.text.numbers import Replacement
from omnivoice_rt.runtime.text.spans import stretches_of_prose

MAX_ENTRIES = 5000
MAX_WORD_CHARACTERS = 64
MAX_READING_CHARACTERS = 128

# Scripts with no spaces have no visible word edges, so there a word may begin at any character.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_TOKEN = regex.compile(rf"[\w--[{_UNSPACED}]]+|.\p{{M}}*", regex.V1 | regex.DOTALL)


@dataclass
class _Node:
    """A trie over folded tokens. `readings` holds the entries that end here, by their own spelling."""

    next: dict[str, _Node] = field(default_factory=dict)
    readings: dict[str, str] = field(default_factory=dict)


class Pronunciations:
    """The longest entry wins. One in lower case matches any case; one with a capital matches only itself."""

    def __init__(self, entries: tuple[tuple[str, str], ...]) -> None:
        self._root = _Node()
        self._leading_words: set[str] = set()
        for given_word, given_reading in entries:
            word = _plain(_checked(given_word, "word", MAX_WORD_CHARACTERS))
            node = self._root
            for token in _TOKEN.findall(word):
                node = node.next.setdefault(token.lower(), _Node())
            node.readings[word] = _checked(given_reading, "reading", MAX_READING_CHARACTERS)
            if not is_speakable(node.readings[word]):
                raise InvalidRequest("pronunciations", f"the reading of {word!r} has nothing to say")
            self._leading_words.update(word.lower().split()[:-1])

    def may_continue(self, text: str) -> bool:
        """Whether `text` ends in what may be the start of an entry of several words."""
        if not self._leading_words or not (words := _plain(text).lower().split()):
            return False
        return words[-1].lstrip("\"'“‘([") in self._leading_words

    def find(self, text: str) -> list[Replacement]:
        """The entries in `text`, in order. Tags, phonemes and addresses have none."""
        found = []
        for at, prose in stretches_of_prose(text):
            keys, start = _TOKEN.findall(_plain(prose)), 0
            places = list(accumulate(map(len, keys), initial=at))
            while start < len(keys):
                reading, end = self._longest(keys, start) or ("", start + 1)
                if reading:
                    found.append(Replacement(places[start], places[end], reading))
                start = end
        return found

    def _longest(self, keys: list[str], start: int) -> tuple[str, int] | None:
        node, found = self._root, None
        for end in range(start + 1, len(keys) + 1):
            if (child := node.next.get(keys[end - 1].lower())) is None:
                break
            node = child
            if node.readings:
                word = "".join(keys[start:end])
                if reading := node.readings.get(word) or node.readings.get(word.lower()):
                    found = reading, end
        return found


_compiled = functools.lru_cache(maxsize=4)(Pronunciations)  # a server's defaults come with every request


def compile_pronunciations(entries: Mapping[str, str]) -> Pronunciations:
    check_entry_count(len(entries))
    for what, texts in (("word", entries.keys()), ("reading", entries.values())):
        for text in texts:
            if not isinstance(text, str):
                raise InvalidRequest("pronunciations", f"each {what} must be str, not {type(text).__name__}")
    return _compiled(tuple(entries.items()))


def check_entry_count(count: int) -> None:
    if count > MAX_ENTRIES:
        raise InvalidRequest("pronunciations", f"has more than {MAX_ENTRIES} entries")


def _plain(text: str) -> str:
    """Editors curl apostrophes and harden spaces; an entry matches either form."""
    return text.replace("’", "'").replace("\xa0", " ")


def _checked(text: str, what: str, limit: int) -> str:
    if len(text) > limit or not (clean := clean_transcript(text)):
        raise InvalidRequest("pronunciations", f"each {what} must have 1 to {limit} characters")
    if "<break" in clean.lower():
        raise InvalidRequest("pronunciations", f"a {what} cannot hold a <break>")
    return clean
