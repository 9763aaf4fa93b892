"""The panes' tables: which stay in memory, and that no result outlives a change to them."""

import tracemalloc

import numpy as np

from tests.monitor.rig import HOUR, Rig

SIZE = 2000


def test_corrections_outlive_a_change_of_threshold():
    rig = Rig(defaults={"threshold": 0.5, "keep_events": False})
    rig.send(
        *({"id": n, "score": n / 100, "label": n >= 50, "sample_weight": 2} for n in range(100))
    )
    rig.engine.evaluation()
    rig.send(*({"id": n, "label": 0} for n in range(80, 100)))
    rig.reload(defaults={"threshold": 0.7, "keep_events": False})
    rig.send({"id": 100, "score": 0.1, "label": 0, "sample_weight": 2})
    cells = rig.result().confusion
    assert (cells.tp, cells.fp, cells.fn, cells.tn) == (20, 40, 40, 102)


def test_saved_panes_leave_memory_and_still_count(tmp_path):
    windows = {f"{hours}h": {"span": f"{hours}h"} for hours in (10, 11, 12)}
    rig = Rig(tmp_path, defaults={"keep_events": False, "windows": windows, "alerts": []})
    scores = np.random.default_rng(0).random((10, SIZE)).tolist()
    rig.send((0.5, 1))
    rig.results(None)
    tracemalloc.start()
    for hour in scores:
        rig.time += HOUR
        rig.send(*((score, int(score > 0.9)) for score in hour))
        rig.engine.checkpoint()
    events = rig.result("12h").events
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert events == 10 * SIZE + 1
    assert held < 30 * SIZE * 40 / 2  # half of what the 30 panes would take


def test_a_result_is_kept_only_while_its_own_segment_is_unchanged():
    rig = Rig(defaults={"segments": ["channel"]})
    rig.send({"score": 0.5, "channel": "a", "timestamp": rig.time - HOUR / 2})
    rig.send(*({"id": n, "score": n / 10, "channel": "ab"[n % 2]} for n in range(10)))
    for window, label in (("all", 1), ("1h", 0)):
        before = rig.results(window)
        rig.send({"id": 1, "label": label})
        whole, a, b = rig.results(window)
        assert a.metrics is before[1].metrics
        assert whole.positives == b.positives == label
