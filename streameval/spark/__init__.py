"""The same numbers from Spark: executors validate and summarise, and the driver adds them up."""

from importlib.util import find_spec

if not all(map(find_spec, ("pyspark", "pyarrow", "pandas"))):
    raise ImportError(
        "streameval.spark needs pyspark, pyarrow and pandas: install them, or run "
        "pip install '.[spark]' in a checkout of streameval"
    )

from streameval.spark.evaluation import evaluate
from streameval.spark.streaming import StreamMonitor, monitor

__all__ = ["StreamMonitor", "evaluate", "monitor"]
