"""Removing rows on purpose: duplicates, leaks, long prompts, pass rates and mixes."""
