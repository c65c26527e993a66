"""The HTML page that goes with each version."""
