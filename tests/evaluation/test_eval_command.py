import argparse
import contextlib
import io
import itertools
from html.parser import HTMLParser
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omnivoice_rt import Voice
from omnivoice_rt.cli import flags
from omnivoice_rt.cli.eval import parse_setting
from omnivoice_rt.cli.flags import open_synthesizer
from omnivoice_rt.evaluation import synthesis
from omnivoice_rt.runtime.errors import CheckpointError
from omnivoice_rt.runtime.longform.batch import Batch

ROWS = [{"id": "a", "text": "Good morning."}, {"id": "b", "text": "Good morning."}]
QUICK = ("--num-step", 2, "--language", "en")


@pytest.fixture
def quick(evaluate, tts, monkeypatch):
    """The command on the session's synthesizer, with a Whisper that answers noise at once."""
    whisper = SimpleNamespace(
        name="stand-in",
        languages=["en"],
        transcribe=lambda clip, language: "<i>good</i>",
        processor=SimpleNamespace(tokenizer=SimpleNamespace(english_spelling_normalizer=None)),
    )
    monkeypatch.setattr("omnivoice_rt.evaluation.judge.Whisper", lambda name, device: whisper)
    monkeypatch.setattr(flags, "open_synthesizer", lambda args: contextlib.nullcontext(tts))
    return lambda rows, *words: evaluate(rows, *QUICK, *words)


@pytest.fixture
def jobs(tts, monkeypatch):
    seen, submit = [], tts.engine.submit
    monkeypatch.setattr(tts.engine, "submit", lambda job: seen.append(job) or submit(job))
    return seen


def test_a_setting_mixes_options_and_model_flags():
    setting = parse_setting("instruct=female, low pitch, num-step=16 denoise=off,precision=int8,lora=")
    assert setting.options == {"instruct": "female, low pitch", "num_step": 16, "denoise": False}
    assert setting.loading == {"precision": "int8", "lora": None}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("fast", "must be default"),
        ("num_steps=3", "did you mean 'num_step'"),
        ("num_step=0", "from 1 to 256"),
        ("num_step=many", "invalid int"),
        ("precision=int3", "invalid choice"),
        ("denoise=maybe", "true or false"),
        ("seed=1", "same seeds"),
    ],
)
def test_a_wrong_setting_names_its_cause(text, cause):
    with pytest.raises(argparse.ArgumentTypeError, match=cause):
        parse_setting(text)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(st.sampled_from(["lora=", "speed=", "pronunciations=", ",", " ", "=", "--", "../", "1", "é"]))
)
def test_any_setting_is_refused_or_has_a_plain_folder(pieces):
    with contextlib.suppress(argparse.ArgumentTypeError):
        assert parse_setting("".join(pieces)).folder_name.translate(dict.fromkeys(b"=-_")).isalnum()


def test_settings_share_seeds_and_come_before_a_rows_options(quick, jobs, tmp_path):
    rows = [*ROWS, {"id": "c", "text": "Hello.", "seed": 5, "num_step": 4}]
    status, report = quick(rows, "--setting", "default", "--setting", "num_step=3", "--setting", "num_step=2")

    assert status == 0
    assert [job.options.num_step for job in jobs[:8]] == [
        2,
        2,
        2,
        4,
        3,
        3,
        3,
        3,
    ]  # Each begins with a warm-up.
    assert [job.seed for job in jobs[:4]] == [job.seed for job in jobs[4:8]]
    seeds = [row["takes"][1]["seed"] for row in report["rows"]]
    assert seeds[0] != seeds[1] and seeds[2] == 5
    default, more, same = (
        (tmp_path / "out" / take["audio"]).read_bytes() for take in report["rows"][0]["takes"]
    )
    assert default == same != more


def test_rtf_is_over_generated_frames_with_only_synthesis_on_the_clock(quick, tts, monkeypatch):
    clock = SimpleNamespace(now=0)

    def taking(seconds, function):
        def slow(*args, **options):
            clock.now += next(seconds)
            return function(*args, **options)

        return slow

    monkeypatch.setattr(synthesis, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(tts, "say_many", taking(iter([500, 1, 2]), tts.say_many))
    for name in ("_voice_of", "_save"):
        monkeypatch.setattr(Batch, name, taking(itertools.repeat(100), getattr(Batch, name)))
    _, report = quick(ROWS, "--setting", "pad_duration=3")
    frames = 2 * tts.plan("Good morning.", language="en")[0].frames
    assert report["sources"][0]["rtf"]["value"] == pytest.approx(3 / (frames / 25))


def test_a_second_run_keeps_audio_and_times_unless_the_engine_differs(quick, tts, jobs, monkeypatch):
    _, first = quick(ROWS, "--setting", "default")
    jobs.clear()
    _, second = quick(ROWS, "--setting", "default", "--asr-model", "another")
    assert (jobs, second["rows"]) == ([], first["rows"])
    monkeypatch.setattr(tts.engine, "precision", "bf16")
    quick(ROWS, "--setting", "default")
    assert len(jobs) == 3


def test_a_row_that_fails_is_not_scored_from_an_old_file(quick, capsys):
    quick(ROWS, "--setting", "default")
    status, report = quick([{"id": "a", "text": "..."}, ROWS[1]], "--setting", "default")
    (source,) = report["sources"]
    assert (status, source["failed"], source["wer"]["rows"], source["rtf"]["rows"]) == (1, 1, 1, 1)
    assert "nothing to say" in capsys.readouterr().out


def test_recordings_and_saved_voices_are_both_prompts(quick, tts, espeak, speaker_model, tmp_path):
    words = "My voice sounds like this."
    tts.clone(espeak(words, tmp_path / "me.wav"), words).save(tmp_path / "me.voice")
    rows = [ROWS[0], {**ROWS[1], "ref_audio": "me.wav", "ref_text": words}]
    Voice([[0] * 25] * 8, "Hello there.").save("own.voice")
    rows.append({"id": "c", "text": "Hi.", "voice": "own.voice"})
    status, report = quick(
        rows, "--setting", "default", "--voice", "me.voice", "--speaker-model", speaker_model
    )
    assert (status, report["sources"][0]["similarity"]["rows"]) == (0, 3)
    assert [row["prompt"] for row in report["rows"]] == ["eval-voice.wav", "../me.wav", "eval-voice-1.wav"]


def test_a_model_with_no_encoder_can_do_without_similarity(quick, tts, speaker_model, monkeypatch, capsys):
    def higgs():
        raise CheckpointError("no encoder")

    monkeypatch.setattr(tts.checkpoint, "higgs", higgs)
    Voice([[0] * 25] * 8, "Hello there.").save("me.voice")
    words = ["--setting", "default", "--voice", "me.voice", "--speaker-model"]
    assert quick(ROWS, *words, speaker_model) == (1, None)
    assert "--speaker-model none" in capsys.readouterr().err
    status, report = quick(ROWS, *words, "none")
    assert (status, report["sources"][0]["similarity"]) == (0, None)


def test_the_page_plays_the_files_and_keeps_text_as_text(quick, tmp_path):
    id, text = '"><img src=x> #1 ?%41', "<script>alert(1)</script> {{ 7 * 7 }} \ud800 &amp;"
    quick([{"id": id, "text": text}, {"id": "<u>", "text": "..."}], "--setting", "pronunciations=x=<u>y")
    tags, words, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = words.append
    parser.feed((tmp_path / "out/eval.html").read_text("utf-8"))

    assert not {"script", "img", "i", "u"} & {tag for tag, _ in tags}
    assert {id, text.replace("\ud800", "\\ud800"), "<i>good</i>"} <= set(words)
    (source,) = {attributes["src"] for tag, attributes in tags if tag == "audio"}
    assert not set(source) & set("#?") and (tmp_path / "out" / unquote(source)).is_file()


def test_text_is_printed_whatever_the_outputs_encoding(quick):
    with contextlib.redirect_stdout(output := io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)):
        quick([{"id": "Zoë", "text": "Hello."}], "--setting", "default")
    assert rb"Zo\xeb: Hello." in output.buffer.getvalue()


def test_random_weights_are_loaded_for_each_precision_and_called_meaningless(quick, monkeypatch, capsys):
    monkeypatch.setattr(flags, "open_synthesizer", open_synthesizer)
    words = [
        "--model",
        "random-small",
        "--setting",
        "precision=fp32",
        "--setting",
        "precision=bf16,preset=fast",
    ]
    status, report = quick(ROWS[:1], *words)
    assert (status, [source["setup"]["precision"] for source in report["sources"]]) == (0, ["fp32", "bf16"])
    assert "the scores mean nothing" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "give what to compare"),
        (["--setting", "default", "--setting", "default"], "twice"),
        (["--setting", "default", "--folder", "absent"], "absent: No such file"),
        (["--setting", "default", "--setting", "language=Englsh"], "not a known language"),
        (["--setting", "default", "--voice", "me.voice", "--speaker-model", "out"], "--speaker-model none"),
        (["--folder", ".", "--voice", "me.voice"], "is for a --setting"),
    ],
)
def test_a_mistake_costs_no_synthesis(quick, jobs, capsys, tmp_path, words, cause):
    Voice([[0]] * 8, "Hi.").save(tmp_path / "me.voice")
    assert (quick(ROWS, *words), jobs) == ((1, None), [])
    assert cause in capsys.readouterr().err
