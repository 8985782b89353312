"""One runtime in a process of its own, which speaks when it is asked to and says how long that took."""

from __future__ import annotations

import multiprocessing
import time
import traceback
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any

import torch

from omnivoice_rt.bench.machine import peak_memory
from omnivoice_rt.bench.speed import speak
from omnivoice_rt.bench.workloads import Line
from omnivoice_rt.runtime.model.placement import DTYPES


class Runtime:
    device: str

    def memory(self) -> dict[str, float | None]:
        return peak_memory(self.device)


class Ours(Runtime):
    def __init__(self, setup: dict[str, Any], options: dict[str, Any]) -> None:
        from omnivoice_rt import Synthesizer

        self.tts, self.options = Synthesizer(**setup), options
        self.device = self.tts.engine.device

    def describe(self) -> dict[str, Any]:
        return {"backend": self.tts.engine.backend, "precision": self.tts.engine.precision, **self.options}

    def speak(self, lines: Sequence[Line]) -> float:
        return speak(self.tts, [line.with_options(**self.options) for line in lines])

    def decode(self, lines: Sequence[Line]) -> float:
        """The codec's own time, as the engine counts it."""
        before = self.tts.engine.stats.codec_seconds
        speak(self.tts, [line.with_options(num_step=1) for line in lines])
        return self.tts.engine.stats.codec_seconds - before


class Reference(Runtime):
    """The authors' package with its default post-processing, a prepared voice, and no length to estimate."""

    def __init__(self, model: str, device: str, precision: str) -> None:
        self.device, self.precision = device, precision
        self.model = self.load(model)

    def load(self, model: str) -> Any:
        from omnivoice import OmniVoice

        return OmniVoice.from_pretrained(model, device_map=self.device, dtype=DTYPES[self.precision])

    def describe(self) -> dict[str, Any]:
        return {"precision": self.precision}

    def speak(self, lines: Sequence[Line]) -> float:
        arguments = self.arguments(lines)
        start = time.perf_counter()
        self.model.generate(**arguments)  # It returns NumPy arrays, so the device has finished.
        return time.perf_counter() - start

    def arguments(self, lines: Sequence[Line]) -> dict[str, Any]:
        from omnivoice import OmniVoiceGenerationConfig, VoiceClonePrompt

        rate = self.model.audio_tokenizer.config.frame_rate
        voices = [line.voice for line in lines if line.voice]
        codes = [torch.tensor(voice.codes, dtype=torch.long, device=self.device) for voice in voices]
        return {
            "text": [line.text for line in lines],
            "language": [line.options["language"] for line in lines],
            "voice_clone_prompt": [
                VoiceClonePrompt(tokens, voice.transcript, ref_rms=0.1)
                for tokens, voice in zip(codes, voices, strict=True)
            ],
            # It rounds a duration down to whole frames.
            "duration": [(line.frames + 0.5) / rate for line in lines],
            "generation_config": OmniVoiceGenerationConfig.from_dict(lines[0].options),
        }

    @torch.inference_mode()
    def decode(self, lines: Sequence[Line]) -> float:
        codec, books = self.model.audio_tokenizer, self.model.config.num_audio_codebook
        grids = [torch.randint(codec.config.codebook_size, (1, books, line.frames)) for line in lines]
        start = time.perf_counter()
        for grid in grids:
            codec.decode(grid.to(self.device)).audio_values.cpu()
        return time.perf_counter() - start


class OmniVoiceTriton(Reference):
    """Its fastest mode: Triton kernels in every layer, and a CUDA graph for each shape."""

    def load(self, model: str) -> Any:
        from omnivoice_triton import create_runner

        runner = create_runner(
            "hybrid", model_id=model, device=self.device, dtype=self.precision, patch_range=None
        )
        runner.load_model()
        return runner.model


class Worker:
    """The parent's end. After a failure it holds the cause in `error`, and answers None."""

    def __init__(self, timeout: float, runtime: type[Runtime], *arguments: Any) -> None:
        context = multiprocessing.get_context("spawn")
        self.timeout, self.error = timeout, ""
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, runtime, arguments), daemon=True)
        self._process.start()
        theirs.close()

    def ask(self, method: str, *arguments: Any) -> Any:
        if self.error:
            return None
        try:
            self._pipe.send((method, arguments))
            answered = self._pipe.poll(self.timeout)
            answer, self.error = self._pipe.recv() if answered else (None, f"no answer in {self.timeout:g} s")
        except (EOFError, OSError):
            self._process.join(5)
            answer, self.error = None, f"its process ended with status {self._process.exitcode}"
        if self.error:
            self.close()
        return answer

    def close(self) -> None:
        self._pipe.close()
        self._process.join(2)
        self._process.kill()
        self._process.join()


def _serve(pipe: Connection, runtime: type[Runtime], arguments: Sequence[Any]) -> None:
    """Loads at the first question, so that a failure to load is that question's answer."""
    loaded = None
    while True:
        try:
            method, values = pipe.recv()
        except EOFError:
            return
        try:
            loaded = loaded or runtime(*arguments)
            pipe.send((getattr(loaded, method)(*values), ""))
        except Exception:
            pipe.send((None, traceback.format_exc()))
