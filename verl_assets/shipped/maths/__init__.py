"""Comparing two mathematical answers by value, for the `math_verify` scorer."""
