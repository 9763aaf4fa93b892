"""Every route, with every kind of token, on a monitor that two teams share."""

import json
import re
import signal
from itertools import product

import httpx
import pytest

from streameval.config.patterns import Scope
from streameval.server.endpoint import HTML
from streameval.server.ingest import Ingest
from streameval.server.routes import endpoints
from streameval.server.tokens import RIGHTS
from tests.monitor.rig import Rig, with_ks
from tests.programs import Server, run, wait_for

ENDPOINTS = endpoints(Ingest(Rig().engine))
# Written out here, so that a slip in the routes cannot pass.
NEEDS = {
    "scrape": ["GET /metrics"],
    "send": ["POST /api/v1/events", "POST /api/v1/kserve"],
    "read": [
        *(f"GET /api/v1/{it}" for it in ("report", "reference", "explanation", "vintages")),
        *(f"GET /api/v1/{it}" for it in ("alerts", "incidents", "mutes", "batches")),
        *(f"GET /{it}" for it in ("", "explain", "rejections", "alerts", "batches", "runbook")),
        "GET /assets/{name}",
    ],
    "export": ["GET /api/v1/export", "GET /api/v1/rejections"],
    "operate": [
        *("POST /api/v1/mutes", "DELETE /api/v1/mutes", "POST /api/v1/notes"),
        *("DELETE /api/v1/batches/{batch}", "DELETE /api/v1/events"),
        *(f"POST /{it}" for it in ("mute", "unmute", "note", "undo")),
    ],
    "admin": [
        *("POST /api/v1/erasures", "DELETE /api/v1/models/{model}"),
        *("DELETE /api/v1/gap", "POST /-/reload"),
    ],
}
FOR_ALL = ["GET /-/healthy", "GET /-/ready", "GET /api/v1/openapi.json"]

# All that is the other team's has "zebra" in it, and every id has "person".
CONFIG = f"""
evaluate_every: 100ms
tokens:
{"".join(f"  - {{name: {it}, secret: only-{it}, can: [{it}]}}{chr(10)}" for it in RIGHTS)}
  - {{name: cards, secret: cards, can: [admin], models: ["cards-*"]}}
  - {{name: loans, secret: loans, can: [admin], models: ["a-zebra", "zebra-*"]}}
  - {{name: onlooker, secret: onlooker, can: [read, send], models: ["cards-*"]}}
defaults: {{windows: {{recent: {{last: 400}}, all: {{}}}}}}
models:
  cards-next: {{challenges: a-zebra, tags: {{}}, segments: [], windows: {{recent: {{last: 400}}}}}}
  cards-planned: {{status: planned}}
  zebra-next: {{challenges: cards-a}}
  a-zebra:
    tags: {{team: zebras}}
    segments: [zebra_channel]
    windows: {{recent: {{last: 400}}, zebra-window: {{}}}}
  "zebra-pattern-*-zebra": {{positive: [zebra-yes], negative: [zebra-no]}}
"""
SAME_ORIGIN = {"Sec-Fetch-Site": "same-origin"}


def client(server, secret):
    return httpx.Client(base_url=server.url, auth=("", secret), headers=SAME_ORIGIN, timeout=60)


def rows(ks, model, **fields):
    events = with_ks(ks, model=model, **fields)
    return [event | {"id": f"person-{ks}-{number}"} for number, event in enumerate(events)]


def populate(server):
    server.http.auth = "", "only-admin"
    both = [*rows(0.05, "a-zebra", zebra_channel="zebra-web"), *rows(0.05, "cards-a")]
    server.post(json.dumps(both), batch="shared")
    server.post(json.dumps(rows(0.5, "zebra-other")), batch="zebra-batch")
    for model in ("cards-next", "zebra-next"):
        server.post(json.dumps([it | {"label": None} for it in rows(0.05, model)]))
    for model in ("cards-a", "a-zebra", "zebra-typo"):
        server.post(json.dumps([{"model": model, "score": f"person-of-{model}"}] * 600))
    server.post("{zebra-unreadable")
    mute = {"model": "zebra-*", "for": "1h", "reason": "zebra-reason"}
    server.http.post("/api/v1/mutes", json=mute).raise_for_status()
    server.http.post("/api/v1/notes", json={"model": "a-zebra", "text": "zebra"}).raise_for_status()
    server.http.post("/-/reload").raise_for_status()

    def is_all_told():
        alerts = server.http.get("/api/v1/alerts").json()["alerts"]
        told = {(alert["model"], alert["check"]) for alert in alerts}
        return told >= {*product(("cards-a", "a-zebra"), ("ks", "rejections"))}

    wait_for(is_all_told)
    return server


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("teams"), CONFIG).start()
    yield populate(server)
    server.stop(signal.SIGKILL)
    assert "Traceback" not in server.log


def ask(http, route, name="nothing", **query):
    method, path = route.split()
    return http.request(method, re.sub("{.*}", name, path), params=query)


def test_every_route_is_in_this_table():
    listed = [*FOR_ALL, "GET /api/v1/schema", *(it for some in NEEDS.values() for it in some)]
    assert sorted(listed) == sorted(endpoint.route for endpoint in ENDPOINTS)


@pytest.mark.parametrize("right", RIGHTS)
def test_a_token_reaches_just_the_routes_of_its_right(shared, right):
    with client(shared, f"only-{right}") as http:
        statuses = {it.route: ask(http, it.route).status_code for it in ENDPOINTS}
    expected = {*FOR_ALL, *NEEDS[right], *(statuses if right == "admin" else ())}
    expected |= set() if right == "scrape" else {"GET /api/v1/schema"}
    assert {route for route, status in statuses.items() if status != 403} == expected
    assert {*statuses.values()} <= {200, 400, 403, 404}


def test_no_route_but_the_probes_answers_a_wrong_secret(shared):
    with client(shared, "only-") as http:
        passed = [it.route for it in ENDPOINTS if ask(http, it.route).status_code != 401]
    assert passed == FOR_ALL[:2]


QUERIES = [
    {},
    *({"model": name} for name in ("cards-a", "cards-next", "cards-planned", "cards-a-ebra")),
    *({"window": name} for name in ("recent", "ebra-window")),
    {"from": "2020-01-01", "to": "2100-01-01"},
    {"model": "cards-nothing", "from": "2020-01-01", "to": "2100-01-01"},
    {"model": "cards-a", "from": "2020-01-01", "to": "2100-01-01", "dry_run": "1"},
    {"model": "cards-a", "format": "csv"},
    {"exact": "1", "curves": "1"},
    {"every": "day"},
    {"versions": "a,b"},
    {"incident": "1"},
    {"undo": "shared"},
    {"undo": "ebra-batch"},
]


def everything_read(server, secret):
    """The answer of each route to each query, by both. None of them changes anything."""
    with client(server, secret) as http:
        found = {
            (it.route, str(query)): ask(http, it.route, **query).text
            for it, query in product(ENDPOINTS, QUERIES)
            if it.method == "GET" or (it.method == "DELETE" and "dry_run" in query)
        }
        for name in ("shared", "ebra-batch"):
            found["undo", name] = http.delete(f"/api/v1/batches/{name}?dry_run=1").text
        found["reset", ""] = http.delete("/api/v1/models/cards-ebra").text
        for path, values in [
            ("mutes", {"model": "cards-ebra", "for": "1h", "reason": "x"}),
            ("notes", {"model": "cards-ebra", "text": "x"}),
            ("erasures", {"model": "cards-ebra", "ids": ["x"]}),
            ("erasures", {"all_models": True, "ids": ["person-0.05-1"], "dry_run": True}),
            ("erasures", {"all_models": True, "where": "ebra_channel=x", "dry_run": True}),
        ]:
            found[path, str(values)] = http.post(f"/api/v1/{path}", json=values).text
    return found


def test_a_token_with_models_learns_nothing_of_the_others(shared):
    def telling(secret):
        answers = everything_read(shared, secret).items()
        return {
            route: re.findall(".{,80}zebra.{,40}", it)
            for (route, _), it in answers
            if "zebra" in it
        }

    assert telling("cards") == {}
    assert len(telling("only-admin")) >= 14


def test_a_token_that_cannot_export_sees_no_id_and_no_rejected_value(shared):
    def telling(secret):
        return {
            route for (route, _), it in everything_read(shared, secret).items() if "person-" in it
        }

    assert telling("only-read") == telling("onlooker") == set()
    assert len(telling("cards")) >= 7


def test_another_team_s_model_is_refused_alike_whether_it_exists_or_not(shared):
    with client(shared, "cards") as http:
        for it in (it for it in ENDPOINTS if "model" in (it.names or ()) or it.answer is HTML):
            if it.route != "POST /undo":
                real, unreal = (
                    ask(http, it.route, name, model=name) for name in ("a-zebra", "a-horse")
                )
                assert real.status_code == unreal.status_code == 403, it.route
                assert real.text.replace("zebra", "horse") == unreal.text
        refused = [
            http.post("/api/v1/mutes", json={"for": "1h", "reason": "x"} | target)
            for target in (
                {"model": "*"},
                {"check": "ks"},
                {"tag": "team=zebras"},
                {"model": "a-zebra"},
            )
        ]
        refused += [http.post("/-/reload"), http.delete("/api/v1/gap")]
        refused += [http.delete("/api/v1/mutes?check=ks")]
        refused += [http.post("/api/v1/erasures", json={"model": "a-zebra", "ids": ["x"]})]
    assert {answer.status_code for answer in refused} == {403}


def test_a_team_s_figures_are_those_of_its_own_models(shared):
    with client(shared, "cards") as http:
        assert http.get("/api/v1/report").json()["rejected"] == {"score_not_finite": 600}
        gauges = http.get("/metrics").text
        assert 'streameval_events_rejected_total{reason="score_not_finite"} 600.0\n' in gauges
        assert re.search(r'streameval_incident_alert{check="ks",incident="cards-', gauges)
        assert "http_request" not in gauges
        (batch,) = http.get("/api/v1/batches").json()["batches"]
        assert (batch["name"], batch["models"], batch["events"]) == ("shared", ["cards-a"], 400)


def test_events_of_another_team_are_rejected_alone_and_not_held_against_it(serve):
    server = serve(CONFIG)
    server.http.auth = "", "only-admin"
    server.post('{"model": "Cards-b", "id": "person", "score": 0.5}')
    server.post('{"model": "cards-c", "id": "person", "score": 0.5}')
    with client(server, "onlooker") as http:

        def post(*events, **headers):
            return http.post(
                "/api/v1/events", content="\n".join(map(json.dumps, events)), headers=headers
            )

        theirs = {"model": "zebra-pattern-1-zebra", "score": 0.5, "label": "maybe"}
        assert post(theirs).status_code == post({"score": 0.5}).status_code == 403
        mixed = post(theirs, {"model": "cards-a", "score": 0.5})
        assert (mixed.status_code, mixed.json()["accepted"]) == (200, 1)
        assert [error["reason"] for error in mixed.json()["errors"]] == ["model_forbidden"]
        assert "Cards" not in post({"model": "cards-b", "id": 1, "label": 1}).text
        assert "Cards" not in post({"model": "cards-b", "id": 1, "score": 1}).text
        stray = post({"model": "cards-c", "id": 2, "label": 1}).text
        assert ("unmatched_labels" in stray, "person" in stray) == (True, False)
        key = {"Idempotency-Key": "monday"}
        server.http.post("/api/v1/events", json={"model": "a-zebra", "score": 1}, headers=key)
        assert post({"model": "cards-a", "score": 0.5}, **key).json()["accepted"] == 1
    groups = server.http.get("/api/v1/rejections").json()["groups"]
    assert [(group["model"], group["count"]) for group in groups] == [("(none)", 3)]


def test_a_team_undoes_only_its_part_of_a_shared_batch(serve):
    server = populate(serve(CONFIG))

    def labelled():
        results = server.report(window="recent")["results"]
        return {it["model"] for it in results if it["positives"] and it["model"] != "zebra-other"}

    with client(server, "cards") as cards, client(server, "loans") as loans:
        assert cards.delete("/api/v1/batches/zebra-batch").status_code == 404
        assert cards.delete("/api/v1/batches/shared").json()["events"] == 400
        assert labelled() == {"a-zebra", "cards-next"}  # each challenger goes with its champion
        theirs = {it["name"]: it for it in loans.get("/api/v1/batches").json()["batches"]}
        assert (theirs["shared"]["events"], theirs["shared"]["undone"]) == (400, False)
        assert cards.get("/api/v1/batches").json()["batches"][0]["undone"]
    assert server.http.delete("/api/v1/batches/shared").json()["models"] == ["a-zebra"]
    assert labelled() == set()


def test_what_is_done_is_recorded_with_the_token_s_name_and_outlasts_a_reset(serve):
    server = populate(serve(CONFIG, env={"STREAMEVAL_TOKEN": "root"}))
    with client(server, "cards") as http, client(server, "root") as root:
        http.get("/api/v1/export?model=cards-a")
        http.post("/api/v1/mutes", json={"model": "cards-*", "for": "1h", "reason": "x"})
        http.post("/api/v1/erasures", json={"model": "cards-a", "ids": ["person-0.05-1"]})
        http.delete("/api/v1/batches/shared")
        root.delete("/api/v1/models/cards-a")
    server.stop(signal.SIGKILL)
    server.start().http.auth = "", "cards"
    changes = server.http.get("/api/v1/alerts").json()["alerts"]
    done = [
        (it["check"], it["by"])
        for it in changes
        if it["by"] and it["model"] in ("cards-*", "cards-a")
    ]
    assert done == [
        *((kind, "cards") for kind in ("export", "mute", "erase", "undo")),
        ("reset", "STREAMEVAL_TOKEN"),
    ]
    assert server.log.count("(By cards.)") == 7  # the undo and the erasure reached challengers
    assert "The configuration was reloaded. (By admin.)" in server.log


def test_a_reload_rotates_adds_and_removes_tokens_but_never_the_last(serve, tmp_path):
    def tokens(*more):
        boss = f"{{name: boss, secret_file: {file}, can: admin}}"
        return f"tokens: [{', '.join([boss, *more])}]"

    def works():
        asked = {
            it: server.http.get("/metrics", auth=("", it))
            for it in ("old", "new", "guest", "# guest")
        }
        return {secret for secret, answer in asked.items() if answer.status_code == 200}

    def reload(secret):
        return server.http.post("/-/reload", auth=("", secret))

    (file := tmp_path / "secret").write_text("old\n")
    server = serve(tokens())
    file.write_bytes(b"\xef\xbb\xbfnew\r\nold\r\n")
    server.config.write_text(
        tokens("{name: guest, secret: guest, can: scrape}") + "\nallow_anonymous: true"
    )
    assert works() == {"old"}
    assert reload("old").json() == {"needs_restart": ["allow_anonymous"]}
    assert works() == {"old", "new", "guest"}
    file.write_text("new\n# guest")
    server.config.write_text(tokens())
    server.process.send_signal(signal.SIGHUP)
    wait_for(lambda: works() == {"new"})
    for config, secret, cause in [("", "new", "none left"), (tokens(), "\n", "holds no secret")]:
        server.config.write_text(config)
        file.write_text(secret)
        answer = reload("new")
        assert (answer.status_code, cause in answer.text, works()) == (400, True, {"new"})
    assert (
        "streameval_config_reload_success 0" in server.http.get("/metrics", auth=("", "new")).text
    )


@pytest.mark.parametrize(
    ("tokens", "problem"),
    [
        ("{name: a, can: read}", "give one of secret and secret_file"),
        ("{name: a, secret:hush, can: read}", "give only the keys"),
        ("hush", "give only the keys"),
        ("{name: a, secret: *hush, can: read}", "put the value in quotes"),
        ("{name: SIGHUP, secret: hush, can: read}", "choose another"),
        ("{name: a, secret: hush, can: read, models: 'a*, b*'}", "as a list"),
        ("{name: a, secret: hush, can: []}", "give at least one of scrape"),
        ("{name: a, secret: hush, can: [reed]}", "did you mean 'read'"),
        ("{name: a, secret: hush, can: read, models: []}", "give a name or a pattern"),
        ("{name: a, secret: '${UNSET}', can: read}", "UNSET is not set"),
        ("{name: a, secret_file: gone, can: read}", "cannot read gone"),
        (
            "{name: a, secret: hush, can: read}, {name: b, secret: hush, can: admin}",
            "also that of a",
        ),
        ("{name: a, secret: hush, can: read}, {name: a, secret: b, can: send}", "given twice"),
    ],
)
@pytest.mark.slow
def test_a_token_that_cannot_work_is_refused_without_its_secret(tokens, problem, tmp_path):
    (tmp_path / "config.yaml").write_text(f"tokens: [{tokens}]")
    said = run("check-config", cwd=tmp_path).stderr
    assert (problem in said, "hush" in said) == (True, False)


def test_patterns_overlap_just_if_some_name_fits_both():
    patterns = ["".join(it) for size in (1, 2, 3) for it in product("ab*", repeat=size)]
    names = ["".join(it) for size in range(1, 6) for it in product("ab", repeat=size)]
    fitting = {
        it: {name for name in names if re.fullmatch(it.replace("*", ".*"), name)} for it in patterns
    }
    for ours, other in product(patterns, repeat=2):
        assert Scope((ours,)).overlaps(other) == bool(fitting[ours] & fitting[other])
        assert other not in Scope((ours,)) or fitting[other] <= fitting[ours]
