# ruff: noqa
# fmt: off
# mypy: ignore-errors
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Encoding(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ENCODING_UNSPECIFIED: _ClassVar[Encoding]
    ENCODING_PCM_S16: _ClassVar[Encoding]
    ENCODING_PCM_F32: _ClassVar[Encoding]
    ENCODING_MULAW: _ClassVar[Encoding]
    ENCODING_ALAW: _ClassVar[Encoding]
    ENCODING_OGG_OPUS: _ClassVar[Encoding]
ENCODING_UNSPECIFIED: Encoding
ENCODING_PCM_S16: Encoding
ENCODING_PCM_F32: Encoding
ENCODING_MULAW: Encoding
ENCODING_ALAW: Encoding
ENCODING_OGG_OPUS: Encoding

class SynthesizeRequest(_message.Message):
    __slots__ = ("text", "config")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    CONFIG_FIELD_NUMBER: _ClassVar[int]
    text: str
    config: SpeechConfig
    def __init__(self, text: _Optional[str] = ..., config: _Optional[_Union[SpeechConfig, _Mapping]] = ...) -> None: ...

class SynthesizeStreamRequest(_message.Message):
    __slots__ = ("text", "config", "bulk")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    CONFIG_FIELD_NUMBER: _ClassVar[int]
    BULK_FIELD_NUMBER: _ClassVar[int]
    text: str
    config: SpeechConfig
    bulk: bool
    def __init__(self, text: _Optional[str] = ..., config: _Optional[_Union[SpeechConfig, _Mapping]] = ..., bulk: bool = ...) -> None: ...

class SynthesizeResponse(_message.Message):
    __slots__ = ("audio", "segments", "seed", "sample_rate")
    AUDIO_FIELD_NUMBER: _ClassVar[int]
    SEGMENTS_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    SAMPLE_RATE_FIELD_NUMBER: _ClassVar[int]
    audio: bytes
    segments: _containers.RepeatedCompositeFieldContainer[Segment]
    seed: int
    sample_rate: int
    def __init__(self, audio: _Optional[bytes] = ..., segments: _Optional[_Iterable[_Union[Segment, _Mapping]]] = ..., seed: _Optional[int] = ..., sample_rate: _Optional[int] = ...) -> None: ...

class ConverseRequest(_message.Message):
    __slots__ = ("config", "text", "flush", "interrupt", "bulk")
    CONFIG_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    FLUSH_FIELD_NUMBER: _ClassVar[int]
    INTERRUPT_FIELD_NUMBER: _ClassVar[int]
    BULK_FIELD_NUMBER: _ClassVar[int]
    config: SpeechConfig
    text: str
    flush: Flush
    interrupt: Interrupt
    bulk: bool
    def __init__(self, config: _Optional[_Union[SpeechConfig, _Mapping]] = ..., text: _Optional[str] = ..., flush: _Optional[_Union[Flush, _Mapping]] = ..., interrupt: _Optional[_Union[Interrupt, _Mapping]] = ..., bulk: bool = ...) -> None: ...

class ConverseResponse(_message.Message):
    __slots__ = ("speech", "flushed", "interrupted")
    SPEECH_FIELD_NUMBER: _ClassVar[int]
    FLUSHED_FIELD_NUMBER: _ClassVar[int]
    INTERRUPTED_FIELD_NUMBER: _ClassVar[int]
    speech: SynthesizeResponse
    flushed: Flush
    interrupted: Interrupt
    def __init__(self, speech: _Optional[_Union[SynthesizeResponse, _Mapping]] = ..., flushed: _Optional[_Union[Flush, _Mapping]] = ..., interrupted: _Optional[_Union[Interrupt, _Mapping]] = ...) -> None: ...

class Flush(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Interrupt(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class SpeechConfig(_message.Message):
    __slots__ = ("voice", "recording", "options", "encoding", "sample_rate")
    VOICE_FIELD_NUMBER: _ClassVar[int]
    RECORDING_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    ENCODING_FIELD_NUMBER: _ClassVar[int]
    SAMPLE_RATE_FIELD_NUMBER: _ClassVar[int]
    voice: str
    recording: Recording
    options: Options
    encoding: Encoding
    sample_rate: int
    def __init__(self, voice: _Optional[str] = ..., recording: _Optional[_Union[Recording, _Mapping]] = ..., options: _Optional[_Union[Options, _Mapping]] = ..., encoding: _Optional[_Union[Encoding, str]] = ..., sample_rate: _Optional[int] = ...) -> None: ...

class Options(_message.Message):
    __slots__ = ("language", "instruct", "speed", "duration", "seed", "denoise", "normalize_text", "pronunciations", "paragraph_pause", "audio_chunk_duration", "audio_chunk_threshold", "num_step", "guidance_scale", "t_shift", "layer_penalty_factor", "position_temperature", "class_temperature", "preset", "prefix_refresh", "guidance_refresh", "postprocess_output", "pad_duration", "fade_duration", "loudness")
    class PronunciationsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    LANGUAGE_FIELD_NUMBER: _ClassVar[int]
    INSTRUCT_FIELD_NUMBER: _ClassVar[int]
    SPEED_FIELD_NUMBER: _ClassVar[int]
    DURATION_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    DENOISE_FIELD_NUMBER: _ClassVar[int]
    NORMALIZE_TEXT_FIELD_NUMBER: _ClassVar[int]
    PRONUNCIATIONS_FIELD_NUMBER: _ClassVar[int]
    PARAGRAPH_PAUSE_FIELD_NUMBER: _ClassVar[int]
    AUDIO_CHUNK_DURATION_FIELD_NUMBER: _ClassVar[int]
    AUDIO_CHUNK_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    NUM_STEP_FIELD_NUMBER: _ClassVar[int]
    GUIDANCE_SCALE_FIELD_NUMBER: _ClassVar[int]
    T_SHIFT_FIELD_NUMBER: _ClassVar[int]
    LAYER_PENALTY_FACTOR_FIELD_NUMBER: _ClassVar[int]
    POSITION_TEMPERATURE_FIELD_NUMBER: _ClassVar[int]
    CLASS_TEMPERATURE_FIELD_NUMBER: _ClassVar[int]
    PRESET_FIELD_NUMBER: _ClassVar[int]
    PREFIX_REFRESH_FIELD_NUMBER: _ClassVar[int]
    GUIDANCE_REFRESH_FIELD_NUMBER: _ClassVar[int]
    POSTPROCESS_OUTPUT_FIELD_NUMBER: _ClassVar[int]
    PAD_DURATION_FIELD_NUMBER: _ClassVar[int]
    FADE_DURATION_FIELD_NUMBER: _ClassVar[int]
    LOUDNESS_FIELD_NUMBER: _ClassVar[int]
    language: str
    instruct: str
    speed: float
    duration: float
    seed: int
    denoise: bool
    normalize_text: bool
    pronunciations: _containers.ScalarMap[str, str]
    paragraph_pause: float
    audio_chunk_duration: float
    audio_chunk_threshold: float
    num_step: int
    guidance_scale: float
    t_shift: float
    layer_penalty_factor: float
    position_temperature: float
    class_temperature: float
    preset: str
    prefix_refresh: int
    guidance_refresh: int
    postprocess_output: bool
    pad_duration: float
    fade_duration: float
    loudness: float
    def __init__(self, language: _Optional[str] = ..., instruct: _Optional[str] = ..., speed: _Optional[float] = ..., duration: _Optional[float] = ..., seed: _Optional[int] = ..., denoise: bool = ..., normalize_text: bool = ..., pronunciations: _Optional[_Mapping[str, str]] = ..., paragraph_pause: _Optional[float] = ..., audio_chunk_duration: _Optional[float] = ..., audio_chunk_threshold: _Optional[float] = ..., num_step: _Optional[int] = ..., guidance_scale: _Optional[float] = ..., t_shift: _Optional[float] = ..., layer_penalty_factor: _Optional[float] = ..., position_temperature: _Optional[float] = ..., class_temperature: _Optional[float] = ..., preset: _Optional[str] = ..., prefix_refresh: _Optional[int] = ..., guidance_refresh: _Optional[int] = ..., postprocess_output: bool = ..., pad_duration: _Optional[float] = ..., fade_duration: _Optional[float] = ..., loudness: _Optional[float] = ...) -> None: ...

class Segment(_message.Message):
    __slots__ = ("text", "start", "end", "words")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    WORDS_FIELD_NUMBER: _ClassVar[int]
    text: str
    start: float
    end: float
    words: _containers.RepeatedCompositeFieldContainer[Word]
    def __init__(self, text: _Optional[str] = ..., start: _Optional[float] = ..., end: _Optional[float] = ..., words: _Optional[_Iterable[_Union[Word, _Mapping]]] = ...) -> None: ...

class Word(_message.Message):
    __slots__ = ("text", "offset", "start", "end")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    text: str
    offset: int
    start: float
    end: float
    def __init__(self, text: _Optional[str] = ..., offset: _Optional[int] = ..., start: _Optional[float] = ..., end: _Optional[float] = ...) -> None: ...

class Recording(_message.Message):
    __slots__ = ("audio", "transcript", "preprocess_prompt")
    AUDIO_FIELD_NUMBER: _ClassVar[int]
    TRANSCRIPT_FIELD_NUMBER: _ClassVar[int]
    PREPROCESS_PROMPT_FIELD_NUMBER: _ClassVar[int]
    audio: bytes
    transcript: str
    preprocess_prompt: bool
    def __init__(self, audio: _Optional[bytes] = ..., transcript: _Optional[str] = ..., preprocess_prompt: bool = ...) -> None: ...

class Design(_message.Message):
    __slots__ = ("options", "text")
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    options: Options
    text: str
    def __init__(self, options: _Optional[_Union[Options, _Mapping]] = ..., text: _Optional[str] = ...) -> None: ...

class CreateVoiceRequest(_message.Message):
    __slots__ = ("name", "recording", "design", "replace")
    NAME_FIELD_NUMBER: _ClassVar[int]
    RECORDING_FIELD_NUMBER: _ClassVar[int]
    DESIGN_FIELD_NUMBER: _ClassVar[int]
    REPLACE_FIELD_NUMBER: _ClassVar[int]
    name: str
    recording: Recording
    design: Design
    replace: bool
    def __init__(self, name: _Optional[str] = ..., recording: _Optional[_Union[Recording, _Mapping]] = ..., design: _Optional[_Union[Design, _Mapping]] = ..., replace: bool = ...) -> None: ...

class Voice(_message.Message):
    __slots__ = ("name", "transcript", "seconds", "instruct")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TRANSCRIPT_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    INSTRUCT_FIELD_NUMBER: _ClassVar[int]
    name: str
    transcript: str
    seconds: float
    instruct: str
    def __init__(self, name: _Optional[str] = ..., transcript: _Optional[str] = ..., seconds: _Optional[float] = ..., instruct: _Optional[str] = ...) -> None: ...

class GetVoiceRequest(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class ListVoicesRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListVoicesResponse(_message.Message):
    __slots__ = ("voices",)
    VOICES_FIELD_NUMBER: _ClassVar[int]
    voices: _containers.RepeatedCompositeFieldContainer[Voice]
    def __init__(self, voices: _Optional[_Iterable[_Union[Voice, _Mapping]]] = ...) -> None: ...

class DeleteVoiceRequest(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class DeleteVoiceResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetModelInfoRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ModelInfo(_message.Message):
    __slots__ = ("model", "random_weights", "device", "backend", "precision", "sample_rate", "languages", "defaults", "default_voice", "can_clone")
    class LanguagesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    MODEL_FIELD_NUMBER: _ClassVar[int]
    RANDOM_WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    BACKEND_FIELD_NUMBER: _ClassVar[int]
    PRECISION_FIELD_NUMBER: _ClassVar[int]
    SAMPLE_RATE_FIELD_NUMBER: _ClassVar[int]
    LANGUAGES_FIELD_NUMBER: _ClassVar[int]
    DEFAULTS_FIELD_NUMBER: _ClassVar[int]
    DEFAULT_VOICE_FIELD_NUMBER: _ClassVar[int]
    CAN_CLONE_FIELD_NUMBER: _ClassVar[int]
    model: str
    random_weights: bool
    device: str
    backend: str
    precision: str
    sample_rate: int
    languages: _containers.ScalarMap[str, str]
    defaults: Options
    default_voice: str
    can_clone: bool
    def __init__(self, model: _Optional[str] = ..., random_weights: bool = ..., device: _Optional[str] = ..., backend: _Optional[str] = ..., precision: _Optional[str] = ..., sample_rate: _Optional[int] = ..., languages: _Optional[_Mapping[str, str]] = ..., defaults: _Optional[_Union[Options, _Mapping]] = ..., default_voice: _Optional[str] = ..., can_clone: bool = ...) -> None: ...
