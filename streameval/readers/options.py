"""What to read from a file, and which of its columns that is."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from typing import Any, Literal, NamedTuple

import polars as pl

from streameval.config import Config, Fields
from streameval.config.settings import Format
from streameval.errors import StreamevalError, shown
from streameval.events.paths import folded, list_index
from streameval.events.spread import spellings, spread_over, undotted
from streameval.results import Note

MAX_COLUMNS = 20_000
TIMES = ("timestamp", "label_time")
NUMBERS = ("score", "weight", "amount")  # the roles whose cells must be numbers

_SETTINGS = {"file": "--{}", "request": "the query parameter {}", "log": "the source's setting {}"}


@dataclass(frozen=True)
class ReadOptions:
    """What is not given of a file's conventions is settled from the file itself."""

    fields: Fields
    extra: tuple[str, ...] = ()  # further text columns
    features: tuple[str, ...] = ()  # further columns of numbers or of text
    scores: tuple[str, ...] = ()  # further score columns
    class_lists: tuple[tuple[str, ...], ...] = ()  # of all the models
    classes: tuple[str, ...] = ()  # of the model of rows that name none
    multilabel: bool = False
    group: str | None = None
    required: tuple[str, ...] = ()
    way: Literal["file", "request", "log"] = "file"
    encoding: str = "utf-8"
    delimiter: str | None = None
    decimal: str | None = None
    time_format: str | None = None
    id_flag: str = "id"
    format: Format | None = None
    sql: str | None = field(default=None, repr=False)  # a database, whose queries are the files

    @classmethod
    def of(cls, config: Config, model: str | None = None, **conventions: Any) -> "ReadOptions":
        settings = config.model(model or "default")
        conventions |= {"classes": settings.classes, "multilabel": settings.multilabel}
        further = config.segment_fields, config.feature_fields
        return cls(config.fields, *further, class_lists=config.class_lists, **conventions)

    def requiring(self, names: Iterable[str | None]) -> "ReadOptions":
        """A column named by a flag must exist, since a misspelt one would change the result."""
        return replace(self, required=tuple(dict.fromkeys(filter(None, names))))

    def setting(self, name: str) -> str:
        """How advice names a setting to someone whose rows came this way."""
        return _SETTINGS[self.way].format(name)

    @property
    def score_and_label(self) -> tuple[str, str]:
        return self.fields.score, self.fields.label

    @cached_property
    def main(self) -> frozenset[str]:
        """The names by which a header is known."""
        firsts = (columns[0] for name in self.score_and_label for columns in self._spellings(name))
        return frozenset(map(folded, [*self.score_and_label, *firsts]))

    @property
    def paths(self) -> tuple[str, ...]:
        """The wanted names, where an object stays whole and is not a column for each key."""
        spread = {
            name for field in self.score_and_label for name in undotted(field, self.class_lists)
        }
        return tuple(name for name in self.roles if name in spread or name not in self.of_classes)

    @cached_property
    def of_classes(self) -> frozenset[str]:
        """The names that are wanted only as the column of one class."""
        return frozenset(self.roles.keys() - replace(self, class_lists=()).roles.keys())

    def standing_for(self, name: str, columns: Collection[str]) -> list[str]:
        """Among some columns, the one with this name, or else one for each class."""
        found = (spread_over(name, classes, columns) for classes in self.class_lists)
        return [name] if name in columns else next(filter(None, found), [])

    def _spellings(self, name: str) -> list[list[str]]:
        return [columns for classes in self.class_lists for columns in spellings(name, classes)]

    @cached_property
    def roles(self) -> dict[str, str]:
        """What each wanted name is read as. Of two roles for one name, the first holds."""
        fields, roles = self.fields, dict[str, str]()
        named: list[tuple[str, Sequence[str | None]]] = [
            ("score", [fields.score, *self.scores]),
            ("label", [fields.label]),
            ("timestamp", [fields.timestamp]),
            ("label_time", [fields.label_time]),
            ("weight", [fields.weight]),
            ("amount", [fields.amount]),
            ("id", fields.id_names),
            ("decision", [fields.decision]),
            ("version", [fields.version]),
            ("segment", self.extra),
            ("model", [fields.model]),
            ("group", [self.group]),
            ("feature", self.features),
            ("segment", self.required),
            *(("score", columns) for columns in self._spellings(fields.score)),
            *(("label", columns) for columns in self._spellings(fields.label)),
        ]
        for role, names in named:
            roles |= {name: role for name in names if name and name not in roles}
        return roles

    def match(self, headers: Sequence[str]) -> dict[str, list[int]]:
        """The positions among `headers` of each column to give. An exact name wins."""
        if len(headers) > MAX_COLUMNS:
            raise StreamevalError(f"there are over {MAX_COLUMNS} columns: export fewer")
        found, places = {}, dict[str, list[int]]()
        for place, header in enumerate(headers):
            places.setdefault(folded(header), []).append(place)
        for name in self.roles:
            if alike := places.get(folded(name)):
                found[name] = [place for place in alike if headers[place] == name] or alike
        for name in self.score_and_label:
            columns = self.standing_for(name, found)
            # such as the classes a and A
            if len({found[column][0] for column in columns}) < len(columns):
                del found[columns[0]]
        return found

    def items_wanted(self, path: str) -> list[tuple[str, int]]:
        """The steps into a list at this path that wanted names take, as written and as numbers."""
        inside = (name for name in map(folded, self.roles) if name.startswith(f"{folded(path)}."))
        steps = {name.removeprefix(f"{folded(path)}.").partition(".")[0] for name in inside}
        return [(step, index) for step in sorted(steps) if (index := list_index(step)) is not None]

    def require(self, found: Collection[str], headers: Iterable[str]) -> None:
        lacking = (name for name in self.required if not self.standing_for(name, found))
        if (name := next(lacking, None)) is None:
            return
        names = [header for header in headers if header]
        listed = ", ".join(map(shown, names[:40])) + (", ..." if len(names) > 40 else "")
        written = {folded(header): header for header in names if len(header) < 200}
        near = get_close_matches(folded(name), written, n=1)
        role = self.roles[name]
        flag = {"model": "the setting fields", "id": f"--{self.id_flag}"}.get(
            role, f"--{role}".replace("_", "-")
        )
        if "captureData" in names or "groundTruthData" in names:
            raise StreamevalError("these are SageMaker's records: give --format sagemaker")
        if self.classes and name.count(",") not in (0, len(self.classes) - 1):
            raise StreamevalError(
                f"{flag} lists {name.count(',') + 1} columns, and there are {len(self.classes)} "
                "classes: give one for each, in their order"
            )
        for columns in self._spellings(name) if name in self.score_and_label else ():
            if len(absent := [column for column in columns if column not in found]) < len(columns):
                raise StreamevalError(
                    f"there is no column {shown(absent[0])}: give one for each class, or mend "
                    f"the classes; the columns are {listed}"
                )
        if role == "score" and self.class_lists:
            flag += (
                ", or a column for each class, like --score p_, '*_proba' or p_bad,p_fair,p_good"
            )
        elif role == "score" and (
            {*name} & {*",*"} or sum(header.startswith(name) for header in names) > 2
        ):
            flag += ", or give --classes if it stands for a column for each"
        unsplit = len(names) == 1 and folded(name) in folded(names[0])
        raise StreamevalError(
            f"there is no column {shown(name)}"
            + (f" (did you mean {shown(written[near[0]])}?)" if near else "")
            + f": name the {role} column with {flag}"
            + (", or what separates the columns with --delimiter" if unsplit else "")
            + (f"; the columns are {listed}" if names else "")
        )


@dataclass(slots=True)
class Findings:
    """What a reader has learnt of its file so far."""

    used: dict[str, str] = field(default_factory=dict)
    columns: dict[str, None] = field(default_factory=dict)  # all their names, wanted or not
    size: int | None = None  # in the unit of `position`; None for a pipe
    position: int = 0

    def use(self, reading: ReadOptions, headers: Sequence[str]) -> dict[str, list[int]]:
        places = reading.match(headers)
        self.columns |= dict.fromkeys(headers)
        self.used |= {name: headers[places[name][0]] for name in places}
        return places


class Respelled(NamedTuple):
    """A column under its file's conventions. The `doubtful` cells are as they were written: they
    break those conventions or, while there are none, are `ambiguous`."""

    series: pl.Series
    notes: list[Note]
    doubtful: pl.Series | None = None
    problem: str = ""
    ambiguous: bool = False
