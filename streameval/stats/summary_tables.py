"""Makes the kind of table of summaries that a model needs: binary, or with classes."""

from typing import Any

from streameval.sketch.class_summary import ClassSummary, ClassTable
from streameval.sketch.spec import SketchSpec
from streameval.sketch.summary import Summary, SummaryTable

AnySummary = Summary | ClassSummary
AnyTable = Any  # a SummaryTable or a ClassTable, which takes only its own kind of summary


def new_table(spec: SketchSpec) -> AnyTable:
    return ClassTable(spec) if spec.classes else SummaryTable(spec)


def under(spec: SketchSpec, table: AnyTable) -> AnyTable:
    """The table itself if it has this spec, and otherwise a copy that has."""
    if table.spec == spec:
        return table
    converted = new_table(spec)
    converted.add(table)
    return converted
