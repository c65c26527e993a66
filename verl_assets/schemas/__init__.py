"""The Arrow types of an export, and the pandera rules that its rows must pass."""
