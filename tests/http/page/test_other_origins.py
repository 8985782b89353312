"""A web app on another port, in a real browser."""

import pytest

CALL = """async ([url, key]) => {
    const headers = {"content-type": "application/json", authorization: `Bearer ${key}`};
    const body = JSON.stringify({input: "Hi.", voice: "me", seed: 7});
    const seed = await fetch(`${url}/v1/audio/speech`, {method: "POST", headers, body})
        .then(reply => reply.headers.get("x-seed"), () => "refused");
    const socket = new WebSocket(`${url.replace("http", "ws")}/tts/websocket?api_key=${key}`);
    const request = {transcript: "Hi.", voice: "me", output_format: {sample_rate: 24000}};
    socket.onopen = () => socket.send(JSON.stringify(request));
    return [seed, await new Promise(resolve => {
        socket.onmessage = message => resolve(JSON.parse(message.data).type);
        socket.onerror = () => resolve("refused");
    })];
}"""


@pytest.mark.parametrize(
    ("keys", "is_allowed", "expected"),
    [([], False, ["refused", "refused"]), ([], True, ["7", "chunk"]), (["secret"], True, ["7", "chunk"])],
)
def test_it_needs_allow_origin(browser, start, quick, keys, is_allowed, expected):
    app = start(tts=quick)
    server = start(tts=quick, keys=keys, allowed_origins=[app.url] if is_allowed else [])
    with browser.new_page() as page:
        page.goto(f"{app.url}/health")
        assert page.evaluate(CALL, [server.url, "secret"]) == expected
        assert page.evaluate(CALL, [app.url, "unused"]) == ["7", "chunk"]
