"""Folders on a local disk, HDFS or S3, with their locks, and the work folder."""
