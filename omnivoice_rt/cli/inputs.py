"""The flags for the files that commands read: texts and batch lists."""

from __future__ import annotations

import argparse

from omnivoice_rt.runtime.longform.rows import BadRow, Row, read_rows


def add_encoding_flag(parser: argparse.ArgumentParser) -> None:
    help = "the file's, such as cp1252, gbk or shift_jis (default: UTF-8, or what its BOM names)"
    parser.add_argument("--encoding", default="auto", metavar="NAME", help=help)


def add_list_flags(parser: argparse.ArgumentParser) -> None:
    add_encoding_flag(parser)
    help = "also replace audio that this command did not write, or that has been changed since"
    parser.add_argument("--overwrite", action="store_true", help=help)


def read_list(args: argparse.Namespace) -> list[Row | BadRow]:
    from omnivoice_rt.runtime.voices.store import VoiceStore

    return read_rows(args.list, VoiceStore(args.voices), args.encoding)
