"""The callers of a monitor: their secrets, their rights and their models."""

import os
import re
from hashlib import sha256
from typing import NamedTuple, get_args

from streameval.config import Config
from streameval.config.environment import expanded
from streameval.config.patterns import EVERYTHING, Scope
from streameval.config.settings import Right, Token
from streameval.errors import Forbidden, StreamevalError, shown

ADMIN = "STREAMEVAL_TOKEN"  # the variable, and the name of its token
RIGHTS: tuple[Right, ...] = get_args(Right)


class Caller(NamedTuple):
    """It has no `name` if the monitor has no tokens."""

    name: str | None
    rights: frozenset[Right] = frozenset(RIGHTS)
    scope: Scope = EVERYTHING

    @classmethod
    def of(cls, token: Token) -> "Caller":
        rights = frozenset(RIGHTS if "admin" in token.can else token.can)
        patterns = () if "*" in token.models else token.models
        return cls(token.name, rights, Scope(patterns, has_single_events="export" in rights))

    def require(self, *rights: Right) -> None:
        """Any one of them will do."""
        if self.rights.isdisjoint(rights):
            raise Forbidden(
                f"the token {shown(self.name)} lacks the right to do this: it needs "
                f"{' or '.join(rights)}"
            )

    def require_model(self, model: str | None) -> None:
        """No model stands for all. The answer does not depend on whether there is such a model."""
        if model not in self.scope:
            ours = ", ".join(map(shown, self.scope.patterns))
            other = f"not for {shown(model)}" if model else "this is not limited to those"
            raise Forbidden(f"the token {shown(self.name)} is only for {ours}, and {other}")


ANYONE = Caller(None)


class Tokens:
    """Those of a configuration and of the environment. Raises if any cannot be used."""

    def __init__(self, config: Config) -> None:
        self._callers: dict[bytes, Caller] = {}
        if secret := os.environ.get(ADMIN, "").strip():
            self._callers[_digest(secret)] = Caller(ADMIN)
        for index, token in enumerate(config.tokens):
            caller = Caller.of(token)
            for secret in _secrets(token, f"tokens[{index}]"):
                if (other := self._callers.setdefault(_digest(secret), caller)) != caller:
                    raise StreamevalError(
                        f"tokens[{index}]: its secret is also that of {other.name}: give it its own"
                    )

    def __bool__(self) -> bool:
        return bool(self._callers)

    def caller(self, secret: bytes) -> Caller | None:
        """Only hashes are compared, so the time that this takes gives no secret away."""
        return self._callers.get(sha256(secret).digest())


def _digest(secret: str) -> bytes:
    return sha256(os.fsencode(secret)).digest()


def _secrets(token: Token, key: str) -> list[str]:
    """A file has one on each line, so that the old and the new can both hold for a while."""
    if not token.secret_file:
        text, key = expanded(token.secret or "", f"{key}.secret"), f"{key}.secret"
    else:
        key = f"{key}.secret_file"
        try:
            text = token.secret_file.read_text("utf-8-sig", "surrogateescape")
        except OSError as error:
            problem = f"cannot read {token.secret_file}: {error.strerror}"
            raise StreamevalError(f"{key}: {problem}") from None
        text = re.sub(r"(?m)^\s*#.*", "", text)
    secrets = [*filter(None, map(str.strip, text.splitlines()))]
    if not secrets or not all(map(str.isprintable, secrets)):
        raise StreamevalError(f"{key}: it holds no secret in plain UTF-8 text")
    return secrets
