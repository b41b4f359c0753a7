"""Saving, loading and scanning: Arrow IPC and Parquet files, folders of them, and streams."""
