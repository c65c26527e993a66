"""The recipe model, and how a YAML file becomes one."""
