"""Where records come from: files, URLs, the Hub and functions."""
