"""What release 0.3 stored opens whole. `python -m tests.test_format_3 FOLDER` wrote it."""

import json
import shutil
import sys
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from streameval import Evaluator, MulticlassEvaluator
from streameval.events.times import as_datetime
from streameval.monitor.erasure.search import ErasureRequest
from streameval.results import Mute
from streameval.rules import readings
from tests.monitor.rig import DAY, START, Rig

FIXTURES = Path(__file__).parent / "fixtures"
CLASSES = ["ok", "spam", "abuse"]
SETTINGS = {
    "fields": {"decision": "action", "version": "version", "label_time": "known", "amount": "sum"},
    "models": {
        "fraud": {
            "bins": 64,
            "decisions": {"blocked": ["block"], "holdout": ["let_through"]},
            "holdout_rate": 0.5,
            "outcome_window": "1d",
            "special_scores": [-1],
            "segments": ["country"],
            "features": ["distance"],
            "alerts": [{"metric": "flag_rate", "window": "all", "max": 0.1}],
        },
        "mail": {"classes": CLASSES},
    },
}


def payment(n):
    score = -1 if n % 50 == 7 else n * 37 % 101 / 101
    action = "approve" if score < 0.8 else ["block", "let_through"][n % 2]
    fields = {"country": "DE" if n % 3 else "FR", "distance": n % 13, "sum": 10 + n}
    fields |= {"timestamp": START - 3 * DAY + n, "version": f"v{1 + n // 200}"}
    return {"model": "fraud", "id": n, "score": score, "action": action, **fields}


def outcome(n):
    label = int(n * 37 % 101 > 40 + n % 60)
    return {"model": "fraud", "id": n, "label": label, "known": START - DAY + n}


def mail(n):
    return CLASSES[n % 3], [0.6 if (n + (n % 5 == 0)) % 3 == k else 0.2 for k in range(3)]


def filled_state(folder=None):
    """Something of every kind, part in files and part in recent rows."""
    rig = Rig(folder, **SETTINGS)
    rig.send(*map(payment, range(300)))
    rig.send(*map(outcome, range(200)))
    rig.send(*map(payment, range(900, 910)), batch="wrong")
    rig.send(
        *({"model": "mail", "id": n, "label": mail(n)[0], "score": mail(n)[1]} for n in range(90))
    )
    rig.status()
    rig.engine.undo("wrong")
    rig.engine.erase(ErasureRequest.of("fraud", False, ["3"], None, rig.engine.config))
    now = as_datetime(rig.engine.now())
    rig.engine.mutes.add(Mute("fraud", None, None, "a release", now, now + timedelta(1)), ["fraud"])
    rig.engine.alert_log.record([readings.entry("fraud", "note", "Rolled back.", now)])
    rig.maintain()
    rig.status()
    rig.engine.checkpoint()
    rig.write_files()
    rig.send(*map(payment, range(300, 400)), *map(outcome, range(200, 350)))
    return rig


def filled_evaluator():
    evaluator = Evaluator(0.4, bins=64, grades=[0.3, 0.6], max_fpr=0.1)
    for n in range(400):
        evaluator.update(outcome(n)["label"], n * 37 % 101 / 101, 1 + n % 3 / 2, amount=10 + n)
    return evaluator


def filled_with_classes():
    evaluator = MulticlassEvaluator(CLASSES)
    for n in range(300):
        evaluator.update(*mail(n), 1 + n % 2)
    return evaluator


EVALUATORS = {"": filled_evaluator, "multiclass-": filled_with_classes}


def rounded(*values):
    return [
        json.loads(value.to_json(), parse_float=lambda text: round(float(text), 9))
        for value in values
    ]


def test_the_state_carries_on_and_is_rebuilt_like_one_that_never_stopped(tmp_path):
    shutil.unpack_archive(FIXTURES / "state-v3.zip", tmp_path)
    stored, live = Rig(tmp_path, **SETTINGS), filled_state()
    finer = {name: model | {"bins": 128} for name, model in SETTINGS["models"].items()}
    for models in (SETTINGS["models"], finer):
        seen = []
        for rig in (stored, live):
            rig.reload(**SETTINGS | {"models": models})
            rig.send(*map(outcome, range(350, 400)), {"model": "mail", "id": 0, "label": "spam"})
            rig.maintain()
            engine = rig.engine
            seen.append(rounded(engine.report(), *engine.incidents(), *engine.batches()))
        assert seen[0] == seen[1]
    assert stored.result(model="fraud").events == 399
    assert stored.result(model="mail").labelled == 90
    assert stored.engine.incidents("fraud")[0].members[0].muted.reason == "a release"
    checks = {change.check for change in stored.engine.alert_log.listed("fraud")}
    assert checks >= {"version", "flag_rate", "undo", "erase", "note"}


@pytest.mark.parametrize("kind", EVALUATORS)
def test_an_evaluator_and_its_reference_give_what_new_ones_give(kind):
    live = EVALUATORS[kind]()
    stored = type(live).from_bytes((FIXTURES / f"{kind}evaluator-v3.bin").read_bytes())
    reference = (FIXTURES / f"{kind}reference-v3.json").read_bytes()
    found = stored.result(curves=True, reference=reference)
    assert rounded(found) == rounded(live.result(curves=True, reference=live.reference()))
    assert found.metrics["psi"] == pytest.approx(0)


def write(folder):
    with TemporaryDirectory() as state:
        filled_state(Path(state)).store.close()  # as a crash would leave it
        shutil.make_archive(folder / "state-v3", "zip", state)
    for kind, filled in EVALUATORS.items():
        (folder / f"{kind}evaluator-v3.bin").write_bytes(filled().to_bytes())
        (folder / f"{kind}reference-v3.json").write_bytes(filled().reference())


if __name__ == "__main__":
    write(Path(sys.argv[1]))
