"""A table's delimiter and decimal mark, as a flag, a query or a source names them."""

from typing import NewType

from streameval.errors import StreamevalError, shown

Delimiter = NewType("Delimiter", str)
DecimalMark = NewType("DecimalMark", str)

_DELIMITERS = {"comma": ",", "semicolon": ";", "pipe": "|", "space": " ", "tab": "\t", "\\t": "\t"}
_DECIMALS = {".": ".", "point": ".", "dot": ".", ",": ",", "comma": ","}


def parse_delimiter(text: str) -> Delimiter:
    mark = _DELIMITERS.get(text.lower(), text)
    if len(mark) != 1 or mark.isalnum() or mark in '"\r\n\0' or "\ud800" <= mark <= "\udfff":
        raise StreamevalError(
            f"{shown(text)} is not a delimiter: give one character, such as ';', or tab or space"
        )
    return Delimiter(mark)


def parse_decimal(text: str) -> DecimalMark:
    if text.lower() not in _DECIMALS:
        raise StreamevalError(f"{shown(text)} is not a decimal mark: give '.' or ','")
    return DecimalMark(_DECIMALS[text.lower()])
