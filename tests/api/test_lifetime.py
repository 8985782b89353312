"""A synthesizer that is dropped, or carried into a forked process."""

import gc
import os
import weakref

import numpy as np
import pytest

from omnivoice_rt import OmniVoiceError, Synthesizer


@pytest.fixture
def load(small_checkpoint):
    """With no garbage collector, which a notebook may not run for a long time."""
    gc.disable()
    yield lambda: Synthesizer(small_checkpoint, device="cpu", precision="fp32")
    gc.enable()


def is_closed(engine, job):
    try:
        engine.submit(job).result()
    except OmniVoiceError as error:
        return "closed" in str(error)
    return False


@pytest.fixture
def job(quick, engine):
    quick.say("Hi.", num_step=1)
    return engine.jobs[0]


def test_a_dropped_synthesizer_is_freed(load, job):
    tts = load()
    tts.say("Hi.", num_step=1)
    list(tts.say_many(iter(["Hi."]), num_step=1))
    engine, alive = tts.engine, weakref.ref(tts)
    assert not is_closed(engine, job)
    del tts
    assert alive() is None and is_closed(engine, job)


@pytest.mark.parametrize("source", [str, iter])
def test_a_stream_keeps_its_synthesizer_until_it_has_been_read(load, job, voice, source):
    tts = load()
    engine, stream = tts.engine, tts.stream(source("Yes.\n\nNo.\n\nWell."), voice=voice, num_step=1)
    del tts
    assert len(list(stream)) == 3
    assert is_closed(engine, job)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_use_after_fork_is_an_error_and_harms_nothing_in_the_parent(quick, engine, voice):
    many = quick.say_many(iter(["One.", "Two."]), voice=voice)
    next(many)
    engine.hold()
    whole, pushed = quick.stream("Hello.", voice=voice), quick.open_stream(voice=voice)
    acts = [
        lambda: quick.say("Hi."),
        lambda: quick.clone((np.ones(24_000), 24_000), "Hi."),
        lambda: pushed.feed("Hi."),
        pushed.end,
        whole.collect,
        lambda: next(many),
    ]
    if not (child := os.fork()):
        refused = 0
        try:
            for act in acts:
                with pytest.raises(OmniVoiceError, match="after fork"):
                    act()
                refused += 1
            pushed.close()
        finally:
            os._exit(refused)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == len(acts)
    engine.resume()
    assert whole.collect().duration and next(many).duration
