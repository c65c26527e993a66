"""Strict, sandboxed Jinja over batches of records."""
