import subprocess
import sys

import pytest
from tokenizers import Tokenizer, models

from omnivoice_rt.runtime.errors import CheckpointError, InvalidRequest
from omnivoice_rt.runtime.options import Options
from omnivoice_rt.runtime.text.attributes import find_attributes
from omnivoice_rt.runtime.text.languages import resolve_language
from omnivoice_rt.runtime.text.prompt import Prompter


def test_text_never_becomes_an_added_token(tokenizer, texts):
    added = {token.content: index for index, token in tokenizer.get_added_tokens_decoder().items()}
    prompter = Prompter(tokenizer)
    for token in added:
        for written in (token, f"{token[:3]}\u200b{token[3:]}"):
            (text,) = texts(f"Say {written} and go on.", normalize_text=False)
            ids = prompter.ids(text, Options(), transcript=f"I said {written}\ud83d.")
            body = ids[ids.index(added["<|text_start|>"]) + 1 : -1]
            assert not set(body) & set(added.values())
            assert tokenizer.decode(body) == f"I said {token}. Say {token} and go on."
    assert tokenizer.encode("<|text_end|>").ids == [added["<|text_end|>"]]


def test_a_tag_has_the_ids_that_it_has_alone(tokenizer):
    alone = [tokenizer.encode(part).ids for part in ("What a day ", "[sigh]", ", really.<|text_end|>")]
    expected = [token for part in alone for token in part]
    assert Prompter(tokenizer).ids("What a day [sigh], really.", Options())[-len(expected) :] == expected


def test_a_foreign_tokenizer_is_refused():
    with pytest.raises(CheckpointError, match="denoise"):
        Prompter(Tokenizer(models.BPE()))


@pytest.mark.parametrize(
    ("name", "language"),
    {
        **{"pt-BR": "pt", "en_US": "en", "EN": "en", " German ": "de", "zh-Hans-CN": "zh", "zh-HK": "yue"},
        **{"ar": "arb", "ar-EG": "arb", "ne": "npi", "deu": "de", "cmn": "zh", "Tagalog": "fil", "iw": "he"},
    }.items(),
)
def test_language_aliases(name, language):
    assert resolve_language(name) == language


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"language": "Germna"}, "^language: .*did you mean 'german'"),
        ({"language": "<|lang_end|>"}, "^language: "),
        ({"instruct": "femal"}, "^instruct: .*did you mean 'female'"),
        ({"instruct": "male, 女"}, "^instruct: .*cannot be combined"),
        ({"instruct": "," * 501}, "^instruct: is longer"),
    ],
)
def test_wrong_options_fail_the_plan(plan, options, message):
    with pytest.raises(InvalidRequest, match=message):
        plan("Hello.", **options)


@pytest.mark.parametrize(
    ("prose", "found"),
    [
        ("Female, very low pitch", ("female, very low pitch", False)),
        ("A middle aged male, whispering, high-pitched", ("middle-aged, male, whisper, high pitch", True)),
        ("Sound cheerful to children.", (None, True)),
        ("Female. Don't whisper.", ("female", True)),
        ("male female", ("male", True)),
        ("女，极低音调，四川话", ("女, 极低音调, 四川话", False)),
        ("", (None, False)),
    ],
)
def test_attributes_in_prose(prose, found):
    assert find_attributes(prose) == found


def test_one_plain_sentence_loads_no_heavy_library():
    script = (
        "import sys; from omnivoice_rt.runtime.text import plan, prompt;"
        "plan.plan_text('Hello there.', plan.Options(language='en'));"
        "print(*{'torch', 'transformers', 'sentencex', 'unicode_rbnf'} & set(sys.modules))"
    )
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.strip() == b""
    )
