"""Users' text files."""

from __future__ import annotations

import json

from omnivoice_rt.runtime.errors import InvalidRequest

# How each starts, and something that it holds. The first that fits names it.
DOCUMENTS = (
    (b"%PDF-", b"", "a PDF document"),
    (b"PK\x03\x04", b"META-INF/container.xml", "an EPUB book"),
    (b"PK\x03\x04", b"word/document", "a Word document"),
    (b"PK\x03\x04", b"xl/workbook", "an Excel workbook"),
    (b"PK\x03\x04", b"vnd.oasis.opendocument", "an OpenDocument file"),
    (b"PK\x03\x04", b"", "a ZIP archive"),
    (b"\xd0\xcf\x11\xe0", "WordDocument".encode("utf-16-le"), "a Word document"),
    (b"\xd0\xcf\x11\xe0", b"", "a Microsoft Office document"),
    (b"{\\rtf", b"", "an RTF document"),
)


def decode_text(data: bytes, source: str, encoding: str | None = None) -> str:
    """The text of a file in UTF-8, or in UTF-16 or UTF-32 with a BOM. `source` names it in an error.

    `encoding` is the --encoding flag, for a command that has one: "auto", or any codec's name.
    """
    for start, part, kind in DOCUMENTS:
        if data.startswith(start) and part in data:
            raise InvalidRequest("text", f"{source} is {kind}, not plain text; export it as plain text first")
    codec = json.detect_encoding(data) if encoding in (None, "auto") else str(encoding)
    try:
        # UTF-16 of many alphabets is also valid UTF-8, so decoding alone would misread it.
        if "\0" not in (text := data.decode(codec)):
            return text.removeprefix("\ufeff")
        cause = "it holds NUL bytes, as UTF-16 and binary files do"
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        cause = f"byte 0x{error.object[error.start]:02x} on line {line} cannot be read"
    except (LookupError, ValueError):
        raise InvalidRequest(
            "--encoding", f"{codec!r} is not a text encoding, such as cp1252 or gbk"
        ) from None
    remedy = "save it as UTF-8" + (", or name its encoding, as in --encoding cp1252" if encoding else "")
    raise InvalidRequest("text", f"{source} is not {codec.upper().removesuffix('-SIG')}: {cause}; {remedy}")
