import queue

import grpc
import numpy as np
import pytest
import riva.client
from hypothesis import given, settings
from hypothesis import strategies as st
from riva.client import AudioEncoding
from riva.client.proto.riva_tts_pb2 import RivaSynthesisConfigRequest, SynthesizeSpeechRequest

from omnivoice_rt.runtime.audio.recording import read_recording
from omnivoice_rt.server.rpc import riva_fields

SAID = "These are my words."


def connect(server, key=None):
    metadata = [["function-id", "unused"], *([["authorization", f"Bearer {key}"]] if key else [])]
    return riva.client.SpeechSynthesisService(riva.client.Auth(uri=server.address, metadata_args=metadata))


@pytest.fixture
def service(server):
    return connect(server)


def test_synthesize_with_the_clients_defaults(service, client):
    response = service.synthesize("Gate 12.", "ann", custom_configuration={"seed": 3, "denoise": False})
    assert response.audio == client.say("Gate 12.", voice="ann", language="en", sample_rate=22_050).audio
    assert response.meta.processed_text == "Gate twelve."


def test_words_are_timed_in_milliseconds_if_asked_for(service, client):
    text, asked = "The gate is open.\n\nPlease board.", {"enable_word_time_offsets": True}
    words = [word for one in client.say(text, voice="ann", language="en").segments for word in one.words]
    timed = service.synthesize(text, "ann", **asked).meta.words
    assert [(one.word, one.start_time, one.end_time) for one in timed] == [
        (word.text, round(word.start * 1000), round(word.end * 1000)) for word in words
    ]
    streamed = [one for reply in service.synthesize_online(text, "ann", **asked) for one in reply.meta.words]
    assert [one.word for one in streamed] == [one.word for one in timed] == text.split()
    assert not service.synthesize(text, "ann").meta.words


@pytest.mark.parametrize("text", ["👍", "…"])
def test_a_sentence_with_no_word_is_a_brief_silence(service, text):
    settings = {"voice_name": "ann", "sample_rate_hz": 24_000}
    assert service.synthesize(text, **settings).audio == bytes(9_600)
    assert b"".join(reply.audio for reply in service.synthesize_online([text], **settings)) == bytes(9_600)


@pytest.mark.parametrize("encoding", [AudioEncoding.OGGOPUS, AudioEncoding.FLAC])
def test_containers_decode(service, encoding):
    replies = service.synthesize_online(["Good day.", "Come in."], "ann", encoding=encoding)
    audio, rate = read_recording(b"".join(reply.audio for reply in replies))
    assert len(audio) > rate


def test_a_sentence_is_answered_while_the_stream_stays_open(service, monkeypatch):
    monkeypatch.setattr("omnivoice_rt.runtime.rendering.intake.Intake.seconds_to_flush", lambda _: None)
    requests = queue.SimpleQueue()
    call = service.stub.SynthesizeOnline(iter(requests.get, None), timeout=30)
    for text in "It is", "“late.”":
        requests.put(SynthesizeSpeechRequest(text=text, voice_name="ann", id={"value": "7"}))
    first = next(call)
    requests.put(SynthesizeSpeechRequest(text="Go home"))
    requests.put(None)
    assert (first.meta.text.replace("“", '"').replace("”", '"'), first.id.value) == ('It is "late."', "7")
    assert [reply.meta.text for reply in call] == ["Go home"]


def test_every_listed_voice_can_be_asked_for(service, store, engine):
    store.add("Dr. Who: 100%, live", store.get("ann"))
    (model,) = service.stub.GetRivaSynthesisConfig(RivaSynthesisConfigRequest()).model_config
    subvoices = [entry.split(":")[0] for entry in model.parameters["subvoices"].split(",")]
    for subvoice in subvoices:
        service.synthesize(
            "Hi.", f"{model.parameters['voice_name']}.{subvoice}", model.parameters["language_code"]
        )
    assert len(subvoices) == len(engine.jobs) == 2


def test_calls_that_name_no_voice_share_one_speaker(service, engine):
    for text in "First sentence.", "And then the second.":
        list(service.synthesize_online(text))
    design, first, second = engine.jobs
    assert design.voice_codes is None
    assert np.array_equal(first.voice_codes, second.voice_codes)


def test_a_zero_shot_prompt_is_a_file_or_bare_samples(serve, engine, tts, recording, tmp_path):
    service, path = connect(serve(cloning=True)), tmp_path / "me.wav"
    path.write_bytes(recording)
    service.synthesize("Hi.", "Magpie.Aria", zero_shot_audio_prompt_file=path, zero_shot_transcript=SAID)
    bare = {"audio_prompt": recording[-72_000:], "encoding": "LINEAR_PCM", "sample_rate_hz": 24_000}
    service.stub.Synthesize(SynthesizeSpeechRequest(text="Hi.", zero_shot_data=bare | {"transcript": SAID}))
    codes = tts.clone(recording, SAID).codes
    assert [np.array_equal(job.voice_codes, codes) for job in engine.jobs] == [True, True]


def test_ssml_and_the_dictionary(service):
    text = '<speak xml:lang="en">Q&amp;A on SQL <break time="2s"/> now</speak>'
    response = service.synthesize(text, "ann", custom_dictionary={"SQL": "sequel", "a b": "c d"})
    assert response.meta.processed_text == "Q&A on sequel now"
    assert len(response.audio) > 2 * 22_050 * 2


def test_no_tag_is_spoken_or_ends_a_stream(service):
    texts = ["Good day.", '<speak><prosody rate="2">Come</prosody> in<break time="2s"/>now.</speak>']
    assert [reply.meta.text for reply in service.synthesize_online(texts, "ann") if reply.meta.text] == [
        "Good day.",
        "Come in",
        "now.",
    ]


@pytest.mark.parametrize("method", ["synthesize", "synthesize_online"])
@pytest.mark.parametrize(
    ("arguments", "field"),
    [
        ({"text": " "}, "text"),
        ({"language_code": "xx-YY"}, "language_code"),
        ({"sample_rate_hz": 100}, "sample_rate_hz"),
        ({"custom_dictionary": {"NVIDIA": "ɛn.vɪ.diː.ʌ"}}, "custom_dictionary"),
        ({"custom_configuration": {"speed": "fast"}}, "speed"),
        ({"custom_configuration": {"exaggeration_factor": "2"}}, "exaggeration_factor"),
    ],
)
def test_a_refusal_names_rivas_field(service, method, arguments, field):
    with pytest.raises(grpc.RpcError) as caught:
        list(getattr(service, method)(**{"text": "Hi.", "voice_name": "ann", **arguments}))
    assert (caught.value.code().name, caught.value.details().split(":")[0]) == ("INVALID_ARGUMENT", field)


def test_keys_cover_riva(serve):
    server = serve(keys=["k1"])
    assert connect(server, "k1").synthesize("Hi.", "ann").audio
    with pytest.raises(grpc.RpcError) as caught:
        list(connect(server, "k2").synthesize_online("Hi.", "ann"))
    assert caught.value.code() == grpc.StatusCode.UNAUTHENTICATED


def test_a_listing_with_no_key_succeeds_for_pipecats_sake_and_is_empty(serve):
    def listing(*metadata):
        return stub.GetRivaSynthesisConfig.future(RivaSynthesisConfigRequest(), metadata=metadata)

    stub = connect(serve(keys=["k1"])).stub
    assert listing().result().ByteSize() == 0
    assert listing(("authorization", "Bearer k1")).result().model_config[0].parameters["subvoices"] == "ann:0"
    assert listing(("authorization", "Bearer k2")).code() == grpc.StatusCode.UNAUTHENTICATED


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("a.%2C,:é ", min_size=1), min_size=1))
def test_any_name_survives_a_listing(names):
    listed = [entry.split(":")[0] for entry in riva_fields.subvoices(names).split(",")]
    assert [riva_fields.stored_name(f"{riva_fields.FAMILY}.{name}") for name in listed] == names


@settings(derandomize=True, deadline=None)
@given(st.dictionaries(*[st.lists(st.text("aé[]1", min_size=1), min_size=1).map(" ".join)] * 2))
def test_any_dictionary_survives_rivas_encoding(entries):
    riva.client.tts.add_custom_dictionary_to_config(request := SynthesizeSpeechRequest(), entries)
    assert riva_fields.pronunciations(request.custom_dictionary, "en") == entries
