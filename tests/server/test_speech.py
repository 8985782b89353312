import asyncio
import io
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest

from omnivoice_rt import InvalidRequest
from omnivoice_rt.runtime.audio.encoding import encode_audio
from omnivoice_rt.runtime.audio.recording import read_recording
from omnivoice_rt.server.client import AsyncClient


def test_a_reply_is_what_the_python_api_gives(serve, tts, store):
    client, text = serve(lambda: tts).client, "Gate 12 is open.\n\nPlease board."
    options = {"language": "en", "num_step": 3, "speed": 1.2, "preset": "fast"}
    reply = client.say(text, voice="ann", format="f32", **options)
    speech = tts.say(text, voice=store.get("ann"), seed=reply.seed, **options)
    np.testing.assert_allclose(reply.samples, speech.audio, atol=1e-5)
    assert [(s.text, s.start, s.end) for s in reply.segments] == [
        (s.text, s.start, s.end) for s in speech.segments
    ]
    assert reply.segments[0].text == "Gate twelve is open."
    assert words_of([reply]) == words_of([speech]) != []


def words_of(replies):
    words = (word for reply in replies for segment in reply.segments for word in segment.words)
    return [(word.text, word.offset, word.start, word.end) for word in words]


def test_streams_and_conversations_have_the_callers_words(client, quick, store):
    text = "The gate is open. Please board now, and mind the gap."
    expected = words_of([quick.stream(text, voice=store.get("ann")).collect()])
    assert [word for word, *_ in expected] == text.split()
    assert words_of(client.stream(text, voice="ann")) == expected
    assert words_of(client.stream([text[:6], text[6:]], voice="ann")) == expected


@pytest.mark.parametrize(("text", "seconds"), [("👍", 0.2), ("…", 0.2), ('<break time="2s"/>', 2)])
def test_text_with_no_word_is_a_silence(client, engine, text, seconds):
    for replies in [client.say(text)], client.stream(text), client.stream([text]):
        assert b"".join(reply.audio for reply in replies) == bytes(round(seconds * 48_000))
    assert len(client.say("👍", duration=1).samples) == 24_000 and not engine.jobs


def test_each_of_32_concurrent_requests_gets_the_audio_that_it_gets_alone(serve, tts):
    client = serve(lambda: tts).client

    def say(seed):
        voice = "ann" if seed % 2 else None
        return client.say(
            "Go" + " on" * (seed % 4), voice=voice, seed=seed, num_step=2 + seed % 3, format="f32"
        )

    alone, before = [say(seed) for seed in range(32)], tts.engine.stats.passes
    with ThreadPoolExecutor(32) as threads:
        together = list(threads.map(say, range(32)))
    assert tts.engine.stats.passes - before < sum(2 + seed % 3 for seed in range(32))
    for one, other in zip(alone, together, strict=True):
        np.testing.assert_allclose(one.samples, other.samples, atol=1e-5)


@pytest.mark.parametrize(
    ("format", "rate"), [("pcm", None), ("pcm", 22_050), ("f32", 48_000), ("mulaw", 8_000), ("alaw", 8_000)]
)
def test_a_stream_is_encoded_with_no_seam(client, quick, store, story, format, rate):
    replies = list(client.stream(story(3), voice="ann", seed=1, format=format, sample_rate=rate))
    whole = quick.stream(story(3), voice=store.get("ann"), seed=1).collect()
    assert b"".join(reply.audio for reply in replies) == encode_audio(whole.audio, 24_000, format, rate)
    assert [s.text for reply in replies for s in reply.segments] == [s.text for s in whole.segments]
    assert {(reply.seed, reply.sample_rate) for reply in replies} == {(1, rate or 24_000)}


def test_opus_holds_back_no_more_than_a_few_pages(client, story):
    first, *rest = client.stream(story(2), voice="ann", format="opus")
    with av.open(io.BytesIO(first.audio)) as file:
        seconds = sum(frame.samples / frame.sample_rate for frame in file.decode(audio=0))
    assert seconds > first.segments[0].end - 0.07
    audio, rate = read_recording(first.audio + b"".join(reply.audio for reply in rest))
    assert np.abs(np.fft.rfft(audio[: rate // 2])).argmax() * 2 == 440


def test_a_bulk_stream_is_the_whole_reply_in_messages_that_any_client_accepts(client):
    text, config = 'One. <break time="60s"/> Two.', {"voice": "ann", "seed": 2, "format": "f32"}
    replies = list(client.stream(text, live=False, **config))
    assert b"".join(reply.audio for reply in replies) == client.say(text, **config).audio
    assert max(len(reply.audio) for reply in replies) == 1 << 20
    assert [s.text for reply in replies for s in reply.segments] == ["One.", "Two."]


def test_a_long_text_is_spoken_in_full(client, story):
    assert len(client.say(story(40), voice="ann").segments) == 40


@pytest.mark.parametrize(
    ("text", "config", "field"),
    [
        ("", {}, "text"),
        ("a" * 1_000_001, {}, "text"),
        ("Hello there. " * 3_000, {}, "text"),
        ('Hi <break time="120s"/> ' * 16, {}, "text"),
        ("Hi.", {"language": "Elvish"}, "language"),
        ("Hi.", {"instruct": "furious"}, "instruct"),
        ("Hi.", {"sample_rate": 96_000}, "sample_rate"),
        ("Hi.", {"voice": "../../etc/passwd"}, "voice"),
        ("Hi.", {"pronunciations": dict.fromkeys(map(str, range(5_001)), "a")}, "pronunciations"),
        ("Hi.", {"sped": 2}, "sped"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_names_its_field_and_leaves_nothing_behind(server, client, engine, text, config, field):
    with pytest.raises(InvalidRequest) as caught:
        client.say(text, **config)
    assert caught.value.field == field
    assert not engine.held and not server.service.calls
    assert client.say("Hi.").audio


def test_the_default_voice_serves_only_those_who_ask_for_none(serve, engine):
    client = serve(default_voice="ann").client
    client.say("Hello.")
    client.say("Hello.", instruct="male")
    assert [job.voice_codes is not None for job in engine.jobs] == [True, False]
    assert client.info().default_voice == "ann"


def spoken(client, text, **config):
    """What is said, which must be the same for a whole text and for one in pieces."""
    (whole,) = client.say(text, voice="ann", **config).segments
    assert [s.text for reply in client.stream([text], voice="ann", **config) for s in reply.segments] == [
        whole.text
    ]
    return whole.text


def test_the_default_language_reads_numbers_and_leaves_the_prompt_alone(serve, engine):
    client = serve(default_language="German").client
    assert spoken(client, "12") == "zwölf"
    assert engine.jobs[0].options.language is None
    assert spoken(client, "12", language="fr") == "douze"


def test_a_requests_pronunciations_win_over_the_servers(serve):
    client = serve(pronunciations={"SQL": "sequel", "nginx": "engine x"}).client
    assert spoken(client, "SQL on nginx") == "sequel on engine x"
    for word in "SQL", "sql":
        assert spoken(client, "SQL on nginx", pronunciations={word: "squeal"}) == "squeal on engine x"


def test_info_keeps_the_models_folder_to_itself(client, small_checkpoint):
    info = client.info()
    assert (info.model, info.sample_rate, info.can_clone) == (small_checkpoint.name, 24_000, False)
    assert (info.languages["de"], info.defaults.num_step) == ("German", 32)


def test_the_async_client_gives_what_the_other_does(server, client):
    config, words = {"voice": "ann", "seed": 4}, ["Good mor", "ning to you. ", "Come in."]

    async def slowly():
        for word in words:
            yield word

    async def ask():
        async with AsyncClient(server.address) as remote:
            with pytest.raises(InvalidRequest, match="voice"):
                await remote.voice("nobody")
            at_once = [reply async for reply in remote.stream("".join(words), **config)]
            in_pieces = [reply async for reply in remote.stream(slowly(), **config)]
            return await remote.say("Hello.", **config), at_once, in_pieces

    expected = [list(client.stream(text, **config)) for text in ("".join(words), words)]
    assert asyncio.run(ask()) == (client.say("Hello.", **config), *expected)
