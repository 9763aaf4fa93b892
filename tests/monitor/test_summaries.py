from tests.monitor.rig import Rig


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
