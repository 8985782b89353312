"""Emoji, which are seen and not said, unless the caller gives them a pronunciation."""

from __future__ import annotations

import regex

from omnivoice_rt.runtime.text.cleaning import Script
from omnivoice_rt.runtime.text.markup.cursor import Cursor
from omnivoice_rt.runtime.text.wording import Wording

# Some pictographs are also signs with a meaning in prose.
EMOJI = r"[[\p{Extended_Pictographic}\p{Emoji_Modifier}\p{Regional_Indicator}✓✗✘☐]--[©®™‼⁉↔-↙♀♂♠♣♥♦〰]]"
EMOJI_PART = rf"[{EMOJI}\ufe0e\ufe0f\u20e3]"
EMOJI_BLOCKS = r"\u20e3-\u2bff\u303d\u3297\u3299\ufe0e\ufe0f\U0001f000-\U0001faff"
_END = regex.compile(rf"[^{EMOJI_PART}\u200d]", regex.V1)
_GRAPHEME = regex.compile(r"\X")
_KEYCAP = "\u20e3"
_MEANINGS = {"➕": "+", "➖": "−", "✖": "×", "➗": "÷"}


def read_emoji(cursor: Cursor, script: Script, wording: Wording) -> bool:
    view = cursor.through(_END)
    run = view[:-1] if _END.match(view[-1]) else view
    signs = run.strip("\ufe0e\ufe0f")
    if signs in _MEANINGS and cursor.behind.rstrip(" ")[-1:].isdigit():
        script.write(_MEANINGS[signs], cursor.offset, cursor.offset + len(run))
    elif signs.startswith(_KEYCAP) and cursor.behind[:-1].rstrip(" ")[-1:] in ("", "\n"):
        script.add_comma()  # it numbers a list
    elif signs:
        for found in _GRAPHEME.finditer(run):
            emoji, start, end = found[0], cursor.offset + found.start(), cursor.offset + found.end()
            if emoji == "🔟":
                script.write(" 10 ", start, end)
            elif wording.pronounce(emoji) != emoji:
                script.write(f" {emoji} ", start, end)
        script.part_words()
    return bool(cursor.take(len(run)))
