from tests.monitor.rig import Rig


def by_value(rig, model=None):
    return {r.segment and r.segment.value: r.positives for r in rig.results(model=model)}


def event(channel, model="m"):
    return {"model": model, "score": 0.5, "label": 1, "channel": channel}


def test_values_past_the_limit_pool_and_restarts_make_no_more_room(tmp_path):
    rig = Rig(tmp_path, defaults={"segments": ["channel"]}, limits={"segment_values": 3})
    for number in range(10):
        rig.send(event(f"c{number}"))
        if number in (3, 6):
            rig.restart(crash=number == 3)
    assert by_value(rig) == {None: 10, "c0": 1, "c1": 1, "c2": 1, "(other)": 7}


def test_the_limit_of_the_process_is_shared_among_models():
    rig = Rig(defaults={"segments": ["channel"]}, limits={"segments": 3})
    rig.send(event("x", "a"), event("y", "a"), event("x", "b"), event("y", "b"), event(None, "b"))
    assert by_value(rig, "a") == {None: 2, "x": 1, "y": 1}
    assert by_value(rig, "b") == {None: 3, "x": 1, "(other)": 1, "(none)": 1}


def test_spaces_and_normal_form_make_no_new_segment():
    rig = Rig(defaults={"segments": ["channel"]})
    rig.send(event("caf\u00e9"), event(" cafe\u0301\u00a0"), event(""), event(7), event("7"))
    assert by_value(rig) == {None: 5, "caf\u00e9": 2, "(none)": 1, "7": 2}


def test_rejected_events_and_duplicates_take_no_room():
    rig = Rig(defaults={"segments": ["channel"]}, limits={"segment_values": 2, "models": 1})
    rig.send(
        {"model": "junk", "score": "?"},
        event("a") | {"id": 1},
        event("repeat") | {"id": 1},
        event("bad") | {"label": 5},
        event("b"),
    )
    assert by_value(rig) == {None: 2, "a": 1, "b": 1}


def test_configured_models_keep_their_place_and_a_reset_frees_one():
    rig = Rig(models={"kept": {}}, limits={"models": 2})
    racing = [rig.submission([event("c", name)]) for name in ("first", "second", "kept")]
    receipts = rig.engine.commit(racing)
    assert [[e.reason for e in each.errors] for each in receipts] == [[], ["too_many_models"], []]
    rig.engine.reset("first")
    assert rig.send(event("c", "second")).accepted == 1
    assert [result.model for result in rig.results()] == ["kept", "second"]


def test_a_window_holds_a_bounded_number_of_panes():
    rig = Rig()
    for _ in range(200):
        rig.send(*[(0.5, 1)] * 200)
        rig.time += 900
        rig.engine.checkpoint()
    panes = {key: rig.panes(key) for key in ("last 10000", "all")}
    assert panes == {"last 10000": 10, "all": 1}
    assert rig.panes("span 86400000000 delay 0") <= 11
    assert not rig.store.recent("changes")
