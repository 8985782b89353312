"""What programs written for other servers send and expect."""

import io
import struct
import wave

import pytest


@pytest.fixture
def server(start, quick):
    return start(tts=quick)


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("sample_rate", [24_000, 16_000])
def test_a_wav_s_samples_start_at_byte_44(server, story, stream, sample_rate):
    fields = {"input": story, "stream": stream, "sample_rate": sample_rate, "seed": 1}
    wav, pcm = server.speak(response_format="wav", **fields).content, server.speak(**fields).content
    assert wav[44:] == pcm and struct.unpack_from("<I", wav, 24) == (sample_rate,)
    assert struct.unpack_from("<4sI", wav, 36) == (b"data", 2**32 - 1 if stream else len(pcm))


@pytest.mark.parametrize("text", ["Hello there.", "👍"])
def test_a_streamed_wav_of_one_segment_knows_its_length(server, text):
    wav = server.speak(input=text, response_format="wav", sample_rate=22_050).content
    with wave.open(io.BytesIO(wav)) as file:
        assert 0 < 2 * file.getnframes() == len(wav) - 44


@pytest.mark.parametrize("text", ["👍", "…", "---"])
def test_a_sentence_with_no_word_is_a_brief_silence(server, decode, text):
    assert server.speak(input=text).content == server.speak(input=text, stream=False).content == bytes(9_600)
    assert "speech.audio.delta" in server.speak(input=text, stream_format="sse").text
    _, rate, samples = decode(server.speak(input=text, response_format="mp3").content)
    assert 0.2 <= len(samples) / rate < 0.3 and not samples.any() and not server.engine.jobs


@pytest.mark.parametrize(("format", "media_type"), [("mulaw", "audio/PCMU"), ("alaw", "audio/PCMA")])
def test_g711_is_8_khz_unless_its_label_says_otherwise(server, format, media_type):
    narrow, wide = (server.speak(response_format=format, sample_rate=rate) for rate in (None, 24_000))
    assert (narrow.headers["content-type"], narrow.headers["x-sample-rate"]) == (media_type, "8000")
    assert wide.headers["content-type"] == f"{media_type}; rate=24000"
    assert len(wide.content) == pytest.approx(3 * len(narrow.content), abs=3)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({"lang_code": "e"}, {"language": "es"}),
        ({"lang_code": "de", "language": "de"}, {"language": "de"}),
        ({"language_id": "fr"}, {"language": "fr"}),
        ({"download_format": "mp3", "return_download_link": True, "volume_multiplier": 1.0}, {}),
        ({"normalization_options": {"normalize": True, "unit_normalization": False}, "lang_code": ""}, {}),
        ({"normalization_options": {"normalize": False}}, {"normalize_text": False}),
    ],
)
def test_other_servers_fields_are_mapped_or_ignored(server, theirs, ours):
    assert server.speak(**theirs).status_code == server.speak(**ours).status_code == 200
    first, second = server.engine.jobs
    assert first.options == second.options


@pytest.mark.parametrize(
    "fields",
    [
        {"volume_multiplier": 2},
        {"lang_code": "e", "language": "de"},
        {"normalization_options": {"url_normalization": False}},
        {"normalization_options": 3},
        {"exaggeration": 0.7},
    ],
)
def test_those_that_would_change_the_speech_are_refused(server, fields):
    refused = server.speak(**fields)
    assert (refused.status_code, refused.json()["error"]["param"]) == (400, next(iter(fields)))


def test_the_requests_of_open_webui(server, decode):
    (model,) = server.http.get("/v1/audio/models").json()["models"]
    voices = {voice["id"]: voice["name"] for voice in server.http.get("/v1/audio/voices").json()["voices"]}
    assert {"me", "alloy"} <= voices.keys()
    reply = server.http.post("/v1/audio/speech", json={"input": "Hi.", "voice": "me", "model": model["id"]})
    assert decode(reply.content)[0] == "mp3"


@pytest.mark.parametrize("format", ["mp3", "opus"])
def test_the_requests_of_home_assistant_s_openai_tts(start, quick, decode, format):
    body = {"model": "tts-1", "input": "The door is open.", "voice": "nova", "response_format": format}
    reply = start(tts=quick, keys=["secret"]).http.post(
        "/v1/audio/speech",
        json=body | {"speed": 1.0, "instructions": "Speak calmly.", "language": "en"},
        headers={"authorization": "Bearer secret"},
    )
    assert decode(reply.content)[0] == format
