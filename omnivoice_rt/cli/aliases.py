"""The flags of the reference's `omnivoice-infer` and `omnivoice-infer-batch`, in our terms."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Sequence

from omnivoice_rt.cli.flags import TRUTH, flag_of
from omnivoice_rt.runtime.options import OPTIONS

logger = logging.getLogger(__name__)

COMMANDS = ("say", "batch")
POSITIONAL, UNNEEDED = "positional", "unneeded"

ALIASES = {f"--{name}": flag_of(name) for name in OPTIONS} | {
    "--text": POSITIONAL,
    "--test_list": POSITIONAL,
    "--res_dir": "--output",
    "--ref_audio": "--audio",
    "--ref_text": "--transcript",
    "--lora_adapter": "--lora",
    "--lang_id": "--language",
    "--preprocess_prompt": "--preprocess-prompt",
    "--nj_per_gpu": UNNEEDED,
    "--batch_duration": UNNEEDED,
    "--batch_size": UNNEEDED,
    "--warmup": UNNEEDED,
}
# The reference gives these a value, as in `--denoise false`.
SWITCHES = {"--preprocess-prompt", *(flag_of(name) for name, spec in OPTIONS.items() if spec.kind is bool)}


def translate(words: Sequence[str]) -> list[str]:
    rest = deque(words)
    translated: list[str] = []
    positional: list[str] = []
    while rest:
        if (word := rest.popleft()) == "--":
            positional += rest
            break
        name, equals, value = word.partition("=")
        if (flag := ALIASES.get(name)) is None:
            translated.append(word)
            continue
        if not equals:
            if not rest or (flag in SWITCHES and rest[0].lower() not in TRUTH):
                translated.append(flag if flag.startswith("--") else word)
                continue
            value = rest.popleft()
        if flag == POSITIONAL:
            positional.append(value)
        elif flag == UNNEEDED:
            logger.warning(
                "%s is not needed, and is ignored: the engine batches and warms up by itself.", name
            )
        elif flag in SWITCHES and value.lower() in TRUTH:
            translated.append(flag if TRUTH[value.lower()] else f"--no-{flag[2:]}")
        else:
            translated += [f"{flag}={value}"] if equals else [flag, value]
    return [*translated, "--", *positional] if positional else translated
