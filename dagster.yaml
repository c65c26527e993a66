# `make ui` copies this into its DAGSTER_HOME.
telemetry:
  enabled: false
