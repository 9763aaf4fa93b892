"""The settings of the monitor as a whole, with their defaults. `model.py` has those of a model."""

from collections.abc import Callable, Collection, Container, Iterable
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal, NewType
from zoneinfo import ZoneInfo

from msgspec import Struct, field
from msgspec.structs import asdict, force_setattr, replace

from streameval.config.durations import duration_text
from streameval.config.model import Count, ModelConfig, Name, directed
from streameval.config.patterns import Scope, closest_pattern
from streameval.results import Severity

Delimiter = NewType("Delimiter", str)
DecimalMark = NewType("DecimalMark", str)
IdFields = NewType("IdFields", tuple[str, ...])  # together, they make an id
Glob = NewType("Glob", Path)
DatabaseUrl = NewType("DatabaseUrl", str)


Format = Literal["sagemaker"]
Right = Literal["scrape", "send", "read", "export", "operate", "admin"]
Registry = NewType("Registry", dict[str, str])  # the options of Confluent's client
SourceFields = NewType("SourceFields", dict[str, Any])  # some of the attributes of Fields
Lookback = NewType("Lookback", object)  # a Decimal, or a timedelta
NO_LOOKBACK = Lookback(Decimal(0))
_OFF_UNLESS_NAMED = ("decision", "version", "label_time")
_FOR_SENDERS = (
    *("segments", "features", "positive", "negative", "indeterminate", "threshold"),
    *("higher_is_positive", "classes", "multilabel"),
)


class Fields(Struct, frozen=True):
    """Where each part of an event is found. None turns a part off."""

    model: Name | None = "model"
    id: IdFields | None = IdFields(("id",))
    score: Name = "score"
    label: Name = "label"
    timestamp: Name | None = "timestamp"
    weight: Name | None = "sample_weight"
    amount: Name | None = None
    decision: Name | None = None
    version: Name | None = None
    label_time: Name | None = None

    @property
    def roles(self) -> list[tuple[str, str]]:
        """Each part that is on, with the name of its field. An id may have several."""
        return [
            (role, name)
            for role, names in asdict(self).items()
            for name in (names if isinstance(names, tuple) else [names])
            if name
        ]

    @property
    def names(self) -> list[str]:
        return [name for _, name in self.roles]

    @property
    def id_names(self) -> tuple[str, ...]:
        return self.id or ()

    @property
    def id_title(self) -> str:
        """The field of ids, or all of them, as a message names them."""
        return " with ".join(self.id or ["id"])

    def has_ids(self, columns: Container[str]) -> bool:
        return bool(self.id) and all(name in columns for name in self.id_names)

    def as_written(self) -> dict[str, object]:
        """As they would stand in a configuration."""
        written = asdict(self)
        return written | {"id": self.id[0]} if self.id and len(self.id) == 1 else written


class Limits(Struct, frozen=True):
    request_bytes: Count = 32 << 20
    models: Count = 200
    segment_values: Count = 100
    segments: Count = 1000
    text_bytes: Count = 256
    journal_bytes: Count | None = None


class Tls(Struct, frozen=True):
    cert: Path
    key: Path


class SourceSettings(Struct, frozen=True, kw_only=True):
    """`fields` holds those of its names that differ from the monitor's."""

    model: Name | None = None
    fields: SourceFields = SourceFields({})
    where: dict[str, tuple[str, ...]] = {}


class FileSource(SourceSettings, frozen=True, kw_only=True, tag="file"):
    path: Glob
    format: Format | None = None
    delimiter: Delimiter | None = None
    decimal: DecimalMark | None = None


class KafkaSource(SourceSettings, frozen=True, kw_only=True, tag="kafka"):
    brokers: tuple[Name, ...]
    topics: tuple[Name, ...]
    group: Name = "streameval"
    options: dict[str, str] = {}
    schema_registry: Registry | None = None


class SqlSource(SourceSettings, frozen=True, kw_only=True, tag="sql"):
    url: DatabaseUrl
    query: Name
    cursor: Name
    every: timedelta = timedelta(minutes=1)
    lookback: Lookback = NO_LOOKBACK

    def __repr__(self) -> str:
        return "SqlSource(...)"


class Notify(Struct, frozen=True):
    """A receiver of messages. `url` is as written: only a server puts the environment in it."""

    url: Name
    name: Name | None = None
    severity: Severity = "warning"
    models: tuple[Name, ...] = ()
    tags: dict[str, tuple[Name, ...]] = {}
    wait: timedelta = timedelta(minutes=1)
    repeat: timedelta | None = None

    def __repr__(self) -> str:
        return "Notify(...)"


class Token(Struct, frozen=True):
    """A caller and its rights. `secret` is as written: only a server puts the environment in it."""

    name: Name
    can: tuple[Right, ...]
    secret: Name | None = None
    secret_file: Path | None = None
    models: tuple[Name, ...] = ("*",)

    def __repr__(self) -> str:
        return "Token(...)"


class Backup(Struct, frozen=True):
    to: Path
    every: timedelta = timedelta(hours=1)
    keep: Count = 24


class Config(Struct, frozen=True, kw_only=True):
    listen: str = "127.0.0.1:8642"
    tokens: tuple[Token, ...] = ()
    allow_anonymous: bool = False
    allowed_hosts: tuple[Name, ...] = ()
    external_url: Name | None = None
    tls: Tls | None = None
    state_dir: Path = Path(".streameval")
    backup: Backup | None = None
    evaluate_every: timedelta = timedelta(seconds=5)
    timezone: ZoneInfo = field(default_factory=lambda: ZoneInfo("UTC"))
    limits: Limits = Limits()
    fields: Fields = Fields()
    defaults: ModelConfig = field(default_factory=ModelConfig)
    models: dict[str, ModelConfig] = {}
    patterns: dict[str, ModelConfig] = {}  # in the file, these are keys of `models` too
    include: tuple[Glob, ...] = ()  # further files of models, which are among the above
    sources: tuple[FileSource | KafkaSource | SqlSource, ...] = ()
    notify: tuple[Notify, ...] = ()
    heartbeat: Name | None = None

    def __post_init__(self) -> None:
        """Each model is told the further fields that it keeps."""
        fields = self.fields

        def with_fields(model: ModelConfig) -> ModelConfig:
            told = {
                "amount": fields.amount,
                "decision_field": fields.decision,
                "version_field": fields.version,
            }
            if model.classes:
                told = dict.fromkeys(told)
            return replace(model, **told, label_time_field=fields.label_time)

        force_setattr(self, "defaults", with_fields(self.defaults))
        for key in ("models", "patterns"):
            force_setattr(
                self, key, {name: with_fields(model) for name, model in getattr(self, key).items()}
            )

    def key_of(self, name: str) -> str | None:
        """The name or the pattern under which a model has its settings, unless it has none."""
        if name in self.models:
            return name
        return closest_pattern(name, (*self.patterns,)) if self.patterns else None

    def model(self, name: str) -> ModelConfig:
        if name in self.models or not self.patterns:
            return self.models.get(name, self.defaults)
        return self.patterns.get(self.key_of(name) or "", self.defaults)

    def counted(self, known: Iterable[str]) -> int:
        """How many models count toward the limit: these and the configured, but not the retired."""
        return sum(not self.model(name).is_retired for name in {*known, *self.models})

    def has_room_for(self, name: str, known: Collection[str]) -> bool:
        """A pattern of retired models would otherwise let in any number of new ones."""
        if name in known or name in self.models:
            return True
        return not self.model(name).is_retired and self.counted(known) < self.limits.models

    def challengers(self) -> list[str]:
        return [
            name for name, model in self.models.items() if model.challenges and not model.is_retired
        ]

    def borrowers(self, lender: str | None = None) -> list[str]:
        """The models that get the labels of this one, or of any other."""
        lenders = {name: model.lender for name, model in self.models.items()}
        return [name for name, of in lenders.items() if of and lender in (None, of)]

    @property
    def all_models(self) -> tuple[ModelConfig, ...]:
        """The defaults, and each model that has settings of its own."""
        return self.defaults, *self.models.values(), *self.patterns.values()

    @property
    def segment_fields(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for model in self.all_models for name in model.segments))

    @property
    def feature_fields(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for model in self.all_models for name in model.features))

    @property
    def class_lists(self) -> tuple[tuple[str, ...], ...]:
        return tuple(dict.fromkeys(model.classes for model in self.all_models if model.classes))

    @property
    def further_fields(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.segment_fields, *self.feature_fields]))

    def with_settings(self, **settings: object) -> "Config":
        """Those of every model are replaced. None leaves a setting as it is."""
        given = directed({key: value for key, value in settings.items() if value is not None})
        return self.with_each_model(lambda model: replace(model, **given))

    def with_each_model(self, changed: Callable[[ModelConfig], ModelConfig]) -> "Config":
        models, patterns = (
            {name: changed(model) for name, model in by_name.items()}
            for by_name in (self.models, self.patterns)
        )
        return replace(self, defaults=changed(self.defaults), models=models, patterns=patterns)

    def within(self, scope: Scope) -> "Config":
        """Without the settings of the models outside a scope."""
        if not scope.patterns:
            return self
        models = {name: model for name, model in self.models.items() if name in scope}
        patterns = {key: model for key, model in self.patterns.items() if scope.overlaps(key)}
        return replace(self, models=models, patterns=patterns)

    def with_fields(self, **names: object) -> "Config":
        """None means that events have no such field."""
        return replace(self, fields=replace(self.fields, **names))

    def schema(self) -> dict[str, object]:
        """The part of the configuration that a sender needs, or that a report states, in the form
        of the file."""

        def part(model: ModelConfig) -> dict[str, object]:
            keys = [*_FOR_SENDERS, *(("decisions", "holdout_rate") if model.decisions else ())]
            given = {key: getattr(model, key) for key in keys}
            if model.outcome_window:
                given["outcome_window"] = duration_text(model.outcome_window)
                given["missing_label"] = model.missing_label
            if model.special_scores:
                given["special_scores"] = model.special_scores
            if model.versions:
                given["versions"] = {
                    name: replace(version, points=None, reference=None)
                    for name, version in model.versions.items()
                }
            return given

        return {
            "fields": {
                role: name
                for role, name in self.fields.as_written().items()
                if name or role not in _OFF_UNLESS_NAMED
            },
            "timezone": self.timezone.key,
            "limits": asdict(self.limits),
            "defaults": part(self.defaults),
            "models": {name: part(model) for name, model in (self.models | self.patterns).items()},
        }

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        return host.strip("[]"), int(port)
