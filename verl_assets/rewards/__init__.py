"""Making ground truths, writing reward.py, and the audit that tries it."""
