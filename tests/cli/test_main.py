import argparse
import os
import subprocess
import sys

import pytest

from omnivoice_rt import InvalidRequest
from omnivoice_rt.cli import flags
from omnivoice_rt.cli.main import explain, main


def test_help_imports_nothing_heavy():
    script = """
import sys
from omnivoice_rt.cli.main import build_parser
assert "batch" in build_parser().format_help()
sys.exit(", ".join({"torch", "numpy", "av", "grpc", "fastapi"} & set(sys.modules)) or 0)
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr == ""


@pytest.mark.parametrize(("given", "found"), [({}, "1 1"), ({"ORT_DISABLE_TELEMETRY": "0"}, "0 1")])
def test_telemetry_is_off_unless_the_user_has_chosen(given, found):
    script = (
        "import omnivoice_rt, os; print(*(os.environ[f'{n}_DISABLE_TELEMETRY'] for n in ('ORT', 'HF_HUB')))"
    )
    environment = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name} | given
    assert (
        subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).strip() == found
    )


@pytest.mark.parametrize(
    "words", [[], ["shout"], ["flags"], ["say", "Hi"], ["voice"], ["voice", "add", "amy"]]
)
def test_wrong_usage_is_one_line(words, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(words)
    assert capsys.readouterr().err.count("\n") == 1


def test_a_missing_package_names_its_extra():
    assert '".[clone]"' in explain(ModuleNotFoundError("no", name="transformers.models"))


def parser_with_variables():
    parser = argparse.ArgumentParser()
    flags.add_model_flags(parser)
    flags.add_option_flags(parser, "denoise")
    parser.add_argument("--key", action="append")
    parser.add_argument("--open", action="store_true")
    flags.from_environment(parser)
    return parser


def test_variables_are_defaults_that_flags_override(monkeypatch):
    for name, value in {
        "MAX_MEMORY": "2.5",
        "DEVICE": "cpu",
        "DENOISE": "no",
        "KEY": "a, b",
        "OPEN": "1",
    }.items():
        monkeypatch.setenv(f"OMNIVOICE_{name}", value)
    args = parser_with_variables().parse_args(["--device", "cuda"])
    assert (args.max_memory, args.device, args.denoise, args.key, args.open) == (
        2.5,
        "cuda",
        False,
        ["a", "b"],
        True,
    )


@pytest.mark.parametrize("variable", ["OMNIVOICE_PRECISION", "OMNIVOICE_MAX_MEMORY", "OMNIVOICE_OPEN"])
def test_a_wrong_variable_is_named(variable, monkeypatch):
    monkeypatch.setenv(variable, "plenty")
    with pytest.raises(InvalidRequest, match=variable):
        parser_with_variables()
