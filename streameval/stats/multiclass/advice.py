"""A hint for each classic mistake with classes, only when it applies."""

from collections.abc import Iterator, Mapping, Sequence

from streameval.errors import shown
from streameval.results import ClassResult, Hint

# Of a class's own hints, those that say as much of one class among many as of a binary model.
_OF_A_CLASS = {
    "too_few": "There are too few events to judge {}.",
    "reversed": "The scores of {} look reversed: check that the classes are in the scores' order.",
    "constant": "The scores of {} are constant: check the model.",
    "sentinel": "The scores of {} hold what looks like a code for a missing value.",
    "no_threshold": "The scores of {} leave [0, 1], so precision and recall need a threshold.",
    "coarse_bins": "Many scores of {} share a histogram row: raise bins, or use --exact.",
}
_FEWEST = 10  # events of a class, to say what it is mostly taken for


def class_hints(hints: Sequence[Hint]) -> list[Hint]:
    doubtful = ("reversed", "constant") if any(hint.code == "too_few" for hint in hints) else ()
    return [hint for hint in hints if hint.code in _OF_A_CLASS and hint.code not in doubtful]


def class_advice(
    classes: Sequence[ClassResult],
    matrix: Sequence[Sequence[float]] | None,
    metrics: Mapping[str, float | None],
) -> Iterator[Hint]:
    present = [result for result in classes if result.positives]
    if matrix and (mixed := _taken_for_others(classes, matrix)):
        yield Hint(
            "class_order",
            f"The classes look out of order: {mixed}. Name them in the order of the model's "
            "scores, which in scikit-learn is that of classes_.",
        )
    if classes[0].positives + classes[0].negatives and len(present) < len(classes):
        absent = [result for result in classes if not result.positives]
        message = (
            f"No event has {_named(absent)}, so the averages are over the {len(present)} left."
        )
        yield Hint("empty_classes", message)
    if silent := [
        result
        for result in present
        if result.confusion and not result.confusion.tp + result.confusion.fp
    ]:
        message = f"The model never predicts {_named(silent)}, which counts as a precision of 0."
        yield Hint("never_predicted", message)
    if everywhere := [result for result in present if not result.negatives]:
        message = f"Every event has {_named(everywhere)}, so AUC and KS are averaged without it."
        yield Hint("no_negatives", message)
    for code, message in _OF_A_CLASS.items():
        if hinted := [
            result for result in present if any(hint.code == code for hint in result.hints)
        ]:
            is_all = len(hinted) == len(present) or code != "too_few"
            yield Hint(code if is_all else "small_classes", message.format(_named(hinted)))
    accuracy, majority = metrics["accuracy"], metrics["majority_accuracy"]
    if accuracy is not None and majority and accuracy <= majority < 1:
        yield Hint(
            "majority",
            f"Accuracy ({accuracy:.1%}) is no better than always guessing the largest class "
            f"({majority:.1%}): judge each class by its precision and recall.",
        )


def _taken_for_others(classes: Sequence[ClassResult], matrix: Sequence[Sequence[float]]) -> str:
    """Some classes are mostly predicted as each other, round in a ring."""
    mostly = {
        true: row.index(max(row))
        for true, row in enumerate(matrix)
        if classes[true].positives >= _FEWEST and max(row) > max(2 * row[true], sum(row) / 3)
    }
    while ends := [true for true, guess in mostly.items() if guess not in mostly]:
        del mostly[ends[0]]
    ring = [(true, guess) for true, guess in mostly.items() if true in mostly.values()]
    names = [shown(result.name) for result in classes]
    return ", and ".join(
        f"{names[true]} is mostly predicted as {names[guess]}" for true, guess in ring[:2]
    )


def _named(classes: Sequence[ClassResult]) -> str:
    names = [shown(result.name) for result in classes[:5]]
    more = f" and {len(classes) - 5} more" if len(classes) > 5 else ""
    noun = "classes" if len(classes) > 1 else "class"
    return f"the {noun} {', '.join(names)}{more}"
