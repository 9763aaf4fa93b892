"""Twenty sound models, with nightly label files, stray and bad rows, and quiet weekends."""

from datetime import UTC, datetime

import numpy as np
import pytest

from streameval.notify.receiver_queue import ReceiverQueue
from streameval.notify.receivers import receivers
from streameval.query.explainer import Explainer
from tests.monitor.rig import HOUR, Rig


@pytest.mark.slow
def test_a_healthy_month_sends_no_critical_message(webhook):
    defaults = {"bins": 64, "windows": {"recent": {"last": 1000}}}
    defaults["expect"] = {"predictions": "66h", "labels": "4d"}
    rig = Rig(defaults=defaults, notify=[f"json://{webhook.address}"])
    (receiver,) = receivers(rig.engine.config)
    rig.engine.alert_log.receivers = lambda _: [receiver.name]
    queue = ReceiverQueue(rig.engine, receiver, Explainer(rig.engine))
    chance, outcomes = np.random.default_rng(0), []
    for hour in range(0, 30 * 24, 2):
        now = datetime.fromtimestamp(rig.time, UTC)
        if now.weekday() < 5 and 8 <= now.hour < 18:
            predictions = []
            for model in range(20):
                for n in range(5 + 4 * model):
                    label, own = chance.random() < 0.3, {"model": model, "id": f"{hour}-{n}"}
                    score = chance.normal((0.9 + model / 10) * label)
                    predictions.append(own | {"score": score if chance.random() > 0.003 else "NaN"})
                    outcomes.append(own | {"label": label})
                    outcomes += [own | {"id": f"?{hour}-{n}", "label": 0}] * (
                        chance.random() < 0.05
                    )
            rig.send(*predictions)
        if now.hour == 2 and outcomes:
            rig.send(*outcomes)
            outcomes.clear()
        rig.engine.evaluation()
        rig.engine.refine()  # 64 bins alone are too few for a KS
        rig.time += 2 * HOUR
        queue.step()
    assert all(each.checks[0].evaluable for each in rig.results("recent"))
    assert [title for title in webhook.titles if "KS too high" not in title] == []
    assert {each["type"] for each in webhook.got} <= {"warning", "success"}
    assert webhook.titles
