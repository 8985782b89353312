import numpy as np
import pytest

from omnivoice_rt import InvalidRequest, Voice
from omnivoice_rt.runtime.audio.loudness import PEAK, Leveller, measure_loudness
from tests.fake_engine import FakeEngine, tone

pytest.importorskip("av")
RATE = 24_000


def sine(dbfs, seconds, hertz=997, rate=RATE):
    return (10 ** (dbfs / 20) * np.sin(2 * np.pi * hertz * np.arange(seconds * rate) / rate)).astype(
        np.float32
    )


def decibels(audio):
    return 20 * np.log10(np.abs(audio).max())


@pytest.mark.parametrize("rate", [8000, 24_000, 48_000])
def test_a_full_scale_tone_reads_as_the_standard_says(rate):
    assert measure_loudness(sine(0, 2, rate=rate), rate) == pytest.approx(-3.01, abs=0.03)


def test_low_notes_count_less_and_high_ones_more():
    low, high = (measure_loudness(sine(-20, 2, hertz), RATE) + 23.01 for hertz in (38, 8000))
    assert (low, high) == (pytest.approx(-6.7, abs=0.2), pytest.approx(3.35, abs=0.1))


def test_silence_and_soft_stretches_are_gated_out():
    audio = np.concatenate([sine(-72, 5), sine(-36, 5), sine(-20, 30), sine(-36, 5), sine(-72, 5)])
    assert measure_loudness(audio, RATE) == pytest.approx(-23.01, abs=0.1)
    assert measure_loudness(np.zeros(RATE, np.float32), RATE) == -np.inf


@pytest.mark.parametrize(("dbfs", "seconds"), [(-50, 2), (-3, 2), (-20, 0.1)])
def test_any_level_and_length_comes_out_at_the_target(dbfs, seconds):
    assert decibels(Leveller(-23, RATE).level(sine(dbfs, seconds))) == pytest.approx(-20, abs=0.1)


def test_the_gain_glides_and_keeps_a_soft_segment_softer():
    leveller = Leveller(-23, RATE)
    first, louder, softer = (leveller.level(sine(dbfs, 8, 1000)) for dbfs in (-30, -24, -30))
    assert decibels(louder[:240]) - decibels(first[-240:]) == pytest.approx(6, abs=0.05)
    assert decibels(softer[:240]) - decibels(louder[-240:]) == pytest.approx(-6, abs=0.05)
    assert np.abs(np.diff(20 * np.log10(louder.reshape(80, -1).std(axis=1)))).max() < 0.11
    assert measure_loudness(np.concatenate([first, louder, softer]), RATE) == pytest.approx(-23, abs=1)


def test_peaks_are_held_down_with_no_delay_and_no_flat_tops():
    speech = sine(-30, 2, 200)
    speech[RATE : RATE + 480] *= 30
    levelled = Leveller(-14, RATE).level(speech)
    assert len(levelled) == len(speech) and 0.8 < np.abs(levelled).max() <= PEAK + 1e-6
    assert np.corrcoef(levelled[RATE : RATE + 480], speech[RATE : RATE + 480])[0, 1] > 0.999


def test_silence_is_not_raised():
    leveller = Leveller(-16, RATE)
    assert not len(leveller.level(np.zeros(0, np.float32)))
    assert decibels(leveller.level(sine(-90, 1))) == pytest.approx(-90, abs=0.1)


@pytest.mark.parametrize("gain", [0.05, 1.0])
def test_the_option_sets_one_level_for_any_voice_whole_or_streamed(tts, monkeypatch, gain):
    monkeypatch.setattr(tts, "engine", engine := FakeEngine())
    engine.sound = tone
    voice = Voice([[0] * 60] * 8, "The ferry leaves the north pier at dawn.", gain)
    text = "Sure. The ferry left the north pier before dawn.\n\nIt crossed the grey water and came back."
    whole = tts.say(text, voice=voice, loudness=-20)
    streamed = tts.stream(iter(text), voice=voice, loudness=-20).collect()
    for speech in (whole, streamed):
        assert measure_loudness(speech.audio, RATE) == pytest.approx(-20, abs=0.5)
    with pytest.raises(InvalidRequest, match=r"^loudness: .*postprocess_output"):
        tts.say(text, loudness=-20, postprocess_output=False)
