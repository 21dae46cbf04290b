"""Runs Brackish and its peers in turn on the same data, checks every answer against DuckDB's, and prints the ratios.

`data` and `shapes` say what the work is, `project`, `flink`, `streams` and `clickhouse` drive one engine each, and the
measures are in `catch_up`, `freshness`, `traffic`, `batch`, `queries` and `scale`.
"""
