"""A reference: the baselines of a model and its segments on data that is trusted."""

from collections.abc import Mapping

import msgspec

from streameval.errors import StreamevalError, shown
from streameval.results import Result, Segment
from streameval.sketch.class_summary import AnySummary
from streameval.sketch.points import Points
from streameval.sketch.summary import Summary
from streameval.stats.baseline import Baseline, calibration, deciles
from streameval.stats.blocking import outcomes
from streameval.stats.features import FeatureBaseline
from streameval.stats.maturity import MATURE, is_final
from streameval.stats.measuring import measure, measured
from streameval.stats.metric_inputs import MetricInputs, class_inputs
from streameval.stats.metrics import MEASURES
from streameval.stats.multiclass.averages import mean_errors, sample
from streameval.stats.sameness import segment_key
from streameval.stats.scoring import Scoring

_FORMAT, _VERSION = "streameval-reference", 3


class _Header(msgspec.Struct):
    format: str
    version: int


class Reference(msgspec.Struct, frozen=True, kw_only=True):
    higher_is_positive: bool
    threshold: float | None
    beta: float
    overall: Baseline
    segments: dict[str, dict[str, Baseline]]
    features: dict[str, FeatureBaseline] = {}  # format 1 has none of these
    points: Points | None = None
    max_fpr: float | None = None

    @classmethod
    def of(cls, summaries: Mapping[Segment | None, AnySummary], scoring: Scoring) -> "Reference":
        """A segment with too few predictions is left out: its deciles would be single events."""
        if None not in summaries or not summaries[None].events:
            raise StreamevalError("there are no events to make a reference from")
        segments: dict[str, dict[str, Baseline]] = {}
        for segment in sorted(filter(None, summaries)):
            if summaries[segment].events >= scoring.min_per_class:
                baseline = _baseline(summaries[segment], scoring)
                segments.setdefault(segment.field, {})[segment.value] = baseline
        reference = cls(
            higher_is_positive=scoring.higher_is_positive,
            threshold=scoring.threshold,
            beta=scoring.beta,
            points=scoring.points,
            max_fpr=scoring.max_fpr,
            overall=_baseline(summaries[None], scoring),
            segments=segments,
        )
        if problem := reference.misfit(scoring):
            raise StreamevalError(problem)
        return reference

    def with_overall(self, **fields: object) -> "Reference":
        """A copy with these fields of its overall baseline."""
        return msgspec.structs.replace(
            self, overall=msgspec.structs.replace(self.overall, **fields)
        )

    @property
    def doubt(self) -> str | None:
        """What whoever saves it should know."""
        labelled = self.overall.positives + self.overall.negatives
        if (share := labelled / (labelled + self.overall.unlabelled)) >= MATURE:
            return None
        return (
            f"only {share:.0%} of the reference's predictions have a label: if those came sooner "
            "for one class, its metrics and its calibration are off, so choose older predictions"
        )

    def baseline(self, segment: Segment | None) -> Baseline | None:
        if segment is None:
            return self.overall
        values = self.segments.get(segment.field, {})
        wanted = segment_key(segment.value)
        same = (baseline for value, baseline in values.items() if segment_key(value) == wanted)
        return values.get(segment.value) or next(same, None)

    def misfit(self, scoring: Scoring) -> str | None:
        """Why this cannot be the reference of a model read in that way."""
        if (classes := self.overall.classes).keys() != {*scoring.classes}:
            named = ", ".join(map(shown, [*classes][:8])) + (", ..." if len(classes) > 8 else "")
            return (
                f"the reference is of {f'the classes {named}' if classes else 'a binary model'}, "
                "unlike the model: save it again with the model's classes"
            )
        if any((saved.threshold is None) == scoring.multilabel for saved in classes.values()):
            return "only one of the reference and the model is multi-label: save it again"
        if self.higher_is_positive != scoring.higher_is_positive:
            return (
                f"in the reference {'higher' if self.higher_is_positive else 'lower'} scores are "
                "positive, unlike the model's: save it again with the same score direction"
            )
        if {saved.score for saved in self.overall.special} != {*scoring.special_scores}:
            return "the reference has other special_scores than the model: save it again with them"
        fewest, name = min(
            (self.overall.positives, "positives"), (self.overall.negatives, "negatives")
        )
        if fewest < scoring.min_per_class:
            return (
                f"the reference has {fewest} {name}, and min_per_class is "
                f"{scoring.min_per_class}: make it from more labelled events"
            )
        return None

    def same_threshold(self, scoring: Scoring) -> bool:
        if scoring.classes:
            pairs = zip(scoring.classes, scoring.spec().thresholds, strict=False)
            return all(self.overall.classes[name].threshold == cutoff for name, cutoff in pairs)
        return Scoring(threshold=self.threshold).spec().threshold == scoring.spec().threshold


def require_mature(result: Result) -> None:
    """Refuse to make a reference of predictions whose outcomes are not final."""
    if result.mature is False:
        raise StreamevalError(
            f"the outcomes of these predictions are not final until {result.mature_at:%Y-%m-%d}, "
            "so they cannot be a reference: choose older ones, with --to"
        )
    if not is_final(result):
        raise StreamevalError(
            "many outcomes of these predictions have yet to be sent, so they cannot be a "
            "reference: choose older ones, with --to"
        )


def reference_json(reference: Reference) -> bytes:
    """The content of a reference file: readable, and with a format version."""
    document = {"format": _FORMAT, "version": _VERSION, **msgspec.to_builtins(reference)}
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"


def parse_reference(content: bytes, name: str) -> Reference:
    try:
        text = content.decode("utf-8-sig")
        header = msgspec.json.decode(text, type=_Header)
        if header.format == _FORMAT and header.version <= _VERSION:
            return msgspec.json.decode(text, type=Reference)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise StreamevalError(
            f"{name} is damaged or not a reference ({error}): make one with --save-reference"
        ) from None
    if header.format != _FORMAT:
        raise StreamevalError(f"{name} is not a reference: make one with --save-reference")
    raise StreamevalError(
        f"{name} has the newer format {header.version}: upgrade streameval to read it"
    )


def fitting(content: object, scoring: Scoring) -> Baseline:
    """From the bytes that a program hands to an evaluator."""
    if not isinstance(content, bytes | bytearray | memoryview):
        raise StreamevalError(
            f"reference is {shown(content)}: give the file's bytes, as from Path.read_bytes()"
        )
    reference = parse_reference(bytes(content), "what was given as reference")
    if problem := reference.misfit(scoring):
        raise StreamevalError(problem)
    return reference.overall


def _baseline(summary: AnySummary, scoring: Scoring) -> Baseline:
    if isinstance(summary, Summary):
        return _binary_baseline(measure(inputs := MetricInputs(summary, scoring)), inputs)
    result, by_class = measured(summary, scoring), class_inputs(summary, scoring)
    classes = {
        part.name: msgspec.structs.replace(
            _binary_baseline(result.of_class(part.name), inputs, with_outcomes=False),
            threshold=inputs.summary.threshold if scoring.multilabel else None,
        )
        for part, inputs in zip(result.classes, by_class, strict=True)
    }
    return Baseline(
        positives=result.positives,
        negatives=result.negatives,
        unlabelled=result.unlabelled,
        metrics=_trusted(result, sample("ks", result) >= scoring.min_per_class),
        edges=[],
        shares=[1.0],
        knots=[],
        rates=[],
        errors=mean_errors(by_class),
        classes=classes,
    )


def _binary_baseline(
    result: Result, inputs: MetricInputs, *, with_outcomes: bool = True
) -> Baseline:
    scoring, rows = inputs.scoring, inputs.rows
    enough = min(result.positives, result.negatives) >= scoring.min_per_class
    edges, shares = deciles(inputs.traffic.rows)
    knots, rates = calibration(rows, scoring.higher_is_positive) if enough else ([], [])
    return Baseline(
        positives=result.positives,
        negatives=result.negatives,
        unlabelled=result.unlabelled,
        metrics=_trusted(result, enough),
        unlabelled_scores=result.unlabelled_scores,
        edges=edges,
        shares=shares,
        knots=knots,
        rates=rates,
        errors=inputs.errors,
        grades=result.grades,
        special=result.special,
        outcomes=outcomes(inputs) if enough and with_outcomes else None,
    )


def _trusted(result: Result, has_enough_labels: bool) -> dict[str, float]:
    return {
        name: value
        for name, value in result.metrics.items()
        if value is not None and (has_enough_labels or not MEASURES[name].needs_labels)
    }
