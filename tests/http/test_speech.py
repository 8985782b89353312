import asyncio
import base64
import io
import json
import typing
import wave

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from omnivoice_rt.runtime.options import OPTIONS
from omnivoice_rt.runtime.speech import Word

openai = pytest.importorskip("openai")
audio_types = pytest.importorskip("openai.types.audio")
signal = pytest.importorskip("scipy.signal")

OURS = {"num_step": 2, "seed": 7}
CODECS = {"mp3": "mp3", "opus": "opus", "aac": "aac", "flac": "flac", "wav": "pcm_s16le"}


def in_process(tts, text, voice, **options):
    return tts.stream(text, voice=voice, **OURS, **options).collect()


def speech_band(samples, rate):
    """What every codec keeps of noise, scaled so that its correlation with itself is 1."""
    band = signal.butter(4, (300, 3000), "bandpass", fs=24_000, output="sos")
    kept = signal.sosfilt(band, signal.resample_poly(samples, 24_000, rate))
    return kept / np.linalg.norm(kept)


def test_every_format_of_openai_decodes_to_the_same_speech(server, tts, voice, story, decode):
    expected = in_process(tts, story, voice)
    formats = typing.get_type_hints(audio_types.SpeechCreateParams)["response_format"]
    assert set(typing.get_args(formats)) == {"pcm", *CODECS}

    def create(format):
        return server.openai.audio.speech.create(
            model="tts-1", voice="me", input=story, response_format=format, extra_body=OURS
        )

    assert create("pcm").content == expected.encode("pcm")
    for format, codec in CODECS.items():
        found, rate, samples = decode(create(format).content)
        assert found == codec
        assert len(samples) / rate == pytest.approx(expected.duration, abs=0.15)
        likeness = signal.correlate(speech_band(samples, rate), speech_band(expected.audio, 24_000)).max()
        assert likeness > 0.9, format


def test_the_async_client_streams_every_format_at_once(server, tts, voice, decode):
    async def fetch(client, format):
        async with client.audio.speech.with_streaming_response.create(
            model="anything at all",
            voice={"id": "me"},
            input="Hello.",
            response_format=format,
            extra_body=OURS,
        ) as response:
            return b"".join([part async for part in response.iter_bytes()])

    async def fetch_all():
        async with openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key="unused") as client:
            return await asyncio.gather(*(fetch(client, format) for format in ["pcm", *CODECS]))

    pcm, *files = asyncio.run(fetch_all())
    expected = in_process(tts, "Hello.", voice).audio
    np.testing.assert_allclose(np.frombuffer(pcm, "<i2") / 32768, expected, atol=1e-4)
    assert [decode(file)[0] for file in files] == list(CODECS.values())


def test_the_default_is_mp3_and_the_seed_is_reported(server, decode):
    first = server.speak(response_format=None)
    assert (first.headers["content-type"], decode(first.content)[0]) == ("audio/mpeg", "mp3")
    assert server.speak(response_format="mp3", seed=int(first.headers["x-seed"])).content == first.content


def test_speed_and_our_own_options_reach_the_model(server, tts, voice):
    options = {"speed": 1.5, "language": "de", "pronunciations": {"Hello": "Hallo"}, "guidance_scale": 1}
    response = server.speak(**OURS, **options, response_format="mulaw", sample_rate=8000)
    assert response.headers["x-sample-rate"] == "8000"
    assert response.content == in_process(tts, "Hello there.", voice, **options).encode("mulaw", 8000)


def test_audio_arrives_before_the_rest_is_made(server, tts, voice, story):
    server.engine.allowed = 1
    with server.http.stream("POST", "/v1/audio/speech", json=server.request(input=story, seed=7)) as response:
        parts = response.iter_bytes()
        first = next(parts)
        server.until(lambda: server.engine.held)
        server.engine.resume()
        assert first + b"".join(parts) == in_process(tts, story, voice).encode("pcm")


def test_events_are_read_by_the_client_s_own_decoder(server, tts, voice, story):
    body = server.request(input=story, stream_format="sse", seed=7)
    stream = server.openai.post(
        "/audio/speech", body=body, cast_to=object, stream=True, stream_cls=openai.Stream[object]
    )
    assert stream.response.headers["content-type"] == "text/event-stream"
    *deltas, done = stream
    expected = in_process(tts, story, voice)
    assert {delta["type"] for delta in deltas} == {"speech.audio.delta"}
    assert b"".join(base64.b64decode(delta["audio"]) for delta in deltas) == expected.encode("pcm")
    segments = [segment for delta in deltas for segment in delta["segments"]]
    words = [Word(**word) for segment in segments for word in segment.pop("words")]
    assert words == [word for one in expected.segments for word in one.words]
    assert [word.text for word in words] == story.split() and len(segments) > 1
    assert segments == [{"text": one.text, "start": one.start, "end": one.end} for one in expected.segments]
    frames = sum(segment.frames for segment in expected.segments)
    usage = {"input_tokens": len(story), "output_tokens": frames, "total_tokens": len(story) + frames}
    assert done == {"type": "speech.audio.done", "usage": usage}


def test_a_reply_that_is_not_streamed_is_a_file_that_knows_its_length(server, tts, voice, story):
    response = server.speak(input=story, stream=False, response_format="wav", seed=7)
    expected = tts.say(story, voice=voice, **OURS)
    assert int(response.headers["content-length"]) == len(response.content)
    with wave.open(io.BytesIO(response.content)) as file:
        assert file.getnframes() == len(expected.audio)
        assert file.readframes(file.getnframes()) == expected.encode("pcm")


@pytest.mark.parametrize(
    ("fields", "instruct", "applied", "unused"),
    [
        ({"instructions": "Whisper, low pitch."}, "whisper, low pitch", "whisper, low pitch", None),
        ({"instructions": "Be cheerful.\r\nBritish accent"}, "british accent", "british accent", "true"),
        ({"instructions": "Sound like a pirate, do not whisper"}, None, None, "true"),
        ({"instructions": "耳语"}, "耳语", "%E8%80%B3%E8%AF%AD", None),
        ({"instructions": "whisper", "instruct": "male"}, "male", None, "true"),
        ({"instructions": ""}, None, None, None),
    ],
)
def test_instructions_apply_what_the_model_knows(server, fields, instruct, applied, unused):
    headers = server.speak(**fields).headers
    assert (headers.get("x-instructions-applied"), headers.get("x-instructions-unused")) == (applied, unused)
    assert server.engine.jobs[0].options.instruct == instruct


def test_a_bad_request_is_a_400_in_openai_s_shape(server):
    cases = [
        ({"input": None}, "input"),
        ({"input": "  "}, "input"),
        ({"input": ["a"]}, "input"),
        ({"input": "a" * 1_000_001}, "input"),
        ({"input": " ", "stream_format": "sse"}, "input"),
        ({"voice": 7}, "voice"),
        ({"voice": {"name": "me"}}, "voice"),
        ({"voice": "nobody"}, "voice"),
        ({"speed": 4.1}, "speed"),
        ({"speed": "fast"}, "speed"),
        ({"response_format": "ogg"}, "response_format"),
        ({"response_format": "mp3", "sample_rate": 9000}, "sample_rate"),
        ({"stream_format": "json"}, "stream_format"),
        ({"stream_format": "sse", "stream": False}, "stream"),
        ({"instructions": "a" * 4097}, "instructions"),
        ({"language": "Englsh"}, "language"),
        ({"pronunciations": {"a": 1}}, "pronunciations"),
        ({"num_steps": 4}, "num_steps"),
    ]
    for fields, param in cases:
        with pytest.raises(openai.BadRequestError) as raised:
            server.openai.post("/audio/speech", body=server.request(**fields), cast_to=object)
        error = openai.types.ErrorObject.model_validate(raised.value.body, strict=True)
        assert (error.param, error.type) == (param, "invalid_request_error")
        assert error.message.startswith(f"{param}: ") and raised.value.request_id
    assert server.calls("INVALID_ARGUMENT") == len(cases)


def test_a_body_that_is_no_json_object_is_named(server):
    for body in (b"", b"{", b"[]", '{"input": "café"}'.encode("cp1252"), b"[" * 100_000, b"1" * 5000):
        response = server.http.post("/v1/audio/speech", content=body)
        assert (response.status_code, response.json()["error"]["param"]) == (400, "body")


def test_no_value_in_any_field_is_the_server_s_failure(server):
    names = ["input", "voice", "model", "instructions", "response_format", "sample_rate", "stream", "\ud800"]
    text = st.text(st.characters(codec=None), max_size=8) | st.just("\ud83d")
    plain = st.none() | st.booleans() | st.integers(-2, 3) | st.sampled_from([10**400, float("nan"), 1e999])
    values = plain | text | st.lists(plain, max_size=1) | st.dictionaries(text, plain | text, max_size=1)

    @settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
    @given(st.sampled_from([*names, *OPTIONS]), values)
    def check(name, value):
        body = json.dumps(server.request(input="Hi.", num_step=1) | {name: value})
        assert server.http.post("/v1/audio/speech", content=body).status_code in (200, 400)

    check()


def test_models_and_unknown_routes(server, small_checkpoint):
    (model,) = server.http.get("/v1/models").json()["data"]
    assert openai.types.Model.model_validate(model, strict=True).id == small_checkpoint.name
    assert server.openai.models.retrieve("k2-fsa/OmniVoice").id == "k2-fsa/OmniVoice"
    with pytest.raises(openai.NotFoundError, match="POST /v1/audio/speech"):
        server.openai.post("/speech", cast_to=object)
    wrong_verb = server.http.get("/v1/audio/speech")
    assert (wrong_verb.status_code, wrong_verb.headers["allow"]) == (405, "POST")
