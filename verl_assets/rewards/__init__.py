"""Reward functions that ship beside an export. Each file stands alone."""
