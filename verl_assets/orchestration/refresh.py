"""The policies of a refresh: what is tried again, and when its schedule counts as dead."""

import datetime
import itertools
from time import time

import dagster as dg
from croniter import CroniterError, croniter

RETRY_OUTAGES = dg.RetryPolicy(max_retries=4, delay=10, backoff=dg.Backoff.EXPONENTIAL)
"""A fault in the data or the recipe is raised as a failure that allows no retry."""
_SHORTEST_PERIOD = datetime.timedelta(hours=1)
_TICKS = 800
"""Enough to meet the weekend's gap in an hourly schedule."""


def freshness_policy(cron: str | None) -> dg.FreshnessPolicy | None:
    return dg.FreshnessPolicy.time_window(fail_window=2.5 * period(cron)) if cron else None


def needs_confirming(cron: str, materialized_at: float) -> bool:
    """Dagster counts only materializations as fresh, so every second tick must run."""
    age = time() - materialized_at
    return age > 1.25 * period(cron).total_seconds()


def period(cron: str) -> datetime.timedelta:
    """The longest time between two ticks."""
    try:
        ticks = list(itertools.islice(croniter(cron, 0.0).all_next(float), _TICKS))
    except CroniterError:  # the schedule refuses it, with a message
        ticks = []
    gaps = (datetime.timedelta(seconds=b - a) for a, b in itertools.pairwise(ticks))
    return max([_SHORTEST_PERIOD, *gaps])
