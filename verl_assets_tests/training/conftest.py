from verl_assets_tests.conformance.conftest import verl  # noqa: F401
from verl_assets_tests.conformance.test_launch import tiny  # noqa: F401
