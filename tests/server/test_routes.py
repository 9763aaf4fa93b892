from datetime import date, timedelta
from urllib.parse import quote

import pytest

from tests.programs import wait_for
from tests.server.asking import PAIR, counts, gauge, ndjson


def test_acknowledged_events_are_in_the_report_at_once_and_then_in_the_gauges(server, model):
    server.post("score,label\n0.1,0\n0.2,1\n0.7,0\n0.8,1", model=model)
    results = server.report(model=model)["results"]
    assert [each["window"] for each in results] == ["recent", "1h", "24h", "all"]
    assert {(each["metrics"]["roc_auc"], each["curves"]) for each in results} == {(0.75, None)}
    curves = server.report(model=model, curves="true")["results"][0]["curves"]
    assert curves["threshold"] == [0.8, 0.7, 0.2, 0.1]
    assert wait_for(lambda: gauge(server, "ks", model=model, window="all")) == 0.5


@pytest.mark.slow
def test_past_days_leave_out_the_last_date_and_can_be_a_reference(server, model):
    days = [str(date.today() - timedelta(ago)) for ago in (5, 4, 3)]
    events = [{"score": y, "label": y, "timestamp": day} for day in days for y in (0, 1)]
    server.post(ndjson(events * 100), model=model)
    query = {"model": model, "from": days[0], "to": days[2]}
    assert server.report(**query)["results"][0]["positives"] == 200
    assert server.http.get("/api/v1/reference", params=query).status_code == 200


@pytest.mark.parametrize(
    ("method", "path", "status", "words"),
    [
        ("GET", "/api/v1/report?model=nobody", 404, "no model 'nobody'"),
        ("GET", "/api/v1/report?window=never", 404, "no window 'never'"),
        ("GET", "/api/v1/report?modle=a", 400, "did you mean 'model'"),
        ("GET", "/api/v1/report?curves=perhaps", 400, "true or false"),
        ("GET", "/api/v1/report?from=2026-03-01", 400, "from and to"),
        ("GET", "/api/v1/report?from=March&to=April", 400, "2026-03-01"),
        ("GET", "/api/v1/reference", 400, "from and to"),
        ("POST", "/api/v1/events?backfil=1", 400, "did you mean 'backfill'"),
        ("DELETE", "/api/v1/models/nobody", 404, "no model 'nobody'"),
        ("GET", "/api/v1/events", 405, "takes POST or DELETE"),
        ("GET", "/api/v2/report", 404, "no route"),
    ],
)
def test_a_wrong_request_gets_its_status_and_a_reason(server, method, path, status, words):
    response = server.http.request(method, path)
    assert response.status_code == status
    assert words in response.json()["error"]


@pytest.mark.slow
def test_a_reset_forgets_one_model_with_its_ids_and_gauges(server, model):
    name, event = f'{model}/é "?#', '{"id": 1, "score": 0.5}'
    server.post(PAIR, model=model)
    server.post(event, model=name)
    wait_for(lambda: gauge(server, "events_total", model=name))
    assert server.http.delete(f"/api/v1/models/{quote(name, safe='')}").json() == {"reset": name}
    assert gauge(server, "events_total", model=name) is None
    assert server.post(event, model=name).json()["accepted"] == 1
    assert counts(server, model) == (1, 1, 0)


def test_the_latest_hundred_rejections_can_be_read_back_newest_first(server, model):
    for first in (0, 80):
        server.post(ndjson({"score": f"bad{n}"} for n in range(first, first + 80)), model=model)
    recent = server.http.get("/api/v1/rejections").json()["rejections"]
    assert [each["message"].split("'")[1] for each in recent] == [
        f"bad{n}" for n in range(159, 59, -1)
    ]
    assert (recent[0]["line"], recent[0]["reason"]) == (80, "score_not_finite")
