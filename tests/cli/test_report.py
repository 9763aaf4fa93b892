import json

import pytest

from tests.monitor.rig import with_ks


@pytest.mark.slow
def test_a_running_monitor_is_shown_by_window_in_full_and_by_past_days(cli, serve):
    server = serve("defaults: {segments: [channel]}")
    report = ("report", "--url", server.url)
    assert "No events" in cli(*report).err
    events = [*with_ks(0.05, channel="web", timestamp="2026-03-05"), {"score": "?"}]
    server.post(json.dumps(events), model="credit")

    overview = cli(*report).out
    assert "critical  recent: KS is 0.050, below 0.2 since" in overview
    assert "Rejected in all: 1 score_not_finite" in overview
    assert "channel = web" in cli(*report, "--window", "all").out
    march = cli(*report, "--from", "2026-03-01", "--to", "2026-04-01").out
    assert "2026-03-01/2026-04-01: KS is 0.050, below 0.2, on 200 positives" in march
    assert cli(*report, "--window", "all", "--json").report == server.report(window="all")
    assert "did you mean 'credit'" in cli(*report, "--model", "credt").err
