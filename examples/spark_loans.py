"""The loans on Spark: all at once, and then as a stream whose labels come a month late.

Needs Java and `pip install '.[spark]'`. Run it with `python examples/spark_loans.py`.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from pyspark.sql import SparkSession
from pyspark.sql.functions import expr

from streameval.spark import evaluate, monitor

spark = SparkSession.builder.config("spark.sql.shuffle.partitions", 2).getOrCreate()
loans = spark.read.csv(str(Path(__file__).with_name("loans.csv")), header=True, inferSchema=True)

for result in evaluate(loans, every="month").results:
    print(f"{result.window:5} from {result.start:%Y-%m-%d}: AUC {result.metrics['roc_auc']:.4f}")


def as_stream(df, folder):
    """Stands in for a topic."""
    df.write.parquet(folder)
    return spark.readStream.schema(df.schema).parquet(folder)


with TemporaryDirectory() as folder:
    predictions = loans.select("id", "timestamp", "channel", "score")
    outcomes = loans.selectExpr("id AS loan", "timestamp + INTERVAL 30 DAYS AS settled", "label")

    # The watermarks and the bound on the delay let Spark forget what can no longer be joined.
    predictions = as_stream(predictions, f"{folder}/predictions").withWatermark(
        "timestamp", "1 day"
    )
    outcomes = as_stream(outcomes, f"{folder}/outcomes").withWatermark("settled", "1 day")
    in_time = "settled BETWEEN timestamp AND timestamp + INTERVAL 90 DAYS"
    joined = predictions.join(outcomes, expr(f"id = loan AND {in_time}"))

    config = {
        "listen": "127.0.0.1:0",
        "state_dir": f"{folder}/state",
        "defaults": {"segments": ["channel"]},
    }
    with monitor(joined, config, model="loans") as running:
        print(f"Serving {running.url}/metrics")
        running.query.processAllAvailable()  # a service would call awaitTermination()
        for result in running.report(window="all").results:
            print(f"{result.segment or 'stream'}: AUC {result.metrics['roc_auc']:.4f}")
