"""The constraints that the `instructions` scorer knows, one module for each benchmark."""
