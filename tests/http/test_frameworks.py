"""The lines of docs/integrations.md, run with the frameworks' own classes.

Their requirements differ from ours and from each other's, so each has an environment of its own:

    PIPECAT_PYTHON: an interpreter with "pipecat-ai[cartesia]"
    LIVEKIT_PYTHON: one with livekit-plugins-cartesia and livekit-plugins-openai
"""

import json
import os
import re
import subprocess
from concurrent.futures import Future
from pathlib import Path

import pytest

from omnivoice_rt.runtime.errors import EngineError

HERE = Path(__file__).parent
EXAMPLES = re.findall(
    r"```python\n(.*?)```", (HERE.parents[1] / "docs/integrations.md").read_text("utf-8"), re.S
)
NO_TELEMETRY = {"OTEL_SDK_DISABLED": "true", "ORT_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1"}
SENTENCES = [
    "The ferry leaves the north pier at dawn, and comes back by noon.",
    "A ticket costs $45 for each of you, which you pay on board.",
    "Bring a warm coat, because the wind out on the water is very cold.",
]
REPLY = " ".join(SENTENCES)


@pytest.fixture
def server(start, quick):
    return start(tts=quick, keys=["secret"])


@pytest.fixture
def run(server):
    def run(framework, example, changes=None, **job):
        if not (python := os.environ.get(variable := f"{framework.upper()}_PYTHON")):
            pytest.skip(f"needs {variable}, an interpreter that has {framework}")
        (code,) = (code for code in EXAMPLES if example in code)
        for old, new in {":8000": f":{server.port}", '"KEY"': '"secret"', **(changes or {})}.items():
            assert old in code
            code = code.replace(old, new)
        done = subprocess.run(
            [python, HERE / "frameworks" / f"with_{framework}.py"],
            input=json.dumps(job | {"code": code}),
            env=NO_TELEMETRY,
            capture_output=True,
            text=True,
            timeout=240,
        )
        assert done.returncode == 0, done.stderr[-4_000:]
        return json.loads(done.stdout.splitlines()[-1])

    return run


def said_a_sentence_at_a_time(quick, voice):
    with quick.open_stream(voice=voice, language="en") as stream:
        for sentence in SENTENCES:
            stream.feed(f"{sentence} ")
            stream.flush()
        stream.end()
        speech = stream.collect()
    return speech, [word for segment in speech.segments for word in segment.words]


def test_pipecat_remembers_what_was_played_before_an_interruption(run, server, quick, voice):
    result = run("pipecat", "CartesiaTTSService", turns=[(REPLY, 5), ("Of course. 👍", None)])
    (cut, whole), (_, words) = result["turns"], said_a_sentence_at_a_time(quick, voice)
    played, remembered = sum(word.start < cut["played"] for word in words), cut["remembered"].split()
    assert len(SENTENCES[0].split()) < played < len(words) - 4
    assert remembered == REPLY.split()[: len(remembered)] and abs(len(remembered) - played) <= 2
    assert whole["remembered"].startswith("Of course.") and not result["errors"]
    assert server.calls("OK", "GET /tts/websocket") == 1


@pytest.mark.parametrize(
    ("mode", "language", "text"),
    [("sentence", "zh", "你好，我们明天见。"), ("token", "en", "It is **two** o'clock. Bye!")],
)
def test_pipecat_remembers_a_whole_reply_as_written(run, mode, language, text):
    changes = {'language="en"),': f'language="{language}"), text_aggregation_mode="{mode}",'}
    result = run("pipecat", "CartesiaTTSService", changes, turns=[(text, None)])
    assert (result["turns"][0]["remembered"], result["errors"]) == (text, [])


def test_livekit_has_the_audio_and_the_words_as_written(run, server, quick, voice):
    reply, emoji, whole = run("livekit", "cartesia.TTS", streamed=[REPLY, "👍"], whole=["Hello there."])
    speech, words = said_a_sentence_at_a_time(quick, voice)
    assert "".join(text for text, _, _ in reply["words"]) == REPLY
    assert [times for _, *times in reply["words"]] == [[word.start, word.end] for word in words]
    assert (reply["seconds"], emoji["seconds"]) == pytest.approx((speech.duration, 0.2), abs=0.011)
    assert whole["seconds"] > 0.5 and not (reply["error"] or emoji["error"] or whole["error"])
    assert server.calls("OK", "GET /tts/websocket") == 1


@pytest.mark.parametrize(("example", "how"), [("cartesia.TTS", "streamed"), ("openai.TTS", "whole")])
def test_livekit_learns_of_a_failure_half_way(run, server, monkeypatch, example, how):
    def fail_late(job, submit=server.engine.submit):
        if not server.engine.jobs:
            return submit(job)
        (failed := Future()).set_exception(EngineError("the audio is not finite"))
        return failed

    monkeypatch.setattr(server.engine, "submit", fail_late)
    (reply,) = run("livekit", example, **{how: [REPLY]})
    assert reply["error"] and server.service.metrics.registry.get_sample_value(
        "omnivoice_audio_seconds_total"
    )
