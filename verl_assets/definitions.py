"""The Dagster entry point."""

import dagster as dg

from verl_assets.orchestration.definitions import build_definitions

# A process for each step would cost more than most steps do.
defs = build_definitions(executor=dg.in_process_executor)
