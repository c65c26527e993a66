"""`python -m verl_assets` is the `verl-assets` command."""

from verl_assets.cli.main import main

main()
