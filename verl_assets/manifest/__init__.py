"""A published version: its manifest, its paths, and how it becomes the current one."""
