"""What to read from a file, and which of its columns that is."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from zoneinfo import ZoneInfo

from streameval.config import Fields
from streameval.errors import StreamevalError, shown

UTC = ZoneInfo("UTC")
MAX_COLUMNS = 20_000


@dataclass(frozen=True)
class Reading:
    fields: Fields
    extra: tuple[str, ...] = ()  # further text columns
    scores: tuple[str, ...] = ()  # further score columns
    required: tuple[str, ...] = ()
    encoding: str = "utf-8"
    time_format: str | None = None
    timezone: ZoneInfo = UTC  # under UTC, times with no zone are left for validation to place

    @cached_property
    def roles(self) -> dict[str, str]:
        """What each wanted name is read as. Of two roles for one name, the first holds."""
        fields, roles = self.fields, dict[str, str]()
        named: list[tuple[str, Sequence[str | None]]] = [
            ("score", [fields.score, *self.scores]),
            ("label", [fields.label]),
            ("timestamp", [fields.timestamp]),
            ("weight", [fields.weight]),
            ("id", [fields.id]),
            ("segment", self.extra),
            ("model", [fields.model]),
            ("segment", self.required),
        ]
        for role, names in named:
            roles |= {name: role for name in names if name and name not in roles}
        return roles

    def match(self, headers: Sequence[str]) -> dict[str, int]:
        """The position among `headers` of each column to give."""
        if len(headers) > MAX_COLUMNS:
            raise StreamevalError(f"there are over {MAX_COLUMNS} columns: export fewer")
        found, keys = {}, list(map(folded, headers))
        for name in self.roles:
            key = folded(name)
            alike = [place for place, each in enumerate(keys) if each == key]
            places = [place for place in alike if headers[place] == name] or alike
            if len(places) > 1:
                first, second = (shown(headers[place]) for place in places[:2])
                raise StreamevalError(
                    f"two columns, {first} and {second}, could be {shown(name)}: rename one"
                )
            if places:
                found[name] = places[0]
        return found

    def require(self, found: Collection[str], headers: Iterable[str]) -> None:
        if (name := next((each for each in self.required if each not in found), None)) is None:
            return
        names = [header for header in headers if header]
        listed = ", ".join(map(shown, names[:40])) + (", ..." if len(names) > 40 else "")
        spellings = {folded(each): each for each in names if len(each) < 200}
        near = get_close_matches(folded(name), spellings, n=1)
        role = self.roles[name]
        raise StreamevalError(
            f"there is no column {shown(name)}"
            + (f" (did you mean {shown(spellings[near[0]])}?)" if near else "")
            + f": name the {role} column with "
            + ("the setting fields" if role == "model" else f"--{role}")
            + (f"; the columns are {listed}" if names else "")
        )


@dataclass(slots=True)
class Findings:
    """What a reader has learnt of its file so far."""

    used: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    size: int | None = None
    position: int = 0

    def use(self, reading: Reading, headers: Sequence[str]) -> dict[str, int]:
        places = reading.match(headers)
        self.used |= {name: headers[places[name]] for name in places}
        return places


def folded(name: str) -> str:
    """One spelling for a header in any letter case: "Sample Weight" is sample_weight."""
    name = unicodedata.normalize("NFC", name).strip("\ufeff").casefold()
    return re.sub(r"\s+", "_", name.strip())
