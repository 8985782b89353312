"""The page as a whole: keys, errors, the keyboard, and the code to copy."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from tests.http.page.actions import design, downloaded, expect, press, speak, upload

MARKUP = """<img src=x onerror=alert(1)> it's "$(touch a)" `touch b` \\ é"""


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_text_stays_text_and_the_copied_code_gives_the_same_audio(start, visit, voice, decode, tmp_path):
    server = start(keys=["secret"])
    server.store.add(MARKUP, voice)
    page = visit(server)
    page.get_by_label("API key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.locator("#key-problem")).to_contain_text("does not know")
    page.get_by_label("API key").fill("secret")
    page.keyboard.press("Enter")
    page.locator("#voice").select_option(MARKUP)
    page.get_by_label("Speed").fill("3")
    speak(page, f"{MARKUP}\n!")
    assert page.locator("main img").count() == 0
    heard = decode(downloaded(page))[2]

    for kind, interpreter in (("curl", "sh"), ("Python", sys.executable)):
        page.get_by_role("radio", name=kind).check()
        page.locator("#copy").click()
        expect(page.locator("#copy")).to_have_text("Copied")
        code = page.evaluate("navigator.clipboard.readText()")
        assert "secret" not in code
        (folder := tmp_path / kind).mkdir()
        environment = os.environ | {"OMNIVOICE_API_KEY": "secret", "no_proxy": "127.0.0.1"}
        subprocess.run([interpreter, "-c", code], cwd=folder, env=environment, check=True)
        assert [path.name for path in folder.iterdir()] == ["speech.wav"]
        np.testing.assert_allclose(decode((folder / "speech.wav").read_bytes())[2], heard, atol=1e-4)


def test_the_keyboard_alone_is_enough_on_a_narrow_screen(server, visit):
    page = visit(server)
    page.set_viewport_size({"width": 320, "height": 640})
    expect(page.locator("#text")).to_be_visible()

    def focus_after(key):
        page.keyboard.press(key)
        assert page.evaluate("document.documentElement.scrollWidth") <= 320
        return page.evaluate("document.activeElement.id || document.activeElement.value")

    assert focus_after("Tab") == "text"
    page.keyboard.press("Control+a")
    page.keyboard.type("Hello " + "o" * 50)
    page.keyboard.press("Control+Enter")
    expect(page.locator("#status")).to_contain_text("Done")
    sources = [focus_after(key) for key in ["Tab", *["ArrowRight"] * 4]]
    assert sources == ["pick", "record", "upload", "design", "pick"]
    reached = {focus_after("Tab") for _ in range(14)}
    assert reached >= {"voice", "language", "speed", "seed", "speak", "play", "download", "curl", "copy"}


def test_another_origin_s_page_cannot_use_the_server(start, browser):
    server, other = start(), start()
    page = browser.new_page()
    page.goto(f"{other.url}/health")
    simple_request = "([url, body]) => fetch(url, {method: 'POST', mode: 'no-cors', body}).then(() => null)"
    page.evaluate(simple_request, [f"{server.url}/v1/audio/speech", '{"input": "Hello."}'])
    page.close()
    assert server.calls("PERMISSION_DENIED") == 1 and not server.engine.jobs


@pytest.mark.parametrize("action", ["Speak", "Save voice", "Delete"])
def test_a_key_that_is_wanted_later_is_asked_for_and_the_action_goes_on(start, visit, recording, action):
    from omnivoice_rt.server.keys import Keys

    server = start()
    page = visit(server)
    page.on("dialog", lambda dialog: dialog.accept())
    expect(page.locator("#voice")).to_have_value("me")
    if action == "Save voice":
        upload(page, recording, "new")
    server.service.keys = Keys(["secret"])
    press(page, action)
    expect(page.get_by_label("API key")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator("#request")).to_contain_text("The server needs an API key.")

    press(page, action)
    page.get_by_label("API key").fill("secret")
    page.keyboard.press("Enter")
    outcome = {"Speak": "Done, with seed", "Save voice": "Saved “new”", "Delete": "Deleted “me”"}[action]
    expect(page.locator("#studio")).to_contain_text(outcome)


NO_MICROPHONE = (
    "navigator.mediaDevices.getUserMedia = async () => { throw new DOMException('', 'NotAllowedError') }"
)


@pytest.mark.parametrize(("width", "height"), [(390, 720), (1366, 657)])
def test_each_error_is_in_sight_beside_its_control_in_the_page_s_words(
    start, visit, recording, width, height
):
    server = start(max_text=200, max_upload=1)
    page = visit(server, NO_MICROPHONE)
    page.set_viewport_size({"width": width, "height": height})

    def shows(button, control, words):
        press(page, button)
        line = page.locator("#request .problem:not(:empty)")
        expect(line).to_contain_text(words)
        expect(line).to_be_in_viewport(ratio=0.99)
        above, below = page.locator(control).bounding_box(), line.bounding_box()
        assert 0 <= below["y"] - above["y"] - above["height"] < 20
        expect(page.locator("#voice-note")).to_be_empty()

    upload(page, recording, "first")
    press(page, "Save voice")
    expect(page.locator("#voice-note")).to_contain_text("Saved")
    page.get_by_role("radio", name="Record").check()
    shows("Start recording", "#record", "The page may not use the microphone.")
    shows("Save voice", "#record", "Record a clip first.")
    upload(page, b"not audio", "second")
    shows("Save voice", "#file", "“second” was not saved. The file is damaged")
    upload(page, recording * 12, "second")
    shows("Save voice", "#file", "was not saved. The file is too large for this server.")
    upload(page, recording, "")
    shows("Save voice", "#name", "Give the voice a name.")
    page.locator("#name").fill("x" * 101)
    shows("Save voice", "#name", "was not saved. The name must be 1 to 100")
    page.locator("#name").fill("second")
    page.get_by_label("What is said").fill("Far too many words. " * 20)
    shows("Speak", "#transcript", "was not saved. What is said in the recording is too long")
    design(page, "second")
    page.get_by_label("gender").select_option("")
    shows("Save voice", "#attributes", "Choose at least one attribute.")
    page.get_by_role("radio", name="Pick").check()
    page.get_by_label("Seed").fill("1.5")
    shows("Speak", "#seed", "The seed must be a whole number")
    page.get_by_label("Seed").fill("")
    server.store.remove("first")
    shows("Speak", "#voice", "“first” is no longer on the server.")
    page.locator("#text").fill("Too long. " * 30)
    shows("Speak", "#text", "The text is longer than 200 characters.")
    assert server.store.names() == ["me"]
