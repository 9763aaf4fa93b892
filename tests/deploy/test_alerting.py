"""From posted events to a webhook, through a real Prometheus and a real Alertmanager."""

import json
import re
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import numpy as np
import pytest
from sklearn.metrics import precision_score, recall_score, roc_auc_score, roc_curve

from tests.programs import ROOT, free_port, wait_for

MODEL = 'crédit "b"} \\ {{ . }}'
SIZE = 2000
CONFIG = f"""
evaluate_every: 100ms
defaults:
  windows: {{recent: {{last: {SIZE}}}}}
"""
SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def hurried(text):
    """A file whose durations pass 300 times as fast, but take at least a quarter of a second."""

    def shorter(match):
        return f"{max(int(match[1]) * SECONDS[match[2]] * 1000 // 300, 250)}ms"

    return re.sub(r"\b(\d+)([smhd])\b", shorter, text)


@pytest.fixture
def webhook():
    """A port, and the alerts that have been posted to it."""
    alerts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            alerts.extend({"path": self.path, **alert} for alert in body["alerts"])
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port, alerts
        server.shutdown()


def post(server, rng, separation):
    """Replaces the window's events, and gives scikit-learn's metrics of the new ones."""
    labels = rng.integers(2, size=SIZE)
    scores = 1 / (1 + np.exp(-rng.normal(separation * (labels - 0.5))))
    events = [{"score": s, "label": int(y)} for s, y in zip(scores, labels, strict=True)]
    assert server.post(json.dumps(events), model=MODEL).json()["accepted"] == SIZE
    fpr, tpr, _ = roc_curve(labels, scores)
    return {
        "streameval_roc_auc": roc_auc_score(labels, scores),
        "streameval_ks": max(tpr - fpr),
        "streameval_precision": precision_score(labels, scores >= 0.5),
        "streameval_recall": recall_score(labels, scores >= 0.5),
    }


def test_a_degraded_model_pages_without_its_warning_and_then_resolves(
    serve, launch, webhook, tmp_path
):
    rng, server, (hook_port, received) = np.random.default_rng(0), serve(CONFIG), webhook
    healthy = post(server, rng, separation=1.3)

    ports = {"8642": server.port, "9093": free_port(), "5001": hook_port}
    for name in ("prometheus/prometheus", "prometheus/rules", "alertmanager/alertmanager"):
        shipped = ROOT / f"deploy/{name}.yml"
        text = re.sub(r"(?<=127\.0\.0\.1:)\d+", lambda m: str(ports[m[0]]), shipped.read_text())
        (tmp_path / shipped.name).write_text(hurried(text))
    alertmanager = launch(
        "prometheus-alertmanager",
        ports["9093"],
        "--config.file=alertmanager.yml",
        "--storage.path=notifications",
        "--cluster.listen-address=",
    )
    prometheus = launch(
        "prometheus", free_port(), "--config.file=prometheus.yml", "--storage.tsdb.path=samples"
    )

    def gauges():
        query = f'{{__name__=~"{"|".join(healthy)}", model={json.dumps(MODEL)}}}'
        found = prometheus("/api/v1/query", query=query)["data"]["result"]
        return {each["metric"]["__name__"]: float(each["value"][1]) for each in found}

    def of_model(alerts):
        return [alert for alert in alerts if alert["labels"].get("model") == MODEL]

    def states():
        alerts = of_model(alertmanager("/api/v2/alerts"))
        return {alert["labels"]["alertname"]: alert["status"]["state"] for alert in alerts}

    wait_for(lambda: prometheus("/api/v1/alertmanagers")["data"]["activeAlertmanagers"])
    wait_for(lambda: gauges() == pytest.approx(healthy, abs=1e-12))
    assert not of_model(prometheus("/api/v1/alerts")["data"]["alerts"])

    degraded = post(server, rng, separation=0.1)
    wait_for(lambda: gauges() == pytest.approx(degraded, abs=1e-12))
    page = wait_for(lambda: of_model(received))[0]
    assert page["annotations"]["description"] == (
        f'In window "recent", ks is {degraded["streameval_ks"]:.4g}, against a min of 0.2.'
    )
    inhibited = {"StreamevalKSLowCritical": "active", "StreamevalKSLow": "suppressed"}
    wait_for(lambda: states() == inhibited)

    post(server, rng, separation=1.3)
    wait_for(lambda: of_model(received)[-1]["status"] == "resolved" and not states())
    assert {(a["path"], a["labels"]["alertname"], a["status"]) for a in of_model(received)} == {
        ("/page", "StreamevalKSLowCritical", "firing"),
        ("/page", "StreamevalKSLowCritical", "resolved"),
    }
    groups = prometheus("/api/v1/rules")["data"]["groups"]
    assert {rule["health"] for group in groups for rule in group["rules"]} == {"ok"}
