"""On binned scores, a figure is either the exact one or is marked."""

import html
import re

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score, roc_curve

from tests.programs import run

CONFIG = "defaults: {segments: [channel], bins: 256, segment_bins: 256%s}"
THRESHOLD = 0.3123


def scored(size=6000):
    chance = np.random.default_rng(3)
    labels = chance.random(size) < 0.2
    scores = 1 / (1 + np.exp(1.5 - 1.2 * labels - chance.normal(size=size)))
    channels = chance.choice(["web", "shop"], size)
    return pl.DataFrame({"score": scores, "label": labels.astype(int), "channel": channels})


def exact(events):
    labels, scores = events["label"], events["score"]
    fpr, tpr, _ = roc_curve(labels, scores)
    flagged = labels.filter(scores >= THRESHOLD)
    values = {
        "KS": max(tpr - fpr),
        "ROC AUC": roc_auc_score(labels, scores),
        "Average precision": average_precision_score(labels, scores),
        "Precision": flagged.mean(),
        "Recall": flagged.sum() / labels.sum(),
        "Flag rate": len(flagged) / len(labels),
    }
    return {name: f"{value:.3f}" for name, value in values.items()}


def tiles(server, **place):
    query = {"model": "m", "window": "all", "threshold": THRESHOLD, **place}
    text = html.unescape(server.http.get("/", params=query).text)
    return dict(re.findall(r"<dt>(.*?)</dt>\s*<dd><b>(.*?)</b>", text)), text


@pytest.mark.parametrize("is_kept", [True, False])
def test_a_typed_threshold_is_counted_from_the_kept_events_or_else_marked(is_kept, serve):
    server, events = serve(CONFIG % ("" if is_kept else ", keep_events: false")), scored()
    server.post(events.write_ndjson(), model="m")
    web = {"segment": "channel", "value": "web"}
    for place, part in (({}, events), (web, events.filter(channel="web"))):
        (shown, text), truth = tiles(server, **place), exact(part)
        assert shown.keys() == truth.keys()
        assert all(shown[name] == truth[name] or shown[name][0] == "≈" for name in truth)
        assert (shown["Precision"] == truth["Precision"]) == is_kept
        assert "≈ is approximate" in text


@pytest.mark.slow
def test_the_terminal_marks_a_segments_ks_until_it_is_exact(tmp_path):
    events = scored()
    events.write_csv(tmp_path / "events.csv")
    truth = exact(events.filter(channel="web"))

    def auc_and_ks(*flags):
        done = run("evaluate", "events.csv", "--segment", "channel", *flags, cwd=tmp_path)
        line = re.search(r"channel = web(.*)", done.stdout)[1]
        return line.split()[2:4], "≈" in done.stdout

    assert auc_and_ks("--exact") == ([truth["ROC AUC"], truth["KS"]], False)
    assert auc_and_ks()[0][1].startswith("≈")
