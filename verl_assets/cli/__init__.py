"""Commands, progress and messages. Heavy modules are imported by the command that needs them."""
