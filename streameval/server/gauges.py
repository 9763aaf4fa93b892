"""What a scrape gets: the gauges of the latest evaluation, and the counts of requests."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate

from msgspec.structs import replace
from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from streameval.config.patterns import Scope
from streameval.render import prometheus
from streameval.render.exposition import Row
from streameval.results import Report, Status
from streameval.rules import scoping

_Route = tuple[str, str]  # a method and a path

_FOR_ANY_SCOPE = ("build_info", "start_timestamp_seconds")
_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0)


class Exposition:
    """The pages of one evaluation. That of all models is written at once, so that a scrape only
    copies bytes. That of a scope is written when it is first asked for."""

    def __init__(self, report: Report, status: Status, of_the_server: Iterable[Row]) -> None:
        self._report, self._status, self._rows = report, status, [*of_the_server]
        self._pages: dict[Scope, bytes] = {}
        self.whole = _page(report, status, self._rows)

    def page(self, scope: Scope) -> bytes:
        if scope not in self._pages:
            status = scoping.status(self._status, scope)
            rejected = sum(map(Counter, status.rejected.values()), Counter[str]())
            report = replace(scoping.report(self._report, scope), rejected=rejected)
            rows = [row for row in self._rows if row[0] in _FOR_ANY_SCOPE]
            self._pages[scope] = _page(report, status, rows)
        return self._pages[scope]


def _page(report: Report, status: Status, rows: list[Row]) -> bytes:
    gauges = prometheus.gauges(report, status)
    gauges.add(rows)
    return gauges.page()


class Requests(Collector):
    """Only the event loop uses this, so it is spared the locks of the client library's metrics."""

    def __init__(self) -> None:
        self._answers = Counter[tuple[_Route, int]]()
        self._buckets = defaultdict[_Route, list[int]](lambda: [0] * (len(_SECONDS) + 1))
        self._seconds = defaultdict[_Route, float](float)

    def add(self, route: _Route, status: int, seconds: float) -> None:
        self._answers[route, status] += 1
        self._buckets[route][bisect_left(_SECONDS, seconds)] += 1
        self._seconds[route] += seconds

    def collect(self) -> Iterator[Metric]:
        answers = CounterMetricFamily(
            "streameval_http_requests",
            "Requests since the start, by the status of their answer.",
            labels=["method", "route", "code"],
        )
        for (route, status), count in self._answers.items():
            answers.add_metric([*route, str(status)], count)
        durations = HistogramMetricFamily(
            "streameval_http_request_duration_seconds",
            "How long it took until an answer was ready.",
            labels=["method", "route"],
        )
        for route, counts in self._buckets.items():
            buckets = zip([*map(str, _SECONDS), "+Inf"], accumulate(counts), strict=True)
            durations.add_metric(route, [*buckets], self._seconds[route])
        yield from (answers, durations) if self._answers else ()

    def page(self) -> bytes:
        return generate_latest(self)
