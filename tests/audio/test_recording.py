import io
import struct
import tracemalloc

import numpy as np
import pytest

from omnivoice_rt import InvalidRequest
from omnivoice_rt.runtime.audio import recording
from omnivoice_rt.runtime.audio.recording import read_recording

av = pytest.importorskip("av")


def stereo(rate, seconds=1):
    wave = np.sin(2 * np.pi * 300 * np.arange(rate * seconds) / rate)
    return np.stack([0.6 * wave, 0.2 * wave]).astype(np.float32)


def recorded(container, codec, rate, seconds=1):
    file = io.BytesIO()
    with av.open(file, "w", format=container) as output:
        stream = output.add_stream(codec, rate=rate, layout="stereo")
        stream.codec_context.bit_rate = 256_000  # Below this, the MP3 encoder turns the level down.
        if codec == "libmp3lame":  # At so high a constant rate, LAME 4 overflows FFmpeg's buffer.
            stream.codec_context.options = {"abr": "1"}
        frame = av.AudioFrame.from_ndarray(stereo(rate, seconds), format="fltp", layout="stereo")
        frame.sample_rate, frame.pts = rate, 0
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


@pytest.mark.parametrize(
    ("container", "codec", "rate"),
    [
        *[("wav", f"pcm_{depth}", 44_100) for depth in ("u8", "s16le", "s24le", "s32le", "f32le", "f64le")],
        ("wav", "pcm_mulaw", 8000),
        ("aiff", "pcm_s16be", 22_050),
        ("flac", "flac", 96_000),
        ("mp3", "libmp3lame", 44_100),
        ("ogg", "libopus", 48_000),
        ("webm", "libopus", 48_000),
        ("ipod", "aac", 44_100),
        ("ipod", "alac", 48_000),
    ],
)
def test_any_format_gives_the_mean_of_its_channels(container, codec, rate, tmp_path):
    path = tmp_path / "café: take 1"
    path.write_bytes(recorded(container, codec, rate))
    audio, found_rate = read_recording(path)
    assert (found_rate, audio.dtype) == (rate, np.float32)
    assert len(audio) == pytest.approx(rate, rel=0.03)
    assert audio.std() == pytest.approx(0.4 / np.sqrt(2), rel=0.04)


def test_arrays_may_have_their_channels_either_way_round():
    samples = stereo(16_000)
    for given in (samples, samples.T, (samples * 32768).astype(np.int16), samples.mean(axis=0).tolist()):
        np.testing.assert_allclose(read_recording((given, 16_000))[0], samples.mean(axis=0), atol=1e-4)


def test_a_playlist_does_not_open_the_file_that_it_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.wav").write_bytes(recorded("wav", "pcm_s16le", 8000))
    with pytest.raises(InvalidRequest, match="is not WAV"):
        read_recording(b"ffconcat version 1.0\nfile other.wav\n")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (b"", "is not WAV"),
        (b"Just some words." * 50, "is not WAV"),
        ("missing.wav", "cannot read missing.wav"),
        ((np.full(9000, np.nan), 8000), "not finite"),
        ((np.zeros(9000), 0), "sample rate"),
        ((np.zeros(121 * 8000), 8000), "too long"),
        (np.zeros(9000), r"\(samples, rate\)"),
    ],
)
def test_a_bad_recording_names_its_fault(source, cause):
    with pytest.raises(InvalidRequest, match=f"^audio: .*{cause}"):
        read_recording(source)


def test_a_long_file_is_refused():
    with pytest.raises(InvalidRequest, match="too long"):
        read_recording(recorded("wav", "pcm_u8", 8000, seconds=121))


def test_a_tag_that_is_not_utf8_does_no_harm():
    def chunk(name, body):
        return name + len(body).to_bytes(4, "little") + body

    samples = np.arange(2400, dtype="<i2")
    header = chunk(b"fmt ", struct.pack("<HHIIHH", 1, 1, 24_000, 48_000, 2, 16))
    tags = chunk(b"LIST", b"INFO" + chunk(b"INAM", "Zoë\0".encode("latin-1")))
    wav = chunk(b"RIFF", b"WAVE" + header + tags + chunk(b"data", samples.tobytes()))
    np.testing.assert_array_equal(read_recording(wav)[0], samples / 32768)


@pytest.mark.parametrize(
    ("container", "codec"),
    [
        *[(container, "pcm_s16le") for container in ("wav", "w64", "caf")],
        *[(container, "pcm_s16be") for container in ("aiff", "au")],
        ("flac", "flac"),
        ("mp3", "libmp3lame"),
        ("webm", "libopus"),
        ("ipod", "aac"),
    ],
)
def test_a_file_that_is_cut_short_says_so(container, codec):
    whole = recorded(container, codec, 48_000, seconds=3)
    assert len(read_recording(whole)[0]) == pytest.approx(3 * 48_000, rel=0.01)
    with pytest.raises(InvalidRequest, match="cut short"):
        read_recording(whole[: len(whole) * 7 // 8])


@pytest.mark.parametrize("length", [0, 0xFFFFFFFF, 0x7FFFFFFF, 0x7FFFF000, 0x80000000])
def test_a_streamed_wav_has_no_length_and_is_read_whole(length):
    wav = bytearray(recorded("wav", "pcm_s16le", 48_000))
    for offset in (4, wav.index(b"data") + 4):
        struct.pack_into("<I", wav, offset, length)
    assert len(read_recording(wav)[0]) == 48_000


def test_a_long_recording_at_a_high_rate_is_brought_down_as_it_is_read(monkeypatch):
    monkeypatch.setattr(recording, "MAX_SAMPLES", 100_000)
    file = recorded("flac", "flac", 384_000, seconds=4)
    tracemalloc.start()
    audio, rate = read_recording(file)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rate == 48_000 and peak < 2 * 384_000 * 4
    np.testing.assert_allclose(audio[50:-50], stereo(48_000, 4).mean(axis=0)[50:-50], atol=1e-3)
