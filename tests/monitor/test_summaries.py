import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from streameval.config import ModelConfig
from streameval.panes.summaries import WHOLE, Summaries, spec
from streameval.sketch.summary import Summary
from streameval.stats.either import measured
from tests.monitor.rig import Rig

SETTINGS = ModelConfig()


def part(scores, labels):
    return Summaries({WHOLE: Summary.of(spec(SETTINGS, WHOLE), scores, labels)})


@pytest.mark.parametrize(("rows", "most"), [(1, 1.1), (1000, 3)], ids=["many", "large"])
def test_parts_that_nobody_reads_do_not_pile_up(rows, most):
    rng = np.random.default_rng(0)
    scores, labels = rng.integers(1000, size=(200, 1000)) / 1000, rng.random((200, 1000)) < 0.3
    total, sizes = part(scores.ravel(), labels.ravel()), []
    alone = total.size
    for some, theirs in zip(scores[:, :rows], labels[:, :rows], strict=True):
        total.add([part(some, theirs)], SETTINGS)
        sizes.append(total.size)

    assert max(sizes) <= most * alone
    exact = roc_auc_score(np.append(labels, labels[:, :rows]), np.append(scores, scores[:, :rows]))
    assert measured(total[WHOLE], SETTINGS).metrics["roc_auc"] == pytest.approx(exact, abs=1e-12)


def test_corrections_that_wait_outlive_a_change_of_threshold():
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
