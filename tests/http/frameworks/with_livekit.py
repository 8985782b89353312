"""Speech through a LiveKit plug-in. It runs in LiveKit's own environment: see test_frameworks.py."""

from harness import run
from livekit.agents import APIConnectOptions, APIError
from livekit.agents.types import USERDATA_TIMED_TRANSCRIPT
from livekit.agents.utils import http_context
from livekit.plugins import cartesia, openai  # noqa: F401  Plug-ins register as they are imported.

ONCE = APIConnectOptions(max_retry=0, timeout=60)


async def hear(stream):
    seconds, words, error = 0.0, [], None
    try:
        async with stream:
            async for audio in stream:
                seconds += audio.frame.duration
                timed = audio.frame.userdata.get(USERDATA_TIMED_TRANSCRIPT, ())
                words += [(str(word), word.start_time, word.end_time) for word in timed]
    except APIError as failure:
        error = str(failure)
    return {"seconds": seconds, "words": words, "error": error}


async def speak(make_tts, streamed=(), whole=()):
    async with http_context.open(), make_tts() as tts:
        results = []
        for text in streamed:
            stream = tts.stream(conn_options=ONCE)
            for at in range(0, len(text), 5):
                stream.push_text(text[at : at + 5])
            stream.end_input()
            results.append(await hear(stream))
        return results + [await hear(tts.synthesize(text, conn_options=ONCE)) for text in whole]


run(speak)
