"""On clean text with no digits, the prompt and the length are the reference's."""

import itertools
import sys
import types

import pytest
import torch

from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.runtime.options import Options
from omnivoice_rt.runtime.text.attributes import ATTRIBUTE_GROUPS, resolve_instruct
from omnivoice_rt.runtime.text.cleaning import with_final_stop
from omnivoice_rt.runtime.text.languages import LANGUAGES, resolve_language
from omnivoice_rt.runtime.text.length import Pace, character_weights
from omnivoice_rt.runtime.text.plan import plan_text
from omnivoice_rt.runtime.text.prompt import Prompter
from omnivoice_rt.runtime.text.spans import NONVERBAL_TAGS

CLEAN = [
    ("Hi", None),
    ("It's late, Dr. Reyes; we'll talk on Monday... won't we? \"Of course!\" she said — and left.", "en"),
    ("[sigh] That took a while.[laughter] Did it [question-en]? [shrug]", "English"),
    (" ".join(f"[{tag}]" for tag in NONVERBAL_TAGS), None),
    ("She will [L EH1 D] the [B AE1 S] section.", "en"),
    ("他在 Berlin 的银HANG2（总部）工作。 [laughter] 真的吗？", "zh"),
    ("窓を開けて、　風を入れましょう。", "ja"),
    ("내일 아침에 다시 만나요.", "ko"),
    ("«\xa0Déjà fini\u202f?\xa0» demanda-t-il.", "fr"),
    ("Поезд ушёл, и перро́н опустел.", "ru"),
    ("Ἐν ἀρχῇ ἦν ὁ λόγος.", "el"),
    ("مَرْحَبًا، كيف حالـــك اليوم؟", "arb"),
    ("הרכבת יוצאת בבוקר.", "he"),
    ("गाड़ी सुबह चलेगी। समय पर आना।", "hi"),
    ("ரயில் காலையில் புறப்படும்.", "ta"),
    ("รถไฟออกตอนเช้า อย่ามาสาย", "th"),
    ("ባቡሩ በጠዋት ይነሳል።", "am"),
    ("Tàu khởi hành vào buổi sáng.", "vi"),
    ("the tide came in and the tide went out " * 4 + "again", "en"),
]
MODES = [
    {},
    {"instruct": "Female, 青年,low pitch", "speed": 1.3},
    {"transcript": "This is how I sound [sigh].", "speed": 0.8},
    {"transcript": "这是我的声音。", "denoise": False, "instruct": "whisper"},
]


@pytest.fixture(scope="module")
def oracle(omnivoice):
    return sys.modules["omnivoice.models.omnivoice"]


@pytest.fixture(scope="module")
def reference_front_end(oracle, tokenizer):
    """The reference's own methods, around a tokenizer and no weights."""
    from transformers import PreTrainedTokenizerFast

    front = types.SimpleNamespace(
        text_tokenizer=PreTrainedTokenizerFast(tokenizer_object=tokenizer),
        duration_estimator=oracle.RuleDurationEstimator(),
        config=types.SimpleNamespace(num_audio_codebook=1, audio_mask_id=0),
        device="cpu",
    )
    for name in ("_preprocess_all", "_ensure_list", "_estimate_target_tokens", "_prepare_inference_inputs"):
        setattr(front, name, types.MethodType(getattr(oracle.OmniVoice, name), front))
    return front


@pytest.mark.parametrize("mode", MODES)
def test_prompt_and_length(oracle, reference_front_end, tokenizer, mode):
    settings = dict(mode)
    transcript = settings.pop("transcript", None)
    codes = transcript and torch.zeros(1, 43, dtype=torch.long)
    prompter = Prompter(tokenizer)
    for text, language in CLEAN:
        options = Options(language=language, **settings)
        task = reference_front_end._preprocess_all(
            text,
            language,
            voice_clone_prompt=transcript and oracle.VoiceClonePrompt(codes, transcript, 0.1),
            instruct=options.instruct,
            speed=options.speed,
        )
        inputs = reference_front_end._prepare_inference_inputs(
            text, 1, transcript, codes, task.langs[0], task.instructs[0], options.denoise
        )
        (segment,) = plan_text(text, options, transcript and Pace(transcript, 43))
        assert (segment.text, segment.frames) == (text, task.target_lens[0])
        expected = inputs["input_ids"][0, 0][~inputs["audio_mask"][0]].tolist()
        assert prompter.ids(segment.text, options, transcript) == expected, text


def test_text_is_cut_exactly_when_the_reference_would_cut_it(reference_front_end, plan):
    for letters in range(415, 432):
        frames = reference_front_end._estimate_target_tokens("a" * letters, None, None)
        assert (len(plan("a" * letters)) == 1) == (frames <= 750)


def test_character_weights(oracle):
    estimator = oracle.RuleDurationEstimator()
    codes = itertools.chain(range(0x10000), range(0x10000, 0x110000, 97), [0x20000, 0x20001])
    differing = {
        character
        for character in map(chr, codes)
        if character_weights(f"A{character}")[1] != estimator.calculate_total_weight(character)
    }
    assert differing == {"\u200c", "\u200d"}


def test_languages(oracle):
    from omnivoice.utils.lang_map import LANG_IDS, LANG_NAME_TO_ID

    assert set(LANGUAGES) == LANG_IDS
    for label in [*LANG_IDS, *LANG_NAME_TO_ID, *LANGUAGES.values()]:
        assert resolve_language(label) == oracle._resolve_language(label)


@pytest.mark.parametrize("text", ["Hello.", "你好。"])
def test_every_pair_of_attributes(oracle, text):
    known = sorted(oracle._INSTRUCT_ALL_VALID)
    assert set(itertools.chain(*ATTRIBUTE_GROUPS.values())) <= set(known)
    for instruct in [*known, *map(", ".join, itertools.product(known, repeat=2))]:
        try:
            expected = oracle._resolve_instruct(instruct, use_zh=not text.isascii())
        except ValueError:
            with pytest.raises(InvalidRequest, match="cannot be combined"):
                resolve_instruct(instruct, text)
        else:
            assert resolve_instruct(instruct, text) == expected


@pytest.mark.parametrize(
    "transcript", ["Hello", "Hello, ", "你好", "(Hello)", "你好、", "Well…", "", "“Yes”"]
)
def test_final_stop(oracle, transcript):
    assert with_final_stop(transcript) == oracle.add_punctuation(transcript)
