"""A reply through a Pipecat pipeline. It runs in Pipecat's own environment: see test_frameworks.py."""

import asyncio
import time

from harness import run
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import LLMAssistantAggregator
from pipecat.transports.base_output import BaseOutputTransport
from pipecat.transports.base_transport import TransportParams
from pipecat.workers.runner import WorkerRunner


class Loudspeaker(BaseOutputTransport):
    """Plays in real time. Like a sound card, it keeps its pace however late this process is woken."""

    def __init__(self):
        super().__init__(TransportParams(audio_out_enabled=True))
        self.began, self.seconds = None, 0.0

    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)

    async def write_audio_frame(self, frame):
        self.began = self.began or time.monotonic()
        self.seconds += len(frame.audio) / 2 / frame.sample_rate
        await asyncio.sleep(self.began + self.seconds - time.monotonic())
        return True


async def converse(make_tts, turns):
    """Each turn is a reply, and the second at which its listener interrupts it, if any."""
    speaker, context, errors, results = Loudspeaker(), LLMContext(), [], []
    assistant, started, stopped = LLMAssistantAggregator(context), asyncio.Event(), asyncio.Queue()
    worker = PipelineWorker(
        Pipeline([make_tts(), speaker, assistant]), enable_rtvi=False, enable_tracing=False
    )
    worker.add_event_handler("on_pipeline_started", lambda *_: started.set())
    worker.add_event_handler("on_pipeline_error", lambda _, frame: errors.append(frame.error))
    assistant.add_event_handler("on_assistant_turn_stopped", lambda *_: stopped.put_nowait(True))
    await (runner := WorkerRunner()).add_workers(worker)
    running = asyncio.create_task(runner.run())
    await started.wait()
    for text, interrupt_at in turns:
        speaker.began, speaker.seconds, known = None, 0.0, len(context.get_messages())
        tokens = [frames.LLMTextFrame(text[at : at + 5]) for at in range(0, len(text), 5)]
        await worker.queue_frames(
            [frames.LLMFullResponseStartFrame(), *tokens, frames.LLMFullResponseEndFrame()]
        )
        if interrupt_at:
            while speaker.seconds < interrupt_at:
                await asyncio.sleep(0.01)
            await worker.queue_frame(frames.InterruptionFrame())
        await stopped.get()
        remembered = " ".join(message["content"] for message in context.get_messages()[known:])
        results.append({"played": speaker.seconds, "remembered": remembered})
    await worker.queue_frame(frames.EndFrame())
    await running
    return {"turns": results, "errors": errors}


run(converse)
