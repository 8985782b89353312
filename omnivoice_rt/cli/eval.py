"""Compare the quality and speed of settings, or score folders of audio.

Each --setting speaks the whole batch list with the same seeds, and each --folder holds the list's audio
already. Error rate, speaker similarity and RTF are set side by side, and compared with the first one given.
Flags serve every setting. Run again, it speaks only what is missing or has changed.
"""

from __future__ import annotations

import argparse
import itertools
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from omnivoice_rt.cli import flags, inputs, speaker
from omnivoice_rt.cli.printing import print_text
from omnivoice_rt.evaluation.takes import Column, Setting, read_folder
from omnivoice_rt.runtime.errors import InvalidRequest, OmniVoiceError, suggestion
from omnivoice_rt.runtime.longform.rows import BadRow, Row
from omnivoice_rt.runtime.options import OPTIONS
from omnivoice_rt.runtime.text.languages import optional_language

if TYPE_CHECKING:
    from omnivoice_rt.evaluation.judge import Judge
    from omnivoice_rt.evaluation.report import Report
    from omnivoice_rt.runtime.voices.voice import Voice

logger = logging.getLogger(__name__)

DEFAULT_SPEAKER_MODEL = "microsoft/wavlm-base-plus-sv"
LOADING = ("model", "lora", "device", "backend", "precision", "max_memory")
JSON_NAME, PAGE_NAME = "eval.json", "eval.html"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("list", type=Path, metavar="FILE", help="a batch list: one JSON object a line")
    help = f"where the audio, {JSON_NAME} and {PAGE_NAME} go"
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help=help)
    inputs.add_list_flags(parser)
    add = parser.add_argument_group("what to compare; repeat and mix them").add_argument
    help = "options and model flags, such as preset=fast,precision=int8; or default"
    add("--setting", dest="sources", action="append", type=parse_setting, metavar="NAME=VALUE,...", help=help)
    add(
        "--folder",
        dest="sources",
        action="append",
        type=Path,
        metavar="DIR",
        help="audio named after the ids",
    )
    add = parser.add_argument_group("scoring; --asr-model names the Whisper").add_argument
    help = "an x-vector model, or none (default: %(default)s)"
    add("--speaker-model", type=_model_or_none, default=DEFAULT_SPEAKER_MODEL, metavar="MODEL", help=help)
    add("--worst", type=int, default=10, metavar="N", help="rows in each list of the worst (default: 10)")
    speaker.add_voice_flag(parser)
    speaker.add_cloning_flags(parser)
    flags.add_voices_flag(parser)
    flags.add_option_flags(parser)
    flags.add_model_flags(parser)


def parse_setting(text: str) -> Setting:
    """Each NAME=VALUE is read as the flag of that name would be. An empty value is the flag's default."""
    parser = argparse.ArgumentParser(exit_on_error=False)
    flags.add_option_flags(parser)
    flags.add_model_flags(parser)
    known, names, words = [*OPTIONS, *LOADING], [], []
    # A value may hold commas and spaces, as instruct's does.
    for pair in [] if text == "default" else re.split(r"[,\s](?=[\w-]+=)", text.strip()):
        name, equals, value = pair.rstrip(", ").partition("=")
        names.append(name := name.replace("-", "_"))
        if not equals or value == "--":  # argparse would drop that value.
            raise argparse.ArgumentTypeError(
                f"{text!r} must be default, or look like preset=fast,num_step=16"
            )
        if name not in known:
            raise argparse.ArgumentTypeError(f"there is no option {name!r}{suggestion(name, known)}")
        if name == "seed":
            raise argparse.ArgumentTypeError("all settings have the same seeds, which --seed chooses")
        if value:
            words.append(_as_flag(name, value))
    try:
        values = parser.parse_args(words)
        given = flags.given_options(values)
    except (argparse.ArgumentError, InvalidRequest) as error:
        raise argparse.ArgumentTypeError(f"{text}: {str(error).removeprefix('argument --')}") from None
    options = {name: given.get(name) for name in names if name in OPTIONS}
    return Setting(text, options, {name: getattr(values, name) for name in names if name in LOADING})


def _as_flag(name: str, value: str) -> str:
    if name not in OPTIONS or OPTIONS[name].kind is not bool:
        return f"{flags.flag_of(name)}={value}"
    if value.lower() not in flags.TRUTH:
        raise argparse.ArgumentTypeError(f"{name} must be true or false")
    return flags.flag_of(name if flags.TRUTH[value.lower()] else f"no_{name}")


def _model_or_none(name: str) -> str | None:
    return None if name.lower() == "none" else name


def run(args: argparse.Namespace) -> int:
    _check(args)
    listed, voice = inputs.read_list(args), speaker.saved_voice(args)
    rows = [row for row in listed if isinstance(row, Row)]
    bad_rows = [row for row in listed if isinstance(row, BadRow)]
    if not rows:
        raise InvalidRequest(f"{args.list}:{bad_rows[0].line}", f"{bad_rows[0].problem}; no row can be used")
    for bad in bad_rows:
        logger.error("%s:%d: %s", args.list, bad.line, bad.problem)
    has_settings = any(isinstance(source, Setting) for source in args.sources)
    voices = dict.fromkeys(filter(None, [voice, *(row.voice for row in rows)]))
    decoded = {
        one: args.output / ("eval-voice.wav" if one is voice else f"eval-voice-{number}.wav")
        for number, one in enumerate(voices if args.speaker_model and has_settings else ())
    }
    prompts = [row.recording or (decoded.get(one) if (one := row.voice or voice) else None) for row in rows]
    # Folders are read and the judges loaded first, so that a wrong name costs no synthesis.
    by_name = {str(one): read_folder(one, rows) for one in args.sources if isinstance(one, Path)}
    args.output.mkdir(parents=True, exist_ok=True)
    judge = _open_judge(args, any(prompts))
    by_name |= {column.name: column for column in _speak(args, rows, voice, decoded)}
    columns = [by_name[_name(source)] for source in args.sources]

    from tqdm import tqdm

    from omnivoice_rt.evaluation.report import build_report

    for column in columns:
        takes = tqdm(column.takes, f"Scoring {column.name}", unit="row", disable=None, leave=False)
        for take, row, prompt in zip(takes, rows, prompts, strict=True):
            judge.score(take, row.text, row.options.get("language", args.language), prompt)
    report = build_report(
        rows, bad_rows, prompts, columns, models=judge.models, output=args.output, worst=args.worst
    )
    _publish(report, args.output)
    return 1 if any(source["failed"] for source in report["sources"]) else 0


def _name(source: Setting | Path) -> str:
    return str(source) if isinstance(source, Path) else source.name


def _check(args: argparse.Namespace) -> None:
    if not args.sources:
        raise InvalidRequest(
            "--setting", "give what to compare, as in --setting default --setting preset=fast"
        )
    if len(set(map(_name, args.sources))) < len(args.sources):
        raise InvalidRequest("--setting", "a setting or a folder is given twice")
    if args.voice and all(isinstance(source, Path) for source in args.sources):
        raise InvalidRequest("--voice", "is for a --setting; a folder is compared with each row's ref_audio")
    if args.worst < 0:
        raise InvalidRequest("--worst", "must be 0 or more")
    optional_language(flags.given_options(args).get("language"))


def _open_judge(args: argparse.Namespace, has_prompts: bool) -> Judge:
    from omnivoice_rt.evaluation.judge import Judge
    from omnivoice_rt.runtime.model.placement import Placement

    # A memory limit is the engine's to spend.
    device = Placement.choose(args.device if args.max_memory is None else "cpu").device
    return Judge(args.asr_model, args.speaker_model if has_prompts else None, device)


def _speak(
    args: argparse.Namespace, rows: Sequence[Row], voice: Voice | None, decoded: dict[Voice, Path]
) -> Iterator[Column]:
    """One model is loaded at a time, and neighbouring settings that can share it do.

    Only a model can turn a saved voice into a prompt, so the first one also writes the `decoded` files.
    """
    from tqdm.contrib.logging import tqdm_logging_redirect

    from omnivoice_rt.evaluation.synthesis import save_prompts, speak_column

    options = flags.given_options(args)
    batching = {"voice": voice, "cloning": speaker.cloning_options(args), "overwrite": args.overwrite}
    shared = {name: getattr(args, name) for name in LOADING}
    settings = (
        replace(one, loading={**shared, **one.loading}) for one in args.sources if isinstance(one, Setting)
    )
    for number, (loading, group) in enumerate(itertools.groupby(settings, lambda one: one.loading)):
        sharing = list(group)
        try:
            with flags.open_synthesizer(argparse.Namespace(**loading)) as tts:
                for setting in sharing:
                    tts.request(voice, {**options, **setting.options})  # One error, not one for each row.
                if decoded and number == 0:
                    save_prompts(tts, decoded)
                for setting in sharing:
                    with tqdm_logging_redirect(
                        desc=setting.name, total=len(rows), unit="row", disable=None, leave=False
                    ) as bar:
                        column = speak_column(
                            tts, setting, rows, args.output, options, lambda _: bar.update(), **batching
                        )
                    yield column
        except OmniVoiceError as error:
            raise OmniVoiceError(f"--setting {' or '.join(map(_name, sharing))}: {error}") from error


def _publish(report: Report, output: Path) -> None:
    from omnivoice_rt.bench.report import table
    from omnivoice_rt.evaluation import presentation
    from omnivoice_rt.evaluation.report import save_report, save_text

    save_report(report, output / JSON_NAME)
    save_text(presentation.page(report), output / PAGE_NAME)
    lines = [table(presentation.summary(report)), "", presentation.LEGEND, *report["warnings"]]
    if failures := presentation.failures(report):
        lines.append("\n  ".join(["\nFailures", *failures]))
    lines += [*presentation.worst_lines(report), f"\nListen at {output / PAGE_NAME}"]
    print_text("\n".join(lines))
