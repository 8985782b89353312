"""Makes a voice from a recording."""

from __future__ import annotations

import contextlib
import importlib.util
import math
import threading
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from omnivoice_rt.kernels.cpu.teams import dismiss_team
from omnivoice_rt.runtime.audio.encoding import encode_audio
from omnivoice_rt.runtime.audio.recording import Recording, read_recording
from omnivoice_rt.runtime.audio.silence import Samples, find_sounds, trim_recording
from omnivoice_rt.runtime.errors import CheckpointError, InvalidRequest
from omnivoice_rt.runtime.text.cleaning import clean_transcript, with_final_stop
from omnivoice_rt.runtime.text.length import estimate_frames
from omnivoice_rt.runtime.voices.transcription import DEFAULT_ASR_MODEL, WHISPER_RATE, Transcriber
from omnivoice_rt.runtime.voices.voice import MODEL_RMS, Voice, gain_of_recording

if TYPE_CHECKING:
    import torch

    from omnivoice_rt.runtime.checkpoints.checkpoint import Checkpoint

MIN_CLIP_SECONDS, MAX_CLIP_SECONDS = 1, 30
# With no transcript to stay true to, a longer clip is cut at a pause.
UNTRANSCRIBED_SECONDS = 15
SILENT_RMS = 1e-4
MAX_TRANSCRIPT_CHARACTERS = 5_000
# How many times faster, and slower, than an ordinary pace a transcript may make its clip seem.
FASTEST, SLOWEST = 3, 4


class Cloner:
    """Loads the encoder and Whisper when first needed. Works on its caller's thread, a clip at a time.

    They take PyTorch, which a bundle speaks without, so it is imported only then.
    """

    def __init__(self, checkpoint: Checkpoint, device: str) -> None:
        self._checkpoint = checkpoint
        self._wanted_device = device
        self._lock = threading.Lock()

    def clone(
        self,
        audio: Recording,
        transcript: str | None = None,
        *,
        preprocess_prompt: bool = True,
        asr_model: str = DEFAULT_ASR_MODEL,
    ) -> Voice:
        if not importlib.util.find_spec("torch"):
            raise CheckpointError(
                'cloning needs PyTorch: pip install ".[clone]" in the checkout, or use a voice that was '
                "saved on another machine"
            )
        import torch

        codec = self._checkpoint.codec
        if transcript is not None:
            transcript = _checked(transcript)
        clip = resample(*read_recording(audio), codec.sample_rate)
        rms = float(np.sqrt(np.mean(clip**2)))
        if clip.std() < SILENT_RMS:
            raise InvalidRequest("audio", "the recording is silent")
        if rms < MODEL_RMS:
            clip = clip * MODEL_RMS / rms
        if preprocess_prompt:
            clip = trim_recording(clip, codec.sample_rate)
            if transcript is None:
                clip = _cut_at_pause(clip, codec.sample_rate)
        _check_length(len(clip) / codec.sample_rate)
        frames = len(clip) // codec.hop
        clip = clip[: frames * codec.hop]
        with self._lock, torch.inference_mode(), self._own_stream(), contextlib.ExitStack() as stack:
            stack.callback(dismiss_team)
            if transcript is None:
                transcript = self._transcribe(clip, asr_model)
            _check_fit(transcript, frames, codec.frame_rate)
            codes = self._encode(clip)
        if preprocess_prompt:
            transcript = with_final_stop(transcript)
        return Voice(codes, transcript, gain_of_recording(rms), self._checkpoint.codec_id)

    @cached_property
    def _device(self) -> torch.device:
        import torch

        # ONNX Runtime may be using a GPU that this build of PyTorch cannot.
        on_cuda = self._wanted_device.startswith("cuda") and torch.cuda.is_available()
        return torch.device(self._wanted_device if on_cuda else "cpu")

    @cached_property
    def _transcriber(self) -> Transcriber:
        return Transcriber(self._device)

    def _own_stream(self) -> contextlib.AbstractContextManager[object]:
        """So that the engine's passes do not queue behind the encoder."""
        import torch

        # Even with no stream, torch.cuda.stream asks the machine's accelerator, and Apple's cannot answer.
        return (
            torch.cuda.stream(self._cuda_stream) if self._device.type == "cuda" else contextlib.nullcontext()
        )

    @cached_property
    def _cuda_stream(self) -> torch.cuda.Stream:
        import torch

        return torch.cuda.Stream(self._device)

    @cached_property
    def _encoder(self) -> Any:
        return self._checkpoint.higgs().to(self._device)

    def _encode(self, clip: Samples) -> np.ndarray:
        import torch

        from omnivoice_rt.runtime.model.numerics import strict_float32

        encoder, samples = self._encoder, torch.from_numpy(clip)[None, None].to(self._device)
        # Each code is a nearest neighbour, which TF32's rounding changes.
        with strict_float32:
            return encoder.encode(samples).audio_codes[0].cpu().numpy()

    def _transcribe(self, clip: Samples, asr_model: str) -> str:
        clip = resample(clip, self._checkpoint.codec.sample_rate, WHISPER_RATE)
        try:
            heard = self._transcriber.transcribe(clip, asr_model)
        except CheckpointError as error:
            raise CheckpointError(f"give a transcript: {error}") from error
        if not (transcript := clean_transcript(heard)):
            raise InvalidRequest("audio", "no words were heard in the recording; give a transcript")
        return transcript


def resample(audio: Samples, rate: int, new_rate: int) -> Samples:
    """With the filter that the model's own recordings went through."""
    import torch
    import torchaudio

    # Its filter bank has an entry for each pair of phases: gigabytes, for a rate such as 44,101. And it takes
    # 2 MB for each second, so a recording that is longer than any voice goes the other way too.
    if rate * new_rate // math.gcd(rate, new_rate) ** 2 > 1 << 20 or len(audio) > MAX_CLIP_SECONDS * rate:
        return np.frombuffer(encode_audio(audio, rate, "f32", new_rate), np.float32).copy()
    return torchaudio.functional.resample(torch.from_numpy(audio), rate, new_rate).numpy()


def _checked(transcript: str) -> str:
    if not isinstance(transcript, str) or len(transcript) > MAX_TRANSCRIPT_CHARACTERS:
        raise InvalidRequest("transcript", f"must be text of at most {MAX_TRANSCRIPT_CHARACTERS} characters")
    if not (cleaned := clean_transcript(transcript)):
        raise InvalidRequest("transcript", "is empty; leave it out to have one written")
    return cleaned


def _cut_at_pause(clip: Samples, rate: int) -> Samples:
    limit = UNTRANSCRIBED_SECONDS * rate
    if len(clip) <= limit:
        return clip
    ends = [end for _, end in find_sounds(clip, rate, 0.1) if limit // 5 <= end <= limit]
    return clip[: ends[-1] + rate // 10 if ends else limit]


def _check_length(seconds: float) -> None:
    if not MIN_CLIP_SECONDS <= seconds <= MAX_CLIP_SECONDS:
        fault = "short" if seconds < MIN_CLIP_SECONDS else "long"
        needed = f"it must have {MIN_CLIP_SECONDS} to {MAX_CLIP_SECONDS} s, and 3 to 10 s works best"
        raise InvalidRequest(
            "audio", f"the recording is too {fault}, with {seconds:.1f} s of sound; {needed}"
        )


def _check_fit(transcript: str, frames: int, frame_rate: float) -> None:
    """The transcript sets the voice's pace, so a wrong one would rush or drag everything said in it."""
    expected = estimate_frames(transcript)
    if not expected / FASTEST <= frames <= expected * SLOWEST:
        fault = "long" if frames < expected else "short"
        raise InvalidRequest(
            "transcript",
            f"it is too {fault} for the recording: it takes about {expected / frame_rate:.1f} s to say, "
            f"and the recording has {frames / frame_rate:.1f} s; give exactly the words that are spoken",
        )
