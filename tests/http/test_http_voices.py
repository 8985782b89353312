import copy
import errno
import typing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

openai = pytest.importorskip("openai")
audio_types = pytest.importorskip("openai.types.audio")

SAID = "One two three four five."


def designs(server):
    return [job for job in server.engine.jobs if job.options.num_step == 32]


def upload(server, recording, **fields):
    data = {"name": "new", "transcript": SAID} | fields
    return server.http.post("/v1/audio/voices", data=data, files={"audio_sample": recording})


def test_a_stock_voice_is_made_as_urgently_as_its_first_listener_needs_it(server):
    assert server.speak(voice="nova").status_code == 200
    assert [job.live for job in designs(server)] == [True]


def test_every_name_that_the_client_knows_is_a_stock_voice_of_its_own(server, tts):
    from omnivoice_rt.server.http.stock import STOCK

    names = typing.get_args(typing.get_args(audio_types.speech_create_params.Voice)[1])
    assert set(names) == set(STOCK)
    assert len({seed for _, seed in STOCK.values()}) == len(STOCK)
    for instruct, _ in STOCK.values():
        next(tts.stream("Hi.", instruct=instruct, num_step=1))


def test_a_stock_voice_is_made_once_and_kept(start):
    first = start()
    with ThreadPoolExecutor(3) as threads:
        assert all(threads.map(lambda _: first.speak(voice="alloy").is_success, range(3)))
    assert len(designs(first)) == 1
    second = start()
    assert second.speak(voice="alloy", seed=1).content == first.speak(voice="alloy", seed=1).content
    assert not designs(second) and first.store.names() == ["me"]


def test_replicas_that_race_agree_on_one_voice(start, tts):
    """The loser's device makes another voice of the same seed."""
    winner, loser = start(), start()
    design = loser.tts.design
    loser.tts.design = lambda **options: design(**options | {"seed": 99})
    loser.engine.hold()
    with ThreadPoolExecutor(1) as threads:
        late = threads.submit(loser.speak, voice="onyx", seed=1)
        loser.until(lambda: loser.engine.held)
        early = winner.speak(voice="onyx", seed=1)
        loser.engine.resume()
        assert late.result().content == early.content and early.is_success
    assert len(list((winner.store.folder / "stock").iterdir())) == 1


@pytest.mark.parametrize("trouble", ["absent", "under a file", "read-only", "damaged"])
def test_stock_voices_need_no_usable_folder(start, tmp_path, monkeypatch, trouble):
    def refuse(*_, **__):  # Permissions do not hold root back.
        raise OSError(errno.EROFS, "Read-only file system")

    folder = tmp_path / "not" / "there"
    if trouble == "under a file":
        folder.parent.write_text("")
    elif trouble == "read-only":
        monkeypatch.setattr("omnivoice_rt.runtime.voices.store.atomic_file", refuse)
    elif trouble == "damaged":
        start(folder).speak(voice="nova")
        next(folder.glob("stock/*")).write_text("{")
    server = start(folder)
    assert [server.speak(voice="nova").status_code for _ in range(2)] == [200, 200]
    assert len(designs(server)) == 1
    assert len(server.http.get("/v1/audio/voices").json()["data"]) == 13


def test_a_stock_voice_of_another_model_is_not_used(start, tts):
    other = copy.copy(tts)
    other.checkpoint = copy.copy(tts.checkpoint)
    vars(other.checkpoint)["codec_id"] = "another"
    assert start(tts=other).speak(voice="echo").status_code == 200
    assert start().speak(voice="echo").status_code == 200


def test_a_stored_voice_takes_a_stock_name_until_it_is_deleted(server, voice):
    stock = server.speak(voice="ash", seed=1).content
    server.store.add("ash", voice)
    assert server.speak(voice="ash", seed=1).content == server.speak(voice="me", seed=1).content != stock
    assert server.http.get("/v1/audio/voices/ash").json()["stock"] is False
    assert server.openai.audio.voices.delete("ash").deleted
    assert server.speak(voice="ash", seed=1).content == stock
    with pytest.raises(openai.BadRequestError, match="stock voice"):
        server.openai.audio.voices.delete("ash")


def test_an_unknown_voice_lists_the_known_ones(server):
    message = server.speak(voice="nobody").json()["error"]["message"]
    assert "'nobody'" in message and "alloy, ash" in message and message.endswith("verse, me")


def test_a_request_with_no_voice_has_the_default_one(start):
    server = start(default_voice="me")
    assert server.speak(voice=None, seed=1).content == server.speak(seed=1).content


def test_the_client_uploads_and_deletes_a_voice(start, tts, recording):
    server, replica, name = start(), start(), "../Zoë & co?#"
    made = server.openai.audio.voices.create(
        name=name, consent="given", audio_sample=("a.wav", recording), extra_body={"transcript": SAID}
    )
    audio_types.Voice.model_validate(made.to_dict(), strict=True)
    assert server.store.get(made.id) == tts.clone(recording, SAID)
    assert replica.speak(voice=name).status_code == 200
    assert [entry["id"] for entry in replica.http.get("/v1/audio/voices").json()["data"]][:2] == [name, "me"]
    deleted = replica.openai.audio.voices.delete(name)
    audio_types.VoiceDeleted.model_validate(deleted.to_dict(), strict=True)
    assert server.speak(voice=name).status_code == 400
    with pytest.raises(openai.NotFoundError):
        server.openai.audio.voices.delete(name)


def test_a_voice_is_designed_from_a_prompt_in_a_form_or_in_json(server, tts):
    made = server.openai.audio.voices.create(
        name="a", type="prompt", prompt="An elderly male", extra_body={"seed": 3, "num_step": 2}
    )
    assert (made.type, made.prompt) == ("prompt", "elderly, male")
    server.http.post(
        "/v1/audio/voices", json={"name": "b", "instruct": made.prompt, "seed": 3, "num_step": 2}
    )
    assert server.store.get("a") == server.store.get("b") == tts.design(made.prompt, seed=3, num_step=2)


def test_a_name_is_replaced_only_on_request(server, voice, recording):
    taken = upload(server, recording, name="me")
    assert (taken.status_code, taken.headers["x-should-retry"]) == (409, "false")
    assert server.store.get("me") == voice
    assert upload(server, recording, name="me", replace="True").json()["transcript"] == SAID


def test_a_stock_name_is_taken_only_on_request(server, recording):
    assert upload(server, recording, name="alloy").status_code == 409
    assert server.store.names() == ["me"]
    assert upload(server, recording, name="alloy", replace="true").json()["stock"] is False


def test_the_list_is_also_where_open_webui_looks(server):
    listed = server.http.get("/v1/audio/voices").json()
    names = {entry["id"]: entry["name"] for entry in listed["voices"]}
    assert list(names) == [entry["id"] for entry in listed["data"]]
    assert (names["me"], names["nova"]) == ("me", "nova")


@pytest.mark.parametrize("name", [".", ".."])
def test_a_name_of_dots_is_reached_with_a_space_after_it(server, voice, name):
    server.store.add(name, voice)
    assert server.speak(voice=name).is_success
    assert server.http.get(f"/v1/audio/voices/{name}%20").json()["id"] == name
    assert server.openai.audio.voices.delete(f"{name} ").id == name
    assert server.store.names() == ["me"]


@pytest.mark.parametrize(
    "text",
    [
        "The ferry costs $45, and it waits for nobody. <break time='1s'/> Bring a coat.",
        "Yes. <break time='1s'/> No.",
    ],
)
@pytest.mark.parametrize("options", [{}, {"speed": 1.3, "language": "nl"}, {"duration": 5, "loudness": -16}])
def test_the_speaker_of_a_request_with_no_voice_is_kept(server, text, options):
    request = {"input": text, "instruct": "female", "seed": 3, "num_step": 2} | options
    assert server.speak(voice=None, **request).is_success
    heard = server.engine.jobs[-1].voice_codes
    assert server.http.post("/v1/audio/voices", json={"name": "kept", **request}).json()["prompt"] == "female"
    np.testing.assert_array_equal(server.store.get("kept").codes, heard)


def test_the_speaker_of_a_long_text_is_found_from_its_opening(server, story):
    text, request = f"{story} " * 200, {"instruct": "female", "seed": 3, "num_step": 2}
    with server.tts.stream(text, **request) as stream:
        next(stream)
    heard = server.engine.jobs[-1].voice_codes
    server.http.post("/v1/audio/voices", json={"name": "kept", "input": text, **request})
    np.testing.assert_array_equal(server.store.get("kept").codes, heard)


def test_a_speaker_that_was_heard_briefly_says_more_to_be_kept(server, tts):
    request = {"instruct": "female", "seed": 3, "num_step": 2}
    server.http.post("/v1/audio/voices", json={"name": "kept", "input": "Hello.", **request})
    heard = next(tts.stream("Hello.", **request))
    np.testing.assert_array_equal(server.engine.jobs[-1].voice_codes, heard.codes)
    assert server.store.get("kept").frames >= 75 > heard.frames


def test_a_bad_upload_names_its_field_and_stores_nothing(server, recording):
    post = lambda **request: server.http.post("/v1/audio/voices", **request)  # noqa: E731
    broken = {"content-type": "multipart/form-data; boundary=x"}
    for response, param in [
        (upload(server, b"not audio"), "audio_sample"),
        (upload(server, b""), "audio_sample"),
        (upload(server, recording, name=""), "name"),
        (upload(server, recording, name="a\nb"), "name"),
        (upload(server, recording, replace="maybe"), "replace"),
        (upload(server, recording, transcipt="Hello."), "transcipt"),
        (upload(server, recording, prompt="male"), "audio_sample"),
        (post(data={"name": "new", "audio_sample": "me.wav"}), "audio_sample"),
        (post(json={"name": "new", "audio_sample": "me.wav"}), "audio_sample"),
        (post(json={"name": "new", "prompt": "a pirate"}), "prompt"),
        (post(json={"name": "new", "prompt": "male", "script_hint": "Hi."}), "script_hint"),
        (post(json={"name": "new", "prompt": "male", "script_hint": SAID, "input": SAID}), "input"),
        (post(json={"name": "new", "prompt": "male", "input": " "}), "input"),
        (post(content=b"no parts", headers=broken), "body"),
    ]:
        assert (response.status_code, response.json()["error"]["param"]) == (400, param)
    assert server.store.names() == ["me"]


def test_a_server_that_does_not_clone_says_so(start, recording):
    assert "--no-cloning" in upload(start(cloning=False), recording).json()["error"]["message"]
