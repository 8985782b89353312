import io
import struct

import numpy as np
import pytest

from omnivoice_rt import InvalidRequest
from omnivoice_rt.runtime.audio import wav
from omnivoice_rt.runtime.audio.encoding import AudioEncoder, audio_file, encode_audio
from omnivoice_rt.runtime.audio.formats import FORMATS

av = pytest.importorskip("av")

RATE = 24_000
BARE = ("pcm", "f32", "mulaw", "alaw")


def tone(seconds=1.0, rate=RATE):
    return (0.5 * np.sin(2 * np.pi * 440 * np.arange(round(seconds * rate)) / rate)).astype(np.float32)


def streamed(audio, format, rate=None, size=1777):
    encoder = AudioEncoder(format, RATE, rate)
    return (
        b"".join(encoder.encode(audio[i : i + size]) for i in range(0, len(audio), size)) + encoder.finish()
    )


def decoded(data, format, rate):
    bare = (
        {"format": FORMATS[format].container, "options": {"sample_rate": str(rate)}} if format in BARE else {}
    )
    with av.open(io.BytesIO(data), **bare) as container:
        to_float = av.AudioResampler(format="flt")
        frames = [out for frame in container.decode(audio=0) for out in to_float.resample(frame)]
    return np.concatenate([frame.to_ndarray()[0] for frame in frames]), frames[0].sample_rate


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize("rate", [8000, 24_000, 44_100])
@pytest.mark.parametrize("format", FORMATS)
def test_every_format_keeps_length_pitch_and_level(format, rate, whole):
    data = encode_audio(tone(), RATE, format, rate) if whole else streamed(tone(), format, rate)
    audio, found_rate = decoded(data, format, rate)
    assert found_rate == (48_000 if format == "opus" else rate)
    codec_delay = 2048 if format in ("mp3", "aac", "m4a") else 0
    assert found_rate <= len(audio) <= found_rate + codec_delay
    assert np.abs(np.fft.rfft(audio)).argmax() * found_rate / len(audio) == pytest.approx(440, abs=1)
    assert np.sum(audio**2) / found_rate == pytest.approx(0.125, rel=0.1)


@pytest.mark.parametrize("rate", [8000, 22_050, 37_813, 48_000])
def test_resampling_has_no_seam(rate):
    pieces = np.frombuffer(streamed(tone(), "f32", rate, size=333), np.float32)
    whole = np.frombuffer(encode_audio(tone(), RATE, "f32", rate), np.float32)
    np.testing.assert_allclose(pieces, whole, atol=1e-6)
    np.testing.assert_allclose(pieces[100:-100], tone(rate=rate)[100:-100], atol=1e-3)


def test_bare_pcm_is_the_wav_without_its_header_and_saturates():
    audio = tone() * 3
    pcm = encode_audio(audio, RATE, "pcm")
    assert encode_audio(audio, RATE, "wav")[44:] == pcm
    np.testing.assert_allclose(np.frombuffer(pcm, "<i2") / 32768, audio.clip(-1, 1), atol=4e-5)


def test_opus_holds_back_only_a_few_pages():
    audio, _ = decoded(AudioEncoder("opus", RATE).encode(tone(0.5)), "opus", RATE)
    assert len(audio) / 48_000 > 0.42


@pytest.mark.parametrize("rate", [24_000, 44_100, 48_000])
def test_a_streamed_mp3_holds_back_only_a_few_frames(rate):
    audio, _ = decoded(AudioEncoder("mp3", RATE, rate).encode(tone(2)), "mp3", rate)
    assert len(audio) / rate > 1.7


@pytest.mark.parametrize("on_disk", [True, False])
def test_a_wav_too_long_for_the_plain_header_becomes_rf64(monkeypatch, tmp_path, on_disk):
    monkeypatch.setattr(wav, "MOST_PLAIN_DATA", 1_000)
    monkeypatch.setattr(wav, "BLOCK_BYTES", 4_096)
    with audio_file(path := tmp_path / "long.wav", RATE) as encoder:
        encoder.encode(tone())
    data = path.read_bytes() if on_disk else encode_audio(tone(), RATE, "wav")
    pcm = encode_audio(tone(), RATE, "pcm")
    assert (data[:4], data[12:16], data[80:]) == (b"RF64", b"ds64", pcm)
    assert struct.unpack_from("<QQQ", data, 20) == (len(data) - 8, len(pcm), len(pcm) // 2)
    np.testing.assert_allclose(decoded(data, "wav", RATE)[0], tone(), atol=4e-5)


@pytest.mark.parametrize(
    ("format", "rate", "field"),
    [
        ("wma", None, "format"),
        ("wav", 7999, "sample_rate"),
        ("pcm", 96_000, "sample_rate"),
        ("mp3", 20_000, "sample_rate"),
    ],
)
def test_wrong_settings_are_refused_before_any_audio(format, rate, field):
    with pytest.raises(InvalidRequest) as error:
        AudioEncoder(format, RATE, rate)
    assert error.value.field == field


@pytest.mark.parametrize("name", ["out.wav", "out.m4a", "out.opus"])
def test_a_full_disk_is_reported_as_such(tmp_path, name):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match=f"too large.*{name}"):
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
            with audio_file(tmp_path / name, RATE) as encoder:
                encoder.encode(tone(3))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    path = tmp_path / "out.flac"
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), audio_file(path, RATE) as encoder:
        encoder.encode(tone())
        raise KeyboardInterrupt
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]
