"""Assets, checks, IO managers and schedules: the only package that imports Dagster."""
