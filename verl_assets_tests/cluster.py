"""A real Ray cluster of two nodes, on loopback."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import contextmanager

from verl_assets_tests.servers import end, family

# `ray start` refuses a second node on loopback, so this uses Ray's own cluster for tests.
_START = """import json, os, signal
from verl_assets.engine.ray_tasks import LOOPBACK_ONLY, private_home

os.environ |= {**LOOPBACK_ONLY, "HOME": private_home()}
from ray.cluster_utils import Cluster

cluster, raylets = Cluster(), {}
for name in ("head", "worker"):
    os.environ["TEST_NODE"] = name
    node = cluster.add_node(num_cpus=1, object_store_memory=300_000_000, include_dashboard=False)
    raylets[name] = node.all_processes["raylet"][0].process.pid
print("READY", json.dumps([{**LOOPBACK_ONLY, "RAY_ADDRESS": cluster.address}, raylets]), flush=True)
signal.pause()
"""


@contextmanager
def two_nodes():
    """The variables that lead a build to it, and the process of each node and of `all`."""
    # Ray's socket paths must be short, so this is not under a test's own folder.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        shared = {"RAY_AUTH_TOKEN": secrets.token_hex(32), "RAY_TMPDIR": scratch}
        # Without an address, the engine keeps Ray on loopback from the moment it imports it.
        env = {**os.environ, **shared, "RAY_ADDRESS": ""}
        command = [sys.executable, "-c", _START]
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
            try:
                ready = next(line for line in process.stdout if line.startswith("READY"))
                variables, raylets = json.loads(ready.removeprefix("READY"))
                yield {**shared, **variables}, {**raylets, "all": process.pid}
            finally:
                end(family(process.pid))
