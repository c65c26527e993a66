"""`dagster dev` for `make ui`, which ends with all its servers on SIGTERM.

Dagster gives SIGTERM the handler of SIGINT, which a shell ignores for a background job.
"""

import runpy
import signal
import sys

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.argv[:1] = "dagster", "dev"
    runpy.run_module("dagster", run_name="__main__")
