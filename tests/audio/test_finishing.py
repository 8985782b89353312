import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omnivoice_rt.runtime.audio.finishing import Edges, Finisher, gain_for
from omnivoice_rt.runtime.audio.silence import shorten_silences
from omnivoice_rt.runtime.options import Options

RATE = 24_000
ALONE = Edges(opens=True, closes=True)


def levels(*stretches):
    """A steady level for each (seconds, level), so that any step in the result is a click."""
    return np.concatenate([np.full(round(seconds * RATE), level, np.float32) for seconds, level in stretches])


def finished(audio, gain=1.0, live=False, **options):
    return Finisher(Options(**options), RATE, live=live).finish(audio, gain, ALONE)


def test_silence_is_trimmed_and_soft_sounds_are_kept_whole():
    soft = 0.005  # 40 dB under the vowel
    audio, start, end = finished(levels((0.7, 1e-4), (0.3, soft), (1, 0.5), (0.3, soft), (0.9, 1e-4)))
    assert (start, end, len(audio)) == (0.1, 1.9, 2 * RATE)
    assert np.count_nonzero(audio == np.float32(soft)) == 0.6 * RATE


def test_speech_at_the_very_edge_gets_only_a_short_fade():
    audio, _, _ = finished(levels((1, 0.5)), pad_duration=0)
    assert np.count_nonzero(audio == 0.5) >= 0.99 * RATE
    assert np.abs(np.diff(audio, prepend=0, append=0)).max() < 0.01


def test_a_long_silence_inside_is_shortened_to_a_second():
    audio, _, _ = finished(levels((1, 0.5), (3, 0), (1, 0.5), (0.8, 0), (1, 0.5)), pad_duration=0)
    assert len(audio) == 4.8 * RATE


def test_a_listener_gets_no_leading_pad():
    audio, start, _ = finished(levels((0.5, 1e-4), (1, 0.5)), live=True)
    assert start == 0
    assert np.argmax(audio > 0.4) <= 0.04 * RATE


def test_joins_have_no_click_and_times_add_up():
    finisher = Finisher(Options(), RATE, live=False)
    places = [Edges(True, False), Edges(False, False), Edges(False, True, pause_before=0.25)]
    chunks = [
        finisher.finish(levels((1, level)), 1.0, place)
        for level, place in zip((0.5, -0.5, 0.5), places, strict=True)
    ]
    assert [(start, end) for _, start, end in chunks] == [(0.1, 1.1), (1.2, 2.2), (2.45, 3.45)]
    assert np.abs(np.diff(np.concatenate([audio for audio, _, _ in chunks]))).max() < 0.01


def test_loud_audio_never_clips_and_quieter_samples_keep_their_gain():
    ramp = np.linspace(-3, 3, RATE, dtype=np.float32)
    audio, _, _ = finished(ramp, gain=0.5, pad_duration=0, fade_duration=0)
    assert np.abs(audio).max() < 0.98
    np.testing.assert_array_equal(audio[abs(ramp) < 1.6], ramp[abs(ramp) < 1.6] / 2)


def test_near_silence_is_not_blown_up_into_noise():
    assert gain_for(levels((1, 0.25))) == 2
    assert gain_for(levels((1, 1e-6))) == gain_for(levels((1, 0))) == pytest.approx(10)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.tuples(st.integers(1, 9000), st.booleans()), min_size=1, max_size=8))
def test_shortening_silences_loses_no_sound(stretches):
    audio = np.concatenate([np.full(samples, 0.5 * loud, np.float32) for samples, loud in stretches])
    shorter, _, _ = shorten_silences(audio, RATE, before=0.05, between=0.1, after=0.05)
    assert np.count_nonzero(shorter) == np.count_nonzero(audio)
    assert 0 < len(shorter) <= len(audio)
