"""A few events through a monitor in memory, so that no real one waits for a loop to be compiled."""

import time

from streameval.config import Config
from streameval.events.mappings import from_mappings
from streameval.events.validate import wanted
from streameval.ingest.submissions import Submission
from streameval.monitor.engine import Engine
from streameval.storage.store import Store


def rehearse() -> None:
    engine = Engine(config := Config(), Store("memory"), time.time)
    predictions = [{"id": number, "score": number / 4} for number in range(4)]
    labels = [{"id": number, "label": number % 2} for number in range(4)]
    for events in (predictions, labels):
        decoded = engine.decode([from_mappings(events, wanted(config))])
        engine.submit(Submission(decoded, "rehearsal"))
        engine.report()
    engine.close()
