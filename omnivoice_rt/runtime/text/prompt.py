"""The text rows of a segment's prefix."""

from __future__ import annotations

import functools
import re

from tokenizers import Tokenizer

from omnivoice_rt.runtime.checkpoints.vocabulary import added_tokens, plain_encoder
from omnivoice_rt.runtime.errors import CheckpointError
from omnivoice_rt.runtime.options import Options
from omnivoice_rt.runtime.text.attributes import CHINESE_CHARACTER, resolve_instruct
from omnivoice_rt.runtime.text.cleaning import clean_transcript
from omnivoice_rt.runtime.text.languages import optional_language
from omnivoice_rt.runtime.text.spans import TAG

_CONTROLS = ("denoise", "lang_start", "lang_end", "instruct_start", "instruct_end", "text_start", "text_end")
_AROUND_TAGS = re.compile(f"({TAG})")
_SPACE_BY_CHINESE = re.compile(rf"(?<={CHINESE_CHARACTER.pattern})\s|\s(?={CHINESE_CHARACTER.pattern})")


class Prompter:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._controls = added_tokens(tokenizer.to_str())
        for name in _CONTROLS:
            if f"<|{name}|>" not in self._controls:
                raise CheckpointError(f"tokenizer.json lacks the control token <|{name}|>")
        self._encode = plain_encoder(tokenizer)
        self._label_ids = functools.lru_cache(maxsize=256)(self._encode)

    def ids(self, text: str, options: Options, transcript: str | None = None) -> list[int]:
        """The prefix of a planned segment's `text`. A transcript means that there is a voice."""
        language = optional_language(options.language) or "None"
        instruct = resolve_instruct(options.instruct or "", text) or "None"
        spoken = clean_transcript(f"{transcript or ''} {text}").replace("（", "(").replace("）", ")")
        parts = _AROUND_TAGS.split(_SPACE_BY_CHINESE.sub("", spoken))
        return [
            *([self._controls["<|denoise|>"]] if options.denoise and transcript is not None else []),
            *self._wrapped("lang", self._label_ids(language)),
            *self._wrapped("instruct", self._label_ids(instruct)),
            *self._wrapped("text", [token for part in parts for token in self._encode(part)]),
        ]

    def _wrapped(self, name: str, ids: list[int]) -> list[int]:
        return [self._controls[f"<|{name}_start|>"], *ids, self._controls[f"<|{name}_end|>"]]
