from itertools import groupby, islice

import pytest

from streameval import Monitor
from streameval.demo import SETTINGS, story
from tests.programs import wait_for


@pytest.mark.slow
def test_the_story_alerts_within_30_seconds_names_the_feature_and_recovers_each_time():
    monitor, firing = Monitor(SETTINGS), []
    for tick, (_, events) in enumerate(islice(story(), 600)):
        monitor.observe_many(events, model="loans")
        if tick % 5 == 0:
            alerts = monitor.report(window="recent").results[0].alerts
            firing.append([alert.severity for alert in alerts])
        if tick in (150, 210, 470):
            cause = monitor.explain().causes[0]
            assert (cause.field, cause.value, cause.also) == ("income", "broker", "channel")
    assert [state for state, _ in groupby(map(bool, firing))] == [False, True] * 2 + [False]
    assert firing.index(["critical"]) <= 30


@pytest.mark.slow
def test_the_demo_serves_its_own_events_and_leaves_nothing_behind(serve):
    server = serve("this is: [not read", command=["demo"])
    wait_for(lambda: 'streameval_ks{model="loans"' in server.metrics())
    assert server.stop() == 0
    assert f"{server.url}/metrics" in server.log
    assert {path.name for path in server.folder.iterdir()} == {"config.yaml", "server.log"}
