import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from omnivoice_rt import InvalidRequest, OmniVoiceError, Synthesizer, Voice


def zero_runs(audio):
    edges = np.flatnonzero(np.diff(audio == 0, prepend=False, append=False))
    return (edges[1::2] - edges[::2]).tolist()


def test_importing_the_package_imports_no_torch():
    script = "import sys; from omnivoice_rt import Voice, Speech; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_drawn_seed_repeats_its_result(tts):
    first = tts.say("Hello there.", num_step=4)
    assert (first.sample_rate, first.audio.dtype) == (24_000, np.float32)
    np.testing.assert_array_equal(tts.say("Hello there.", num_step=4, seed=first.seed).audio, first.audio)
    assert not np.array_equal(tts.say("Hello there.", num_step=4, seed=first.seed + 1).audio, first.audio)


def test_every_interface_gives_the_same_speech(tts, voice):
    texts = ["Good morning.", "Hold the rope.\n\nNow let go.", "小船清晨离开码头。"]
    options = {"voice": voice, "seed": 3, "num_step": 2}
    alone = [tts.say(text, **options) for text in texts]
    with ThreadPoolExecutor(3) as pool:
        threaded = list(pool.map(lambda text: tts.say(text, **options), texts))
    for others in (
        threaded,
        tts.say_many(texts, **options),
        [tts.stream(text, live=False, **options).collect() for text in texts],
        [asyncio.run(tts.say_async(text, **options)) for text in texts],
    ):
        for ours, other in zip(alone, others, strict=True):
            np.testing.assert_allclose(other.audio, ours.audio, atol=1e-4)


def test_the_plan_is_what_is_spoken(quick, engine, voice, story):
    plan = quick.plan(story(3), voice=voice)
    assert not engine.jobs
    spoken = quick.say(story(3), voice=voice).segments
    assert [(s.text, s.frames) for s in spoken] == [(s.text, s.frames) for s in plan]


def test_without_postprocessing_the_samples_are_the_decoders(quick, engine):
    speech = quick.say("Hello there.", postprocess_output=False)
    (future,) = engine.futures
    np.testing.assert_array_equal(speech.audio, future.result().audio)


def test_a_break_is_exact_zeros(quick):
    speech = quick.say('Hold the rope. <break time="1500ms"/> Now let go.', language="en")
    assert zero_runs(speech.audio) == [2400, 36_000, 2400]
    assert speech.segments[1].start - speech.segments[0].end == pytest.approx(1.5)


def test_a_duration_gives_the_model_its_frames(tts):
    speech = tts.say("The bridge opens at noon.", duration=4.6, num_step=1)
    assert (speech.segments[0].frames, len(speech.audio)) == (115, 110_400)


@pytest.mark.parametrize("postprocess", [True, False])
@pytest.mark.parametrize("duration", [3.0, 4.6123, 47.0001])
def test_a_duration_is_exact_with_its_pauses(quick, story, duration, postprocess):
    text = f'<break time="0.25s"/>{story(2)}<break time="0.5s"/>'
    options = {"duration": duration, "postprocess_output": postprocess}
    for speech in (quick.say(text, **options), quick.stream(text, **options).collect()):
        assert len(speech.audio) == round(duration * 24_000)
        assert zero_runs(speech.audio) == [6000, 14_400, 12_000]


def test_with_no_voice_the_first_long_segment_is_the_voice_of_all_others(quick, engine, story):
    speech = quick.say(f"Sure.\n\n{story(2)}", instruct="female")
    sample, *others = engine.jobs
    assert sample.voice_codes is None
    assert len(others) == 2
    for job in others:
        np.testing.assert_array_equal(job.voice_codes, speech.segments[1].codes)


@pytest.mark.parametrize("text", ["Yes.\n\nNo.", "Ναι.\n\nΌχι."])
def test_short_segments_share_a_voice_that_is_none_of_them(quick, engine, text):
    assert len(quick.say(text).segments) == 2
    assert engine.jobs[0].frames >= 75
    assert [job.voice_codes.shape[1] for job in engine.jobs[1:]] == [engine.jobs[0].frames] * 2


@pytest.mark.parametrize("cloned", [True, False])
def test_every_job_fits_a_small_engine(quick, engine, voice, story, cloned):
    engine.max_rows = engine.batch_rows = 512
    text = story(30).replace("\n\n", " ")
    speech = asyncio.run(quick.say_async(text, voice=voice if cloned else None, normalize_text=False))
    assert " ".join(segment.text for segment in speech.segments) == text
    assert max(job.rows for job in engine.jobs) <= 512
    assert quick.design("female").frames >= 75


def test_one_gain_serves_every_segment(quick, engine, story, voice):
    def gains(speech):
        raw = [future.result().audio[0] for future in engine.futures[-4:]]
        return [
            speech.audio[round(s.start * 24_000) + 9000] / level
            for s, level in zip(speech.segments, raw, strict=True)
        ]

    assert gains(quick.say(story(4), seed=1)) == pytest.approx(
        [0.5 / engine.futures[0].result().audio[0]] * 4
    )
    assert gains(quick.say(story(4), voice=Voice(voice.codes, voice.transcript, 0.3))) == pytest.approx(
        [0.3] * 4
    )


def test_a_segments_seed_follows_its_words_but_a_repeat_differs(quick, engine, voice):
    quick.say("One day.\n\nTwo days.\n\nTwo days.", voice=voice, seed=5)
    quick.say("A new start.\n\nAnd more.\n\nTwo days.\n\nTwo days.", voice=voice, seed=5)
    seeds = [job.seed for job in engine.jobs]
    assert seeds[1:3] == seeds[5:]
    assert len(set(seeds)) == 5


def test_a_designed_voice_can_be_made_again_and_reused(tts):
    voice = tts.design("female, low pitch", seed=4, num_step=1)
    assert voice == tts.design("female, low pitch", seed=4, num_step=1)
    assert (voice.instruct, voice.codec_id) == ("female, low pitch", tts.checkpoint.codec_id)
    assert 75 <= voice.frames <= 250
    assert tts.say("Hello.", voice=voice, num_step=1).duration > 0.5


def test_a_voice_is_designed_in_its_language(quick):
    assert quick.design("female", language="de-AT").transcript.startswith("Der Morgen")
    assert quick.design("女，四川话").transcript.startswith("早晨")
    for arguments in ({"language": "sw"}, {"text": "Hi."}):
        with pytest.raises(InvalidRequest, match=r"^text"):
            quick.design("female", **arguments)


@pytest.mark.parametrize(
    ("arguments", "field"),
    [
        ({"text": ""}, "text"),
        ({"text": "... 🙂"}, "text"),
        ({"text": b"Hi"}, "text"),
        ({"text": "Hi", "voice": "amy"}, "voice"),
        ({"text": "Hi", "voice": Voice(np.ones((8, 3000), int), "Long.")}, "voice"),
        ({"text": "Hi", "language": "Klingon"}, "language"),
        ({"text": "Hi", "instruct": "femail"}, "instruct"),
        ({"text": "Hi", "sped": 2}, "sped"),
    ],
)
def test_a_bad_request_names_its_field_and_runs_nothing(quick, engine, arguments, field):
    for method in (quick.say, quick.stream, quick.plan):
        with pytest.raises(InvalidRequest) as error:
            method(**arguments)
        assert error.value.field == field
    assert not engine.jobs


def test_a_closed_synthesizer_says_so(small_checkpoint, story):
    with Synthesizer(small_checkpoint, device="cpu", precision="fp32") as tts:
        unfinished = tts.stream(story(3), num_step=256)
    for act in (unfinished.collect, lambda: tts.say("Hello.")):
        with pytest.raises(OmniVoiceError, match="closed"):
            act()
