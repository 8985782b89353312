"""Recording, uploading, designing and deleting voices on the page."""

import re

import numpy as np
import pytest

from omnivoice_rt.runtime.audio.encoding import encode_audio
from tests.http.page.actions import SAID, design, expect, press, speak, upload

# Each recording is the next of `window.clips`, however long the microphone was open.
KNOWN_CLIPS = """
MediaRecorder = class {
  start() { this.state = "recording"; }
  stop() {
    this.state = "inactive";
    const data = new Blob([Uint8Array.from(clips.shift(), (byte) => byte.charCodeAt())]);
    setTimeout(() => this.ondataavailable({ data }));
  }
};
"""


def start_recording(page, button="Start recording"):
    page.get_by_role("radio", name="Record").check()
    press(page, button)
    expect(page.get_by_role("button", name="Stop recording")).to_be_visible()


def test_a_recording_shows_its_time_and_level_and_then_speaks(server, visit):
    page = visit(server)
    start_recording(page)
    page.wait_for_function("() => document.getElementById('level').value > -40")
    expect(page.get_by_role("timer")).to_have_text(re.compile(r"^([3-9]|\d\d) of 29 s"))
    press(page, "Stop recording")
    expect(page.locator("#clip")).to_be_visible()
    expect(page.get_by_role("meter")).to_be_hidden()
    page.get_by_label("What is said").fill(f"{SAID} {SAID}")
    page.locator("#name").fill("recorded")
    speak(page, "Hello.")
    np.testing.assert_array_equal(server.engine.jobs[-1].voice_codes, server.store.get("recorded").codes)


@pytest.mark.parametrize("button", ["Save voice", "Speak"])
def test_the_recording_under_way_is_the_one_that_is_saved(server, visit, tts, recording, button):
    second = encode_audio(np.sin(np.arange(36_000) / 9) / 4, 24_000, "wav")
    page = visit(server, KNOWN_CLIPS)
    page.evaluate("texts => window.clips = texts", [clip.decode("latin-1") for clip in (recording, second)])
    start_recording(page)
    press(page, "Stop recording")
    start_recording(page, "Record again")
    expect(page.locator("#clip")).to_be_hidden()
    page.get_by_label("What is said").fill(SAID)
    page.locator("#name").fill("new")
    press(page, button)
    expect(page.locator("#voice")).to_have_value("new")
    assert server.store.get("new") == tts.clone(second, SAID)


def test_nothing_is_saved_while_the_browser_asks_for_the_microphone(server, visit, recording):
    page = visit(server, KNOWN_CLIPS)
    page.evaluate("texts => window.clips = texts", [recording.decode("latin-1")])
    start_recording(page)
    press(page, "Stop recording")
    page.evaluate("void (navigator.mediaDevices.getUserMedia = () => new Promise(() => {}))")
    press(page, "Record again")
    page.locator("#name").fill("new")
    press(page, "Save voice")
    expect(page.locator("#clip-problem")).to_contain_text("Allow the microphone")
    assert server.store.names() == ["me"]


def test_a_second_save_is_kept_and_a_repeated_one_is_not_doubled(server, visit):
    page = visit(server)
    server.engine.hold()
    for name in ("first", "second", "second"):
        design(page, name)
        press(page, "Save voice")
    expect(page.locator("#voice-progress")).to_have_text("Making “first”… Making “second”…")
    server.until(lambda: len(server.engine.held) == 2)
    server.engine.resume()
    for name in ("first", "second"):
        expect(page.locator("#voice-note")).to_contain_text(f"Saved “{name}”, with a new speaker.")
    expect(page.locator("#voice")).to_have_value("second")
    assert server.store.names() == ["first", "me", "second"] and len(server.engine.jobs) == 2


@pytest.mark.parametrize(("typed_in", "tab"), [("#text", "pick"), ("#name", "design")])
def test_a_save_that_finishes_leaves_the_focus_and_what_was_typed(server, visit, typed_in, tab):
    page = visit(server)
    server.engine.hold()
    design(page, "new")
    press(page, "Save voice")
    page.locator(typed_in).fill("Meanwhile")
    server.engine.resume()
    expect(page.locator("#voice-note")).to_contain_text("Saved “new”")
    expect(page.locator(typed_in)).to_be_focused()
    expect(page.locator(typed_in)).to_have_value("Meanwhile")
    expect(page.locator(f"input[value={tab}]")).to_be_checked()


@pytest.mark.parametrize("name", ["alloy", "me"])
def test_a_voice_is_replaced_only_when_the_user_says_so(server, visit, tts, voice, recording, name):
    page = visit(server)
    upload(page, recording, name)
    press(page, "Save voice")
    expect(page.locator("#voice-problem")).to_contain_text("already has a voice of that name")
    assert server.store.items() == [("me", voice)]
    page.locator("#name").fill("other")
    expect(page.locator("#replace")).to_be_hidden()
    page.locator("#name").fill(name)
    press(page, "Speak")
    press(page, "Replace it for everybody")
    expect(page.locator("#voice-note")).to_contain_text("Saved")
    assert server.store.get(name) == tts.clone(recording, SAID)


def test_a_design_keeps_the_speaker_just_heard_and_its_language(server, visit, story):
    page = visit(server)
    design(page, "heard")
    page.get_by_label("Language").select_option(label="Dutch")
    page.get_by_label("Speed").fill("1.2")
    speak(page, story)
    heard = next(job.voice_codes for job in server.engine.jobs if job.voice_codes is not None)
    page.locator("#text").fill("De veerboot vertrekt bij zonsopgang van de noordelijke pier.")
    press(page, "Save voice")
    expect(page.locator("#voice-note")).to_have_text("Saved “heard”, with the speaker you just heard.")
    np.testing.assert_array_equal(server.store.get("heard").codes, heard)
    expect(page.get_by_label("Speed")).to_have_value("1")
    assert (server.engine.jobs[-1].options.language, server.store.get("heard").instruct) == ("nl", "female")

    design(page, "other")
    page.get_by_label("Language").select_option(label="Afrikaans")
    press(page, "Save voice")
    expect(page.locator("#voice-note")).to_have_text("Saved “other”, with a new speaker.")
    assert server.engine.jobs[-1].options.language == "af"


def test_any_name_is_saved_spoken_and_deleted(server, visit, tts, recording):
    page = visit(server)
    page.on("dialog", lambda dialog: dialog.accept())
    for name in [".", "..", "a/../b?#%2e", "山田\u3000太郎", "علی\u200cرضا"]:
        upload(page, recording, name)
        page.keyboard.press("Enter")
        expect(page.locator("#voice")).to_have_value(name)
        expect(page.locator("#voice")).to_be_focused()
        assert server.store.get(name) == tts.clone(recording, SAID)
        speak(page, "Hello.")
        press(page, "Delete")
        expect(page.locator("#voice-note")).to_contain_text("Deleted")
        assert server.store.names() == ["me"]
