"""A take: hearing it, stopping it, and losing it."""

import numpy as np
import pytest

from omnivoice_rt.runtime.errors import EngineError
from tests.http.page.actions import STILL_AUDIO, downloaded, expect, play_to, press, speak


def test_audio_plays_while_it_streams_and_downloads_whole(server, visit, tts, voice, story, decode):
    page = visit(server, STILL_AUDIO)
    page.get_by_label("Text", exact=True).fill(story)
    page.get_by_label("Language").select_option(label="German")
    page.get_by_label("Seed").fill("7")
    server.engine.allowed = 1
    page.get_by_role("button", name="Speak").click()
    expect(page.locator("#first")).to_contain_text("ms")
    play_to(page, 0.1)
    expect(page.locator("#segments [aria-current=true]")).to_have_count(1)
    expect(page.get_by_role("button", name="Download")).to_be_disabled()
    server.engine.resume()
    expect(page.locator("#status")).to_have_text("Done, with seed 7")

    expected = tts.stream(story, voice=voice, language="de", seed=7).collect()
    expect(page.locator("#segments button > span")).to_have_text(
        [segment.text for segment in expected.segments]
    )
    expect(page.locator("#length")).to_have_text(f"{expected.duration:.1f} s")
    assert float(page.locator("#rtf").inner_text()) > 0
    codec, rate, samples = decode(downloaded(page))
    assert (codec, rate) == ("pcm_s16le", 24_000)
    np.testing.assert_allclose(samples, expected.audio, atol=1e-4)
    page.locator("#segments button").last.click()
    play_to(page, 0.2)
    expect(page.locator("#segments button").last).to_have_attribute("aria-current", "true")


def test_the_word_being_spoken_is_marked_as_its_author_wrote_it(server, visit, tts, voice):
    text = "𠮷田 paid $45 for it. 你好世界。"
    page = visit(server, STILL_AUDIO)
    page.set_viewport_size({"width": 390, "height": 720})
    page.get_by_label("Seed").fill("7")
    speak(page, text)
    words = [word for chunk in tts.stream(text, voice=voice, seed=7) for word in chunk.words]
    assert "$45" in [word.text for word in words]
    for word in words:
        play_to(page, (word.start + word.end) / 2)
        expect(page.locator(".spoken")).to_have_text(word.text)
        expect(page.locator(".spoken")).to_be_in_viewport()
    expect(page.locator("#stop")).to_be_in_viewport()
    assert " ".join(page.locator("#segments button > span").all_text_contents()) == text
    press(page, "Stop")
    expect(page.locator(".spoken")).to_have_count(0)


def test_stop_cancels_the_work(server, visit):
    page = visit(server)
    server.engine.hold()
    press(page, "Speak")
    server.until(lambda: server.engine.held)
    press(page, "Stop")
    server.until(lambda: server.calls("CANCELLED"))
    expect(page.locator("#status")).to_have_text("Nothing spoken yet")
    expect(page.locator("#speak")).to_be_focused()
    expect(page.locator("#speak-problem")).to_be_empty()


def test_stop_works_for_as_long_as_audio_plays(server, visit):
    page = visit(server, STILL_AUDIO)
    speak(page, "Hello.")
    for _ in range(2):
        expect(page.locator("#play")).to_have_text("Pause")
        press(page, "Stop")
        expect(page.locator("#stop")).to_be_disabled()
        expect(page.locator("#status")).to_contain_text("Done")
        press(page, "Play")


def test_stop_is_disabled_once_the_audio_has_played_to_its_end(server, visit):
    page = visit(server)
    speak(page, "Hello.")
    expect(page.locator("#stop")).to_be_disabled()
    expect(page.locator("#play")).to_have_text("Play")


def test_a_speak_that_fails_leaves_the_last_take_and_its_seed(server, visit):
    page = visit(server)
    speak(page, "Hello.")
    card = page.get_by_role("region", name="Audio")
    expect(page.locator("#play")).to_have_text("Play")
    shown, code, audio = card.inner_text(), page.locator("#code").inner_text(), downloaded(page)
    server.engine.hold()
    press(page, "Speak")
    server.until(lambda: server.engine.held)
    next(iter(server.engine.held)).set_exception(EngineError("the audio is not finite"))
    expect(page.locator("#speak-problem")).to_have_text("The server failed. Its log has the details.")
    assert (card.inner_text(), page.locator("#code").inner_text(), downloaded(page)) == (shown, code, audio)


@pytest.mark.parametrize("cause", ["Stop", "a failure", "a lost connection"])
def test_a_cut_take_is_marked_and_the_last_whole_one_can_come_back(server, visit, story, cause):
    page = visit(server, STILL_AUDIO)
    page.get_by_label("Seed").fill("7")
    speak(page, "Hello.")
    whole = downloaded(page)
    page.get_by_label("Seed").fill("8")
    page.locator("#text").fill(story)
    server.engine.allowed = 1
    press(page, "Speak")
    expect(page.locator("#segments")).to_contain_text("Good morning")
    server.until(lambda: server.engine.held)
    if cause == "Stop":
        press(page, "Stop")
    elif cause == "a failure":
        next(iter(server.engine.held)).set_exception(EngineError("the audio is not finite"))
        expect(page.locator("#speak-problem")).not_to_be_empty()
    else:
        page.evaluate("window.stop()")
        expect(page.locator("#speak-problem")).to_have_text("The connection was lost before the audio ended.")
    expect(page.locator("#status")).to_have_text("Cut short, with seed 8")
    with page.expect_download() as download:
        press(page, "Download this part")
    assert download.value.suggested_filename == "speech-part.wav"

    press(page, "Last whole take")
    expect(page.locator("#status")).to_have_text("Done, with seed 7")
    expect(page.locator("#code")).to_contain_text('"seed": 7')
    expect(page.locator("#play")).to_be_focused()
    assert downloaded(page) == whole
