"""What a person does on the page, and what tests hold still meanwhile."""

import pytest

expect = pytest.importorskip("playwright.sync_api", reason="needs playwright").expect
expect.set_options(timeout=60_000)

SAID = "One two three four five."
# Audio starts but never moves on, except to where `play_to` puts it.
STILL_AUDIO = """
window.audioTime = 0;
Object.defineProperty(BaseAudioContext.prototype, "currentTime", { get: () => audioTime });
AudioBufferSourceNode.prototype.start = AudioBufferSourceNode.prototype.stop = () => {};
"""
LEAD = 0.03  # The page's, between scheduling audio and its start.


def play_to(page, seconds):
    page.evaluate("seconds => audioTime = seconds", seconds + LEAD)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def speak(page, text=None):
    if text:
        page.locator("#text").fill(text)
    press(page, "Speak")
    expect(page.locator("#status")).to_contain_text("Done")


def downloaded(page):
    with page.expect_download() as download:
        page.locator("#download").click()
    return download.value.path().read_bytes()


def upload(page, recording, name):
    page.get_by_role("radio", name="Upload").check()
    page.locator("#file").set_input_files({"name": "a.wav", "mimeType": "audio/wav", "buffer": recording})
    page.get_by_label("What is said").fill(SAID)
    page.locator("#name").fill(name)


def design(page, name):
    page.get_by_role("radio", name="Design").check()
    page.get_by_label("gender").select_option("female")
    page.locator("#name").fill(name)
