"""Runs a job from standard input, and prints its result. Any host but the test's own server is refused."""

import asyncio
import json
import sys

other_hosts = []


def refuse_other_hosts(event, arguments):
    if event in ("socket.getaddrinfo", "socket.connect"):
        host = arguments[0] if event == "socket.getaddrinfo" else arguments[1][0]
        if host not in ("127.0.0.1", b"127.0.0.1"):
            other_hosts.append(host)
            raise PermissionError(f"the framework tried to reach {host}")


def run(main):
    job = json.load(sys.stdin)

    def make_tts():
        exec(code, names := {})
        return names["tts"]

    code = job.pop("code")
    result = asyncio.run(main(make_tts, **job))
    assert not other_hosts, other_hosts
    print(json.dumps(result))


sys.addaudithook(refuse_other_hosts)
