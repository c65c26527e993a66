"""Hashes and tokens by which rows are compared."""
