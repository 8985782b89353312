"""Finds the commands and turns their failures into one line.

A command is a module of this package with a docstring, `add_arguments(parser)` and `run(args)`, which may
return an exit status. So that `--help` is quick, it imports NumPy, torch and the like only inside `run`.
"""

from __future__ import annotations

import argparse
import importlib
import logging
import pkgutil
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import NoReturn

from omnivoice_rt import cli
from omnivoice_rt.cli import aliases
from omnivoice_rt.runtime.errors import OmniVoiceError

PROGRAM = "omnivoice-rt"

# The extra that provides each optional top-level module.
EXTRAS = {"torchaudio": "clone", "transformers": "clone"}
EXTRAS |= dict.fromkeys(("jiwer", "opencc"), "eval")
EXTRAS |= dict.fromkeys(("google", "grpc", "grpc_health", "grpc_reflection"), "server")
EXTRAS |= dict.fromkeys(("fastapi", "prometheus_client", "riva", "starlette", "uvicorn"), "server")
EXTRAS |= {"matplotlib": "chart", "onnxruntime": "onnx", "onnx": "export", "onnxscript": "export"}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def find_commands(wanted: str | None = None) -> dict[str, ModuleType]:
    """Every command, or only `wanted` where that is one."""
    names = [module.name for module in pkgutil.iter_modules(cli.__path__)]
    modules = {
        name: importlib.import_module(f"{cli.__name__}.{name}") for name in names if wanted in (None, name)
    }
    commands = {name: module for name, module in modules.items() if hasattr(module, "add_arguments")}
    return commands if commands or wanted is None else find_commands()


def build_parser(wanted: str | None = None) -> argparse.ArgumentParser:
    parser = Parser(prog=PROGRAM, description="Text to speech with OmniVoice.")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, module in find_commands(wanted).items():
        description = module.__doc__ or ""
        command = subparsers.add_parser(name, help=description.partition("\n")[0], description=description)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def explain(error: Exception) -> str:
    """One line that names the cause."""
    if isinstance(error, ModuleNotFoundError):
        package = (error.name or "").partition(".")[0]
        if package == "torch":
            return "this needs PyTorch, without which only a bundle runs: pip install . in the checkout"
        remedy = f'pip install ".[{EXTRAS[package]}]" in the checkout' if package in EXTRAS else "install it"
        return f"this needs the Python package {package}: {remedy}"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).splitlines())


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("omnivoice_rt").setLevel(logging.INFO)
    try:
        command = words[0] if words else None
        args = build_parser(command).parse_args(
            aliases.translate(words) if command in aliases.COMMANDS else words
        )
        return args.run(args) or 0
    except (OmniVoiceError, OSError, ModuleNotFoundError) as error:
        print(f"{PROGRAM}: {explain(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
