"""An erasure leaves no trace in any file, and results as if the events had never come."""

import contextlib
import io
import json
import random
from datetime import timedelta
from threading import Thread

import polars as pl
import pytest

from streameval.config.patterns import Scope
from streameval.errors import NotFound, NotKept, StoreUnavailable, StreamevalError
from streameval.events.times import as_datetime
from streameval.monitor.erasure.search import MOST_IDS, ErasureRequest, Search
from streameval.results import Mute
from streameval.rules import readings
from streameval.storage.id_entries import HIGH, hashes
from tests.monitor.rig import DAY, HOUR, Rig, with_ks

ID, NAME = "loan-of-ada-4711", "Ada Lovelace"
FIELDS = {"segments": ["shop"], "features": ["customer", "number"]}


def erase(rig, *ids, model="default", where=None, **options):
    request = ErasureRequest.of(model, model is None, ids, where, rig.engine.config)
    return rig.engine.erase(request, **options)


def traces(folder, *texts):
    """The files that hold any of these, or the hash by which an index knows one."""
    wanted = [text.encode() for text in texts] + [hashes([text])[HIGH].tobytes() for text in texts]
    found = []
    for path in (path for path in folder.rglob("*") if path.is_file()):
        content = path.read_bytes()
        if path.suffix == ".parquet":
            content += pl.read_parquet(io.BytesIO(content)).write_csv().encode()
        found += [path.name] if any(text in content for text in wanted) else []
    return found


def results(rig):
    rig.maintain()
    text = json.dumps([result.to_dict() for result in rig.engine.report().results])
    return json.loads(text, parse_float=lambda number: round(float(number), 10))


def history(chance, steps=30):
    """Posts of predictions, late labels, corrections and repeats, for a few customers."""
    for step in range(steps):
        events = []
        for number in chance.choices(range(step * 10 + 20), k=25):
            customer = f"customer-{number % 40:03}"
            prediction = {
                "score": number % 97 / 97,
                "shop": f"shop-{number % 3}",
                "customer": customer,
            }
            parts = [
                prediction,
                {"label": chance.randrange(2)},
                prediction | {"label": 1, "id": None},
            ]
            events.append({"id": f"loan-{number:04}"} | chance.choices(parts, (4, 4, 1))[0])
        yield events


@pytest.mark.parametrize("seed", range(6))
def test_the_results_are_those_of_a_monitor_that_never_had_the_events(seed, tmp_path):
    chance = random.Random(seed)
    ours, twin = Rig(tmp_path, defaults=FIELDS), Rig(defaults=FIELDS)
    posts, customer = [*history(chance)], "customer-007"
    ids = {f"loan-{number:04}" for number in chance.sample(range(200), 20)}
    if by_field := seed % 2:
        ids = {it["id"] for post in posts for it in post if it.get("customer") == customer} - {None}
    erased = 0
    for step, post in enumerate(posts):
        rest = [
            it
            for it in post
            if it["id"] not in ids and not (by_field and it.get("customer") == customer)
        ]
        erased += len(post) - len(rest)
        for rig, events in ((ours, post), (twin, rest)):
            rig.time += HOUR
            rig.send(*events, batch=f"post-{step}")
            if step == 20:
                rig.engine.undo("post-4")
        chance.choice([ours.write_files, ours.maintain, ours.engine.checkpoint, list])()
    gone = [*ids, customer] if by_field else ids
    assert traces(tmp_path, *gone)
    asked = ((), {"where": f"customer={customer}"}) if by_field else (ids, {})
    preview = erase(ours, *asked[0], **asked[1], dry_run=True)
    assert (preview.events, results(ours) == results(twin)) == (erased, False)
    assert erase(ours, *asked[0], **asked[1]) == preview
    assert traces(tmp_path, *gone) == []
    assert results(ours) == results(twin)
    for rig in (ours, twin):  # the other events are still where an undo and a label find them
        rig.restart(crash=True) if rig is ours else None
        rig.engine.undo("post-9")
        rig.send(*({"id": f"loan-{number:04}", "label": 0} for number in range(99)))
    assert results(ours) == results(twin)


def quoted_everywhere(folder):
    alerts = [{"metric": "ks", "window": "all", "min": 0.2, "segments": True}]
    rig = Rig(folder, defaults={"segments": ["customer"], "alerts": alerts})
    rig.send(*with_ks(0.5, 2000, customer="others"), *with_ks(0.01, customer=NAME))
    rig.send({"id": ID, "score": 0.5, "customer": NAME}, key=(ID, "body"))
    rig.send(*({"id": f"stray-{number}", "label": 1} for number in range(50)), key=("b", "body"))
    rig.time += 2000
    rig.send(*[{"id": ID, "score": 0.9, "label": 1}] * 80, key=("c", "body"))
    rig.status()
    now = as_datetime(rig.engine.now())
    rig.engine.alert_log.record(
        [readings.entry("default", "note", f"{NAME} asks about {ID}.", now)]
    )
    until = as_datetime(rig.engine.now() + 10**10)
    rig.engine.mutes.add(Mute("*", None, "psi", f"see {ID}", now, until), ["default"])
    quoting = {
        it.check
        for it in rig.engine.alert_log.listed(None)
        if ID in it.message or NAME in it.message
    }
    assert quoting == {"ks", "join_failing", "rejections", "note", "mute"}
    return rig


def test_no_rejection_receipt_key_alert_note_or_mute_keeps_it(tmp_path):
    rig = quoted_everywhere(tmp_path)
    done = erase(rig, where=f"Customer={NAME}", by="privacy")
    assert (done.events, done.ids, traces(tmp_path, ID, NAME)) == (481, 1, [])
    rig.status()
    rig.restart()
    rig.status()
    assert traces(tmp_path, ID, NAME) == []
    said = {it.check: it.message for it in rig.engine.alert_log.listed(None)}
    assert said["note"] == "(erased) asks about (erased)."
    assert said["erase"] == "An erasure took 481 kept events. (By privacy.)"
    assert rig.engine.report().rejected == {"id_reused": 80}
    retry = rig.send({"id": ID, "score": 0.5, "customer": NAME}, key=(ID, "body"))
    assert (retry.accepted, traces(tmp_path, ID)) == (1, [])


def test_an_alert_on_a_segment_that_only_those_ids_had_goes_too(tmp_path):
    alerts = [{"metric": "ks", "window": "all", "min": 0.2, "segments": True}]
    rig = Rig(tmp_path, defaults={"segments": ["customer"], "alerts": alerts})
    hers = [it | {"id": n} for n, it in enumerate(with_ks(0.01, customer=NAME))]
    rig.send(*with_ks(0.5, 2000, customer="others"), *hers)
    (alert,) = rig.status().firing
    with rig.engine.alert_log.together():
        told = {"model": 1, "time": alert[1].time, "levels": [(alert[1].subject, 2)], "mark": 0}
        rig.engine.alert_log.put("told", "slack", [told])
    erase(rig, *range(400))
    assert (rig.status().firing, traces(tmp_path, NAME)) == ([], [])


def test_a_copy_that_sqlite_has_left_in_a_free_page_goes_too(tmp_path):
    rig = Rig(tmp_path)
    rig.store.run("PRAGMA secure_delete = OFF")
    rig.send(*({"id": f"{ID}-{number}", "score": 0.5} for number in range(5000)))
    rig.write_files()
    rig.store.run("PRAGMA secure_delete = ON")
    erase(rig, f"{ID}-2500")
    assert traces(tmp_path, f"{ID}-2500") == []


class Killed(BaseException):
    pass


def test_after_a_kill_at_any_commit_it_has_done_nothing_or_goes_on_by_itself(tmp_path):
    def begun(folder):
        rig = Rig(folder, defaults=FIELDS)
        for events in ([{"id": ID, "score": 0.9, "customer": NAME}], [{"id": ID, "label": 0}]):
            rig.send(*events, *with_ks(0.5, 5))
            rig.write_files()
        rig.send({"id": ID, "label": 1})
        return rig

    outcomes = []
    for commits in range(100):
        rig = begun(folder := tmp_path / str(commits))
        run, left = rig.store.run, iter(range(commits, -1, -1))

        def dying(sql, *values, run=run, left=left):
            if sql in ("COMMIT", "VACUUM") and not next(left):
                raise Killed
            return run(sql, *values)

        rig.store.run = dying
        with contextlib.suppress(Killed):
            erase(rig, where=f"customer={NAME}")
            break
        rig.restart(crash=True)
        rig.maintain()
        outcomes.append((rig.counts(), bool(traces(folder, ID, NAME))))
        erase(rig, where=f"customer={NAME}")
        assert (rig.counts(), traces(folder, ID, NAME)) == ((10, 10, 0), [])
    assert {*outcomes} == {((11, 10, 0), True), ((10, 10, 0), False)}


@pytest.mark.parametrize("keep_events", [False, "1d"])
def test_an_id_that_is_no_longer_kept_leaves_the_index_and_its_count_stays(keep_events, tmp_path):
    rig = Rig(tmp_path, defaults={"keep_events": keep_events, "label_timeout": "90d"})
    rig.send({"id": ID, "score": 0.5}, {"id": "other", "score": 0.2})
    for _ in range(3):
        rig.write_files()
        rig.time += DAY
        rig.maintain()
    done = erase(rig, ID, "nobody")
    assert (done.events, done.ids, done.unknown, traces(tmp_path, ID)) == (0, 1, ["nobody"], [])
    assert "are not kept" in done.remains[0]
    assert rig.send({"id": "other", "label": 1}).joined == 1
    assert rig.counts() == (1, 0, 1)


def test_a_champion_s_label_goes_from_its_challenger_whose_own_score_stays(tmp_path):
    rig = Rig(tmp_path, defaults=FIELDS, models={"next": {"challenges": "default", "features": []}})
    rig.send(
        {"id": ID, "score": 0.5, "label": 1, "customer": NAME}, {"id": "lone-label", "label": 1}
    )
    rig.send({"model": "next", "id": ID, "score": 0.7}, {"model": "apart", "id": ID, "score": 0.7})
    twin = erase(rig, model=None, where=f"customer={NAME}", dry_run=True)
    assert (twin.models, twin.events) == (["default", "next"], 2)
    assert "sent to 'next' stay" in erase(rig, ID, "lone-label").remains[0]
    assert (rig.result(model="next").unlabelled, traces(tmp_path, "lone-label")) == (1, [])
    assert erase(rig, ID, model=None).models == ["apart", "next"]
    assert traces(tmp_path, ID) == []


def test_a_passed_label_goes_from_a_borrower_that_keeps_no_events_and_nothing_else_does(tmp_path):
    rig = Rig(tmp_path, models={"theirs": {"labels_from": "default", "keep_events": False}})
    rig.send({"id": ID, "label": 1}, {"id": "other", "label": 1}, {"model": "theirs", "score": "?"})
    now, log = as_datetime(rig.engine.now()), rig.engine.alert_log
    log.record([readings.entry("theirs", "note", "see ticket-12", now)])
    rig.engine.mutes.add(Mute("the*", None, None, "ticket-12", now, now + timedelta(1)), ["theirs"])
    ids, scope = [ID, "ticket-12"], Scope(("default",))
    rig.engine.erase(ErasureRequest.of(None, True, ids, None, rig.engine.config, scope))
    assert traces(tmp_path, ID) == []
    assert (
        rig.send(*({"model": "theirs", "id": it, "score": 1} for it in (ID, "other"))).joined == 1
    )
    texts = [it.message for it in (*log.listed(None), *rig.engine.recent_rejections())]
    assert "(erased)" not in "".join([*texts, rig.engine.mutes.all[0].reason])


def test_another_customer_under_the_same_id_stays(tmp_path):
    rig = Rig(tmp_path, defaults=FIELDS | {"label_timeout": "1h"})
    for customer, label in ((NAME, 1), ("Bob", 0), (NAME, 1)):
        rig.send({"id": "t-1", "score": 0.5, "customer": customer})
        rig.send({"id": "t-1", "label": label})
        rig.time += 5 * HOUR
    done = erase(rig, where=f"customer={NAME}")
    assert (done.events, rig.counts(), traces(tmp_path, NAME)) == (4, (0, 1, 0), [])
    assert "share 1 of the ids" in done.remains[0]


ADA, BOB = ({"id": ID, "score": 0.5, "customer": name} for name in (NAME, "Bob"))
LABEL = {"id": ID, "label": 1}


@pytest.mark.parametrize(
    ("steps", "counts"),
    [
        ([BOB, ADA, LABEL], (1, 0, 0)),
        ([ADA, BOB, LABEL], (0, 0, 1)),
        ([BOB, "undone", ADA, LABEL], (0, 0, 0)),
        ([ADA, "undone", BOB, LABEL], (1, 0, 0)),
        ([ADA, LABEL, "later", LABEL, BOB], (1, 0, 0)),
    ],
)
def test_under_a_contested_id_a_label_goes_with_the_prediction_that_it_joined(
    steps, counts, tmp_path
):
    rig = Rig(tmp_path, defaults=FIELDS | {"label_timeout": "1h"})
    for number, step in enumerate(steps):
        rig.time += 5 * HOUR if step == "later" else 1
        if step == "undone":
            rig.engine.undo(f"step-{number - 1}")
        elif step != "later":
            rig.send(step, batch=f"step-{number}")
    erase(rig, where=f"customer={NAME}")
    assert (rig.counts(), traces(tmp_path, NAME)) == (counts, [])
    assert bool(traces(tmp_path, ID)) == any(counts)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("classes", [(), ("a", "b")])
def test_ids_that_customers_take_in_turn_give_the_results_of_a_twin(seed, classes, tmp_path):
    chance, settings = random.Random(seed), FIELDS | {"label_timeout": "1h", "classes": classes}
    ours, twin = Rig(tmp_path, defaults=settings), Rig(defaults=settings)
    for _ in range(8):
        turn = []
        for number in chance.sample(range(12), 8):
            customer, score = chance.choice([NAME, "Bob"]), chance.random()
            halves = [
                {"score": [score, 1 - score] if classes else score, "customer": customer},
                {"label": chance.choice(classes or (0, 1))},
            ]
            turn += [(customer, half | {"id": number}) for half in halves]
        chance.shuffle(turn)
        for post in (turn[:5], turn[5:]):
            ours.send(*(event for _, event in post))
            twin.send(*(event for customer, event in post if customer != NAME))
            ours.time = twin.time = ours.time + 1
        chance.choice([ours.write_files, list])()
        ours.time = twin.time = ours.time + 5 * HOUR
    erase(ours, where=f"customer={NAME}")
    assert (results(ours), traces(tmp_path, NAME)) == (results(twin), [])


def test_an_id_that_is_contested_in_one_model_goes_whole_from_another(tmp_path):
    rig = Rig(tmp_path, defaults=FIELDS)
    rig.send(ADA, BOB, ADA | {"model": "apart"}, LABEL | {"model": "apart"})
    done = erase(rig, model=None, where=f"customer={NAME}")
    assert (done.events, rig.result(model="apart").events, traces(tmp_path, NAME)) == (3, 0, [])


@pytest.mark.parametrize(
    ("model", "own", "events"), [("default", {}, 1), (None, {}, 0), (None, {"customer": "Bob"}, 1)]
)
def test_a_shared_label_of_a_contested_id_goes_with_its_original(model, own, events):
    rig = Rig(defaults=FIELDS, models={"next": {"labels_from": "default"}})
    for event in ({"model": "next", "id": ID, "score": 0.7, **own}, ADA | LABEL, BOB):
        rig.time += 1
        rig.send(event)
    erase(rig, model=model, where=f"customer={NAME}")
    left = rig.result(model="next")
    assert (left.events, left.positives, rig.counts()) == (events, 0, (0, 0, 1))


def test_the_mutes_of_other_models_keep_their_words():
    rig = Rig()
    rig.send({"score": 0.5}, {"model": "loans", "score": 0.5})
    now = as_datetime(rig.engine.now())
    for model in ("loans", "loa*", "def*"):
        mute = Mute(model, None, None, "ticket 123456", now, now + timedelta(1))
        rig.engine.mutes.add(mute, ["loans", "default"])
    erase(rig, "123456")
    assert [mute.reason[7:] for mute in rig.engine.mutes.all] == ["123456", "123456", "(erased)"]


def test_a_reset_during_the_search_costs_none_of_the_new_events(monkeypatch):
    def search_and_reset(*arguments):
        found = Search(*arguments)
        monkeypatch.undo()
        rig.engine.reset("default")
        rig.send({"id": "new", "score": 0.5})
        return found

    rig = Rig()
    rig.send({"id": ID, "score": 0.5})
    monkeypatch.setattr("streameval.monitor.erasure.eraser.Search", search_and_reset)
    assert (erase(rig, ID).events, rig.counts()) == (0, (0, 0, 1))


def test_the_alerts_on_a_segment_stay_while_other_events_have_it():
    alerts = [{"metric": "ks", "window": "all", "min": 0.2, "segments": True}]
    rig = Rig(defaults={"segments": ["shop"], "alerts": alerts, "keep_events": "1d"})
    rig.send(*with_ks(0.01, shop="corner"))
    for _ in range(3):
        rig.write_files()
        rig.time += DAY
        rig.feed()
    rig.send({"score": 0.5, "shop": "corner"})
    before = [it for it in rig.engine.alert_log.listed(None) if it.segment]
    assert erase(rig, where="shop=corner").events == len(before) == 1
    assert [it for it in rig.engine.alert_log.listed(None) if it.segment] == before


@pytest.mark.parametrize(
    ("where", "events"),
    [("account=A1", 3), ("number=7.0", 2), ("number=007", 0), ("number=12345678901234567", 1)],
)
def test_a_value_is_found_in_a_part_of_the_id_and_in_any_spelling_of_a_number(where, events):
    rig = Rig(fields={"id": ["account", "month"]}, defaults=FIELDS)
    rig.send({"account": "A1", "month": 1, "score": 0.5, "number": 7})
    rig.send({"account": "A1", "month": 1, "label": 1}, {"account": "A1", "month": 2, "label": 1})
    for number in (12345678901234567, 12345678901234568):
        rig.send({"account": "A10", "month": number, "score": 0.5, "number": number})
    assert erase(rig, where=where).events == events


def test_a_model_with_classes_loses_its_scores_too():
    rig = Rig(defaults={"classes": ["a", "b", "c"]})
    rig.send(
        *({"id": n, "score": [0.123456, 0.5, 0.3][n:] + [0.1] * n, "label": "b"} for n in (0, 1))
    )
    erase(rig, "0.0")
    (piece,) = (event_log := rig.model().event_log).pieces
    assert event_log.whole([piece], None).batch.classes.scores[:, 0].tolist() == [0, 0.5]
    assert rig.result().events == 1


def test_it_waits_for_a_reader_that_holds_the_old_files(tmp_path):
    rig = Rig(tmp_path)
    rig.send({"id": ID, "score": 0.5})
    rig.write_files()
    with rig.engine.kept("default"):
        (erasing := Thread(target=erase, args=(rig, ID))).start()
        erasing.join(1)
        assert erasing.is_alive()
    erasing.join()
    assert traces(tmp_path, ID) == []


def test_it_is_not_reported_as_done_while_a_file_cannot_be_written(tmp_path, monkeypatch):
    def refuse(*_):
        raise StoreUnavailable("the disk is full")

    rig = Rig(tmp_path)
    rig.send({"id": ID, "score": 0.5}, (0.2, 1))
    with monkeypatch.context() as patched:
        patched.setattr(rig.store.blocks, "write", refuse)
        with pytest.raises(StoreUnavailable, match="disk is full"):
            erase(rig, ID)
    erase(rig, ID)
    assert (rig.counts(), traces(tmp_path, ID)) == ((1, 0, 0), [])


def test_what_it_cannot_do_is_refused_before_anything_changes(tmp_path):
    rig = Rig(tmp_path, defaults=FIELDS)
    rig.send({"id": ID, "score": 0.5})
    for error, text, ids, options in [
        (NotFound, "did you mean 'default'", [ID], {"model": "defualt"}),
        (NotKept, "did you mean 'customer'", [], {"where": "custmer=x"}),
        (StreamevalError, "like customer=", [], {"where": "customer="}),
        (StreamevalError, "like customer=", [], {"where": "customer=(none)"}),
        (StreamevalError, "lost digits", ["1.23457E+11"], {}),
        (StreamevalError, "in parts", range(MOST_IDS + 1), {}),
    ]:
        with pytest.raises(error, match=text):
            erase(rig, *ids, **options)
    (tmp_path / "journal/old.parquet.damaged").write_text(json.dumps(ID))
    with pytest.raises(NotKept, match=r"journal/old\.parquet\.damaged"):
        erase(rig, ID)
    assert rig.counts() == (0, 0, 1)
