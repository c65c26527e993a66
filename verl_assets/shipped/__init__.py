"""Pieces of reward.py. They run in the trainer, so they import only other shipped code."""
