"""Users' text on standard output."""

import sys


def print_text(text: str) -> None:
    """Texts come in every script, and a pipe's encoding may lack some."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))
