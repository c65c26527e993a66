"""Checking a verl parquet file that came from anywhere."""
