"""From YAML to settings, with an error that gives the path of whatever is wrong."""

import glob
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timedelta
from decimal import Decimal
from math import isfinite
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin
from zoneinfo import ZoneInfo, available_timezones

import msgspec
import yaml

from streameval.config.checks import can_work, check
from streameval.config.durations import parse_duration
from streameval.config.model import KeepFor, ModelConfig, Name, directed
from streameval.config.patterns import closest_pattern, is_pattern, matches
from streameval.config.settings import (
    Config,
    DatabaseUrl,
    DecimalMark,
    Delimiter,
    Fields,
    Glob,
    IdFields,
    Lookback,
    Notify,
    Registry,
    SourceFields,
    Token,
)
from streameval.errors import StreamevalError, shown, suggestion
from streameval.sketch.grades import Grades
from streameval.sketch.points import Points
from streameval.stats.reference import Reference, parse_reference
from streameval.stats.settings import (
    ClassNames,
    read_classes,
    read_grades,
    read_points,
    read_threshold,
)

DEFAULT_FILE = Path("config.yaml")
_OF_THE_LABELS = ("label_timeout", "missing_label", "outcome_window")  # these come with the labels
_OF_THE_KIND = (
    *("threshold", "thresholds", "higher_is_positive", "positive", "negative", "missing_label"),
    *(
        "points",
        "grades",
        "max_fpr",
        "reference",
        "multilabel",
        "decisions",
        "holdout_rate",
        "special_scores",
        "protected",
        "versions",
    ),
)
_OF_ONE_MODEL = ("status", "labels_from", "reference", "versions", "decisions", "holdout_rate")
_THE_SCALE = ("higher_is_positive", "points", "score_range")
_ON_THE_SCALE = ("threshold", "grades", "special_scores")
_NOT_KEYS = (
    *("amount", "thresholds", "splits", "what_if", "model_keys", "known_holdout"),
    *("decision_field", "version_field", "label_time_field"),
)
_BINS = ("bins", "segment_bins")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}

_DELIMITERS = {"comma": ",", "semicolon": ";", "pipe": "|", "space": " ", "tab": "\t", "\\t": "\t"}
_DECIMALS = {".": ".", "point": ".", "dot": ".", ",": ",", "comma": ","}


def load(
    path: Path | str | None = None,
    *,
    checked: bool = True,
    unsaved: Path | None = None,
    **overrides: object,
) -> Config:
    """The given file, else ./config.yaml, else the defaults. Overrides of None are left out.

    A caller that goes on to change the settings takes them not `checked`, and checks them itself.
    A reference in the file that is still `unsaved` is left out.
    """
    overrides = {key: value for key, value in overrides.items() if value is not None}
    if path is None and not DEFAULT_FILE.exists():
        return parse(overrides)
    path = Path(path or DEFAULT_FILE)
    with _opened(path) as raw:
        return parse(raw | overrides, path.parent, checked=checked, unsaved=unsaved)


@contextmanager
def _opened(path: Path) -> Iterator[dict[str, Any]]:
    """Gives the settings in a file. Any error within is told as one of that file."""
    try:
        yield _mapping(yaml.load(path.read_bytes(), _Loader), "the top level")
    except OSError as error:
        raise StreamevalError(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        # A secret that begins with * or ! is taken for an alias or a tag.
        problem = re.sub(
            r"(alias|tag|handle) '.*", r"\1: put the value in quotes", str(error.problem)
        )
        raise StreamevalError(f"{path}, line {line}: not valid YAML: {problem}") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise StreamevalError(f"{path}: not valid YAML: {str(error).splitlines()[0]}") from None
    except StreamevalError as error:
        raise StreamevalError(f"{path}: {error}") from None


def parse(
    settings: Mapping[str, object],
    folder: Path = Path(),
    *,
    checked: bool = True,
    unsaved: Path | None = None,
) -> Config:
    """Settings as they would stand in the file. Relative paths start at `folder`."""
    raw = {"state_dir": Config().state_dir, **settings}
    models, reader = raw.pop("models", None), _Reader(folder, unsaved)
    common = reader.fields(ModelConfig, raw.pop("defaults", None), "defaults")
    config: Config = reader.read(Config, raw, "")
    given = reader.models(models)
    for path in _included_files(config.include):
        with _opened(path) as of_a_team:
            for key in of_a_team.keys() - {"models"}:
                raise StreamevalError(f"{shown(key)} is no key here: put each model under models")
            theirs = _Reader(path.parent, unsaved).models(of_a_team.get("models"))
            for name in theirs.keys() & given.keys():
                raise StreamevalError(f"models.{name}: another file has this model already")
        given |= theirs
    patterns = (*filter(is_pattern, given),)

    def pattern_of(name: str) -> str:
        return "" if is_pattern(name) else closest_pattern(name, patterns) or ""

    def written(name: str) -> dict[str, Any]:
        """A model's own settings, over those of its pattern."""
        named = given.get(name, {})
        return _inherited(given.get(pattern_of(name), {}), named) | named

    by_name = {}
    for name in given:
        ours = written(name)
        lender_name = ours.get("challenges") or ours.get("labels_from")
        lender, inherited = written(lender_name) if lender_name else {}, _inherited(common, ours)
        if ours.get("challenges"):
            if matches(lender_name or "", pattern_of(name)):  # a pattern that they share comes last
                inherited, ours = inherited | ours, given[name]
            inherited = _of_a_champion(inherited, lender, ours)
        labelling = {key: lender[key] for key in _OF_THE_LABELS if key in lender}
        by_name[name] = _model(inherited | labelling | ours)
    config = msgspec.structs.replace(
        config,
        defaults=_model(common),
        models={name: model for name, model in by_name.items() if name not in patterns},
        patterns={pattern: by_name[pattern] for pattern in patterns},
    )
    if checked:
        check(config)
    return config


def _included_files(patterns: Iterable[Path]) -> list[Path]:
    """A pattern must fit some file, or a slip would take a team's alerts away."""
    files: list[str] = []
    for pattern in patterns:
        if not (found := glob.glob(str(pattern))):  # noqa: PTH207 - it may be absolute
            raise StreamevalError(f"include: no file fits {pattern}")
        files += sorted(found)
    return [*map(Path, dict.fromkeys(files))]


def _inherited(common: dict[str, Any], model_settings: dict[str, Any]) -> dict[str, Any]:
    """What the defaults say of binary models does not reach one with classes, nor the reverse."""
    if bool(model_settings.get("classes", common.get("classes"))) == bool(common.get("classes")):
        return common
    kept = ("threshold",) if model_settings.get("multilabel") else ()
    return {key: value for key, value in common.items() if key not in _OF_THE_KIND or key in kept}


def _of_a_champion(
    common: dict[str, Any], champion: dict[str, Any], challenger: dict[str, Any]
) -> dict[str, Any]:
    """What a challenger inherits. That leaves out some alerts if they could not work for it.

    The scale of its scores is its own, and a threshold passes only between equal scales.
    """
    ours, theirs = _model(common | challenger), _model(common | champion)
    has_another_scale = any(getattr(ours, key) != getattr(theirs, key) for key in _THE_SCALE)
    skipped = (*_OF_ONE_MODEL, *_THE_SCALE, *(_ON_THE_SCALE if has_another_scale else ()))
    taken = {key: value for key, value in champion.items() if key not in skipped}
    if "alerts" in taken and "alerts" not in challenger:
        model = _model(common | taken | challenger)
        workable = (*(rule for rule in model.alerts if can_work(rule, model)),)
        taken["alerts"] = workable or taken["alerts"]  # so it is refused, and not left unwatched
    return common | taken


def _model(settings: dict[str, Any]) -> ModelConfig:
    model = ModelConfig(**settings)
    unset: dict[str, object] = {
        key: model.shared(getattr(model, key)) for key in _BINS if key not in settings
    }
    if model.outcome_window and "retention" not in settings:  # the usual history, all of it mature
        unset["retention"] = model.retention + timedelta(days=model.outcome_window.days)
    return msgspec.structs.replace(model, **unset)


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text, so that the label `no` or `010` is not changed on its way in."""

    yaml_implicit_resolvers = {  # noqa: RUF012 - PyYAML's own class attribute
        first: [(tag, rule) for tag, rule in rules if tag.endswith((":null", ":merge"))]
        for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """Looks at the keys as they were written, before a merge adds any."""
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"the key {shown(key.value)} is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return node


def _database_url(text: str, folder: Path) -> str:
    """The path of a SQLite file starts at the folder, like every other."""
    if not text:
        raise StreamevalError("give a URL, such as sqlite:///loans.db")
    relative = re.fullmatch(r"(sqlite[+\w]*:///)((?!\$|file:|:memory:)[^/].*)", text)
    return f"{relative[1]}{folder / relative[2]}" if relative else text


class _Reader:
    """Walks raw values beside their types. msgspec alone would not name the keys of a mapping."""

    def __init__(self, folder: Path, unsaved: Path | None) -> None:
        def reference(text: str) -> Reference | None:
            path = folder / _path(text)
            return None if unsaved and path.resolve() == unsaved.resolve() else read_reference(path)

        self._leaves: dict[object, Callable[[str], object]] = {
            timedelta: parse_duration,
            datetime: _moment,
            KeepFor: _keep_for,
            Lookback: _lookback,
            ZoneInfo: _zone,
            Delimiter: parse_delimiter,
            DecimalMark: parse_decimal,
            Path: lambda text: folder / _path(text),
            Glob: lambda text: glob.escape(str(folder)) / _path(text),
            DatabaseUrl: lambda text: _database_url(text, folder),
            Reference: reference,
        }

    def models(self, raw: object) -> dict[str, dict[str, Any]]:
        """The settings that are given for each model."""
        return {
            name: self.fields(ModelConfig, settings, f"models.{name}")
            for name, settings in _mapping(raw, "models").items()
        }

    def fields(self, kind: Any, raw: object, path: str) -> dict[str, Any]:
        known = {field.encode_name: field for field in msgspec.structs.fields(kind)}
        if kind is ModelConfig:
            known = {key: field for key, field in known.items() if key not in _NOT_KEYS}
        if kind is Config:
            del known["patterns"]
        if kind is Notify and isinstance(raw, str):
            raw = {"url": raw}
        if kind is Token and not (isinstance(raw, Mapping) and raw.keys() <= known.keys()):
            # What is wrong may be the secret, so it is not shown.
            raise StreamevalError(f"{path}: give only the keys {', '.join(known)}")
        values: dict[str, Any] = {}
        for key, value in _mapping(raw, path).items():
            # A slip can make a key of an address, and of its secret.
            where = f"{path}.{re.sub('://.*', '://...', key)}".lstrip(".")
            if key not in known:
                raise StreamevalError(f"{where}: unknown key; {suggestion(key, known)}")
            if key == "threshold" and kind is ModelConfig:
                values |= self._threshold(value, where)
            else:
                values[known[key].name] = self.read(known[key].type, value, where)
        return directed(values) if kind is ModelConfig else values

    def read(self, kind: Any, raw: object, path: str) -> Any:
        origin, members = get_origin(kind), get_args(kind)
        if kind is SourceFields:
            return self.fields(Fields, raw, path)
        if kind is IdFields:
            return self.read(tuple[Name, ...], raw, path) or None
        if origin in (Union, UnionType):
            if NoneType in members:
                return None if raw is None else self.read(members[0], raw, path)
            by_tag = {member.__struct_config__.tag: member for member in members}
            rest = _mapping(raw, path)
            tag = self.read(Literal[tuple(by_tag)], rest.pop("type", ""), f"{path}.type")
            return self.read(by_tag[tag], rest, path)
        if origin is dict:
            items = _mapping(raw, path).items()
            return {key: self.read(members[1], value, f"{path}.{key}") for key, value in items}
        if origin is tuple:
            values = raw if isinstance(raw, list | tuple) else [] if raw is None else [raw]
            if members[-1] is not ... and len(values) != len(members):
                raise StreamevalError(f"{path}: give a list of {len(members)} values")
            return tuple(
                self.read(members[0], value, f"{path}[{index}]")
                for index, value in enumerate(values)
            )
        is_leaf = kind in self._leaves or kind in _COMPOUND
        if not is_leaf and isinstance(kind, type) and issubclass(kind, msgspec.Struct):
            given = self.fields(kind, raw, path)
            for field in msgspec.structs.fields(kind):
                if field.required and field.name not in given:
                    raise StreamevalError(f"{path}: the key {field.name!r} is missing")
            return kind(**given)
        try:
            return self._leaf(kind, raw)
        except StreamevalError as error:
            raise StreamevalError(f"{path}: {error}") from None

    def _threshold(self, raw: object, path: str) -> dict[str, Any]:
        if isinstance(raw, Mapping):
            return read_threshold(self.read(dict[str, float], raw, path))
        kind = tuple[float, ...] if isinstance(raw, list | tuple) else float | None
        return read_threshold(self.read(kind, raw, path))

    def _leaf(self, kind: Any, raw: object) -> object:
        if kind in _COMPOUND:
            return _COMPOUND[kind](raw)
        if raw is None or isinstance(raw, dict | list):
            raise StreamevalError(f"give one value, not {'nothing' if raw is None else shown(raw)}")
        text = str(raw)
        if kind in self._leaves:
            return self._leaves[kind](text)
        if kind is bool or get_origin(kind) is Literal:
            choices = _BOOLEANS if kind is bool else {name: name for name in get_args(kind)}
            if text.lower() not in choices:
                raise StreamevalError(f"{shown(raw)} is not valid; {suggestion(text, choices)}")
            return choices[text.lower()]
        if (get_args(kind) or [kind])[0] is not str:
            text = re.sub(r"^(-?)\.", r"\g<1>0.", text.removeprefix("+").replace("_", ""))
        try:
            value = msgspec.convert(text, kind, strict=False)
        except msgspec.ValidationError as error:
            rule = str(error).removesuffix(", got `str`").lower()
            for name, words in (("int", "a whole number"), ("float", "a number"), ("str", "text")):
                rule = rule.replace(f"`{name}`", words)
            raise StreamevalError(f"{shown(raw)} is not valid: {rule}") from None
        if isinstance(value, float) and not isfinite(value):
            raise StreamevalError(f"{shown(raw)} is not valid: expected a finite number")
        return value


def _mapping(raw: object, path: str) -> dict[str, Any]:
    if not isinstance(raw, Mapping | NoneType):
        raise StreamevalError(f"{path}: give keys with values, not {shown(raw)}")
    return {
        unicodedata.normalize("NFC", str(key).strip()): value for key, value in (raw or {}).items()
    }


def _path(text: str) -> Path:
    try:
        return Path(text).expanduser()
    except (RuntimeError, ValueError):
        raise StreamevalError(f"{shown(text)} names no user's home: give the whole path") from None


def _moment(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise StreamevalError(
            f"{shown(text)} is not a time: write it like 2026-03-01 or 2026-03-01T09:30"
        ) from None


def _keep_for(text: str) -> timedelta | None:
    if text.lower() in _BOOLEANS:
        return None if _BOOLEANS[text.lower()] else timedelta(0)
    return parse_duration(text)


def _lookback(text: str) -> Decimal | timedelta:
    return Decimal(text) if re.fullmatch(r"\d{1,20}(\.\d+)?", text) else parse_duration(text)


def _registry(raw: object) -> dict[str, str]:
    options = dict(raw) if isinstance(raw, Mapping) else {"url": raw}
    if not options.get("url") or any(isinstance(value, dict | list) for value in options.values()):
        raise StreamevalError("give its address, or the options of its client with a url")
    return {str(key): str(value) for key, value in options.items()}


# Settings that can be written in several shapes.
_COMPOUND: dict[object, Callable[[object], object]] = {
    Points: read_points,
    Grades: read_grades,
    ClassNames: read_classes,
    Registry: _registry,
}


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        zones = {zone.lower(): zone for zone in available_timezones()}
        near = [zone for low, zone in zones.items() if low.endswith(name.lower())]
        example = min(near, key=len, default="Europe/Berlin")
        raise StreamevalError(f"{shown(name)} is no time zone: give one like {example}") from None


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


def read_reference(path: Path) -> Reference:
    try:
        return parse_reference(path.read_bytes(), str(path)).with_overall(name=path.name)
    except OSError as error:
        raise StreamevalError(f"cannot read the reference {path}: {error.strerror}") from None
