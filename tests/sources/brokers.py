"""librdkafka's mock cluster, driven through its C API: faults that no client can ask for."""

import ctypes
from ctypes import c_char_p, c_int, c_int16, c_size_t, c_void_p

import psutil
from confluent_kafka import Producer, TopicCollection
from confluent_kafka.admin import AdminClient

from tests.sources.feeds import Cluster, lines

FETCH, METADATA, FIND_COORDINATOR = 1, 3, 10  # the protocol's keys for its requests


def _library():
    """The copy that confluent-kafka has loaded."""
    paths = [each.path for each in psutil.Process().memory_maps()]
    library = ctypes.CDLL(next(path for path in paths if "librdkafka" in path))
    for name in ("conf_new", "new", "mock_cluster_new"):
        getattr(library, f"rd_kafka_{name}").restype = c_void_p
    library.rd_kafka_mock_cluster_bootstraps.restype = c_char_p
    return library


class Brokers:
    """Three brokers. The first leads every partition, and the group, until told otherwise."""

    settings = Cluster.settings

    def __init__(self):
        self._c = _library()
        conf = c_void_p(self._c.rd_kafka_conf_new())
        self._c.rd_kafka_conf_set(conf, b"log_level", b"3", None, c_size_t(0))
        complaint = ctypes.create_string_buffer(512)
        self._owner = c_void_p(self._c.rd_kafka_new(0, conf, complaint, c_size_t(512)))
        self._cluster = c_void_p(self._c.rd_kafka_mock_cluster_new(self._owner, 3))
        self.address = self._call("cluster_bootstraps").decode()
        self._call("group_initial_rebalance_delay_ms", 0)
        self._call("coordinator_set", "group", "streameval", 1)
        self._call("set_controller_id", 1)

    def close(self):
        self._call("cluster_destroy")
        self._c.rd_kafka_destroy(self._owner)

    def create(self, topic, partitions=1):
        assert self._call("topic_create", topic, partitions, 3) == 0
        for partition in range(partitions):
            self.lead(topic, partition, 1)

    def delete(self, topic):
        assert self._call("topic_delete", topic) == 0

    def lead(self, topic, partition, broker):
        """The broker -1 is none."""
        assert self._call("partition_set_leader", topic, partition, broker) == 0

    def switch(self, broker, *, on):
        assert self._call("broker_set_up" if on else "broker_set_down", broker) == 0

    def slow(self, broker, milliseconds):
        assert self._call("broker_set_rtt", broker, milliseconds) == 0

    def fail_topic(self, topic, code):
        """In every answer about its metadata, until the code is 0."""
        self._call("topic_set_error", topic, code)

    def fail_partition(self, topic, partition, request, code, times):
        arguments = topic, partition, c_int16(request), c_size_t(times), *[code] * times
        assert self._call("partition_push_request_errors", *arguments) == 0

    def fail(self, request, code):
        """Every such request, until `heal`."""
        codes = (c_int * 10_000)(*[code] * 10_000)
        self._call("push_request_errors_array", c_int16(request), c_size_t(len(codes)), codes)

    def heal(self, request):
        self._call("clear_request_errors", c_int16(request))

    def give_no_topic_ids(self):
        """As before Kafka 2.8."""
        for request, newest in ((METADATA, 9), (FETCH, 11)):
            assert self._call("set_apiversion", c_int16(request), c_int16(0), c_int16(newest)) == 0

    def lose_controller(self):
        self._call("set_controller_id", -1)

    def cluster_id(self):
        with AdminClient({"bootstrap.servers": self.address}) as admin:
            return admin.list_topics(timeout=30).cluster_id

    def topic_id(self, topic):
        with AdminClient({"bootstrap.servers": self.address}) as admin:
            return str(admin.describe_topics(TopicCollection([topic]))[topic].result().topic_id)

    def send(self, topic, start, stop, partition=0):
        """With a new producer, as an old one would remember a topic that is gone."""
        producer = Producer({"bootstrap.servers": self.address, "log_level": 0})
        producer.list_topics(topic, 30)
        for value in lines(start, stop).splitlines():
            producer.produce(topic, value, partition=partition)
        assert producer.flush(30) == 0
        producer.close()

    def _call(self, name, *arguments):
        plain = [each.encode() if isinstance(each, str) else each for each in arguments]
        return getattr(self._c, f"rd_kafka_mock_{name}")(self._cluster, *plain)
