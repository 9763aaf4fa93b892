"""The dashboard's queries, filled in as Grafana would and put to a real Prometheus."""

import csv
import json
import re

import pytest

from tests.programs import ROOT, free_port, run, wait_for

DASHBOARD = json.loads((ROOT / "deploy/grafana/streameval.json").read_text())
PANELS = {panel["title"]: panel for panel in DASHBOARD["panels"] if panel["type"] != "row"}
VARIABLES = {each["name"]: each for each in DASHBOARD["templating"]["list"]}

# Read as a pattern, the second would match the third as well.
MODELS = ["crédit \"b'} \\d {{ . }}\n(a|[/+*?^$", "v1.2", "v1-2"]
WINDOW = 'all "so" far (\\)'
# These are of other models than the one chosen, and have a test of their own.
FURTHER = {"Challengers", "KS by class", "Precision by class", "Recall by class"}
CONFIG = """
evaluate_every: 100ms
sources: [{type: file, path: ../events.ndjson}]
defaults:
  reference: ../reference.json
  segments: [channel]
  features: [points]
  windows: {WINDOW: {}}
  alerts:
    - {metric: ks, window: WINDOW, min: 0.2, max: 0.75}
    - {metric: psi, window: WINDOW, max: 0.25}
models:
  next: {challenges: v1.2}
  tickets:
    classes: [billing, bug, sales]
    alerts: [{metric: ks, window: WINDOW, min: 0.7, classes: true}]
""".replace("WINDOW", json.dumps(WINDOW))


def filled(query, **values):
    """Grafana's format `regex` puts a backslash before these characters, and does no more."""
    for name, value in values.items():
        query = query.replace(
            f"${{{name}:regex}}", re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", value)
        )
    return query.replace("$__rate_interval", "1m")


@pytest.fixture
def watched(serve, launch, tmp_path):
    """A monitor with traffic, and a Prometheus that scrapes it as in Compose, with the token."""
    loans = ROOT / "examples/loans.csv"
    saved = run(
        "evaluate", loans, "--feature", "points", "--save-reference", tmp_path / "reference.json"
    )
    assert saved.returncode == 0, saved.stderr
    (tmp_path / "events.ndjson").touch()
    server = serve(CONFIG, env={"STREAMEVAL_TOKEN": "secret"})
    server.http.headers["Authorization"] = "Bearer secret"
    rows = [row | {"timestamp": None} for row in csv.DictReader(loans.read_text().splitlines())]
    for start, model in enumerate([*MODELS, "back`tick"]):
        server.post(json.dumps(rows[start::4]), model=model).raise_for_status()

    scores = [{"id": row["id"], "score": row["challenger"]} for row in rows[1::4]]
    server.post(json.dumps(scores), model="next").raise_for_status()
    tickets = (ROOT / "examples/tickets.csv").read_text().replace("p_", "score_")
    server.post(tickets, model="tickets").raise_for_status()

    config = (ROOT / "deploy/compose/prometheus.yml").read_text()
    for old, new in {
        "streameval:8642": f"127.0.0.1:{server.port}",
        '"alertmanager:9093"': "",
        "/run/secrets/": "",
        "15s": "250ms",
    }.items():
        config = config.replace(old, new)
    (tmp_path / "prometheus.yml").write_text(config)
    (tmp_path / "token").write_text("secret")
    (tmp_path / "rules.yml").symlink_to(ROOT / "deploy/prometheus/rules.yml")
    return server, launch("prometheus", free_port(), "--config.file=prometheus.yml")


@pytest.mark.slow
def test_every_panel_shows_the_chosen_model_whatever_its_name(watched):
    server, prometheus = watched

    def series(query, **values):
        return prometheus("/api/v1/query", query=filled(query, **values))["data"]["result"]

    def choices(name, **values):
        match, label = re.fullmatch(
            r"label_values\((.+), (\w+)\)", VARIABLES[name]["query"]
        ).groups()
        found = prometheus(f"/api/v1/label/{label}/values", **{"match[]": filled(match, **values)})
        return {each for each in found["data"] if re.search(VARIABLES[name]["regex"][1:-1], each)}

    wait_for(lambda: len(series("rate(streameval_events_total[1m])")) == len(MODELS) + 3)
    assert server.post('{"score": "high"}').json()["rejected"] == 1
    wait_for(lambda: series("rate(streameval_events_rejected_total[1m]) > 0"))
    wait_for(lambda: series("streameval_source_lag"))

    assert choices("model") == {*MODELS, "next", "tickets"}
    for model in MODELS:
        assert choices("window", model=model) == {WINDOW}
        shown = {}
        for title, panel in PANELS.items():
            for target in panel["targets"] if title not in FURTHER else ():
                found = series(target["expr"], model=model, window=WINDOW)
                assert found, f"{title} has no data for {target['expr']}"
                for each in found:
                    labels = each["metric"]
                    assert labels.get("model", model) == model
                    legend = target["legendFormat"].replace("{{", "{").replace("}}", "}")
                    shown[title, legend.format(**labels)] = float(each["value"][1])

        result = next(each for each in server.report(model=model)["results"] if not each["segment"])
        metrics, (lower, upper) = result["metrics"], result["intervals"]["roc_auc"]
        expected = {
            ("Alerts", "Alerts"): 0,
            ("KS", "KS"): metrics["ks"],
            ("KS band", result["ks_band"]): 1,
            ("KS and its limits", "low limit"): 0.2,
            ("KS and its limits", "high limit"): 0.75,
            ("ROC AUC", "AUC lower"): lower,
            ("ROC AUC", "AUC upper"): upper,
            ("Precision and recall", "precision"): metrics["precision"],
            ("Precision and recall", "recall"): metrics["recall"],
            ("Confusion", "fn"): result["confusion"]["fn"],
            ("Score drift (PSI)", "PSI"): metrics["psi"],
        }
        assert {key: shown[key] for key in expected} == pytest.approx(expected)

    def values(title, model, by):
        found = series(PANELS[title]["targets"][0]["expr"], model=model, window=WINDOW)
        return {each["metric"].get(by): float(each["value"][1]) for each in found}

    classes = server.report(model="tickets")["results"][0]["classes"]
    for title in ("KS", "Precision", "Recall"):
        own = {each["name"]: each["metrics"][title.lower()] for each in classes}
        assert values(f"{title} by class", "tickets", "class") == pytest.approx(own)
    wait_for(lambda: values("Alerts", "tickets", "class")[None] > 0)  # not in its first seconds
    (challenge,) = server.report(model="next")["challenges"]
    found = wait_for(lambda: values("Challengers", "v1.2", "model"))
    assert found == pytest.approx({"next": challenge["difference"]})


def test_panels_fit_the_grid_without_overlapping():
    boxes = [panel["gridPos"] for panel in DASHBOARD["panels"]]
    cells = [
        (box["x"] + x, box["y"] + y)
        for box in boxes
        for x in range(box["w"])
        for y in range(box["h"])
    ]
    assert len(cells) == len(set(cells))
    assert max(x for x, _ in cells) < 24
