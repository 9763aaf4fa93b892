"""The spellings of a label."""

import unicodedata

import numpy as np

from streameval.stats.arrays import NEGATIVE, POSITIVE

DEFAULT_LABELS = {
    **dict.fromkeys(["1", "true", "yes"], POSITIVE),
    **dict.fromkeys(["0", "-1", "false", "no"], NEGATIVE),
}


def label_text(value: object) -> str:
    """One spelling for all the ways to write a label: " YES " is "yes"; 1.0 and "+1" are "1"."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    text = unicodedata.normalize("NFC", str(value).strip().casefold())
    try:
        number = float(text)
    except ValueError:
        return text
    return str(int(number)) if number.is_integer() and abs(number) < 2**53 else text
