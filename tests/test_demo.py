import time
from itertools import groupby, islice

import pytest

from streameval import Monitor
from streameval.demo import SETTINGS, book, story
from tests.programs import wait_for


@pytest.mark.slow
def test_the_story_has_a_sound_release_and_an_incident_that_is_explained_each_time():
    monitor, firing = Monitor(SETTINGS), []
    for act, tick, events in islice(story(), 620):
        monitor.observe_many(events, model="loans")
        if tick % 5 == 0:
            alerts = monitor.report("loans", "recent").results[0].alerts
            firing.append([alert.severity for alert in alerts])
        if (act.name, tick) == ("release", act.ticks - 1):
            assert monitor.compare("loans", versions=["v1", "v2"]).verdict == "no_worse"
        if act.name == "incident" and tick in (60, 115):
            cause = monitor.explain("loans").causes[0]
            assert (cause.field, cause.value, cause.also) == ("income", "broker", "channel")
    assert [state for state, _ in groupby(map(bool, firing))] == [False, True] * 2 + [False]
    assert firing.index(["critical"]) <= 55  # seconds


@pytest.mark.slow
def test_the_vintages_of_the_book_warn_before_its_outcomes_are_final():
    monitor = Monitor(SETTINGS)
    monitor.observe_many(book(time.time()), model="mortgages", backfill=True)
    assert "early_fall" in [hint.code for hint in monitor.vintages("mortgages").hints]
    assert not any(result.alerts for result in monitor.report("mortgages").results)


@pytest.mark.slow
def test_the_demo_serves_its_own_events_and_leaves_nothing_behind(serve):
    server = serve("this is: [not read", command=["demo"])
    wait_for(lambda: 'streameval_ks{model="loans"' in server.metrics())
    assert server.stop() == 0
    assert f"{server.url}/metrics" in server.log
    assert {path.name for path in server.folder.iterdir()} == {"config.yaml", "server.log"}
