"""The spellings of a label."""

import re
import unicodedata

import numpy as np

from streameval.sketch.arrays import NEGATIVE, POSITIVE

_DECIMAL_COMMA = re.compile(r"^([+-]?\d+),(\d+)$")
DEFAULT_LABELS = {
    **dict.fromkeys(["1", "true", "yes"], POSITIVE),
    **dict.fromkeys(["0", "-1", "false", "no"], NEGATIVE),
}


def label_text(value: object) -> str:
    """One spelling for all the ways to write a label: " YES " is "yes"; 1,0 and "+1" are "1"."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    text = unicodedata.normalize("NFC", str(value).strip().casefold())
    text = _DECIMAL_COMMA.sub(r"\1.\2", text)
    try:
        number = float(text)
    except ValueError:
        return text
    return str(int(number)) if number.is_integer() and abs(number) < 2**53 else text
