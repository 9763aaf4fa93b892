"""The parts of a monitor that maintenance works on, and how long each thing is to be held."""

from collections.abc import Callable
from dataclasses import dataclass

from streameval.config import Config
from streameval.ingest.models import Model, Models
from streameval.ingest.writer import Writer
from streameval.storage import grace
from streameval.storage.id_entries import IdExpiry
from streameval.storage.store import Store
from streameval.windows.windows import Windows


@dataclass(frozen=True)
class Context:
    writer: Writer
    windows: Windows
    now: Callable[[], int]

    @property
    def config(self) -> Config:
        return self.writer.config

    @property
    def models(self) -> Models:
        return self.writer.models

    @property
    def store(self) -> Store:
        return self.writer.models.store

    @property
    def safe_time(self) -> int:
        return self.writer.clock.safe_time(self.now())

    def lifetime(self, model: Model, setting: str) -> int:
        record = model.record
        return grace.lifetimes(record.stored_settings.lifetimes, record.former, self.safe_time)[
            setting
        ]

    def horizon(self, model: Model) -> IdExpiry:
        """The ids that these cut off can be deleted."""
        timeout = self.lifetime(model, "label_timeout") + self.writer.clock.outage(self.now())
        settings, kept_for = self.config.model(model.name), self.lifetime(model, "keep_events")
        return model.expiry(settings, self.safe_time, timeout, kept_for)
