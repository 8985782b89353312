import shutil

import pytest

FLAGS = """--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync
    --disable-component-update --use-fake-device-for-media-stream --use-fake-ui-for-media-stream"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory, recording):
    playwright = pytest.importorskip("playwright.sync_api")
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

    def visit(server, *scripts):
        ours = (f"{server.url}/", f"blob:{server.url}/", "data:")
        page = context.new_page()
        page.on("request", lambda request: request.url.startswith(ours) or faults.append(request.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
        for script in scripts:
            page.add_init_script(script)
        page.goto(server.url)
        return page

    yield visit
    context.close()
    assert not faults
