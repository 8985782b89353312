import asyncio
import queue

import grpc
import pytest

from omnivoice_rt import InvalidRequest
from omnivoice_rt.runtime.audio.recording import read_recording
from omnivoice_rt.server.client import FLUSHED, INTERRUPTED, AsyncClient, Reply
from omnivoice_rt.server.proto import omnivoice_pb2 as pb
from omnivoice_rt.server.proto.omnivoice_pb2_grpc import TextToSpeechStub


def heard(events):
    return [word for e in events for word in ([s.text for s in e.segments] if isinstance(e, Reply) else [e])]


def test_each_flush_is_acknowledged_after_its_own_audio(client, engine, until):
    engine.hold()
    with client.converse(voice="ann") as talk:
        talk.flush()
        for text in ("One mo", "ment"), ("Thank you",):
            for piece in text:
                talk.feed(piece)
            talk.flush()
        talk.feed("Bye")
        talk.end()
        until(lambda: len(engine.held) == 2)
        engine.resume()
        assert heard(talk) == [FLUSHED, "One moment", FLUSHED, "Thank you", FLUSHED, "Bye"]


def test_an_interrupt_frees_the_rows_and_the_talk_goes_on(client, engine, story, until):
    engine.hold()
    with client.converse(voice="ann") as talk:
        talk.feed(story(5))
        talk.flush()
        until(lambda: engine.held)
        talk.interrupt()
        assert next(talk) == INTERRUPTED
        assert not engine.held
        engine.resume()
        talk.feed("Sorry.")
        talk.end()
        assert heard(talk) == ["Sorry."]


@pytest.mark.parametrize("encoding", ["ENCODING_PCM_S16", "ENCODING_OGG_OPUS"])
def test_no_earlier_audio_follows_the_acknowledgement_even_in_the_encoder(
    server, channel, client, story, encoding
):
    requests = queue.SimpleQueue()
    call = TextToSpeechStub(channel(server, narrow=True)).Converse(iter(requests.get, None))
    requests.put(pb.ConverseRequest(config={"voice": "ann", "encoding": encoding, "sample_rate": 16_000}))
    requests.put(pb.ConverseRequest(text=story(200)))
    events = [next(call)]
    for command in {"interrupt": {}}, {"text": "Sorry."}:
        requests.put(pb.ConverseRequest(**command))
    requests.put(None)
    events += call
    at = [event.WhichOneof("event") for event in events].index("interrupted")
    after = b"".join(event.speech.audio for event in events[at:])
    format = "opus" if "OPUS" in encoding else "pcm"
    alone = b"".join(r.audio for r in client.stream("Sorry.", voice="ann", format=format, sample_rate=16_000))
    assert at < 100
    assert after == alone
    assert format == "pcm" or read_recording(after)[0].any()


def test_the_client_drops_audio_that_was_already_on_its_way(client, story):
    with client.converse(voice="ann") as talk:
        talk.feed(story(10))
        assert next(talk).audio
        talk.interrupt()
        talk.end()
        assert list(talk) == [INTERRUPTED]


@pytest.mark.parametrize(
    ("commands", "field"),
    [
        ([{"text": "Hi."}], "config"),
        ([{"config": {}}] * 2, "command"),
        ([{"config": {}}, {"text": "a" * 51}], "text"),
    ],
)
def test_a_wrong_command_is_refused(serve, channel, commands, field):
    stub = TextToSpeechStub(channel(serve(max_text=50)))
    with pytest.raises(grpc.RpcError) as caught:
        list(stub.Converse(pb.ConverseRequest(**command) for command in commands))
    assert (caught.value.code().name, caught.value.details().split(":")[0]) == ("INVALID_ARGUMENT", field)


def test_a_failing_source_of_text_fails_the_reader(server, client, until):
    def broken():
        yield "Hello"
        raise KeyError("the language model")

    with pytest.raises(KeyError):
        list(client.stream(broken()))
    until(lambda: not server.service.calls)


def test_an_async_writer_learns_why_it_was_refused(server):
    async def talk():
        async with AsyncClient(server.address) as client:
            for _ in range(30):
                async with client.converse(voice="nobody") as conversation:
                    for _ in range(200):
                        conversation.feed("word ")
                    with pytest.raises(InvalidRequest, match="no voice called"):
                        await anext(conversation)

    asyncio.run(talk())


def test_a_read_that_times_out_loses_nothing_and_a_closed_conversation_takes_no_text(server):
    async def talk():
        async with AsyncClient(server.address) as client, client.converse(voice="ann") as conversation:
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(anext(conversation), 0.01)
            conversation.feed("Hello")
            conversation.flush()
            assert heard([await anext(conversation), await anext(conversation)]) == ["Hello", FLUSHED]
        with pytest.raises(InvalidRequest, match="closed"):
            conversation.feed("More.")

    asyncio.run(talk())


def test_a_bad_tag_does_not_end_a_conversation(client):
    said = heard(client.stream(['Wait here. <break time="1 second"/>', " Now go."], voice="ann"))
    assert " ".join(said) == "Wait here. Now go."


def test_a_dict_is_no_source_of_text(client):
    with pytest.raises(InvalidRequest, match="not dict"):
        list(client.stream({"text": "Hi."}))
