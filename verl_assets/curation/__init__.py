"""Removing rows on purpose. `filters.py` lists the filters, in the order in which they run."""
