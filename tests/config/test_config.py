from datetime import timedelta

import pytest

from streameval.config import Config, load, parse
from streameval.errors import StreamevalError
from tests.programs import ROOT


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "c.yaml").write_text(text)
        return load(tmp_path / "c.yaml")

    return read


def test_the_shipped_file_holds_the_defaults_and_a_working_example(read):
    text = (ROOT / "config.yaml").read_text()
    assert read(text).defaults == Config().defaults
    head, example = text.split("# models:")
    assert read(text).fields == Config().fields
    config = read(head + "models:" + example.replace("\n# ", "\n"))
    assert config.models["credit"].windows["matured"].delay == timedelta(days=365)


def test_a_key_of_a_model_replaces_the_same_key_of_the_defaults(read):
    config = read("defaults: {bins: 64, segments: [a, b]}\nmodels: {m: {segments: c}, n: }")
    assert (config.model("m").bins, config.model("m").segments) == (64, ("c",))
    assert config.model("n") == config.model("unknown") == config.defaults


def test_values_are_read_as_people_type_them(read, tmp_path):
    config = read(
        "\ufeffstate_dir: here\nevaluate_every: 1m30s\nlimits: {request_bytes: 1_000}\ndefaults:\n"
        "  {threshold: 1e-3, beta: .5, higher_is_positive: No, positive: [yes, 010], negative: '*'}"
    )
    model = config.defaults
    assert (model.threshold, model.beta, model.higher_is_positive) == (0.001, 0.5, False)
    assert (model.positive, model.negative) == (("yes", "010"), ("*",))
    assert (config.evaluate_every.seconds, config.limits.request_bytes) == (90, 1000)
    assert config.state_dir == tmp_path / "here"


def test_an_empty_file_is_the_defaults(read):
    assert read("# nothing\n").defaults == parse({}).defaults


def alert(rule, model=""):
    return f"defaults: {{{model}alerts: [{{{rule}}}]}}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("listne: x", "listne: unknown key; did you mean 'listen'"),
        ("models: {m: {treshold: 1}}", r"models\.m\.treshold: .*'threshold'"),
        ("models: {m: {windows: {w: {spam: 1h}}}}", r"models\.m\.windows\.w\.spam: .*'span'"),
        ("listen: 8642", "listen: '8642' is not host:port"),
        ("listen: a:99999", "not host:port"),
        ("evaluate_every: 5", "evaluate_every: '5' is not a duration"),
        ("timezone: berlin", "Europe/Berlin"),
        ("timezone: ../x", "no time zone"),
        ("limits: {models: 0}", r"limits\.models: .*whole number >= 1"),
        ("limits: 5", "limits: give keys with values"),
        ("- a", "give keys with values"),
        ("a: [", "line 1: not valid YAML"),
        ("a: \0", "not valid YAML"),
        ("listen: a:1\nlisten: a:2", "line 2: .*'listen' is given twice"),
        ("defaults: {threshold: high}", r"defaults\.threshold: 'high' .*a number"),
        ("defaults: {threshold: nan}", "finite"),
        ("defaults: {bins: }", "give one value"),
        ("defaults: {missing_label: negativ}", "did you mean 'negative'"),
        ("defaults: {positive: [a]}", "go together"),
        ("defaults: {positive: [a], negative: [A]}", "also in positive"),
        ("defaults: {score_range: [1]}", "a list of 2"),
        ("defaults: {score_range: [850, 300]}", "lowest score"),
        ("defaults: {score_range: [300, 850], threshold: 0.5}", "outside score_range"),
        ("defaults: {windows: {w: {last: 5, span: 1h}}}", "not both"),
        ("defaults: {windows: {w: {delay: 1h}}}", "delay needs a span"),
        ("defaults: {windows: {w: {span: 1m, delay: 30d}}}", "longer span"),
        ("models: {m: {windows: {w: {}}}}", r"models\.m\.alerts\[0\]: .*no window 'recent'"),
        ("models: {m: {missing_label: negative}}", "never be judged.*delay"),
        ("defaults: {min_per_class: 6000}", "never be judged.*too short"),
        ("sources: [{type: fiel, path: x}]", r"sources\[0\]\.type: .*'file'"),
        ("sources: [{type: kafka, topics: t}]", "'brokers' is missing"),
        (alert("metric: auc, window: all, min: 0.5"), "did you mean 'roc_auc'"),
        (alert("metric: ks, min: 0.5"), "'window' is missing"),
        (alert("metric: ks, window: all"), "give min, max, max_drop or max_rise"),
        (alert("metric: ks, window: all, min: 20"), "between 0 and 1"),
        (alert("metric: ks, window: all, min: 0.5, max: 0.4"), "below max"),
        (alert("metric: ks, window: all, min: 0.9, margin: 0.2"), "never clear"),
        (alert("metric: ks, window: all, min: 0.2}, {metric: ks, window: all, max: 1"), "two"),
        (alert("metric: ks, window: all, min: 0.2, segments: true"), "names no segments"),
        (alert("metric: psi, window: all, max: 0.2"), "needs the setting reference"),
        (alert("metric: ks, window: all, max_drop: 0.2"), "needs the setting reference"),
        (alert("metric: brier, window: all, max: 0.2", "higher_is_positive: no, "), "not prob"),
        (alert("metric: recall, window: all, min: 0.2", "score_range: [300, 850], "), "threshold"),
        ("state_dir: ~nobody-here/state", "no user's home"),
        ("defaults: {keep_events: never}", "not a duration"),
        ("defaults: {features: [score]}", "kept anyway"),
        ("defaults: {positive: B, negative: G, indeterminate: b}", "also positive"),
        (f"defaults: {{features: {[f'f{n}' for n in range(201)]}}}", "at most 200"),
    ],
)
def test_a_mistake_is_one_line_with_its_path_and_mend(text, message, read):
    with pytest.raises(StreamevalError, match=message) as raised:
        read(text)
    assert "c.yaml" in str(raised.value)
    assert "\n" not in str(raised.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(StreamevalError, match=r"cannot read .*gone\.yaml"):
        load(tmp_path / "gone.yaml")


def test_a_chain_of_merges_may_override_keys(read):
    config = read(
        "models:\n"
        "  a: &a {bins: 64, threshold: 0.1}\n"
        "  b: &b {<<: *a, bins: 128}\n"
        "defaults: {<<: *b, threshold: 0.3}\n"
    )
    assert (config.defaults.bins, config.defaults.threshold) == (128, 0.3)
    assert (config.model("b").bins, config.model("b").threshold) == (128, 0.1)
