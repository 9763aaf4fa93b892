"""Settings that take a part from the environment, as ${NAME}, and keeping those out of the log."""

import os
import re
from urllib.parse import unquote

from streameval.errors import StreamevalError

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_SENSITIVE = r"password|passwd|pwd|secret|passphrase|token(?![.\w])|key\.pem|user\.info"
_IN_AN_ADDRESS = re.compile(rf"(?i)://[^:/]*:(.+)@|(?:{_SENSITIVE})(?:=|%3D)([^&;]+)")


def expanded(text: str, key: str, *, strip: bool = True) -> str:
    def value(name: re.Match[str]) -> str:
        found = os.environ.get(name[1], "")
        if not (found := found.strip() if strip else found):
            raise StreamevalError(f"{key}: the environment variable {name[1]} is not set")
        return found

    return _VARIABLE.sub(value, text)


def has_variable(text: str) -> bool:
    return bool(_VARIABLE.search(text))


class Secrets:
    """The values of variables, of settings that are named like secrets, and passwords in URLs."""

    def __init__(self) -> None:
        self._known: set[str] = set()

    def expanded(self, text: str, key: str, *, strip: bool = True) -> str:
        value = expanded(text, key, strip=strip)
        self._known |= {os.environ[name].strip() for name in _VARIABLE.findall(text)} - {""}
        for password in ("".join(captured) for captured in _IN_AN_ADDRESS.findall(value)):
            self._known |= {password, unquote(password)}
        if value and re.search(_SENSITIVE, key):
            self._known.add(value)
        return value

    def redacted(self, text: str) -> str:
        for secret in sorted(self._known, key=len, reverse=True):
            text = text.replace(secret, "***")
        return text
