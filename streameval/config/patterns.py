"""Patterns for the names of models, in which `*` stands for any text."""

import re
from collections.abc import Iterable
from functools import lru_cache

from msgspec import Struct


class Scope(Struct, frozen=True):
    """What a caller may learn of: the models that fit some patterns, and perhaps single events.

    With no patterns, that is all models, and also what is of the monitor itself and has no model.
    """

    patterns: tuple[str, ...] = ()
    has_single_events: bool = True

    def __contains__(self, model: object) -> bool:
        """A pattern is in it if every name that fits the pattern is."""
        if not self.patterns:
            return True
        return isinstance(model, str) and bool(closest_pattern(model, self.patterns))

    def among(self, models: Iterable[str]) -> list[str]:
        return [model for model in models if model in self]

    def overlaps(self, pattern: str) -> bool:
        """Whether any model in it could fit a pattern."""
        return not self.patterns or any(_overlap(pattern, ours) for ours in self.patterns)


EVERYTHING = Scope()


def is_pattern(name: str) -> bool:
    return "*" in name


def matches(name: str, pattern: str) -> bool:
    """A pattern with no `*` is just a name."""
    if not is_pattern(pattern):
        return name == pattern
    first, *middle, last = map(re.escape, pattern.split("*"))
    # Each piece takes the first place that it can, so that no name is slow to match.
    pieces = "".join(f"(?>.*?{piece})" for piece in middle)
    return bool(re.fullmatch(f"{first}{pieces}.*{last}", name, re.DOTALL))


@lru_cache(4096)
def closest_pattern(name: str, patterns: tuple[str, ...]) -> str | None:
    """Of those that match, the one with the most characters of its own; of equals, the first."""
    matching = (pattern for pattern in patterns if pattern == name or matches(name, pattern))
    return max(
        matching, key=lambda pattern: (pattern == name, len(pattern.replace("*", ""))), default=None
    )


def _overlap(one: str, other: str) -> bool:
    """Whether some name fits both. Between two stars, there is room for all that either needs."""
    if not (is_pattern(one) and is_pattern(other)):
        return matches(one, other) or matches(other, one)
    starts = sorted((pattern.partition("*")[0] for pattern in (one, other)), key=len)
    ends = sorted((pattern.rpartition("*")[2] for pattern in (one, other)), key=len)
    return starts[1].startswith(starts[0]) and ends[1].endswith(ends[0])
