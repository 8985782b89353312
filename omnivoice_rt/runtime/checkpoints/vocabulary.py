"""A model's tokenizer, through calls that `tokenizers` has both before and from its 1.0."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any

from tokenizers import Tokenizer


def added_tokens(tokenizer_json: str) -> dict[str, int]:
    """The id of each. Only their list is parsed: the vocabulary beside it would take a tenth of a second."""
    entry = re.search(r'"added_tokens"\s*:\s*(?=\[)', tokenizer_json)
    listed = json.JSONDecoder().raw_decode(tokenizer_json, entry.end())[0] if entry else []
    return {token["content"]: token["id"] for token in listed}


def plain_encoder(tokenizer: Tokenizer) -> Callable[[str], list[int]]:
    """Encodes with no added tokens, so that no text can spell one.

    The tokenizer's own switch for this covers only the "special" ones, and would let <think> through.
    """
    plain: Any = Tokenizer(tokenizer.model)
    plain.normalizer, plain.pre_tokenizer = tokenizer.normalizer, tokenizer.pre_tokenizer
    encoder = plain.compile() if hasattr(plain, "compile") else plain
    return lambda text: encoder.encode(text, add_special_tokens=False).ids
