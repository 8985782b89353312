"""Cutting a sentence that is too long: at a clause, else at a space, else between graphemes."""

from __future__ import annotations

from array import array
from bisect import bisect_right
from itertools import accumulate

import regex

from omnivoice_rt.runtime.text.length import Ruler, character_weights
from omnivoice_rt.runtime.text.phrases import CLOSERS, MARKS
from omnivoice_rt.runtime.text.spans import inside_spans

# A dot inside a sentence is an abbreviation's, and a poor place for a cut.
_CLAUSE = regex.compile(rf"(?<![{MARKS}])[{MARKS}]++(?:(?<!\.){CLOSERS} |(?<![ -~]){CLOSERS}(?! ))| [–-] ")
_WORD = regex.compile(rf"(?<!\.)[ \u3000་](?![{MARKS}\p{{M}}\p{{Pe}}\p{{Pf}}])")
_SPACE = regex.compile(r"\s(?!\p{M})")
_GRAPHEME = regex.compile(r"\X")
_LOOKAHEAD = 32


class LongSentence:
    def __init__(self, text: str, ruler: Ruler) -> None:
        self._text = text
        self._ruler = ruler
        totals = accumulate(character_weights(text), initial=0.0)
        self._weights = array("d", (total for total in totals))  # a generator lets other threads run
        self._inside = inside_spans(text)

    def parts(self) -> list[str]:
        """The sentence in parts of like length, each within the ruler's limit."""
        most, parts, start = self._ruler.most, [], 0
        total = self._weights[len(self._text.rstrip())]
        while (left := total - self._weights[start]) > most:
            end = self.cut(start, max(self._ruler.even_share(left), most / 3), most)
            parts.append(self._text[start:end])
            start = end
        return [*parts, self._text[start:]]

    def cut(self, start: int, goal: float, most: float) -> int:
        """The best end for a part that begins at `start`, should weigh `goal`, and may weigh `most`."""
        weights, base = self._weights, self._weights[start]
        reach = bisect_right(weights, base + most) - 1
        reach += self._text[reach : reach + 1] == " "  # stripped from the part, so it weighs nothing
        window = self._text[start : reach + _LOOKAHEAD]
        scrap = min(self._ruler.weight(2.0), most / 4)

        # (where to cut, the least weight to leave on either side, whether spans stay whole)
        for pattern, least, spares_spans in (
            (_CLAUSE, scrap, True),
            (_WORD, scrap, True),
            (_CLAUSE, 0, True),
            (_SPACE, 0, True),
            (_GRAPHEME, 0, True),
            (_SPACE, 0, False),
            (_GRAPHEME, 0, False),
        ):
            ends = []
            for match in pattern.finditer(window):
                end = start + match.end()
                fits = end <= reach and base + least <= weights[end] < weights[-1] - least
                if fits and not (spares_spans and self._inside[end]):
                    ends.append(end)
                    if weights[end] >= base + goal:
                        break
            if ends:
                return min(ends[-2:], key=lambda end: abs(weights[end] - base - goal))
        return max(reach, start + 1)
