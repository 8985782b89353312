import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

playwright = pytest.importorskip("playwright.sync_api", reason="needs playwright")
expect = playwright.expect
expect.set_options(timeout=60_000)

FLAGS = """--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync
    --disable-component-update --use-fake-device-for-media-stream --use-fake-ui-for-media-stream"""
MARKUP = """<img src=x onerror=alert(1)> it's "$(touch a)" `touch b` \\ é"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory, recording):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    microphone = tmp_path_factory.mktemp("microphone") / "voice.wav"
    microphone.write_bytes(recording)
    with playwright.sync_playwright() as driver:
        flags = [*FLAGS.split(), f"--use-file-for-fake-audio-capture={microphone}"]
        yield driver.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def visit(browser):
    """Opens a server's page, and afterwards sees that it had no error and asked no other address."""
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    faults = []

    def visit(server):
        ours = (f"{server.url}/", f"blob:{server.url}/", "data:")
        page = context.new_page()
        page.on("request", lambda request: request.url.startswith(ours) or faults.append(request.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
        page.goto(server.url)
        return page

    yield visit
    context.close()
    assert not faults


def speak(page, text=None):
    if text:
        page.get_by_label("Text", exact=True).fill(text)
    page.get_by_role("button", name="Speak").click()
    expect(page.locator("#status")).to_contain_text("Done")


def downloaded(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    return download.value.path().read_bytes()


def test_audio_plays_while_it_streams_and_downloads_whole(server, visit, tts, voice, story, decode):
    page = visit(server)
    page.get_by_label("Text", exact=True).fill(story)
    page.get_by_label("Language").select_option(label="German")
    page.get_by_label("Seed").fill("7")
    server.engine.allowed = 1
    page.get_by_role("button", name="Speak").click()
    expect(page.locator("#segments [aria-current=true]")).to_have_count(1)
    expect(page.locator("#first")).to_contain_text("ms")
    expect(page.get_by_role("button", name="Download")).to_be_disabled()
    server.engine.resume()
    expect(page.locator("#status")).to_have_text("Done, with seed 7")

    expected = tts.stream(story, voice=voice, language="de", seed=7).collect()
    expect(page.locator("#segments span")).to_have_text([segment.text for segment in expected.segments])
    expect(page.locator("#length")).to_have_text(f"{expected.duration:.1f} s")
    assert float(page.locator("#rtf").inner_text()) > 0
    codec, rate, samples = decode(downloaded(page))
    assert (codec, rate) == ("pcm_s16le", 24_000)
    np.testing.assert_allclose(samples, expected.audio, atol=1e-4)
    page.locator("#segments button").last.click()
    expect(page.locator("#segments button").last).to_have_attribute("aria-current", "true")


def test_stop_cancels_the_work_and_a_failure_is_shown(server, visit):
    page = visit(server)
    server.engine.hold()
    page.get_by_role("button", name="Speak").click()
    server.until(lambda: server.engine.held)
    page.get_by_role("button", name="Stop", exact=True).click()
    server.until(lambda: server.calls("CANCELLED"))
    expect(page.locator("#status")).to_have_text("Stopped")
    page.get_by_label("Text", exact=True).fill(" ")
    page.get_by_role("button", name="Speak").click()
    expect(page.locator("#problem")).to_contain_text("input: ")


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


def test_a_recorded_voice_speaks(server, visit):
    page = visit(server)
    page.get_by_role("radio", name="Record").check()
    page.get_by_role("button", name="Start recording").click()
    expect(page.get_by_role("button", name="Stop recording")).to_be_visible()
    page.wait_for_timeout(2500)
    page.get_by_role("button", name="Stop recording").click()
    expect(page.locator("#clip")).to_be_visible()
    page.get_by_label("What is said").fill("One two three four five.")
    page.get_by_label("Name", exact=True).fill("recorded")
    speak(page, "Hello.")
    np.testing.assert_array_equal(server.engine.jobs[-1].voice_codes, server.store.get("recorded").codes)


def test_a_voice_is_uploaded_designed_and_deleted(server, visit, tts, recording):
    page = visit(server)
    page.get_by_role("radio", name="Upload").check()
    page.locator("#file").set_input_files({"name": "a.wav", "mimeType": "audio/wav", "buffer": recording})
    page.get_by_label("What is said").fill("One two three four five.")
    page.get_by_label("Name", exact=True).fill("a/b?")
    page.keyboard.press("Enter")
    expect(page.locator("#voice")).to_have_value("a/b?")
    assert server.store.get("a/b?") == tts.clone(recording, "One two three four five.")
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page.locator("#voice-note")).to_have_text("Deleted.")

    page.get_by_role("radio", name="Design").check()
    page.get_by_label("gender").select_option("female")
    page.get_by_label("style").select_option("whisper")
    speak(page, "Hello.")
    assert server.engine.jobs[-1].options.instruct == "female, whisper"
    page.get_by_label("Name", exact=True).fill("designed")
    page.get_by_role("button", name="Save voice").click()
    expect(page.locator("#voice")).to_have_value("designed")
    assert server.store.names() == ["designed", "me"]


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
