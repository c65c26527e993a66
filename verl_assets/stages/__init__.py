"""Plain functions from batches to batches. They know nothing of Dagster, storage or threads."""
