"""Events, and the things that carry them to a source."""

import json
from contextlib import contextmanager
from threading import Event, Thread

from confluent_kafka import Producer

from streameval.sources import build
from streameval.sources.files.follower import Scanner
from tests.monitor.rig import Rig


def lines(start, stop):
    """Events with no id, so that nothing would hide one that is read twice."""
    return b"".join(b'{"score": 0.%06d1, "label": %d}\n' % (n, n % 2) for n in range(start, stop))


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


def labelled(results):
    return sum(each["positives"] + each["negatives"] for each in results)


def served(server):
    return labelled(server.report(window="all")["results"])


def counted(rig):
    return sum(each.positives + each.negatives for each in rig.results())


def rejections(rig):
    return [(each.source, each.line) for each in rig.engine.recent_rejections()[::-1]]


@contextmanager
def running(rig):
    (source,), stop = build(rig.engine.config), Event()
    thread = Thread(target=source.run, args=(rig.engine, stop))
    thread.start()
    try:
        yield source
    finally:
        stop.set()
        thread.join()


class Logs:
    """A file source that looks only when told to."""

    def __init__(self, folder, *patterns, **settings):
        self.settings = {"type": "file", **settings}
        self.folder, self.rig, self.watch = folder, Rig(), None
        self.restart(*patterns)

    def restart(self, *patterns):
        if patterns:
            sources = [self.settings | {"path": self.folder / each} for each in patterns]
            (self.source,) = build(Rig(sources=sources).engine.config)
        if self.watch:
            self.watch.close()
        self.watch = Scanner(self.source, self.rig.engine, Event())

    def scan(self, after=0):
        self.rig.time += after
        self.watch.scan()
        return counted(self.rig)

    @property
    def health(self):
        return self.source.health()

    @property
    def positions(self):
        return self.rig.engine.positions(dict, "file:")


class Cluster:
    """librdkafka's mock cluster, which lives as long as the client that asked for it."""

    def __init__(self):
        self.producer = Producer({"test.mock.num.brokers": 1, "log_level": 3})
        metadata = self.producer.list_topics(timeout=30)
        (broker,) = metadata.brokers.values()
        self.address, self.id = f"{broker.host}:{broker.port}", metadata.cluster_id

    def send(self, topic, *values, partition=0):
        for value in values:
            self.producer.produce(topic, value, partition=partition)
        assert self.producer.flush(30) == 0

    def spread(self, topic, start, stop):
        for number, value in enumerate(lines(start, stop).splitlines()):
            self.producer.produce(topic, value, partition=number % 4)
        assert self.producer.flush(30) == 0

    def settings(self, *topics, **options):
        quick = {"session.timeout.ms": "3000", "heartbeat.interval.ms": "300"}
        source = {"type": "kafka", "brokers": self.address, "topics": topics}
        return {"sources": [source | {"options": quick | options}]}

    def yaml(self, *topics, **options):
        return json.dumps(self.settings(*topics, **options) | {"evaluate_every": "100ms"})
