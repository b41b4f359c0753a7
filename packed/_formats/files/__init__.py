"""Containers as Arrow IPC and Parquet files."""
