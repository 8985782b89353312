"""Cartesia's own package, pointed at our server."""

import asyncio
import io
from pathlib import Path

import av
import numpy as np
import pytest

from omnivoice_rt.runtime.audio.encoding import encode_audio

cartesia = pytest.importorskip("cartesia")

ENCODINGS = {"pcm_s16le": "pcm", "pcm_f32le": "f32", "pcm_mulaw": "mulaw", "pcm_alaw": "alaw"}
VOICE = {"mode": "id", "id": "me"}
RAW = {"container": "raw", "encoding": "pcm_s16le", "sample_rate": 24_000}
OURS = {"num_step": 2, "seed": 7}


@pytest.fixture
def server(start, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    return start(keys=["secret"])


def addresses(server):
    return {"base_url": server.url, "websocket_base_url": server.url.replace("http", "ws"), "max_retries": 0}


@pytest.fixture
def client(server):
    with cartesia.Cartesia(api_key="secret", **addresses(server)) as client:
        yield client


def audio_of(events):
    return b"".join(event.audio for event in events if event.type == "chunk")


@pytest.mark.parametrize(
    ("encoding", "rate"), list(zip(ENCODINGS, (24_000, 44_100, 8_000, 8_000), strict=True))
)
def test_continuations_give_the_audio_and_words_of_the_python_api(client, tts, voice, story, encoding, rate):
    output = {"container": "raw", "encoding": encoding, "sample_rate": rate}
    with client.tts.websocket_connect() as socket:
        context = socket.context(
            voice=VOICE, output_format=output, add_timestamps=True, max_buffer_delay_ms=5000
        )
        for at in range(0, len(story), 7):
            context.push(story[at : at + 7], **OURS)
        context.no_more_inputs()
        events = list(context.receive())
    expected = tts.stream([story], voice=voice, **OURS).collect()
    assert audio_of(events) == expected.encode(ENCODINGS[encoding], rate)
    times = [event.word_timestamps for event in events if event.type == "timestamps"]
    assert [word for one in times for word in zip(one.words, one.start, one.end, strict=True)] == [
        (word.text, word.start, word.end) for segment in expected.segments for word in segment.words
    ]
    assert events[-1].type == "done"
    for event in events:
        type(event).model_validate(event.to_dict(), strict=True)


def test_each_flush_is_answered_after_its_audio(client):
    with client.tts.websocket_connect() as socket:
        context = socket.context(voice=VOICE, output_format=RAW)
        for text in "Stay a while", "and listen":
            context.push(text, **OURS)
            context.push("", flush=True)
        context.no_more_inputs()
        kinds = [(event.type, getattr(event, "flush_id", None)) for event in context.receive()]
    assert list(dict.fromkeys(kinds)) == [
        ("chunk", 1),
        ("flush_done", 1),
        ("chunk", 2),
        ("flush_done", 2),
        ("done", None),
    ]


def test_a_cancel_frees_the_work_and_nothing_follows_it(client, server, story):
    server.engine.hold()
    with client.tts.websocket_connect() as socket:
        first, second = (socket.context(voice=VOICE, output_format=RAW) for _ in range(2))
        first.push(story, **OURS)
        server.until(lambda: server.engine.held)
        first.cancel()
        server.until(lambda: server.calls("CANCELLED", "WS /tts/websocket"))
        assert all(future.cancelled() for future in server.engine.futures)
        server.engine.resume()
        second.push("Go on.", continue_=False, **OURS)
        events = list(second.receive())
    assert audio_of(events) and len({event.context_id for event in events}) == 1


def test_the_async_client_has_many_contexts_on_one_socket(server, tts, voice):
    async def say(socket, text):
        context = socket.context(voice=VOICE, output_format=RAW)
        await context.push(text, continue_=False, **OURS)
        return audio_of([event async for event in context.receive()])

    async def say_all():
        async with (
            cartesia.AsyncCartesia(api_key="secret", **addresses(server)) as client,
            client.tts.websocket_connect() as socket,
        ):
            return await asyncio.gather(*(say(socket, text) for text in texts))

    texts = ["Yes.", "Not at all.", "Perhaps, on a fine day."]
    for text, audio in zip(texts, asyncio.run(say_all()), strict=True):
        expected = tts.stream([text], voice=voice, **OURS).collect().audio
        np.testing.assert_allclose(np.frombuffer(audio, "<i2") / 32768, expected, atol=1e-4)


def generate(client, transcript="Hello there.", **fields):
    fields = {"model_id": "sonic-3", "voice": VOICE, "output_format": RAW, "extra_body": OURS} | fields
    return client.tts.generate(transcript=transcript, **fields).read()


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_bytes_come_bare_or_in_a_wav(client, tts, voice, encoding):
    speech = tts.stream("Hello there.", voice=voice, speed=1.2, language="de", **OURS).collect()
    fields = {"generation_config": {"speed": 1.2, "emotion": "calm"}, "locale": "de-AT"}
    output = {"container": "raw", "encoding": encoding, "sample_rate": 16_000}
    bare = generate(client, output_format=output, **fields)
    assert bare == encode_audio(speech.audio, 24_000, ENCODINGS[encoding], 16_000)
    with av.open(io.BytesIO(generate(client, output_format=output | {"container": "wav"}, **fields))) as wav:
        (stream,) = wav.streams
        assert (stream.codec_context.name, stream.codec_context.sample_rate) == (encoding, 16_000)
        assert b"".join(bytes(packet) for packet in wav.demux()) == bare


def test_bytes_as_mp3_and_of_no_word(client, decode):
    mp3 = {"container": "mp3", "sample_rate": 44_100, "bit_rate": 128_000}
    assert decode(generate(client, output_format=mp3))[:2] == ("mp3", 44_100)
    assert generate(client, "👍") == bytes(9_600)


def test_bytes_are_refused_with_the_client_s_own_errors(client):
    with pytest.raises(cartesia.BadRequestError, match="transcript: has nothing to say"):
        generate(client, " ")
    with pytest.raises(cartesia.AuthenticationError):
        generate(client.with_options(api_key="wrong"))


def test_the_example_in_the_docs_runs(start, quick, monkeypatch, capsys):
    monkeypatch.setenv("no_proxy", "*")
    page = (Path(__file__).parents[2] / "docs/websocket.md").read_text("utf-8")
    code = page.partition("```python")[2].partition("```")[0]
    assert code.count("127.0.0.1:8000") == 2
    exec(code.replace("127.0.0.1:8000", f"127.0.0.1:{start(tts=quick).port}"), {})
    assert "'ready.'" in (printed := capsys.readouterr().out) and "bytes" in printed
