"""Intermediate stages on disk, and publishing to a folder, HDFS or S3."""
