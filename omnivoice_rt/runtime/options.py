"""Every per-request option, declared and validated once. Each interface derives its own from `OPTIONS`."""

from __future__ import annotations

import dataclasses
import functools
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

from omnivoice_rt.runtime.errors import InvalidRequest, UnknownOption, suggestion

# (prefix_refresh, guidance_refresh) of each preset.
PRESETS = {"exact": (1, 1), "fast": (8, 3)}


@dataclass(frozen=True)
class Spec:
    """What one option accepts."""

    kind: type
    help: str
    default: Any = None
    bounds: tuple[float, float] | None = None
    choices: tuple[str, ...] | None = None
    in_engine: bool = False
    """Whether the engine reads it. The others shape the text before, or the samples after."""
    late: bool = False
    """Marks an engine option that is newer than the book journal, whose keys omit it at its default."""

    def checked(self, name: str, value: Any) -> Any:
        """`value` as a plain `kind`, or an error that names the option."""
        accepted = {float: numbers.Real, int: numbers.Integral, dict: Mapping}.get(self.kind, self.kind)
        if not isinstance(value, accepted) or (isinstance(value, bool) and self.kind is not bool):
            raise InvalidRequest(name, f"must be {self.kind.__name__}, not {type(value).__name__}")
        if self.bounds and not self.bounds[0] <= cast(float, value) <= self.bounds[1]:
            raise InvalidRequest(name, f"must be from {self.bounds[0]} to {self.bounds[1]}")
        if self.choices and value not in self.choices:
            raise InvalidRequest(name, f"must be one of {', '.join(self.choices)}")
        return self.kind(value)


def _option(kind: type, default: Any, help: str, *bounds: float, **rest: Any) -> Any:
    spec = Spec(kind, help, default, (bounds[0], bounds[1]) if bounds else None, **rest)
    return dataclasses.field(default=default, metadata={"spec": spec})


_sampler: Any = functools.partial(_option, in_engine=True)


@dataclass(frozen=True)
class Options:
    """How to speak one request. `None` always means the default."""

    language: str | None = _option(str, None, "language id or name, such as en, pt-BR or German")
    instruct: str | None = _option(str, None, "attributes of a designed voice, such as 'female, low pitch'")
    speed: float = _option(float, 1.0, "speaking rate; above 1 is faster", 0.25, 4)
    duration: float | None = _option(float, None, "exact length in seconds; overrides speed", 0.04, 86_400)
    seed: int | None = _option(int, None, "repeats a result; drawn at random if unset", 0, 2**63 - 1)
    denoise: bool = _option(bool, True, "ask for cleaner speech than the voice's recording")

    normalize_text: bool = _option(bool, True, "read numbers and markup as a person would")
    pronunciations: dict[str, str] | None = _option(dict, None, "words mapped to respellings or phonemes")
    paragraph_pause: float = _option(float, 0.6, "seconds of silence between paragraphs", 0, 10)
    audio_chunk_duration: float = _option(float, 15.0, "seconds a segment of long text aims for", 1, 60)
    audio_chunk_threshold: float = _option(float, 30.0, "seconds no segment exceeds", 1, 60)

    num_step: int = _sampler(int, 32, "passes over each segment", 1, 256)
    guidance_scale: float = _sampler(float, 2.0, "classifier-free guidance; 0 turns it off", 0, 20)
    t_shift: float = _sampler(float, 0.1, "below 1, early passes fill fewer cells", 0.001, 100)
    layer_penalty_factor: float = _sampler(float, 5.0, "how strongly early codebooks go first", 0, 100)
    position_temperature: float = _sampler(float, 5.0, "noise in the choice of cells; 0 is none", 0, 100)
    class_temperature: float = _sampler(float, 0.0, "noise in the choice of codes; 0 is none", 0, 100)

    preset: str = _sampler(str, "exact", "fast approximates the model", choices=tuple(PRESETS))
    prefix_refresh: int | None = _sampler(int, None, "recompute the prefix every n passes", 1, 256)
    guidance_refresh: int | None = _sampler(
        int, None, "recompute the unconditional state every m passes", 1, 256
    )

    postprocess_output: bool = _option(bool, True, "trim silence, set the gain, fade and pad")
    pad_duration: float = _option(float, 0.1, "seconds of silence at each end", 0, 10)
    fade_duration: float = _option(float, 0.1, "seconds of fade at each end", 0, 10)
    loudness: float | None = _option(float, None, "level in LUFS, such as -16, for any voice", -40, -14)

    def __post_init__(self) -> None:
        for name, spec in OPTIONS.items():
            value = getattr(self, name)
            object.__setattr__(self, name, spec.default if value is None else spec.checked(name, value))
        if self.loudness is not None and not self.postprocess_output:
            raise InvalidRequest("loudness", "needs postprocess_output, and is no part of a designed voice")

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Options:
        """Options from keyword arguments or a decoded message; an unknown name is an error."""
        for name in values:
            if name not in OPTIONS:
                raise UnknownOption(ascii(name)[1:-1][:64], "no such option" + suggestion(name, OPTIONS))
        return cls(**values)

    @property
    def refresh_intervals(self) -> tuple[int, int]:
        """Passes between recomputations of (the prefix, the unconditional state). (1, 1) is exact."""
        prefix, guidance = PRESETS[self.preset]
        return self.prefix_refresh or prefix, self.guidance_refresh or guidance


OPTIONS: dict[str, Spec] = {field.name: field.metadata["spec"] for field in dataclasses.fields(Options)}
