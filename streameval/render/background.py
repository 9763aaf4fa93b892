"""What an HTML report says beside its results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, tzinfo

from streameval.config import Config
from streameval.explanations.explanation import Explanation
from streameval.render.gate import Verdict
from streameval.results import Change, Report, Vintages


@dataclass(frozen=True)
class Background:
    """`covers` says where the data came from, and `config` how it was read. If `periodic`, all
    windows of a model but its first are periods. Only a monitor has a record of `changes`.
    `check` is the verdict of `--check`. Findings rest on the same events `by_calendar`, whatever
    periods were asked for. The `notes` are for whoever made the report."""

    covers: Sequence[str]
    zone: tzinfo
    config: Config | None = None
    periodic: bool = False
    explanations: Mapping[str, Explanation] = field(default_factory=dict)  # by model
    changes: Sequence[Change] | None = None
    firing: Sequence[Change] = ()  # a monitor's alerts, if the periods run up to now
    check: Verdict | None = None
    by_calendar: Report | None = None
    vintages_of: Mapping[str, Vintages] = field(default_factory=dict)  # by model
    as_of: datetime | None = None
    notes: Sequence[str] = ()
