"""The flags that commands share, and what they turn into."""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omnivoice_rt.runtime.audio.formats import HIGHEST_RATE, LOWEST_RATE
from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.runtime.options import OPTIONS

if TYPE_CHECKING:
    from omnivoice_rt.runtime.synthesizer import Synthesizer

DEFAULT_MODEL = "k2-fsa/OmniVoice"
TRUTH = dict.fromkeys(("1", "t", "true", "y", "yes", "on"), True)
TRUTH |= dict.fromkeys(("0", "f", "false", "n", "no", "off"), False)


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    """The flags that `open_synthesizer` reads."""
    add = parser.add_argument_group("model").add_argument
    add("--model", default=DEFAULT_MODEL, help="hub id, folder, bundle, or random (default: %(default)s)")
    add("--lora", metavar="DIR", help="a LoRA adapter to merge at load")
    add("--device", default="auto", help="auto, cpu, cuda or cuda:N; for a bundle, also webgpu")
    add("--backend", default="auto", choices=("auto", "torch", "onnx", "tensorrt"))
    add("--precision", default="auto", choices=("auto", "fp32", "fp16", "bf16", "int8"))
    add("--max-memory", type=float, metavar="GIB", help="device memory to stay within")


def open_synthesizer(args: argparse.Namespace) -> Synthesizer:
    from omnivoice_rt.runtime.synthesizer import Synthesizer

    names = ("device", "backend", "precision", "lora", "max_memory")
    return Synthesizer(args.model, **{name: getattr(args, name) for name in names})


def add_voices_flag(parser: argparse.ArgumentParser) -> None:
    data_home = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")  # noqa: PTH111
    default = Path(data_home, "omnivoice-rt", "voices")
    parser.add_argument(
        "--voices", type=Path, default=default, metavar="DIR", help="the folder of saved voices"
    )
    from_environment(parser, "voices")


def add_sample_rate_flag(parser: argparse.ArgumentParser) -> None:
    help = f"{LOWEST_RATE} to {HIGHEST_RATE} (default: the model's)"
    parser.add_argument("--sample-rate", type=_sample_rate, metavar="HZ", help=help)


def flag_of(option: str) -> str:
    return "--" + option.replace("_", "-")


def add_option_flags(parser: argparse.ArgumentParser, *names: str) -> None:
    """A flag for each of the named request options, or for all. `given_options` reads them."""
    add = parser.add_argument_group("speech").add_argument
    for name in names or OPTIONS:
        spec, flag = OPTIONS[name], flag_of(name)
        help = spec.help if spec.default is None else f"{spec.help} (default: {spec.default})"
        if spec.kind is bool:
            add(flag, action=argparse.BooleanOptionalAction, help=help)
        elif spec.kind is dict:
            add(flag, action="append", type=_pair, metavar="WORD=SPOKEN", help=f"{help}; may be repeated")
        else:
            metavar = None if spec.choices else {int: "N", float: "X", str: "TEXT"}[spec.kind]
            add(flag, type=spec.kind, choices=spec.choices, metavar=metavar, help=help)


def given_options(args: argparse.Namespace) -> dict[str, Any]:
    """The request options that the user set, checked, as keyword arguments."""
    given = {name: value for name in OPTIONS if (value := getattr(args, name, None)) is not None}
    return {
        name: OPTIONS[name].checked(name, dict(value) if OPTIONS[name].kind is dict else value)
        for name, value in given.items()
    }


def from_environment(parser: argparse.ArgumentParser, *names: str) -> None:
    """Default the named flags, or all so far, from variables: `--max-memory` from OMNIVOICE_MAX_MEMORY.

    The values of a flag that repeats are separated by commas.
    """
    for action in parser._actions:
        if not action.option_strings or action.dest == "help" or (names and action.dest not in names):
            continue
        flag = next(option for option in action.option_strings if option.startswith("--"))
        variable = "OMNIVOICE_" + flag[2:].replace("-", "_").upper()
        if variable not in (action.help or ""):
            action.help = f"{action.help or ''} [{variable}]".lstrip()
        if text := os.environ.get(variable):
            try:
                action.default, action.required = _parse_variable(action, text), False
            except (KeyError, ValueError, argparse.ArgumentTypeError):
                # The value may be a secret, so the message leaves it out.
                raise InvalidRequest(variable, f"is not a valid value for {flag}") from None


def _parse_variable(action: argparse.Action, text: str) -> Any:
    if action.nargs == 0:
        wanted = TRUTH[text.lower()]
        return wanted if action.const is None else action.const if wanted else action.default
    repeats = isinstance(action, argparse._AppendAction) or action.nargs in ("+", "*")
    convert = action.type if callable(action.type) else str
    values = [convert(part.strip()) for part in (text.split(",") if repeats else [text])]
    if action.choices and any(value not in action.choices for value in values):
        raise ValueError(text)
    return values if repeats else values[0]


def _sample_rate(text: str) -> int:
    if not text.isdecimal() or not LOWEST_RATE <= int(text) <= HIGHEST_RATE:
        raise argparse.ArgumentTypeError(f"must be from {LOWEST_RATE} to {HIGHEST_RATE}")
    return int(text)


def _pair(text: str) -> tuple[str, str]:
    word, equals, spoken = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("must look like WORD=SPOKEN")
    return word, spoken
