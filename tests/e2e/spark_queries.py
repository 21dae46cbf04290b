"""Runs each query of the JSON list on standard input, and writes its rows to a folder that has its number.

The argument is the class path of Delta's jars.
"""

import json
import sys

from pyspark.sql import SparkSession

SETTINGS = {
    "spark.master": "local[2]",
    "spark.driver.extraClassPath": sys.argv[1],
    "spark.ui.enabled": "false",
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
    "spark.sql.shuffle.partitions": "2",
    "spark.databricks.delta.snapshotPartitions": "2",
}

spark = SparkSession.builder.config(map=SETTINGS).getOrCreate()
for number, query in enumerate(json.load(sys.stdin)):
    spark.sql(query).write.parquet(str(number))
spark.stop()
