import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omnivoice_rt import InvalidRequest
from omnivoice_rt.server.http.sites import Sites, checked_origin
from omnivoice_rt.server.status import CallFailed

HERE = {"host": "127.0.0.1:8000"}
REBOUND = {"host": "other.test:8000"}


def lets_in(headers, on_loopback=True):
    try:
        Sites(["TTS.example.test", "https://second.test:8443/"], on_loopback=on_loopback).check(headers)
    except CallFailed:
        return False
    return True


@pytest.mark.parametrize(
    "headers",
    [
        {},
        HERE,
        {"host": "[::1]:8000", "origin": "http://[::1]:8000"},
        {"host": "tts.localhost", "sec-fetch-site": "none"},
        {"host": "192.0.2.7", "origin": "http://192.0.2.7"},
        {"host": "tts.example.test", "origin": "https://tts.example.test"},
        {"host": "second.test:8443"},
        # A proxy that writes its own Host.
        HERE | {"origin": "https://proxy.test", "sec-fetch-site": "same-origin"},
        HERE | {"origin": "http://tts.example.test"},
    ],
)
def test_programs_and_our_own_page_are_let_in(headers):
    assert lets_in(headers)


@pytest.mark.parametrize("on_loopback", [True, False])
@pytest.mark.parametrize(
    "headers",
    [
        HERE | {"origin": "http://other.test"},
        HERE | {"origin": "null"},
        HERE | {"origin": "http://127.0.0.1:3000"},
        HERE | {"sec-fetch-site": "cross-site"},
        HERE | {"sec-fetch-site": "same-site"},
        REBOUND | {"origin": "http://other.test:8000", "sec-fetch-site": "same-origin"},
        REBOUND | {"origin": "http://other.test:8000", "x-forwarded-host": "localhost"},
        {"host": "localhost.other.test", "origin": "http://localhost.other.test"},
        {"host": "notlocalhost", "origin": "http://notlocalhost"},
    ],
)
def test_other_sites_are_not(headers, on_loopback):
    assert not lets_in(headers, on_loopback)


def test_only_off_loopback_may_a_program_use_any_name():
    assert lets_in(REBOUND, on_loopback=False) and not lets_in(REBOUND)


@settings(max_examples=200, derandomize=True)
@given(st.text("ab1.:[]/@ \xff", max_size=12))
def test_no_name_under_another_site_s_domain_is_ours(prefix):
    assert not lets_in({"host": f"x{prefix.replace('/', '')}.other.test"})


def test_the_server_applies_this_only_where_it_has_no_keys(start, recording):
    server, foreign = start(allowed_hosts=["tts.example.test"]), {"origin": "http://other.test"}
    form = {
        "data": {"name": "me", "replace": "true", "transcript": "Hi."},
        "files": {"audio_sample": recording},
    }
    for refused in (
        server.speak(foreign | {"content-type": "text/plain"}),
        server.http.post("/v1/audio/voices", **form, headers=foreign),
        server.http.delete("/v1/audio/voices/me", headers=REBOUND),
        server.http.get("/v1/audio/voices", headers=REBOUND),
        server.http.get("/metrics", headers=REBOUND),
    ):
        assert refused.status_code == 403 and "access-control-allow-origin" not in refused.headers
    assert not server.engine.jobs and server.store.get("me").transcript != "Hi."
    assert server.http.get("/health", headers=REBOUND).status_code == 200
    assert server.speak({"host": "tts.example.test", "origin": "https://tts.example.test"}).status_code == 200
    assert start(keys=["secret"]).speak(REBOUND | {"authorization": "Bearer secret"}).status_code == 200


def test_an_allowed_origin_s_page_may_call_and_read(start):
    server = start(allowed_origins=["HTTP://localhost:3000/", "https://app.test:443"])
    asks = {"access-control-request-method": "POST", "access-control-request-headers": "authorization"}
    for origin, is_allowed in (
        ("http://localhost:3000", True),
        ("https://app.test", True),
        ("http://app.test", False),
    ):
        page = {"origin": origin, "sec-fetch-site": "cross-site"}
        for reply in server.http.options("/v1/audio/speech", headers=page | asks), server.speak(page):
            assert reply.is_success == is_allowed
            assert reply.headers.get("access-control-allow-origin") == (origin if is_allowed else None)
    assert "x-seed" in server.speak({"origin": "https://app.test"}).headers["access-control-expose-headers"]


def test_every_origin_is_allowed_only_with_keys(start):
    refused = start(keys=["secret"], allowed_origins=["*"]).speak({"origin": "https://app.test"})
    assert (refused.status_code, refused.headers["access-control-allow-origin"]) == (401, "*")
    for origin in "*", "null", "localhost:3000", "https://app.test/page", "https://*.app.test":
        with pytest.raises(InvalidRequest, match="--allow-origin"):
            checked_origin(origin, has_keys=False)
