"""Patterns for the names of models, in which `*` stands for any text."""

import re
from functools import lru_cache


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
