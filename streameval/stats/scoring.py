"""How a model's scores are to be read."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated

from msgspec import Meta, Struct

from streameval.errors import NotFound, shown, suggestion
from streameval.results import Holdout
from streameval.sketch.grades import Grades
from streameval.sketch.histogram import UNBINNED
from streameval.sketch.points import Points
from streameval.sketch.spec import Further, SketchSpec
from streameval.stats.multiclass.spellings import class_reader
from streameval.stats.settings import NO_CLASSES, NO_THRESHOLDS, ClassNames, Thresholds

NO_GRADES = Grades(())
_USUAL_THRESHOLD = 0.5


class Scoring(Struct, frozen=True, kw_only=True, dict=True):  # the dict holds cached properties
    threshold: float | None = None
    higher_is_positive: bool = True
    beta: Annotated[float, Meta(gt=0, le=1e6)] = 1.0
    min_per_class: Annotated[int, Meta(ge=1)] = 50
    points: Points | None = None
    grades: Grades = NO_GRADES
    max_fpr: Annotated[float, Meta(gt=0, lt=1)] | None = None
    classes: ClassNames = NO_CLASSES
    multilabel: bool = False
    special_scores: tuple[float, ...] = ()
    # These are no keys of their own in a configuration, which has fields.amount and threshold.
    amount: str | None = None
    thresholds: Thresholds = NO_THRESHOLDS
    # Nor are these. With `what_if`, the threshold flags whatever was decided. A version has
    # the `model_keys` of the further sums, since those are kept for all versions alike.
    what_if: bool = False
    model_keys: dict[Further, str] | None = None
    # A count window holds no blocked event, so it is told of the holdout on the days that it spans.
    known_holdout: Holdout | None = None

    @property
    def decides(self) -> bool:
        """Whether the decisions that come with predictions say which are flagged."""
        return False

    @property
    def blocks(self) -> bool:
        """Whether some predictions may be blocked, and so have no outcome."""
        return False

    @property
    def implies_negatives(self) -> bool:
        """Whether a prediction counts as negative until its label comes."""
        return False

    def spec(self, bins: int = UNBINNED) -> SketchSpec:
        """What a summary must record for these settings."""
        threshold = _USUAL_THRESHOLD if self.threshold is None else float(self.threshold)
        if self.classes:
            with_thresholds = self.of_classes if self.multilabel else []
            thresholds = tuple(scoring.spec().threshold for scoring in with_thresholds)
            return SketchSpec(
                bins, _USUAL_THRESHOLD, True, classes=len(self.classes), thresholds=thresholds
            )
        edges = tuple(grade.upper for grade in self.grades if grade.upper is not None)
        special = tuple(sorted({*self.special_scores}))
        return SketchSpec(
            bins,
            threshold,
            self.higher_is_positive,
            self.points,
            edges,
            self.amount,
            special=special,
        )

    @cached_property
    def further_keys(self) -> dict[Further, str]:
        return self.spec().keys if self.model_keys is None else self.model_keys

    @property
    def of_classes(self) -> list["Scoring"]:
        """Of each against the rest. Where the highest score decides, any scale will do."""
        given = dict(self.thresholds)
        usual = self.threshold if self.multilabel else _USUAL_THRESHOLD
        return [
            Scoring(
                threshold=given.get(name, given.get(place, usual)),
                beta=self.beta,
                min_per_class=self.min_per_class,
            )
            for place, name in enumerate(self.classes)
        ]

    def place_of(self, name: str) -> int:
        """Of a class that a user names."""
        if not self.classes:
            raise NotFound(f"there is no class {shown(name)}, as the model names no classes")
        if (place := class_reader(self.classes, self.multilabel).place(name)) is None:
            raise NotFound(f"there is no class {shown(name)}; {suggestion(name, self.classes)}")
        return place

    def contradictions(self) -> Iterator[tuple[str, str]]:
        """Each setting that does not go with the others, and why."""
        if self.classes:
            yield from self._against_classes()
        elif self.multilabel:
            yield "multilabel", "name the classes too"
        elif self.thresholds:
            yield "threshold", "give one number: only a multi-label model has one for each class"
        elif self.points and self.points.higher_is_positive != self.higher_is_positive:
            problem = (
                f"by these points {'higher' if self.points.higher_is_positive else 'lower'} scores "
                "are positive, unlike the model's direction: mend that, or the sign of double_every"
            )
            yield "points", problem

    def _against_classes(self) -> Iterator[tuple[str, str]]:
        for name in ("points", "grades", "max_fpr", "special_scores"):
            if getattr(self, name):
                yield name, not_for_classes(name)
        if not self.higher_is_positive:
            yield "higher_is_positive", "with classes, a higher score always means a likelier class"
        if not self.multilabel and (self.threshold is not None or self.thresholds):
            problem = (
                "the class with the highest score is the prediction, so there is no threshold: "
                "leave it out, or set multilabel if an event can have several classes"
            )
            yield "threshold", problem
        for key, _ in self.thresholds:
            if isinstance(key, int) and len(self.thresholds) != len(self.classes):
                yield "threshold", f"give one number, or one for each of the {len(self.classes)}"
            if isinstance(key, str) and key not in self.classes:
                yield (
                    "threshold",
                    f"there is no class {shown(key)}; {suggestion(key, self.classes)}",
                )


def not_for_classes(name: str) -> str:
    return f"a model with classes cannot have {name}, which is built only for binary models"
