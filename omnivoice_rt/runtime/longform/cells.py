"""Values as pandas and spreadsheets export them: 7.0 or "7" for 7, and "TRUE" or 1.0 for true."""

from __future__ import annotations

import contextlib
import json
from typing import Any

# Past this, a float has lost an integer's last digits.
EXACT_INTEGERS = 2**53


def is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def as_kind(value: Any, kind: type) -> Any:
    """`value` as a `kind` where it can mean nothing else, and otherwise as it is."""
    if isinstance(value, str) and kind is not str:
        with contextlib.suppress(ValueError, RecursionError):
            value = json.loads(value if kind is dict else value.lower())
    if isinstance(value, float) and value.is_integer() and abs(value) < EXACT_INTEGERS and kind is not float:
        value = int(value)
    if kind is bool and value in (0, 1):
        return bool(value)
    if kind is str and type(value) is int:
        return str(value)
    if kind is dict and isinstance(value, dict):  # Arrow gives each row the keys of all the rows.
        return {key: item for key, item in value.items() if item is not None}
    return value
