"""A starting configuration as YAML, with a comment on each setting."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from math import ceil, floor, inf, log10, sqrt

import yaml
from msgspec.structs import asdict

from streameval.config import Config, Fields, ModelConfig
from streameval.config.durations import duration_text
from streameval.config.model import MATURED
from streameval.render import words
from streameval.results import ClassResult, Result
from streameval.stats.intervals import KS_WIDTH
from streameval.stats.metric_inputs import Need

_OF_THE_RAREST = 300  # events in a window; KS is then known to about 0.03
_FEWEST, _MOST = 1000, 1_000_000
_SPANS = {"1h": 1 / 24, "24h": 1, "7d": 7, "30d": 30, "90d": 90}
_LEAKAGE = 0.75


def starter(
    sample: str,
    config: Config,
    result: Result,
    features: Sequence[str],
    guesses: Mapping[str, str],
    queries: Mapping[str, Sequence[str]],
) -> str:
    """`result` is of the whole sample, and `guesses` has the reason for each guessed setting.
    Each of the `queries` comes with its column of ids, if that is not the usual one."""
    lines = [
        f"# A starting configuration, from the {result.events:,} predictions of {sample}.",
        *([f"# There, {words.headline(result)}"] if result.labelled else []),
        "# `streameval check-config` says what it would watch.",
        "",
        *_fields(config.fields, guesses),
        "# These settings hold for any model that sends events.",
        "defaults:",
        *(f"  {line}".rstrip() for line in _model(config.defaults, result, features, guesses)),
        "",
        *_sources(queries),
        "# Who hears of alerts: by mail, Slack, Teams, PagerDuty or a webhook.",
        "# notify:",
        '#   - {url: "${SLACK_URL}"}',
    ]
    return "\n".join(lines) + "\n"


def _fields(fields: Fields, guesses: Mapping[str, str]) -> Iterator[str]:
    usual = Fields().as_written()
    if renamed := {role: name for role, name in fields.as_written().items() if name != usual[role]}:
        yield from ("# What each part of an event is called.", "fields:")
        for role, name in renamed.items():
            yield "  " + _setting(role, name, guesses.get(f"fields.{role}"))
        yield ""


def _sources(queries: Mapping[str, Sequence[str]]) -> Iterator[str]:
    if queries:
        yield "# The monitor can poll the database. In place of COLUMN, name one of the query's"
        yield "# columns that is higher in every new or changed row."
        yield "# sources:"
        for query, key in queries.items():
            yield from ("#   - type: sql", "#     url: ${DATABASE_URL}")
            yield from (f"#     {_setting('query', query)}", "#     cursor: COLUMN")
            if key:
                yield f"#     {_setting('fields', {'id': key[0] if len(key) == 1 else [*key]})}"
        yield ""


def _model(
    model: ModelConfig, result: Result, features: Sequence[str], guesses: Mapping[str, str]
) -> Iterator[str]:
    usual = ModelConfig()
    for key in (
        "classes",
        "multilabel",
        "positive",
        "negative",
        "indeterminate",
        "higher_is_positive",
    ):
        if (value := getattr(model, key)) != getattr(usual, key):
            yield _setting(key, value, guesses.get(key))
    if model.decisions:
        yield "# What was decided. Blocked cases have no outcome, and any other value is a pass."
        listed = {kind: [*values] for kind, values in asdict(model.decisions).items() if values}
        yield _setting("decisions", listed, guesses.get("decisions"))
        if model.holdout_rate:
            yield _setting("holdout_rate", model.holdout_rate, guesses.get("holdout_rate"))
    if not model.decisions or model.threshold is not None:
        yield from _threshold(model, result)
    if not model.classes and result.undefined.get("brier") == Need.PROBABILITIES:
        yield "# If the scores are a scorecard's points, give their scale to judge calibration too."
        yield "# points: {score: 600, odds: 50, double_every: 20}"
    yield "# For warnings before the labels come, run `streameval evaluate --save-reference`."
    yield "# reference: reference.json"
    for hint in (hint for hint in result.hints if hint.code == "sentinel"):
        yield from (f"# {hint.message}", "# score_range: [LOWEST, HIGHEST]")
    if model.segments:
        yield from ("# Results are also split by these.", _setting("segments", model.segments))
    if features:
        yield "# To learn which input accounts for a fall, name the inputs. They are kept on disk."
        yield f"# {_setting('features', features[:200])}"
    yield "# How long after a prediction its label is final. Younger ones are not judged."
    yield (
        f"outcome_window: {duration_text(model.outcome_window)}"
        if model.outcome_window
        else "# outcome_window: 90d"
    )
    if model.retention != usual.retention:
        yield "# How long events and their days are kept. This holds all those of the file."
        yield f"retention: {model.retention.days // 365}y"
    yield "# To be told when a feed stops, give its longest normal silence."
    yield "# expect: {predictions: 1d, labels: 8d}"
    yield from _windows(result)
    yield from _alerts(result, model)


def _threshold(model: ModelConfig, result: Result) -> Iterator[str]:
    if model.thresholds:
        yield _setting("threshold", dict(zip(model.classes, model.spec(0).thresholds, strict=True)))
    elif model.threshold is not None:
        yield _setting("threshold", model.threshold)
    elif model.multilabel or not model.classes:
        yield "# The cut-off for precision and recall. Give the one at which your model decides."
        if result.confusion or (best := result.metrics["ks_threshold"]) is None:
            yield "# threshold: 0.5"
        else:
            yield _setting("threshold", best, "it is where KS is reached")


def _windows(result: Result) -> Iterator[str]:
    yield "windows:"
    size = _recent_size(result)
    yield f"  recent: {{last: {size}}}   # the latest labelled events"
    if result.start and result.end and result.end > result.start:
        daily = result.events / ((result.end - result.start) / timedelta(days=1))
        span = next((name for name, days in _SPANS.items() if daily * days >= _FEWEST), "90d")
        yield f"  {span}: {{span: {span}}}   # about {daily * _SPANS[span]:,.0f} predictions"
    else:
        yield "  24h: {span: 24h}"
    yield "  all: {}"


def _alerts(result: Result, model: ModelConfig) -> Iterator[str]:
    """The limit is a quarter below the file's KS, and further if chance could reach it."""
    parts = [
        part for part in _parts(result) if part.metrics["ks"] is not None and not _is_small(part)
    ]
    window, windows_in_file = "recent", result.labelled / _recent_size(result)
    if (matured := model.windows.get(MATURED)) and matured.span:
        window, parts = MATURED, parts if result.mature is not False else []
        windows_in_file = (
            (result.end - result.start) / matured.span if result.start and result.end else 1
        )
    yield "alerts:"
    per_class = ", classes: true" if result.classes else ""
    if not parts:
        yield "  # The file has too few labels for a limit of its own. Below 0.2, a model is poor."
        yield f"  - {{metric: ks, window: {window}, min: 0.2{per_class}}}"
        return
    ks = min(part.metrics["ks"] or 0 for part in parts)
    error = max(high - low for low, high in (part.intervals["ks"] for part in parts)) / KS_WIDTH
    error *= sqrt(1 + windows_in_file)  # that of the file, and of a window
    low = max(floor(100 * min(0.75 * ks, ks - 3 * error)) / 100, 0.05)
    high = f", max: {_LEAKAGE}" if not result.classes and ks + 4 * error < _LEAKAGE else ""
    whose = "The lowest KS of a class" if result.classes else "KS"
    leak = f" Above {_LEAKAGE}, suspect that the label leaks." if high else ""
    yield f"  # {whose} is {ks:.2f} in the file.{leak}"
    yield f"  - {{metric: ks, window: {window}, min: {low}{high}{per_class}}}"


def _parts(result: Result) -> Sequence[Result | ClassResult]:
    return result.classes if result.classes else (result,)


def _is_small(part: Result | ClassResult) -> bool:
    return min(part.positives, part.negatives) < ModelConfig().min_per_class


def _recent_size(result: Result) -> int:
    """A round number that holds enough of the rarest class."""
    counts = [
        count for part in _parts(result) for count in (part.positives, part.negatives) if count
    ]
    if len(counts) < 2:
        return 10_000
    needed = min(max(_OF_THE_RAREST * result.labelled / min(counts), _FEWEST), _MOST)
    unit = 10 ** floor(log10(needed))
    return int(ceil(needed / unit) * unit)


def _setting(key: str, value: object, guess: str | None = None) -> str:
    plain = [*value] if isinstance(value, tuple) else value
    is_plain = str(plain).isprintable() and "\\" not in str(plain)
    style = None if is_plain else '"'  # which alone keeps any text on one line
    text = yaml.safe_dump(
        [plain],
        sort_keys=False,
        default_style=style,
        default_flow_style=True,
        allow_unicode=is_plain,
        width=inf,
    )
    return f"{key}: {text.strip()[1:-1]}" + (f"   # a guess: {guess}" if guess else "")
