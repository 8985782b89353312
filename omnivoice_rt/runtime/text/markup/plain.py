"""Text without its markup, for a reader and not for the model: numbers stay as they are written."""

from __future__ import annotations

from omnivoice_rt.runtime.options import Options
from omnivoice_rt.runtime.text.breaks import Faults
from omnivoice_rt.runtime.text.cleaning import BREAK, STOP, composed
from omnivoice_rt.runtime.text.markup.reader import MarkupReader
from omnivoice_rt.runtime.text.wording import Wording


def without_markup(text: str, language: str | None = None) -> str:
    """On one line. `language` is for what markup asks to have spelled out, such as a <say-as>."""
    reader = MarkupReader(Wording(Options(), language, ""), Faults(mends=True))
    script = reader.feed(text) + reader.flush(idle=False, keep_number=False)
    return " ".join(composed(script.replace(STOP, " ").replace(BREAK, " ")).split())
