"""An engine on a fake clock."""

from datetime import UTC, datetime

from streameval.config import parse
from streameval.events.mappings import from_mappings
from streameval.events.validate import wanted
from streameval.ingest.submissions import Submission
from streameval.monitor.engine import Engine
from streameval.storage.store import Store

START = datetime(2026, 3, 1, 12, tzinfo=UTC).timestamp()
HOUR, DAY = 3600, 86400


class Rig:
    def __init__(self, folder=None, **settings):
        self.time, self.folder = START, folder
        self.start(settings)

    def start(self, settings):
        self.settings, self.store = settings, Store(self.folder or "memory")
        self.engine = Engine(parse(settings), self.store, lambda: self.time)

    def restart(self, *, crash=False, **settings):
        (self.store if crash else self.engine).close()
        self.start(settings or self.settings)

    def submission(self, events, **options):
        decoded = self.engine.decode([from_mappings(events, wanted(self.engine.config))])
        return Submission(decoded, "test", **options)

    def send(self, *events, **options):
        """A pair stands for a score and its label."""
        events = [{"score": e[0], "label": e[1]} if isinstance(e, tuple) else e for e in events]
        return self.engine.submit(self.submission(events, **options))

    def results(self, window="all", model=None):
        return self.engine.report(model, window, record=True).results

    def result(self, window="all", model=None):
        return self.results(window, model)[0]

    def counts(self, window="all"):
        result = self.result(window)
        return result.positives, result.negatives, result.unlabelled

    def maintain(self):
        while self.engine.maintain():
            pass

    def write_files(self):
        """Seal every recent event and id, however few."""
        self.engine._maintenance.seal()
        for model in self.engine._models.all.values():
            self.engine._maintenance.sealer.write_ids(model, urgent=True)

    def reload(self, **settings):
        self.engine.configure(parse(settings))
        self.settings = settings

    def model(self, name="default"):
        return self.engine._models.all[name]

    def panes(self, axis):
        """How many are stored."""
        return self.store.run("SELECT count(DISTINCT pane) FROM panes WHERE axis = ?", axis)[0][0]

    def status(self):
        return self.engine.evaluation()[1]

    def feed(self):
        self.maintain()
        return self.status().feeds[0]


def with_ks(ks, per_class=200, **fields):
    """Two-level scores whose KS is the given one."""
    caught = round(ks * per_class)
    pairs = [(0.9, 1)] * caught + [(0.1, 1)] * (per_class - caught) + [(0.1, 0)] * per_class
    return [{"score": score, "label": label, **fields} for score, label in pairs]
