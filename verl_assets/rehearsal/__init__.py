"""Sending a sample of an export through verl's own training code, on a CPU and with no weights."""
