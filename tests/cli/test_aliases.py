import importlib

import pytest

from omnivoice_rt.cli.aliases import translate
from omnivoice_rt.cli.main import build_parser


def parsed(*words):
    return build_parser(words[0]).parse_args(translate(words))


@pytest.mark.parametrize(("ours", "theirs"), [("say", "infer"), ("batch", "infer_batch")])
def test_every_flag_of_the_reference_is_accepted(omnivoice, ours, theirs):
    words = [ours]
    for action in importlib.import_module(f"omnivoice.cli.{theirs}").get_parser()._actions[1:]:
        words += [action.option_strings[0], str(2 if action.default is None else action.default)]
    args = parsed(*words)
    assert (args.num_step, args.t_shift, args.denoise, args.language, str(args.output)) == (
        32,
        0.1,
        True,
        "2",
        "2",
    )


def test_values_arrive_where_they_belong():
    args = parsed("say", "--text", "-5 degrees", "--output=a.wav", "--ref_text=a=b", "--denoise", "False")
    assert (args.text, args.transcript, args.denoise) == ("-5 degrees", "a=b", False)


def test_the_references_newer_flag_for_an_adapter():
    assert parsed("say", "Hi", "-o", "a.wav", "--lora_adapter", "tuned").lora == "tuned"
    assert parsed("batch", "a", "-o", "b", "--lora_adapter=tuned").lora == "tuned"


def test_our_own_switches_take_no_value():
    args = parsed("say", "-o", "a.wav", "--denoise", "Hello", "--no-postprocess-output")
    assert (args.text, args.denoise, args.postprocess_output) == ("Hello", True, False)
    assert parsed("say", "-o", "a.wav", "--", "--text").text == "--text"


def test_a_flag_that_is_not_needed_gets_a_notice(caplog):
    assert not parsed(
        "batch", "a", "-o", "b", "--nj_per_gpu", "2", "--preprocess_prompt", "0"
    ).preprocess_prompt
    assert "--nj_per_gpu is not needed" in caplog.text
