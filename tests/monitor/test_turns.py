import pytest

from streameval.monitor import turns


class Time:
    """All work is on the processor."""

    def __init__(self):
        self.now, self.slept = 100.0, 0.0
        self.monotonic = self.thread_time = lambda: self.now

    def sleep(self, seconds):
        self.slept += seconds


@pytest.mark.parametrize(
    ("cost", "idle", "pause"), [(0.1, 0, 0.4), (0.1, 0.15, 0.25), (5, 0, 0.5), (0.01, 0, 0)]
)
def test_only_heavy_commits_give_way_and_only_to_long_work(monkeypatch, cost, idle, pause):
    monkeypatch.setattr(turns, "time", clock := Time())
    shared = turns.Turns()
    with shared.long_work():
        for _ in range(2):
            with shared.commit():
                clock.now += cost
            clock.now += idle
    with shared.commit():
        assert clock.slept == pytest.approx(pause)
